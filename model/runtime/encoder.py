"""Runs the encoder over a batch of histories, in groups of similar length."""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np

from bitrec.model.runtime.compiled import Array, compiled, largest
from bitrec.model.runtime.past import BEHAVIOR, ITEM, PADDING, Pasts
from bitrec.model.runtime.shapes import GPU_BATCHES, padded_batches

# (item vectors, events, aims) -> (queries, next-behaviour chances): the ONNX graph, or torch's.
Network = Callable[[Array, Array, Array], tuple[Array, Array]]

# What a run and a pair of events cost on a CPU, where an event costs 1.
_RUN_COST, _PAIR_COST = 32.0, 1 / 90
_MOST_EVENTS = 256  # in one run on a CPU: more would spill out of its cache

_GPU_SHORT = 8  # events


class Encoder:
    """For a CPU, which pays for padding."""

    def __init__(self, network: Network, vectors: Array, max_len: int) -> None:
        self._network, self._vectors, self._max_len = network, vectors, max_len

    def __call__(self, pasts: Pasts, aims: Array) -> tuple[Array, Array]:
        """Encode non-empty pasts, each aimed at a behaviour's code or at -1 for any."""
        ends, lengths, order = _longest_first(np.array(pasts.bounds), self._max_len)
        outputs = [
            self._network(
                *_windows(pasts.events, self._vectors, ends, lengths, group, width), aims[group]
            )
            for group, width in self._runs(order, lengths[order])
        ]
        if len(order) == 1:
            return outputs[0]
        restore = order.argsort()
        queries, behaviors = (
            np.concatenate(parts)[restore] for parts in zip(*outputs, strict=True)
        )
        return queries, behaviors

    def _runs(self, order: Array, descending: Array) -> list[tuple[Array, int]]:
        """Each run's histories, and the length that they are padded to."""
        cuts = _cheapest_cuts(descending)
        return [(order[start:end], descending[start]) for start, end in pairwise(cuts)]


class PaddedEncoder(Encoder):
    """For a GPU, which pays for each run and each new shape: a few shapes, all met at the start."""

    def __init__(self, network: Network, vectors: Array, max_len: int) -> None:
        super().__init__(network, vectors, max_len)
        self._widths = sorted({min(_GPU_SHORT, max_len), max_len})
        for size, width in product(GPU_BATCHES, self._widths):
            bounds = list(range(0, size * width + 1, width))
            self(Pasts(np.zeros((size * width, 4), np.int64), bounds), np.full(size, -1))

    def _runs(self, order: Array, descending: Array) -> list[tuple[Array, int]]:
        # Only the last run is short, so its repeats fall after every history's own output.
        starts = range(0, len(order), GPU_BATCHES[-1])
        widths = (min(w for w in self._widths if w >= descending[start]) for start in starts)
        return list(zip(padded_batches(order, GPU_BATCHES), widths, strict=True))


@compiled
def _longest_first(bounds: Array, max_len: int) -> tuple[Array, Array, Array]:
    lengths = np.empty(len(bounds) - 1, np.int64)
    for n in range(len(lengths)):
        lengths[n] = min(bounds[n + 1] - bounds[n], max_len)
    return bounds[1:], lengths, largest(lengths, len(lengths))


@compiled
def _cheapest_cuts(descending: Array) -> list[int]:
    """Where to cut, from 0 to the end, so that runs and padding together cost least."""
    count = len(descending)
    costs, ends = np.zeros(count + 1), np.empty(count, np.int64)
    for start in range(count - 1, -1, -1):
        length = descending[start]
        costs[start] = np.inf
        for end in range(start + 1, min(count, start + max(1, _MOST_EVENTS // length)) + 1):
            cost = _RUN_COST + (end - start) * length * (1 + _PAIR_COST * length) + costs[end]
            if cost < costs[start]:
                costs[start], ends[start] = cost, end
    cuts = [0]
    while cuts[-1] < count:
        cuts.append(ends[cuts[-1]])
    return cuts


@compiled
def _windows(
    events: Array, table: Array, ends: Array, lengths: Array, group: Array, width: int
) -> tuple[Array, Array]:
    """A group's item vectors and its events, laid out as by `past.padded`."""
    vectors = np.empty((len(group), width, table.shape[1]), np.float32)
    window = np.empty((len(group), width, events.shape[1]), np.int64)
    for n, past in enumerate(group):
        for place in range(width):
            event = events[ends[past] - min(width - place, lengths[past])]
            for field in range(len(event)):
                window[n, place, field] = event[field]
            if width - place > lengths[past]:
                window[n, place, BEHAVIOR] = PADDING
            vector = table[max(event[ITEM], 0)]
            for column in range(len(vector)):
                vectors[n, place, column] = vector[column]
    return vectors, window
