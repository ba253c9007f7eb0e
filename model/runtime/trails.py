"""Live co-visitation: which items lead to which, counted from the events as they come.

It links items that are newer than the model. Both tables have a fixed size, and name an item by a
*tag*: its slot in the trends and a few bits of its key, which tell when the slot has changed hands.
"""

from typing import NamedTuple

import numpy as np

from bitrec.model.runtime.compiled import Array, compiled
from bitrec.model.runtime.events import DAY

PAIR_LIFETIME = 4.0 * DAY
SLOT_BITS = 17
WAYS = 64  # a source's pairs share one bucket; a new pair evicts the bucket's weakest
_BUCKETS, _TRAILS, _TRAIL_LENGTH = 1 << 13, 1 << 16, 3
_BACKWARDS = 0.5


class Pairs(NamedTuple):
    sources: Array
    targets: Array
    weights: Array  # in users, inflated as the trends' heat is; 0 where empty

    @classmethod
    def empty(cls) -> "Pairs":
        return cls(*(np.zeros(_BUCKETS * WAYS, kind) for kind in (np.int32, np.int32, np.float32)))


def empty_trails() -> Array:
    """Rows of a user's mark and their last items' tags, newest first. New users overwrite old."""
    return np.zeros((_TRAILS, 1 + _TRAIL_LENGTH), np.int32)


@compiled
def tag_of(slot: int, key: int) -> int:
    return slot | ((key >> 32) & 0x3FFF | 1) << SLOT_BITS


@compiled
def first_way(tag: int) -> int:
    return ((tag * 0x2545F4914F6CDD1D) >> 40 & (_BUCKETS - 1)) * WAYS


@compiled
def extend(trails: Array, pairs: Pairs, user: int, tag: int, weight: float) -> None:
    """Put an item at the head of a user's trail, and link it to the rest by `weight`."""
    row = user & (_TRAILS - 1)
    if trails[row, 0] != user:
        trails[row, 0], trails[row, 1:] = user, 0
    pushed = tag
    for age in range(1, 1 + _TRAIL_LENGTH):
        earlier, trails[row, age] = trails[row, age], pushed
        if earlier == tag or not earlier:
            break
        if weight:
            _link(pairs, earlier, tag, weight / age)
            _link(pairs, tag, earlier, _BACKWARDS * weight / age)
        pushed = earlier


@compiled
def erase_trail(trails: Array, user: int) -> None:
    if trails[user & (_TRAILS - 1), 0] == user:
        trails[user & (_TRAILS - 1)] = 0


@compiled
def _link(pairs: Pairs, source: int, target: int, weight: float) -> None:
    sources, targets, weights = pairs
    weakest = first = first_way(source)
    for way in range(first, first + WAYS):
        if sources[way] == source and targets[way] == target:
            weights[way] += weight
            return
        if weights[way] < weights[weakest]:
            weakest = way
    sources[weakest], targets[weakest], weights[weakest] = source, target, weight
