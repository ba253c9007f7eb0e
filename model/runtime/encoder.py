"""Runs the encoder over a batch of histories, in groups of similar length."""

from collections.abc import Callable

import numpy as np

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.past import ITEM, Pasts, padded

# (item vectors, events, aims) -> (queries, next-behaviour chances): the ONNX graph, or torch's.
Network = Callable[[Array, Array, Array], tuple[Array, Array]]

# A run costs about as much as this many events, so less padding than that is not worth another.
_RUN_COST = 24


class Encoder:
    def __init__(self, network: Network, vectors: Array, max_len: int) -> None:
        self._network, self._vectors, self._max_len = network, vectors, max_len

    def __call__(self, pasts: Pasts, aims: Array) -> tuple[Array, Array]:
        """Encode non-empty pasts, each aimed at a behaviour's code or at -1 for any."""
        bounds = np.array(pasts.bounds)
        ends = bounds[1:]
        lengths = np.minimum(ends - bounds[:-1], self._max_len)
        order = np.argsort(-lengths, kind="stable")
        outputs = []
        for group in _groups(order, lengths[order].tolist()):
            window = padded(pasts.events, ends[group], lengths[group], lengths[group[0]])
            vectors = self._vectors[np.maximum(window[..., ITEM], 0)]
            outputs.append(self._network(vectors, window, aims[group]))
        if len(order) == 1:
            return outputs[0]
        restore = np.argsort(order)
        queries, behaviors = (
            np.concatenate(parts)[restore] for parts in zip(*outputs, strict=True)
        )
        return queries, behaviors


def _groups(order: Array, descending: list[int]) -> list[Array]:
    groups, start, padding = [], 0, 0
    for n, length in enumerate(descending):
        padding += descending[start] - length
        if padding > _RUN_COST:
            groups.append(order[start:n])
            start, padding = n, 0
    return [*groups, order[start:]]
