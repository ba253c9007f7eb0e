"""Each request's candidates: filtered before they are chosen, then described for the blend."""

from collections.abc import Sequence

import numpy as np

from bitrec.model.runtime.behaviors import Behaviors
from bitrec.model.runtime.candidates import FROM_MODEL
from bitrec.model.runtime.catalog import Catalog, Filter, categories_of, passes
from bitrec.model.runtime.compiled import Array, largest
from bitrec.model.runtime.draw import Filters, Readings, Shop, Shortlists, draw, filter_of
from bitrec.model.runtime.events import History
from bitrec.model.runtime.features import roles_of
from bitrec.model.runtime.heat import Heat, LivePairs, empty_memo, warmth
from bitrec.model.runtime.requests import Request
from bitrec.model.runtime.search import Search
from bitrec.model.runtime.tables import Tables
from bitrec.model.runtime.trends import Trends
from bitrec.model.runtime.vocabulary import keys_of

_NOTHING = np.empty(0, np.int64)
_ENOUGH = FROM_MODEL // 2  # of the model's best; with fewer eligible, search again
_WARM_POOL = 4_000


class Shortlister:
    def __init__(
        self, tables: Tables, behaviors: Behaviors, catalog: Catalog, search: Search, trends: Trends
    ) -> None:
        self._tables, self._behaviors = tables, behaviors
        self._catalog, self._search = catalog, search
        self._roles, self._memo = roles_of(behaviors), empty_memo()
        self.trends = trends
        self._cached: tuple[Trends, int, Heat, LivePairs] | None = None

    @property
    def heat(self) -> Heat:
        return self._shop().heat

    def filter(self, request: Request) -> Filter:
        return filter_of(self._filters([request]), 0)

    def shortlists(self, requests: Sequence[Request], readings: Readings) -> Shortlists:
        filters = self._filters(requests)
        drawn, eligible = draw(readings, filters, _NOTHING, False, self._shop())
        lacking = eligible < np.maximum(filters.ks, _ENOUGH)
        if not lacking.any():
            return drawn
        singles = [
            self._deeper(request, readings.one(n)) if lacking[n] else drawn.one(n)
            for n, request in enumerate(requests)
        ]
        return Shortlists.join(singles)

    def describe(self, reading: Readings, items: Array) -> Shortlists:
        """A shortlist of just these distinct items."""
        return draw(reading, self._filters([Request(History.empty())]), items, True, self._shop())[
            0
        ]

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

    def _deeper(self, request: Request, reading: Readings) -> Shortlists:
        filters, k = self._filters([request]), request.options.k
        rules = filter_of(filters, 0)
        found = self.search_again(reading.queries[0], rules, k)
        # The leaders of the trends may all be filtered out as well.
        narrow = len(rules.categories) or len(found) < max(k, FROM_MODEL)
        extra = self.warmest(rules, k) if narrow else _NOTHING
        reading = reading._replace(found=found[None], depths=np.array([len(found)]))
        return draw(reading, filters, extra, False, self._shop())[0]

    def _filters(self, requests: Sequence[Request]) -> Filters:
        names: list[str] = []
        codes: list[int] = []
        rows = [(0, 0, 0)]
        for request in requests:
            options = request.options
            names += request.excluded(self._behaviors)
            if options.category:
                codes += self._catalog.codes(options.category)
            rows.append((options.k, len(names), len(codes)))
        ks, name_bounds, code_bounds = np.array(rows).T.copy()
        excluded = _NOTHING
        if names:
            ids = self._tables.vocabulary.ids(keys_of(names))
            owners = name_bounds.searchsorted(np.arange(len(ids)), side="right")
            excluded = ids[np.lexsort((ids, owners))]
        return Filters(ks[1:], excluded, name_bounds, np.array(codes, np.int64), code_bounds)

    def _shop(self) -> Shop:
        trends, cached, tables = self.trends, self._cached, self._tables
        if cached is None or cached[0] is not trends or cached[1] != trends.version:
            live = LivePairs.of(trends, tables, self._memo)
            cached = self._cached = trends, trends.version, Heat.of(trends, tables), live
        return Shop(tables.items, tables.neighbours, self._roles, *cached[2:], self._catalog.shelf)
