"""What the blend knows of each candidate.

Every feature is a positive quantity, since the blend takes logarithms; a flag is 1 or 2. They come
from the history, the model and the trends as they stand, so none can see a later event.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bitrec.model.runtime.behaviors import Behaviors
from bitrec.model.runtime.compiled import (
    VACANT,
    Array,
    compiled,
    new_table,
    prefetch,
    prefetch_row,
    probe,
)
from bitrec.model.runtime.events import DAY, MINUTE, SECOND
from bitrec.model.runtime.heat import Heat, share
from bitrec.model.runtime.links import (
    AFTER_LAST,
    FOLLOWS,
    LIVE,
    LIVE_LAST,
    OVERLAP,
    OVERLAP_EVER,
    SOURCES,
    STRONGEST,
)
from bitrec.model.runtime.past import BEHAVIOR, CATEGORY, ITEM, TIME
from bitrec.model.runtime.tables import NO_CATEGORY, Items
from bitrec.model.runtime.trends import (
    CHANNELS,
    FIRST,
    HOURLY,
    LAST,
    LASTING,
    NO_SLOT,
    first_slot,
    slot_of,
)

ROLES = 5  # behaviours as the blend tells them apart: the commonest four, and purchases
TINY, NO_LINK = 1e-7, 1e-3
_NEVER = 365 * DAY / SECOND
_SESSION_GAP = 30 * MINUTE


class F(IntEnum):
    """The columns. A name before a gap starts a run, by role or by channel."""

    # The encoder's opinion
    CHANCE = 0
    KNOWN = 1
    LIKE_LAST = 2
    # The user's own events with this item
    VISITS = 3
    FADED_VISITS = 4
    ITEMS_SINCE = 5
    SECONDS_SINCE = 6
    DWELL = 7
    LAST_ROLE = 8
    ROLE_VISITS = 13
    # The user's events in its category
    SAME_CATEGORY = 18
    CATEGORY_SHARE = 19
    # Co-visitation
    AFTER_LAST = 20
    FOLLOWS = 21
    OVERLAP = 22
    OVERLAP_EVER = 23
    STRONGEST_LINK = 24
    LINKS = 25
    LIVE = 26
    LIVE_LAST = 27
    # The item in the shop
    TREND = 28
    USERS_NOW = 35
    USERS_LATELY = 36
    ITEM_AGE = 37
    ITEM_IDLE = 38
    POPULARITY = 39
    REPEAT_RATE = 40
    # The same for every candidate of a request
    LENGTH = 41
    VARIETY = 42
    IDLE = 43
    LAST_GAP = 44
    SESSION = 45
    AIMED = 46
    BEST_CHANCE = 47
    TRAFFIC = 48
    PREVIOUS_ROLE = 49
    NEXT_ROLE = 54


WIDTH = F.NEXT_ROLE + ROLES


class Opinion(NamedTuple):
    """The encoder's view of one history."""

    query: Array
    logits: Array  # of its best items, descending: they stand in for a softmax over all items
    next_behavior: Array
    aim: int  # a behaviour's code, or -1 for any


def roles_of(behaviors: Behaviors) -> Array:
    others = [name for name in behaviors.names if name not in behaviors.purchases]
    roles = {name: min(rank, ROLES - 2) for rank, name in enumerate(others)}
    return np.array([roles.get(name, ROLES - 1) for name in behaviors.names])


@compiled
def describe(
    out: Array,
    items: Array,
    categories: Array,
    past: Array,
    opinion: Opinion,
    evidence: Array,
    links: Array,
    heat: Heat,
    known: Items,
    roles: Array,
) -> None:
    """Fill in the features of distinct `items`, whose rows in `evidence` are `links`."""
    vectors, _, popularity, repeat_rate = known
    common, item_keys = _request(past, opinion, heat, roles), heat.item_keys
    for n, item in enumerate(items):
        prefetch_row(vectors, max(item, 0))
        prefetch(item_keys, item)
        prefetch(popularity, item)
        prefetch(repeat_rate, item)
        for column in range(WIDTH):
            out[n, column] = common[column]
    _own(out, items, past, roles)
    _categories(out, categories, past)
    _links(out, evidence, links)
    _opinion(out, items, past, opinion, vectors)
    _shop(out, items, heat, repeat_rate)


@compiled
def _request(past: Array, opinion: Opinion, heat: Heat, roles: Array) -> Array:
    """The row of an item that nothing is known of."""
    row = np.ones(WIDTH, np.float32)
    row[F.CHANCE.value] = TINY
    row[F.FADED_VISITS.value] = row[F.CATEGORY_SHARE.value] = 0.01
    row[F.ITEMS_SINCE.value], row[F.SECONDS_SINCE.value] = 200, _NEVER

    last, session = len(past) - 1, 1
    table, distinct = new_table(len(past)), 0
    for event in range(last, -1, -1):
        place = probe(table, past[event, ITEM])
        if table[place] == VACANT:
            table[place] = past[event, ITEM]
            distinct += 1
        if session == last - event:
            session += past[event + 1, TIME] - past[event, TIME] < _SESSION_GAP
    row[F.LENGTH.value], row[F.VARIETY.value] = len(past), distinct / len(past)
    row[F.SESSION.value] = session
    row[F.IDLE.value] += max(0, heat.latest - past[last, TIME]) / SECOND
    row[F.LAST_GAP.value] += (past[last, TIME] - past[last - 1, TIME]) / SECOND if last else _NEVER
    row[F.TRAFFIC.value] += heat.totals[HOURLY]
    row[F.PREVIOUS_ROLE.value + roles[past[last, BEHAVIOR]]] = 2

    row[F.NEXT_ROLE.value :] = 0.01
    if opinion.aim >= 0:
        row[F.AIMED.value] = 2
        row[F.NEXT_ROLE.value + roles[opinion.aim]] += 1
    else:
        for behavior, chance in enumerate(opinion.next_behavior):
            row[F.NEXT_ROLE.value + roles[behavior]] += chance
    return row


@compiled
def _opinion(out: Array, items: Array, past: Array, opinion: Opinion, vectors: Array) -> None:
    query, logits = opinion.query, opinion.logits
    mass = 0.0
    for logit in logits:
        mass += math.exp(logit - logits[0])
    last = past[len(past) - 1, ITEM]
    anchor = vectors[max(last, 0)]
    anchor_size = np.float32(TINY)
    for value in anchor:
        anchor_size += value * value
    for n, item in enumerate(items):
        out[n, F.BEST_CHANCE.value] = 1 / mass
        if item < 0:
            continue
        logit, likeness, size = np.float32(0), np.float32(0), np.float32(TINY)
        for axis in range(len(query)):
            value = vectors[item, axis]
            logit += value * query[axis]
            likeness += value * anchor[axis]
            size += value * value
        out[n, F.KNOWN.value] = 2
        out[n, F.CHANCE.value] += math.exp(min(logit - logits[0], 0)) / mass
        if last >= 0:
            out[n, F.LIKE_LAST.value] += 0.5 * likeness / math.sqrt(size * anchor_size)


@compiled
def _own(out: Array, items: Array, past: Array, roles: Array) -> None:
    table = new_table(len(items) + len(past))
    index = np.full(len(table), -1, np.int32)
    for n, item in enumerate(items):
        place = probe(table, item)
        table[place] = item
        index[place] = n
    last, weight, distinct = len(past) - 1, 1.0, 0
    for event in range(last, -1, -1):
        place = probe(table, past[event, ITEM])
        n, role = index[place], roles[past[event, BEHAVIOR]]
        if table[place] == VACANT:  # filtered out of this list, but still one of the items since
            table[place] = past[event, ITEM]
            distinct += 1
        if n >= 0:
            if out[n, F.VISITS.value] == 1:
                distinct += 1
                out[n, F.ITEMS_SINCE.value] = distinct
                out[n, F.SECONDS_SINCE.value] = 1 + (past[last, TIME] - past[event, TIME]) / SECOND
                out[n, F.LAST_ROLE.value + role] = 2
            if event < last:
                stay = min(past[event + 1, TIME] - past[event, TIME], _SESSION_GAP)
                out[n, F.DWELL.value] += stay / SECOND
            out[n, F.VISITS.value] += 1
            out[n, F.FADED_VISITS.value] += weight
            out[n, F.ROLE_VISITS.value + role] += 1
        weight *= 0.8


@compiled
def _categories(out: Array, categories: Array, past: Array) -> None:
    table = new_table(len(past))
    shares, weight = np.zeros(len(table), np.float32), 0.2
    for event in range(len(past) - 1, -1, -1):
        place = probe(table, past[event, CATEGORY])
        table[place] = past[event, CATEGORY]
        shares[place] += weight
        weight *= 0.8
    for n, category in enumerate(categories):
        if category != NO_CATEGORY:
            out[n, F.SAME_CATEGORY.value] += category == past[len(past) - 1, CATEGORY]
            out[n, F.CATEGORY_SHARE.value] += shares[probe(table, category)]


@compiled
def _links(out: Array, evidence: Array, links: Array) -> None:
    for n, link in enumerate(links):
        out[n, F.AFTER_LAST.value] = NO_LINK + evidence[link, AFTER_LAST]
        out[n, F.FOLLOWS.value] = NO_LINK + evidence[link, FOLLOWS]
        out[n, F.OVERLAP.value] = NO_LINK + evidence[link, OVERLAP]
        out[n, F.OVERLAP_EVER.value] = 1e-2 + evidence[link, OVERLAP_EVER]
        out[n, F.STRONGEST_LINK.value] = NO_LINK + evidence[link, STRONGEST]
        out[n, F.LINKS.value] += evidence[link, SOURCES]
        out[n, F.LIVE.value] = NO_LINK + evidence[link, LIVE]
        out[n, F.LIVE_LAST.value] = NO_LINK + evidence[link, LIVE_LAST]


@compiled
def _shop(out: Array, items: Array, heat: Heat, repeat_rate: Array) -> None:
    keys, stored, seen, fade, totals, _, age, _, item_keys, popularities = heat
    slots = np.empty(len(items), np.int64)
    for item in items:
        prefetch(keys, first_slot(item_keys[item] if item >= 0 else item))
    for n, item in enumerate(items):
        slots[n] = slot_of(keys, item_keys[item] if item >= 0 else item)
        prefetch_row(stored, slots[n])
        prefetch_row(seen, slots[n])
    for n, item in enumerate(items):
        slot = slots[n]
        popularity = popularities[item] if item >= 0 else 0.0
        for channel in range(CHANNELS):
            users = stored[slot, channel] * fade[channel]
            out[n, F.TREND.value + channel] = TINY + share(users, totals[channel], popularity)
        out[n, F.USERS_NOW.value] = 0.1 + stored[slot, HOURLY] * fade[HOURLY]
        out[n, F.USERS_LATELY.value] += stored[slot, LASTING] * fade[LASTING]
        live = slot != NO_SLOT
        out[n, F.ITEM_AGE.value] = 60 + ((age - seen[slot, FIRST]) / SECOND if live else _NEVER)
        out[n, F.ITEM_IDLE.value] = 10 + ((age - seen[slot, LAST]) / SECOND if live else _NEVER)
        out[n, F.POPULARITY.value] = TINY + popularity
        out[n, F.REPEAT_RATE.value] = 0.01 + (repeat_rate[item] if item >= 0 else 0.0)
