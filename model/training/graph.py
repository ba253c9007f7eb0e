"""A corpus as GNMR's graph: a binary edge for each user, behaviour and item."""

import numpy as np
import torch
from torch import Tensor

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.past import BEHAVIOR, ITEM
from bitrec.model.training.corpus import Corpus


class Graph:
    def __init__(self, corpus: Corpus, behaviors: int, max_len: int, device: torch.device) -> None:
        """Only a user's last `max_len` events count, as when they are served."""
        line, self._device = corpus.timeline, device
        self.shape = users, kinds, items = len(line.marks), behaviors, len(corpus.counts)
        order, lengths = line.by_user, np.bincount(line.users[: corpus.end], minlength=users)
        kept = (order < corpus.end) & (line.depth >= lengths[line.users] - max_len)[order]
        order, events = order[kept][::-1], corpus.events[kept][::-1]
        cells = line.users[order], events[:, BEHAVIOR], events[:, ITEM]
        edges, latest = np.unique(np.ravel_multi_index(cells, self.shape), return_index=True)
        self.users, self.behaviors, self.items = np.unravel_index(edges, self.shape)
        self.events = order[latest]  # each edge's last
        self._met = np.unique(self.users * items + self.items)
        self._by_item = np.lexsort((self.users, self.behaviors, self.items))
        self._to_users = np.stack([self.users * kinds + self.behaviors, self.items])
        self._to_items = np.stack([self.items * kinds + self.behaviors, self.users])

    def matrices(self, hidden: Array | None = None) -> tuple[Tensor, Tensor]:
        """What `GNMR.propagate` takes, without the edges of these numbers."""
        users, kinds, items = self.shape
        shown = np.ones(len(self.users), bool)
        shown[[] if hidden is None else hidden] = False
        return (
            self._sparse(self._to_users[:, shown], (users * kinds, items)),
            self._sparse(
                self._to_items[:, self._by_item[shown[self._by_item]]], (items * kinds, users)
            ),
        )

    def met(self, users: Array, items: Array) -> Array:
        """Whether each user has an edge of any behaviour to each item."""
        pairs = users * self.shape[2] + items
        found: Array = self._met[self._met[:-1].searchsorted(pairs)] == pairs
        return found

    def _sparse(self, cells: Array, shape: tuple[int, int]) -> Tensor:
        indices, ones = torch.from_numpy(cells), torch.ones(cells.shape[1])
        return torch.sparse_coo_tensor(
            indices, ones, shape, device=self._device, is_coalesced=True, check_invariants=False
        )
