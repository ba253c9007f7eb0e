"""One request's candidates: filtered before they are chosen, then described for the blend."""

from typing import NamedTuple

import numpy as np

from bitrec.model.runtime.behaviors import Behaviors
from bitrec.model.runtime.candidates import FROM_MODEL, gather
from bitrec.model.runtime.catalog import Catalog, Filter, categories_of, passes
from bitrec.model.runtime.compiled import Array, largest
from bitrec.model.runtime.features import Opinion, describe, roles_of
from bitrec.model.runtime.heat import Heat, LivePairs, empty_memo, warmth
from bitrec.model.runtime.links import Links, follow
from bitrec.model.runtime.requests import Request
from bitrec.model.runtime.search import Search
from bitrec.model.runtime.tables import Tables
from bitrec.model.runtime.trends import Trends
from bitrec.model.runtime.vocabulary import keys_of

NOTHING = np.empty(0, np.int64)
NO_FILTER = Filter(NOTHING, NOTHING)
_ENOUGH = FROM_MODEL // 2  # of the model's best; with fewer eligible, search again
_WARM_POOL = 4_000


class Reading(NamedTuple):
    """A history and what the encoder made of it. The trends play no part yet."""

    past: Array
    opinion: Opinion
    found: Array  # the model's best rows, unfiltered


class Shortlist(NamedTuple):
    items: Array
    categories: Array
    features: Array
    links: Links


class Shortlister:
    def __init__(
        self, tables: Tables, behaviors: Behaviors, catalog: Catalog, search: Search, trends: Trends
    ) -> None:
        self._tables, self._behaviors = tables, behaviors
        self._catalog, self._search = catalog, search
        self._roles = roles_of(behaviors)
        self.trends = trends
        self._memo = empty_memo()
        self._cached: tuple[Trends, int, Heat, LivePairs] | None = None

    @property
    def heat(self) -> Heat:
        return self._current()[2]

    def links(self, past: Array) -> Links:
        return follow(past, self._tables.neighbours, self._current()[3])

    def _current(self) -> tuple[Trends, int, Heat, LivePairs]:
        trends, cached, tables = self.trends, self._cached, self._tables
        if cached is None or cached[0] is not trends or cached[1] != trends.version:
            live = LivePairs.of(trends, tables, self._memo)
            cached = self._cached = trends, trends.version, Heat.of(trends, tables), live
        return cached

    def filter(self, request: Request) -> Filter:
        (items, behaviors, _), options = request
        seen = self._behaviors.purchases if options.exclude_seen is None else options.exclude_seen
        excluded = list(options.exclude)
        if seen == "all":
            excluded += items
        elif not set(seen).isdisjoint(behaviors):
            excluded += [item for item, name in zip(items, behaviors, strict=True) if name in seen]
        if not excluded and not options.category:
            return NO_FILTER
        categories = np.array(self._catalog.codes(options.category), np.int64)
        return Filter(np.sort(self._tables.vocabulary.ids(keys_of(excluded))), categories)

    def shortlist(self, reading: Reading, rules: Filter, k: int) -> Shortlist:
        past, opinion, found = reading
        links = self.links(past)
        leaders, shelf = self.heat.leaders, self._catalog.shelf
        items, eligible = gather(past, found, links, leaders, NOTHING, shelf, rules, k)
        if eligible < max(k, _ENOUGH):
            found = self.search_again(opinion.query, rules, k)
            # The leaders of the trends may all be filtered out as well.
            narrow = len(rules.categories) or len(found) < max(k, FROM_MODEL)
            extra = self.warmest(rules, k) if narrow else NOTHING
            items, _ = gather(past, found, links, leaders, extra, shelf, rules, k)
        return self.describe(reading, items, links)

    def describe(self, reading: Reading, items: Array, links: Links) -> Shortlist:
        categories = categories_of(items, self._catalog.shelf)
        past, opinion, _ = reading
        known = self._tables.items
        features = describe(items, categories, past, opinion, links, self.heat, known, self._roles)
        return Shortlist(items, categories, features, links)

    def search_again(
        self, query: Array, rules: Filter, k: int, never: tuple[int, ...] = ()
    ) -> Array:
        """The model's best among the eligible, outside the categories in `never`."""
        rows, _ = self._catalog.eligible(tuple(rules.categories.tolist()), never)
        depth = max(k, FROM_MODEL)
        found = self._search.among(query, rows, depth + len(rules.excluded))
        return found[passes(found, self._catalog.shelf, rules)][:depth]

    def warmest(
        self, rules: Filter, k: int, never: tuple[int, ...] = (), selling: bool = False
    ) -> Array:
        """The k eligible items that trend most, from the model, the catalogue and the trends."""
        shelf = self._catalog.shelf
        rows, extras = self._catalog.eligible(tuple(rules.categories.tolist()), never)
        live = self._tables.vocabulary.ids(self.trends.hottest(_WARM_POOL))
        live = live[~np.isin(categories_of(live, shelf), never)]
        pool = np.unique(np.concatenate([rows[:_WARM_POOL], extras, live]))
        pool = pool[passes(pool, shelf, rules)]
        warmest: Array = pool[largest(warmth(pool, self.heat, selling)[0], k)]
        return warmest

    def without_history(self, rules: Filter, k: int, selling: bool) -> Array:
        """Candidates for a list of what is trending."""
        commonest = np.arange(min(FROM_MODEL, len(self._tables.items.category)))
        pool = np.union1d(self.heat.leaders, commonest)
        pool = pool[passes(pool, self._catalog.shelf, rules)]
        return pool if len(pool) >= 2 * k else self.warmest(rules, k, (), selling)
