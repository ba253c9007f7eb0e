"""What the schedule in `fitting` needs of a network and its item table in training."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from torch import Tensor

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.tables import Tables
from bitrec.model.training.corpus import Corpus
from bitrec.model.training.model import Network
from bitrec.model.training.team import Team

CHUNK = 1 << 16  # rows
_TABLE_SCALE = 0.02


class Learner(ABC):
    def __init__(self, net: Network, corpus: Corpus, team: Team) -> None:
        self.net, self.corpus, self.team = net.to(team.device), corpus, team
        table = torch.empty(len(corpus.counts), net.config.dim).normal_(std=_TABLE_SCALE)
        self.table = table.to(team.device)

    @abstractmethod
    def inherit(self, old: Tables, teacher: Self | None) -> None:
        """Start each item that an earlier model knew from there. `teacher` trained that model."""

    @abstractmethod
    def train(self, start: int, rate: float, rng: np.random.Generator, label: str) -> list[Tensor]:
        """One epoch on the corpus's events from `start`, at `rate` times the usual learning rates.

        Returns the `weights` to keep if training ends here.
        """

    @abstractmethod
    def loss(self, end: int) -> float:
        """The loss on the events from the corpus's end to `end`, sampled alike every time."""

    @abstractmethod
    def vectors(self) -> Array:
        """The finished item vectors. Training cannot go on afterwards."""

    def weights(self) -> list[Tensor]:
        return [self.table, *self.net.parameters()]

    def swap(self, others: list[Tensor]) -> None:
        for own, other in zip(self.weights(), others, strict=True):
            own.data, other.data = other.data, own.data

    def _known_to(self, old: Tables) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Chunks of the items that both know: their rows here and there, and their vectors."""
        ids = old.vocabulary.ids(self.corpus.vocabulary.keys)
        for rows in np.array_split(np.flatnonzero(ids >= 0), len(ids) // CHUNK + 1):
            put = self._tensor
            yield put(rows), put(ids[rows]), put(old.items.vectors[ids[rows]])

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.team.device, non_blocking=True)
