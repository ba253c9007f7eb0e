"""Co-visitation applied to one history: the items that its items lead to."""

from typing import NamedTuple

import numpy as np

from bitrec.model.runtime.compiled import VACANT, Array, compiled, new_table, probe
from bitrec.model.runtime.past import ITEM
from bitrec.model.runtime.tables import Neighbours

_SOURCES = 20  # distinct items, newest first
_FADE = 0.7  # per source

# The columns of `Links.evidence`.
AFTER_LAST, FOLLOWS, OVERLAP, OVERLAP_EVER, STRONGEST, SOURCES, PULL = range(7)


class Links(NamedTuple):
    items: Array
    evidence: Array  # (items + 1, 7); the last row is zeros, for an item with no link
    because: Array  # by item: the event of the history with the STRONGEST link to it
    table: Array
    index: Array  # by place in `table`: the item's place in `items`, or -1


@compiled
def follow(past: Array, neighbours: Neighbours) -> Links:
    starts, rows, follows, overlap = neighbours
    visited, sources = new_table(_SOURCES), np.empty(_SOURCES, np.int64)
    count, room = 0, 0
    for event in range(len(past) - 1, -1, -1):
        item = past[event, ITEM]
        place = probe(visited, item)
        if count < _SOURCES and item >= 0 and visited[place] == VACANT:
            visited[place], sources[count] = item, event
            count += 1
            room += starts[item + 1] - starts[item]

    table = new_table(room)
    index = np.full(len(table), -1, np.int32)
    items, because = np.empty(room, np.int64), np.zeros(room + 1, np.int64)
    evidence = np.zeros((room + 1, 7), np.float32)
    found, weight = 0, 1.0
    for event in sources[:count]:
        item = past[event, ITEM]
        for link in range(starts[item], starts[item + 1]):
            row = np.int64(rows[link])
            place = probe(table, row)
            if table[place] == VACANT:
                table[place], index[place], items[found] = row, found, row
                found += 1
            n = index[place]
            if event == len(past) - 1:
                evidence[n, AFTER_LAST] = follows[link]
            if weight * follows[link] > evidence[n, STRONGEST]:
                evidence[n, STRONGEST], because[n] = weight * follows[link], event
            evidence[n, FOLLOWS] += weight * follows[link]
            evidence[n, OVERLAP] += weight * overlap[link]
            evidence[n, OVERLAP_EVER] += overlap[link]
            evidence[n, SOURCES] += 1
            evidence[n, PULL] += (weight + 0.1) * follows[link]
        weight *= _FADE
    return Links(items[:found], evidence[: found + 1], because[: found + 1], table, index)
