"""GNMR in training. A step hides some edges, runs the whole graph, and is scored on finding them.

Left in the graph, a target would be among its own user's neighbours and teach nothing.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding

from bitrec.model.nets.gnmr import GNMR
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.past import BEHAVIOR, ITEM
from bitrec.model.runtime.tables import Tables
from bitrec.model.training.corpus import Corpus
from bitrec.model.training.graph import Graph
from bitrec.model.training.learner import Learner
from bitrec.model.training.progress import track
from bitrec.model.training.team import Team

_STEPS, _PRETRAINING_STEPS = 20, 120
_HIDDEN_SHARE, _MOST_HIDDEN = 0.15, 200_000  # edges a step
_NEGATIVES = 4  # for each hidden edge
_GROUP, _SHARED_NEGATIVES = 256, 32  # in pre-training, so many edges share so many negatives
_RATE, _PRETRAINING_RATE = 0.01, 0.03
_L2 = 4.0  # against the loss of one edge


class GraphLearner(Learner):
    net: GNMR

    def __init__(self, net: GNMR, corpus: Corpus, team: Team) -> None:
        super().__init__(net, corpus, team)
        self.graph = Graph(corpus, net.behaviors, net.config.max_len, team.device)
        self._optimizer = torch.optim.Adam([self.table.requires_grad_(), *net.parameters()])
        self._pretrained = False
        net.transitions.copy_(self._tensor(_transitions(corpus, net.behaviors)))

    @torch.no_grad()
    def inherit(self, old: Tables, teacher: Self | None) -> None:
        for here, _, vectors in self._known_to(old):
            self.table[here] = vectors[:, : self.table.shape[1]]
        self._pretrained = True

    def train(self, start: int, rate: float, rng: np.random.Generator, label: str) -> list[Tensor]:
        rng = rng.spawn(self.team.size)[self.team.rank]
        # The graph has no order, so every edge is learned from, whatever `start` is.
        if not self._pretrained:
            self._steps(
                self._reconstruction, _PRETRAINING_STEPS, _PRETRAINING_RATE, rng, "Pre-training"
            )
            self._optimizer.state.clear()
            self._pretrained = True
        self._steps(self._ranking, _STEPS, rate * _RATE, rng, label)
        return [weight.detach().clone() for weight in self.weights()]

    @torch.no_grad()
    def loss(self, end: int) -> float:
        corpus, line = self.corpus, self.corpus.timeline
        later = corpus.end + np.flatnonzero(line.depth[corpus.end : end] > 0)
        items = corpus.events[line.place[later], ITEM]
        users, items = line.users[later][items >= 0], items[items >= 0]
        if not len(users):
            return 0.0
        vectors = self.net.propagate(self.table, *self.graph.matrices())
        return float(self._hinge(*vectors, users.astype(np.int64), items, np.random.default_rng(0)))

    @torch.no_grad()
    def vectors(self) -> Array:
        return self.net.propagate(self.table, *self.graph.matrices())[1].cpu().numpy()

    def _steps(
        self,
        loss_of: Callable[[Array, np.random.Generator], Tensor],
        steps: int,
        rate: float,
        rng: np.random.Generator,
        label: str,
    ) -> None:
        edges = len(self.graph.users)
        count = min(int(edges * _HIDDEN_SHARE) + 1, _MOST_HIDDEN)
        self._optimizer.param_groups[0]["lr"] = rate
        for _ in track(range(steps), label, steps):
            self._optimizer.zero_grad()
            penalty = _L2 * self.table.square().sum() / edges
            (loss_of(np.sort(rng.choice(edges, count, replace=False)), rng) + penalty).backward()
            self.team.average([w.grad for w in self.weights() if w.grad is not None])
            self._optimizer.step()

    def _reconstruction(self, hidden: Array, rng: np.random.Generator) -> Tensor:
        graph, put = self.graph, self._tensor
        decoded = self.net.autoencoder.decode(self.net.codes(self.table, graph.matrices(hidden)[0]))
        cells = graph.users[hidden] * self.net.behaviors + graph.behaviors[hidden]
        queries = embedding(put(cells), decoded.flatten(0, 1))
        right = (queries * embedding(put(graph.items[hidden]), self.table)).sum(1, keepdim=True)
        # Many small groups, each with negatives of its own, reach every item at the cost of a few.
        groups = max(1, len(hidden) // _GROUP)
        used = len(hidden) // groups * groups
        negatives = embedding(
            put(rng.integers(len(self.table), size=(groups, _SHARED_NEGATIVES))), self.table
        )
        wrong = (
            queries[:used].view(groups, -1, queries.shape[1]) @ negatives.transpose(1, 2)
        ).flatten(0, 1)
        return cross_entropy(torch.cat([right[:used], wrong], 1), put(np.zeros(used, np.int64)))

    def _ranking(self, hidden: Array, rng: np.random.Generator) -> Tensor:
        vectors = self.net.propagate(self.table, *self.graph.matrices(hidden))
        return self._hinge(*vectors, self.graph.users[hidden], self.graph.items[hidden], rng)

    def _hinge(
        self,
        of_users: Tensor,
        of_items: Tensor,
        users: Array,
        items: Array,
        rng: np.random.Generator,
    ) -> Tensor:
        """Each item should lead, by a margin of 1, items that its user has not met."""
        negatives = rng.integers(len(of_items), size=(len(users), _NEGATIVES))
        unmet = self._tensor(~self.graph.met(users[:, None], negatives))
        candidates = embedding(self._tensor(np.column_stack([items, negatives])), of_items)
        scores = (candidates * embedding(self._tensor(users), of_users)[:, None]).sum(-1)
        return ((1 - scores[:, :1] + scores[:, 1:]).relu() * unmet).mean()


def _transitions(corpus: Corpus, behaviors: int) -> Array:
    """The chances of each behaviour after each other one."""
    line, counts = corpus.timeline, np.ones((behaviors, behaviors))
    places = line.place[np.flatnonzero(line.depth[: corpus.end] > 0)]
    np.add.at(counts, (corpus.events[places - 1, BEHAVIOR], corpus.events[places, BEHAVIOR]), 1)
    chances: Array = counts / counts.sum(1, keepdims=True)
    return chances
