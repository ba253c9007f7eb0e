"""Co-visitation applied to one history: the items that its items lead to.

Links come from the training log, and from the trends' live pairs.
"""

from typing import NamedTuple

import numpy as np

from bitrec.model.runtime.compiled import VACANT, Array, compiled, new_table, prefetch, probe
from bitrec.model.runtime.heat import LivePairs
from bitrec.model.runtime.past import ITEM
from bitrec.model.runtime.tables import Neighbours
from bitrec.model.runtime.trails import SLOT_BITS, WAYS, first_way, tag_of
from bitrec.model.runtime.trends import NO_SLOT, slot_of
from bitrec.model.runtime.vocabulary import id_of

_SOURCES, _LIVE_SOURCES = 12, 4  # distinct items, newest first
_FADE = 0.7  # per source
_LIVE_PRIOR = 3.0  # in users, so that one coincidence is weak evidence

# The columns of `Links.evidence`.
_COLUMNS = 9
AFTER_LAST, FOLLOWS, OVERLAP, OVERLAP_EVER, STRONGEST, SOURCES, PULL, LIVE, LIVE_LAST = range(
    _COLUMNS
)


class Links(NamedTuple):
    items: Array
    evidence: Array  # (items + 1, columns); the last row is zeros, for an item with no link
    because: Array  # by item: the event of the history with the STRONGEST link to it
    table: Array
    numbers: Array  # by place in `table`: the item's place in `items`, or -1


@compiled
def follow(past: Array, neighbours: Neighbours, live: LivePairs) -> Links:
    starts, rows, follows, overlap = neighbours
    sources = _sources(past)
    shape, fresh, room = (_LIVE_SOURCES, WAYS), np.zeros(len(sources), np.int64), 0
    live_items, live_chances = np.empty(shape, np.int64), np.empty(shape, np.float32)
    for rank, event in enumerate(sources):
        item = past[event, ITEM]
        if item >= 0:
            room += starts[item + 1] - starts[item]
            for column in (follows, overlap):
                prefetch(column, starts[item])
            prefetch(rows, starts[item])
        if rank < _LIVE_SOURCES:
            fresh[rank] = _live_links(item, live, live_items[rank], live_chances[rank])
            room += fresh[rank]

    table = new_table(room)
    numbers = np.full(len(table), -1, np.int32)
    items, because = np.empty(room, np.int64), np.zeros(room + 1, np.int64)
    evidence = np.zeros((room + 1, _COLUMNS), np.float32)
    found, weight = 0, 1.0
    for rank, event in enumerate(sources):
        item = past[event, ITEM]
        first, trained = (starts[item], starts[item + 1] - starts[item]) if item >= 0 else (0, 0)
        for link in range(trained + fresh[rank]):
            if link < trained:
                target, chance = int(rows[first + link]), follows[first + link]
            else:
                target, chance = (
                    live_items[rank, link - trained],
                    live_chances[rank, link - trained],
                )
            place = probe(table, target)
            if table[place] == VACANT:
                table[place], numbers[place], items[found] = target, found, target
                found += 1
            n = numbers[place]
            if rank == 0:
                evidence[n, AFTER_LAST if link < trained else LIVE_LAST] = chance
            if weight * chance > evidence[n, STRONGEST]:
                evidence[n, STRONGEST], because[n] = weight * chance, event
            evidence[n, FOLLOWS if link < trained else LIVE] += weight * chance
            evidence[n, PULL] += (weight + 0.1) * chance
            if link < trained:
                evidence[n, OVERLAP] += weight * overlap[first + link]
                evidence[n, OVERLAP_EVER] += overlap[first + link]
                evidence[n, SOURCES] += 1
        weight *= _FADE
    return Links(items[:found], evidence[: found + 1], because[: found + 1], table, numbers)


@compiled
def leads(links: Links, items: Array) -> Array:
    """Each item's row in `evidence` and `because`."""
    _, _, _, table, numbers = links
    found = np.empty(len(items), np.int64)
    for n, item in enumerate(items):
        found[n] = numbers[probe(table, item)]
    return found


@compiled
def _sources(past: Array) -> Array:
    """The latest event of each of the last few distinct items."""
    visited, sources, count = new_table(_SOURCES), np.empty(_SOURCES, np.int64), 0
    for event in range(len(past) - 1, -1, -1):
        place = probe(visited, past[event, ITEM])
        if count < _SOURCES and visited[place] == VACANT:
            visited[place], sources[count] = past[event, ITEM], event
            count += 1
    return sources[:count]


@compiled
def _live_links(item: int, live: LivePairs, items: Array, chances: Array) -> int:
    """Fill in the items that `item` has lately led to, and return how many there are."""
    sources, targets, weights, fade, keys, item_keys, sorted_keys, sorted_rows, memo = live
    key = item_keys[item] if item >= 0 else item
    own = slot_of(keys, key)
    if own == NO_SLOT:
        return 0
    source = tag_of(own, key)
    count, total = 0, _LIVE_PRIOR / fade
    for way in range(first_way(source), first_way(source) + WAYS):
        if sources[way] != source:
            continue
        slot = targets[way] & ((1 << SLOT_BITS) - 1)
        if targets[way] != tag_of(slot, keys[slot]):
            continue
        if memo[slot, 0] != keys[slot]:
            memo[slot, 0], memo[slot, 1] = keys[slot], id_of(keys[slot], sorted_keys, sorted_rows)
        items[count], chances[count] = memo[slot, 1], weights[way]
        total += weights[way]
        count += 1
    for n in range(count):
        chances[n] /= total
    return count
