"""Histories in, lists out. The service, the evaluation and the blend's training all come here.

history -> encoder -> search -> shortlist (with own items, co-visits, trends) -> blend -> top k
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from bitrec.model.runtime import folder as files
from bitrec.model.runtime.catalog import Catalog, categories_of
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.cpus import available_cpus
from bitrec.model.runtime.draw import Readings, Shortlists
from bitrec.model.runtime.engines import Engines, open_engines
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import History, now
from bitrec.model.runtime.heat import warmth
from bitrec.model.runtime.past import Pasts, understood
from bitrec.model.runtime.requests import Answer, Entry, Options, Request, Source, Step
from bitrec.model.runtime.selection import (
    CATALOG,
    NO_EVENT,
    POPULAR,
    REASONS,
    TRENDING,
    Pick,
    choose,
    pick,
)
from bitrec.model.runtime.shortlist import Shortlister
from bitrec.model.runtime.tables import NO_CATEGORY, Tables
from bitrec.model.runtime.trends import Trends, pack
from bitrec.model.runtime.vocabulary import keys_of

SEARCH_DEPTH = 48
_SPARE = 16  # found beyond k, for the filters to take
_ANY = -1


class Recommender:
    def __init__(
        self,
        manifest: files.Manifest,
        tables: Tables,
        engines: Engines,
        trends: Trends,
        *,
        catalog_only: bool = False,
    ) -> None:
        self.manifest, self.tables, self.engines = manifest, tables, engines
        self.device = engines.device
        self.behaviors = manifest.behavior_set()
        self.catalog = Catalog(tables, manifest.categories, listed_only=catalog_only)
        self.shortlister = Shortlister(tables, self.behaviors, self.catalog, engines.search, trends)

    @classmethod
    def load(
        cls,
        folder: str | Path = "bitrec-model",
        device: str = "auto",
        *,
        catalog_only: bool = False,
        threads: int | None = None,
    ) -> "Recommender":
        """Open a model folder, with the trends and the catalogue of the end of its training."""
        folder = Path(folder)
        manifest, tables = files.verify(folder), Tables.load(folder)
        threads = threads or available_cpus()
        engines = open_engines(folder, manifest, tables.items.vectors, device, threads)
        trends = Trends.restore((folder / files.TRENDS).read_bytes())
        recommender = cls(manifest, tables, engines, trends, catalog_only=catalog_only)
        recommender.catalog.update(orjson.loads((folder / files.CATALOG).read_bytes()))
        if files.read_manifest(folder).name != manifest.name:
            raise UserError(f"{folder} was replaced while it was being read; try again")
        recommender._warm_up()
        return recommender

    @property
    def trends(self) -> Trends:
        return self.shortlister.trends

    @trends.setter
    def trends(self, trends: Trends) -> None:
        self.shortlister.trends = trends

    def top(self, events: Iterable[Mapping[str, Any]], **options: Any) -> list[Entry]:
        """One list from events and options, both as the HTTP API spells them."""
        request = Request(History.of(events), Options.of(self.behaviors, **options))
        return self.recommend([request])[0].items

    def recommend(self, requests: Sequence[Request]) -> list[Answer]:
        requests = [self._understood(request) for request in requests]
        personal = [request for request in requests if request.history.items]
        answers = iter(self.answer(personal, self.read(personal)) if personal else ())
        return [
            next(answers) if request.history.items else self._trending(request, "cold_start")
            for request in requests
        ]

    def fallback(self, request: Request) -> Answer:
        """What is trending, under the request's filters. Runs no network."""
        return self._trending(self._understood(request), "degraded")

    def read(self, requests: Sequence[Request]) -> Readings:
        """Run the encoder and the search on non-empty histories of the model's own behaviours."""
        histories = [request.history for request in requests]
        pasts = Pasts.of(histories, self.tables.vocabulary, self.behaviors, self.catalog.shelf)
        aims = np.array(
            [self.behaviors.codes.get(r.options.behavior or "", _ANY) for r in requests]
        )
        queries, chances = self.engines.encoder(pasts, aims)
        best = self._search(queries, [request.options.k for request in requests])
        return Readings(pasts.events, np.array(pasts.bounds), aims, queries, chances, *best)

    def answer(self, requests: Sequence[Request], readings: Readings) -> list[Answer]:
        """Turn readings into lists, under the trends and the catalogue as they now stand."""
        shortlists = self.shortlister.shortlists(requests, readings)
        lists = self._blend(shortlists, [request.options for request in requests])
        for n, request in enumerate(requests):
            if request.options.max_per_category:
                lists[n] = self._diversify(request, readings.one(n), shortlists.one(n), lists[n])
        return [
            Answer("model", self._entries(picks, request.history), chances)
            for request, picks, chances in zip(
                requests, lists, self._chances(readings), strict=True
            )
        ]

    def rank(self, history: History, items: Sequence[str], behavior: str | None = None) -> Answer:
        """Order every distinct item given, eligible or not."""
        names = list(dict.fromkeys(items))
        history, options = self._understood(Request(history, Options(len(names), behavior)))
        ids = self.tables.vocabulary.ids(keys_of(names))
        given = dict(zip(ids.tolist(), names, strict=True))
        if not history.items:
            entries = self._entries(self._by_warmth(ids, options), history, given)
            return Answer("cold_start", entries, self.manifest.first_behavior)
        reading = self.read([Request(history, Options(behavior=behavior))])
        (picks,) = self._blend(self.shortlister.describe(reading, ids), [options])
        return Answer("model", self._entries(picks, history, given), *self._chances(reading))

    def similar(self, item: str, options: Options = Options()) -> list[Entry]:
        """What a new visitor would want after meeting `item`, whatever the hour."""
        history = History([item], self.behaviors.names[:1], [now()])
        options = options._replace(exclude=(*options.exclude, item), exclude_seen=())
        return self.recommend([Request(history, options)])[0].items

    def journey(self, history: History, steps: int, options: Options = Options()) -> list[Step]:
        """Take the likeliest behaviour and its likeliest item, add them, and go on from there."""
        if self.manifest.arch == "gnmr":
            raise UserError(
                "GNMR knows no order of events, so it has no journey; use --arch bitrec"
            )
        history, options = self._understood(Request(history, options))
        taken: list[Step] = []
        for _ in range(steps):
            chances = self.recommend([Request(history, Options(k=1))])[0].next_behavior
            behavior = options.behavior or max(chances, key=chances.__getitem__)
            # The likeliest next event is often the last one again, which would tell nothing.
            done = [step["item"] for step in taken if step["behavior"] == behavior]
            aimed = options._replace(k=1, behavior=behavior, exclude=(*options.exclude, *done))
            if not (entries := self.recommend([Request(history, aimed)])[0].items):
                break
            item, score = entries[0]["item"], round(chances[behavior] * entries[0]["score"], 6)
            taken.append(
                {"behavior": behavior, "item": item, "score": score, **self.catalog.details(item)}
            )
            gap = self.manifest.median_gaps[self.behaviors.codes[behavior]]
            time = history.times[-1] + gap if history.times else now()
            history = History(
                [*history.items, item], [*history.behaviors, behavior], [*history.times, time]
            )
        return taken

    def unknown_share(self, items: Sequence[str]) -> float:
        return float(np.mean(self.tables.vocabulary.ids(keys_of(items)) < 0)) if items else 0.0

    def _understood(self, request: Request) -> Request:
        """The request as the model reads it. Events that it drops still exclude their items."""
        history = understood(request.history, self.behaviors, self.manifest.history_length)
        if history is request.history:
            return request
        items, names, times = request.history
        whole = History(items, [self.behaviors.resolve(name) or name for name in names], times)
        exclude = tuple(Request(whole, request.options).excluded(self.behaviors))
        return Request(history, request.options._replace(exclude=exclude))

    def _search(self, queries: Array, ks: Sequence[int]) -> tuple[Array, Array, Array]:
        """Rows, their number and the first logits. No list's depth depends on its batch."""
        depths = np.array(
            [SEARCH_DEPTH << ((k + _SPARE - 1) // SEARCH_DEPTH).bit_length() for k in ks]
        )
        depths = depths.clip(max=self.manifest.items)
        found = np.zeros((len(ks), depths.max()), np.int64)
        logits = np.empty((len(ks), min(SEARCH_DEPTH, self.manifest.items)), np.float32)
        for depth in set(depths.tolist()):
            group = depths == depth
            rows, own = self.engines.search.top(queries[group], depth)
            found[group, :depth], logits[group] = rows, own[:, :SEARCH_DEPTH]
        return found, depths, logits

    def _blend(self, shortlists: Shortlists, options: Sequence[Options]) -> list[list[Pick]]:
        logits = self.engines.blend(np.log(shortlists.features))
        ks, caps = np.array([(one.k, one.max_per_category or one.k) for one in options]).T.copy()
        scores, fields, bounds = choose(logits, shortlists, ks, caps)
        items, categories, reasons, events = fields.tolist()
        picks = list(zip(items, categories, scores.round(6).tolist(), reasons, events, strict=True))
        return [picks[start:end] for start, end in pairwise(bounds.tolist())]

    def _diversify(
        self, request: Request, reading: Readings, shortlist: Shortlists, picks: list[Pick]
    ) -> list[Pick]:
        options, lister = request.options, self.shortlister

        def more(full: tuple[int, ...]) -> Array:
            rules = lister.filter(request)
            found = lister.search_again(reading.queries[0], rules, options.k, full)
            return np.concatenate([found, lister.warmest(rules, options.k, full)])

        def order(items: Array) -> list[Pick]:
            return self._blend(lister.describe(reading, items), [options])[0]

        return _fill(options, shortlist.items, picks, more, order)

    def _trending(self, request: Request, source: Source) -> Answer:
        options, lister = request.options, self.shortlister
        rules, selling = lister.filter(request), options.behavior in self.behaviors.purchases
        items = lister.without_history(rules, options.k, selling)
        picks = _fill(
            options,
            items,
            self._by_warmth(items, options),
            lambda full: lister.warmest(rules, options.k, full, selling),
            lambda wider: self._by_warmth(wider, options),
        )
        return Answer(source, self._entries(picks, request.history), self.manifest.first_behavior)

    def _by_warmth(self, items: Array, options: Options) -> list[Pick]:
        selling = options.behavior in self.behaviors.purchases
        scores, live = warmth(items, self.shortlister.heat, selling)
        categories = categories_of(items, self.catalog.shelf)
        picked = pick(scores, categories, options.k, options.max_per_category or options.k)
        columns = (column[picked].tolist() for column in (items, categories, scores, live))
        return [
            (
                item,
                category,
                round(score, 6),
                TRENDING if hot else POPULAR if item >= 0 else CATALOG,
                NO_EVENT,
            )
            for item, category, score, hot in zip(*columns, strict=True)
        ]

    def _entries(
        self, picks: list[Pick], history: History, names: Mapping[int, str] = {}
    ) -> list[Entry]:
        entries: list[Entry] = []
        label = self.catalog.label
        for item, category, score, reason, event in picks:
            name, details = label(item, category)
            name = name or names.get(item) or self._new_name(item, history)
            if name is None:  # evicted from the trends under a fallback that ran beside an update
                continue
            entry: Entry = {"item": name, "score": score, "reason": REASONS[reason]}
            if event != NO_EVENT:
                entry["because"] = history.items[event]
            entry.update(details)  # type: ignore[typeddict-item]
            entries.append(entry)
        return entries

    def _new_name(self, key: int, history: History) -> str | None:
        if name := self.trends.name(key):
            return name
        return dict(zip(keys_of(history.items).tolist(), history.items, strict=True)).get(key)

    def _chances(self, readings: Readings) -> list[dict[str, float]]:
        rows = readings.next_behaviors.astype(float).round(5).tolist()
        return [dict(zip(self.behaviors.names, row, strict=True)) for row in rows]

    def _warm_up(self) -> None:
        """Compile or load every kernel now, rather than under the first request that needs it."""
        history = History([self.tables.vocabulary.name(0)], self.behaviors.names[:1], [now()])
        narrow = Options(k=2, category=("",), max_per_category=1)
        self.recommend(
            [Request(past, o) for past in (history, History.empty()) for o in (Options(), narrow)]
        )
        Trends().add(pack([]))
        self.trends.name(-1)


def _fill(
    options: Options,
    items: Array,
    picks: list[Pick],
    more: Callable[[tuple[int, ...]], Array],
    order: Callable[[Array], list[Pick]],
) -> list[Pick]:
    """Where the category cap leaves too few picks, look on outside the full categories."""
    while len(picks) < options.k and (cap := options.max_per_category):
        counts = Counter(category for _, category, *_ in picks)
        full = tuple(code for code, count in counts.items() if count >= cap and code != NO_CATEGORY)
        wider = np.union1d(items, more(full))
        if len(wider) == len(items):
            break
        items, picks = wider, order(wider)
    return picks
