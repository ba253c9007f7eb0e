"""A batch's shortlists, drawn up in one compiled pass: links, then candidates, then features.

A batch keeps its requests' arrays end to end. Request n has rows bounds[n] to bounds[n + 1].
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bitrec.model.runtime.candidates import gather, most_candidates
from bitrec.model.runtime.catalog import Filter, Shelf, categories_of
from bitrec.model.runtime.compiled import Array, compiled
from bitrec.model.runtime.features import WIDTH, Opinion, describe
from bitrec.model.runtime.heat import Heat, LivePairs
from bitrec.model.runtime.links import follow, leads
from bitrec.model.runtime.tables import Items, Neighbours


class Readings(NamedTuple):
    """Histories and what the encoder made of them. The trends play no part yet."""

    events: Array
    bounds: Array
    aims: Array
    queries: Array
    next_behaviors: Array
    found: Array  # the model's best rows, unfiltered
    depths: Array  # how many of those each request has
    logits: Array  # of the first of them

    def one(self, n: int) -> "Readings":
        events = self.events[self.bounds[n] : self.bounds[n + 1]]
        return Readings(events, np.array([0, len(events)]), *(a[n : n + 1] for a in self[2:]))


class Filters(NamedTuple):
    ks: Array
    excluded: Array
    excluded_bounds: Array
    categories: Array
    category_bounds: Array


class Shop(NamedTuple):
    """What every request of a batch is read against."""

    items: Items
    neighbours: Neighbours
    roles: Array
    heat: Heat
    live: LivePairs
    shelf: Shelf


class Shortlists(NamedTuple):
    items: Array
    categories: Array
    because: Array  # the event of the history with the strongest link to each item
    features: Array
    bounds: Array

    def one(self, n: int) -> "Shortlists":
        start, end = self.bounds[n : n + 2]
        return Shortlists._make([*(a[start:end] for a in self[:-1]), np.array([0, end - start])])

    @classmethod
    def join(cls, singles: Sequence["Shortlists"]) -> "Shortlists":
        columns = zip(*(one[:-1] for one in singles), strict=True)
        bounds = np.cumsum([0, *(len(one.items) for one in singles)])
        return cls._make([*map(np.concatenate, columns), bounds])


@compiled
def filter_of(filters: Filters, n: int) -> Filter:
    _, excluded, excluded_bounds, categories, category_bounds = filters
    return Filter(
        excluded[excluded_bounds[n] : excluded_bounds[n + 1]],
        categories[category_bounds[n] : category_bounds[n + 1]],
    )


@compiled
def draw(
    readings: Readings, filters: Filters, extra: Array, only_extra: bool, shop: Shop
) -> tuple[Shortlists, Array]:
    """The shortlists, and how many of each request's `found` were eligible.

    `extra` are further candidates. With `only_extra` they are all of them, eligible or not.
    """
    events, starts, aims, queries, next_behaviors, found, depths, logits = readings
    known, neighbours, roles, heat, live, shelf = shop
    room = len(events)
    for k in filters.ks:
        room += most_candidates(len(extra), k)
    items, categories = np.empty(room, np.int64), np.empty(room, np.int64)
    because = np.empty(room, np.int64)
    features = np.empty((room, WIDTH), np.float32)
    bounds, eligible = np.zeros(len(aims) + 1, np.int64), np.zeros(len(aims), np.int64)
    for n in range(len(aims)):
        past = events[starts[n] : starts[n + 1]]
        links, own = follow(past, neighbours, live), extra
        if not only_extra:
            rules, k, best = filter_of(filters, n), filters.ks[n], found[n, : depths[n]]
            own, eligible[n] = gather(past, best, links, heat.leaders, extra, shelf, rules, k)
        start = bounds[n]
        bounds[n + 1] = end = start + len(own)
        codes, numbers = categories_of(own, shelf), leads(links, own)
        for place, item in enumerate(own):
            items[start + place], categories[start + place] = item, codes[place]
            because[start + place] = links.because[numbers[place]]
        opinion = Opinion(queries[n], logits[n], next_behaviors[n], aims[n])
        describe(
            features[start:end],
            own,
            codes,
            past,
            opinion,
            links.evidence,
            numbers,
            heat,
            known,
            roles,
        )
    end = bounds[-1]
    return Shortlists(
        items[:end], categories[:end], because[:end], features[:end], bounds
    ), eligible
