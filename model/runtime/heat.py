"""The trends at one moment, as one model reads them."""

import math
from typing import NamedTuple

import numpy as np

from bitrec.model.runtime.compiled import Array, compiled
from bitrec.model.runtime.tables import Tables
from bitrec.model.runtime.trails import PAIR_LIFETIME
from bitrec.model.runtime.trends import (
    AGE,
    EPOCH,
    LASTING,
    LATELY,
    LATEST,
    LIFETIMES,
    NO_SLOT,
    SALES,
    TODAY,
    Trends,
    slot_of,
)

# Trends are smoothed with this many users who follow the training log's popularity.
PRIOR_USERS = 20.0


class Heat(NamedTuple):
    keys: Array  # by slot
    heat: Array
    seen: Array
    fade: Array  # by channel: turns stored heat into users
    totals: Array  # by channel, in users
    leaders: Array  # (channels, leaders) item ids; 0 where there are too few, the commonest item
    age: int
    latest: int
    item_keys: Array  # by row
    popularity: Array  # by row

    @classmethod
    def of(cls, trends: Trends, tables: Tables) -> "Heat":
        state, vocabulary = trends.state, tables.vocabulary
        clock = state.clock.tolist()
        fade = np.exp((clock[EPOCH] - clock[AGE]) / LIFETIMES)
        return cls(
            keys=state.keys,
            heat=state.heat,
            seen=state.seen,
            fade=fade,
            totals=state.totals * fade,
            leaders=vocabulary.ids(state.keys[state.leaders]),
            age=clock[AGE],
            latest=clock[LATEST],
            item_keys=vocabulary.keys,
            popularity=tables.items.popularity,
        )


class LivePairs(NamedTuple):
    """The trends' pairs, with what turns their tags into a model's ids and back."""

    sources: Array
    targets: Array
    weights: Array
    fade: float
    keys: Array  # by slot
    item_keys: Array  # by row
    sorted_keys: Array
    sorted_rows: Array
    memo: Array  # by slot: the key last looked up there, and its id

    @classmethod
    def of(cls, trends: Trends, tables: Tables, memo: Array) -> "LivePairs":
        clock = trends.state.clock
        fade = math.exp((clock[EPOCH] - clock[AGE]) / PAIR_LIFETIME)
        return cls(*trends.pairs, fade, trends.state.keys, *tables.vocabulary[:3], memo)


def empty_memo() -> Array:
    return np.zeros((NO_SLOT, 2), np.int64)


@compiled
def share(users: float, total: float, popularity: float) -> float:
    """An item's smoothed share of a channel."""
    return (users + PRIOR_USERS * popularity) / (total + PRIOR_USERS)


@compiled
def warmth(items: Array, heat: Heat, selling: bool) -> tuple[Array, Array]:
    """What orders a list with no history behind it, and whether each item has any heat at all."""
    keys, stored, _, fade, totals, _, _, _, item_keys, popularities = heat
    scores, live = np.zeros(len(items)), np.zeros(len(items), np.bool_)
    for n, item in enumerate(items):
        slot = slot_of(keys, item_keys[item] if item >= 0 else item)
        popularity = popularities[item] if item >= 0 else 0.0
        for channel in (TODAY, LATELY, SALES if selling else LASTING):
            users = stored[slot, channel] * fade[channel]
            weight = 0.8 if channel == SALES else 0.1 if selling else 1 / 3
            scores[n] += weight * share(users, totals[channel], popularity)
        live[n] = stored[slot, LATELY] * fade[LATELY] > 0.5
    return scores, live
