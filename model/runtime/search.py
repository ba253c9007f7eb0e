"""The items with the largest product with a query."""

import weakref
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import numpy as np

from bitrec.model.runtime.compiled import Array, compiled, prefetch_row
from bitrec.model.runtime.sessions import Graph, Resident
from bitrec.model.runtime.shapes import padded_batches

Value = TypeVar("Value")

FEW_ROWS = 2_048  # so few that scoring each is quicker than any search
_MOST_LOGITS = 1 << 26  # held at once
_BARRED = -1e30
_AHEAD = 8  # rows fetched before they are needed


class Search(Protocol):
    def top(self, queries: Array, depth: int) -> tuple[Array, Array]:
        """Rows (int64) and exact logits (float32), best first: (queries, min(depth, items))."""

    def among(self, query: Array, rows: Array, depth: int) -> Array:
        """The best min(depth, len(rows)) of these ascending rows, best first, as int64."""


class ExactSearch:
    """Scores every item in ONNX Runtime, against a table that stays on the graph's device."""

    def __init__(self, graph: Graph, vectors: Array, sizes: tuple[int, ...] = ()) -> None:
        """With `sizes`, every batch is padded to one of them, and each is run now."""
        self._graph, self._vectors, self._table = graph, vectors, graph.keep(vectors)
        self._most = max(1, _MOST_LOGITS // len(vectors))
        self._sizes = tuple(sorted({min(size, self._most) for size in sizes}))
        self._open = graph.keep(np.zeros(1, np.float32))
        self._masks = PerFilter(lambda rows: graph.keep(_mask(rows, len(vectors))))
        for size in self._sizes:
            self.top(np.zeros((size, vectors.shape[1]), np.float32), 1)
        self.among(vectors[0], np.zeros(1, np.int32), 1)  # compiles its kernel

    def top(self, queries: Array, depth: int) -> tuple[Array, Array]:
        if self._sizes:
            batches = padded_batches(queries, self._sizes)
        else:
            batches = [queries[n : n + self._most] for n in range(0, len(queries), self._most)]
        found = [self._run(batch, self._open, min(depth, len(self._vectors))) for batch in batches]
        rows, logits = (
            found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
        )
        return rows[: len(queries)], logits[: len(queries)]

    def among(self, query: Array, rows: Array, depth: int) -> Array:
        if len(rows) <= FEW_ROWS:
            found = best_of(self._vectors, query[None], rows[None].astype(np.int64), depth)[0]
        else:
            found = self._run(query[None], self._masks[rows], min(depth, len(rows)))[0]
        best: Array = found[0]
        return best

    def _run(self, queries: Array, mask: Resident, depth: int) -> list[Array]:
        return self._graph.run_bound(
            queries=queries, table=self._table, mask=mask, depth=np.array([depth])
        )


class PerFilter(Generic[Value]):
    """Something made once from an array of rows, and kept as long as the catalogue keeps that."""

    def __init__(self, make: Callable[[Array], Value]) -> None:
        self._make = make
        self._made: dict[int, tuple[Value, weakref.ref[Array]]] = {}

    def __getitem__(self, rows: Array) -> Value:
        key, made = id(rows), self._made
        if key not in made:
            made[key] = self._make(rows), weakref.ref(rows, lambda _: made.pop(key))
        return made[key][0]


def best_of(vectors: Array, queries: Array, rows: Array, depth: int) -> tuple[Array, Array]:
    """Each query's best of its own `rows`, and their exact logits. A row of -1 comes last."""
    costs = _negated_logits(vectors, queries, rows)
    return _pick(rows, costs, costs.argsort(), min(depth, rows.shape[1]))


def _mask(rows: Array, items: int) -> Array:
    mask = np.full(items, _BARRED, np.float32)
    mask[rows] = 0
    return mask


@compiled
def _negated_logits(vectors: Array, queries: Array, rows: Array) -> Array:
    costs = np.empty(rows.shape, np.float32)
    for n in range(len(rows)):
        for place in range(rows.shape[1]):
            if place + _AHEAD < rows.shape[1]:
                prefetch_row(vectors, rows[n, place + _AHEAD])
            row, total = rows[n, place], np.float32(0)
            for column in range(vectors.shape[1]):
                total -= vectors[row, column] * queries[n, column]
            costs[n, place] = total if row >= 0 else np.inf
    return costs


@compiled
def _pick(rows: Array, costs: Array, order: Array, depth: int) -> tuple[Array, Array]:
    best, logits = np.empty((len(rows), depth), np.int64), np.empty((len(rows), depth), np.float32)
    for n in range(len(rows)):
        for rank in range(depth):
            best[n, rank], logits[n, rank] = rows[n, order[n, rank]], -costs[n, order[n, rank]]
    return best, logits
