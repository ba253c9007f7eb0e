"""What is counted rather than learned: popularity, repeats and co-visitation."""

import math

import numpy as np

from bitrec.model.runtime.compiled import Array, compiled, largest
from bitrec.model.runtime.tables import Neighbours

NEIGHBOURS = 40
_WINDOW = 12  # distinct items each way
_SHRINK = 5.0  # so that one coincidence between rare items is weak evidence
_BACKWARDS = 0.5


def count(users: Array, rows: Array, weights: Array, items: int) -> tuple[Array, Array, Neighbours]:
    """Popularity, repeat rate and neighbours, from events ordered by user and then by time."""
    first = _first_visits(users, rows, items)
    users, visited, weights = users[first], rows[first], weights[first]
    visitors, events = np.bincount(visited, minlength=items), np.bincount(rows, minlength=items)
    popularity = np.bincount(visited, weights, items) / weights.sum()
    repeat_rate = (events - visitors + _SHRINK * (1 - first.mean())) / (events + _SHRINK)
    starts = np.concatenate([[0], visitors.cumsum()])
    room = int(np.minimum(visitors * 2 * _WINDOW, NEIGHBOURS).sum())
    neighbours = _neighbours(users, visited, np.argsort(visited, kind="stable"), starts, room)
    return popularity.astype(np.float32), repeat_rate.astype(np.float32), Neighbours(*neighbours)


@compiled
def _first_visits(users: Array, rows: Array, items: int) -> Array:
    """Only a user's first event with an item links it, so no one user outweighs the others."""
    last_user, first = np.full(items, -1), np.empty(len(rows), np.bool_)
    for n, row in enumerate(rows):
        first[n] = last_user[row] != users[n]
        last_user[row] = users[n]
    return first


@compiled
def _neighbours(
    users: Array, rows: Array, by_item: Array, starts: Array, room: int
) -> tuple[Array, Array, Array, Array]:
    """Walk each item's visits in turn, so that memory holds one item's counts and not all pairs."""
    items = len(starts) - 1
    bounds, kept = np.zeros(items + 1, np.int64), np.empty(room, np.int32)
    follows, overlap = np.empty(room, np.float32), np.empty(room, np.float32)
    index, met = np.full(items, -1), np.empty(items, np.int64)
    nearness, shared = np.zeros(items), np.zeros(items)
    for item in range(items):
        found, total = 0, _SHRINK
        for visit in by_item[starts[item] : starts[item + 1]]:
            for other in range(max(0, visit - _WINDOW), min(len(rows), visit + _WINDOW + 1)):
                if other == visit or users[other] != users[visit]:
                    continue
                if index[rows[other]] < 0:
                    index[rows[other]], met[found] = found, rows[other]
                    nearness[found] = shared[found] = 0
                    found += 1
                weight = 1 / (other - visit) if other > visit else _BACKWARDS / (visit - other)
                nearness[index[rows[other]]] += weight
                shared[index[rows[other]]] += 1
                total += weight
        size = bounds[item]
        for n in largest(nearness[:found], NEIGHBOURS):
            sizes = (starts[item + 1] - starts[item]) * (starts[met[n] + 1] - starts[met[n]])
            kept[size], follows[size] = met[n], nearness[n] / total
            overlap[size] = shared[n] / (math.sqrt(sizes) + _SHRINK)
            size += 1
        bounds[item + 1] = size
        for row in met[:found]:
            index[row] = -1
    return bounds, kept[: bounds[-1]], follows[: bounds[-1]], overlap[: bounds[-1]]
