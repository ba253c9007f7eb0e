"""The items with the largest product with a query."""

from typing import Protocol

import numpy as np

from bitrec.model.runtime.compiled import Array


class Search(Protocol):
    def top(self, queries: Array, depth: int) -> tuple[Array, Array]:
        """Rows (int64) and exact logits (float32), best first: (queries, min(depth, items))."""

    def among(self, query: Array, rows: Array, depth: int) -> Array:
        """The best min(depth, len(rows)) of these ascending rows, best first, as int64."""


class ExactSearch:
    def __init__(self, vectors: Array) -> None:
        self._vectors = vectors

    def top(self, queries: Array, depth: int) -> tuple[Array, Array]:
        logits = queries @ self._vectors.T
        depth = min(depth, logits.shape[1])
        rows = np.argpartition(-logits, depth - 1, axis=1)[:, :depth]
        logits = np.take_along_axis(logits, rows, 1)
        order = np.argsort(-logits, axis=1)
        return np.take_along_axis(rows, order, 1), np.take_along_axis(logits, order, 1)

    def among(self, query: Array, rows: Array, depth: int) -> Array:
        return rows[np.argsort(-(self._vectors[rows] @ query))[:depth]].astype(np.int64)
