"""Histories in, lists out. The service, the evaluation and the blend's training all come here.

history -> encoder -> search -> shortlist (with own items, co-visits, trends) -> blend -> top k
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from bitrec.model.runtime import folder as files
from bitrec.model.runtime.catalog import Catalog, Filter, categories_of
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.cpus import available_cpus
from bitrec.model.runtime.engines import Engines, open_engines
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import History, now
from bitrec.model.runtime.features import Opinion
from bitrec.model.runtime.heat import warmth
from bitrec.model.runtime.past import Pasts, understood
from bitrec.model.runtime.requests import Answer, Entry, Options, Request, Source, Step
from bitrec.model.runtime.selection import (
    CATALOG,
    NO_EVENT,
    POPULAR,
    REASONS,
    TRENDING,
    explain,
    pick,
    softmax,
)
from bitrec.model.runtime.shortlist import Reading, Shortlist, Shortlister
from bitrec.model.runtime.tables import NO_CATEGORY, Tables
from bitrec.model.runtime.trends import Trends, pack
from bitrec.model.runtime.vocabulary import keys_of

SEARCH_DEPTH = 48
_SPARE = 16  # beyond a large k, for the filters to take
_ANY = -1


class Scored(NamedTuple):
    items: Array
    categories: Array
    scores: Array
    shortlist: Shortlist | None = None  # None for a list with no history behind it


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
        self._known_name = lru_cache(maxsize=50_000)(tables.vocabulary.name)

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

    def read(self, requests: Sequence[Request]) -> list[Reading]:
        """Run the encoder and the search on non-empty histories of the model's own behaviours."""
        histories = [request.history for request in requests]
        pasts = Pasts.of(histories, self.tables.vocabulary, self.behaviors, self.catalog.shelf)
        aims = [self.behaviors.codes.get(r.options.behavior or "", _ANY) for r in requests]
        queries, chances = self.engines.encoder(pasts, np.array(aims))
        found, logits = self.engines.search.top(queries, SEARCH_DEPTH)
        # A long list searches again by itself, so that it cannot change its batch-mates' lists.
        depths = (request.options.k + _SPARE for request in requests)
        found_by_request = [
            rows if depth <= SEARCH_DEPTH else self.engines.search.top(query[None], depth)[0][0]
            for query, rows, depth in zip(queries, found, depths, strict=True)
        ]
        opinions = map(Opinion, queries, logits, chances, aims)
        return list(map(Reading, pasts.each(), opinions, found_by_request))

    def answer(self, requests: Sequence[Request], readings: Sequence[Reading]) -> list[Answer]:
        """Turn readings into lists, under the trends and the catalogue as they now stand."""
        filters = [self.shortlister.filter(request) for request in requests]
        shortlists = [
            self.shortlister.shortlist(reading, rules, request.options.k)
            for request, reading, rules in zip(requests, readings, filters, strict=True)
        ]
        return list(map(self._cut, requests, readings, filters, self._blend(shortlists)))

    def rank(self, history: History, items: Sequence[str], behavior: str | None = None) -> Answer:
        """Order every distinct item given, eligible or not."""
        request = self._understood(Request(history, Options(behavior=behavior)))
        names = list(dict.fromkeys(items))
        ids = self.tables.vocabulary.ids(keys_of(names))
        source: Source = "model" if request.history.items else "cold_start"
        if source == "model":
            (reading,) = self.read([request])
            links = self.shortlister.links(reading.past)
            (scored,) = self._blend([self.shortlister.describe(reading, ids, links)])
            chances = self._chances(reading)
        else:
            scored, chances = self._by_warmth(ids, behavior), self.manifest.first_behavior
        order = pick(scored.scores, scored.categories, len(ids), len(ids))
        given = dict(zip(ids.tolist(), names, strict=True))
        return Answer(source, self._entries(scored, order, request.history, given), chances)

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
        history = self._understood(Request(history)).history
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
        history = understood(request.history, self.behaviors, self.manifest.history_length)
        return request if history is request.history else Request(history, request.options)

    def _blend(self, shortlists: Sequence[Shortlist]) -> list[Scored]:
        logits = self.engines.blend(np.concatenate([one.features for one in shortlists]))
        scored, start = [], 0
        for one in shortlists:
            end = start + len(one.items)
            scored.append(Scored(one.items, one.categories, softmax(logits[start:end]), one))
            start = end
        return scored

    def _cut(self, request: Request, reading: Reading, rules: Filter, scored: Scored) -> Answer:
        k, lister = request.options.k, self.shortlister

        def widen(items: Array, full: tuple[int, ...]) -> Scored:
            found = lister.search_again(reading.opinion.query, rules, k, full)
            items = np.union1d(items, np.concatenate([found, lister.warmest(rules, k, full)]))
            links = self.shortlister.links(reading.past)
            return self._blend([lister.describe(reading, items, links)])[0]

        entries = self._entries(*_fill(scored, request.options, widen), request.history)
        return Answer("model", entries, self._chances(reading))

    def _trending(self, request: Request, source: Source) -> Answer:
        options, lister = request.options, self.shortlister
        rules, selling = lister.filter(request), options.behavior in self.behaviors.purchases

        def widen(items: Array, full: tuple[int, ...]) -> Scored:
            more = lister.warmest(rules, options.k, full, selling)
            return self._by_warmth(np.union1d(items, more), options.behavior)

        scored = self._by_warmth(
            lister.without_history(rules, options.k, selling), options.behavior
        )
        entries = self._entries(*_fill(scored, options, widen), request.history)
        return Answer(source, entries, self.manifest.first_behavior)

    def _by_warmth(self, items: Array, behavior: str | None) -> Scored:
        scores, _ = warmth(items, self.shortlister.heat, behavior in self.behaviors.purchases)
        return Scored(items, categories_of(items, self.catalog.shelf), scores)

    def _entries(
        self, scored: Scored, picked: Array, history: History, names: Mapping[int, str] = {}
    ) -> list[Entry]:
        items = scored.items[picked]
        if scored.shortlist:
            _, _, features, links = scored.shortlist
            reasons, events = explain(picked, scored.items, features, links)
        else:
            _, live = warmth(items, self.shortlister.heat, False)
            reasons = np.where(live, TRENDING, np.where(items >= 0, POPULAR, CATALOG))
            events = np.full(len(items), NO_EVENT)
        columns = items, scored.categories[picked], scored.scores[picked].round(6), reasons, events
        entries: list[Entry] = []
        for item, category, score, reason, event in zip(
            *map(np.ndarray.tolist, columns), strict=True
        ):
            name = (
                self._known_name(item)
                if item >= 0
                else names.get(item) or self._new_name(item, history)
            )
            if name is None:  # evicted from the trends under a fallback that ran beside an update
                continue
            entry: Entry = {"item": name, "score": score, "reason": REASONS[reason]}
            if event != NO_EVENT:
                entry["because"] = history.items[event]
            entry.update(self.catalog.shown(item, category))  # type: ignore[typeddict-item]
            entries.append(entry)
        return entries

    def _new_name(self, key: int, history: History) -> str | None:
        name = self.catalog.name(key) or self.trends.name(key)
        return name or dict(zip(keys_of(history.items).tolist(), history.items, strict=True)).get(
            key
        )

    def _chances(self, reading: Reading) -> dict[str, float]:
        chances = reading.opinion.next_behavior.tolist()
        return {
            name: round(chance, 5)
            for name, chance in zip(self.behaviors.names, chances, strict=True)
        }

    def _warm_up(self) -> None:
        """Compile or load every kernel now, rather than under the first request that needs it."""
        history = History([self._known_name(0)], self.behaviors.names[:1], [now()])
        narrow = Options(k=2, category=("",), max_per_category=1)
        self.recommend(
            [Request(past, o) for past in (history, History.empty()) for o in (Options(), narrow)]
        )
        Trends().add(pack([]))
        self.trends.name(-1)


def _fill(
    scored: Scored, options: Options, widen: Callable[[Array, tuple[int, ...]], Scored]
) -> tuple[Scored, Array]:
    """Cut to k. Where the category cap leaves too few, look on outside the full categories."""
    cap = options.max_per_category or options.k
    while True:
        picked = pick(scored.scores, scored.categories, options.k, cap)
        if len(picked) == options.k or cap >= options.k:
            return scored, picked
        counts = Counter(scored.categories[picked].tolist())
        full = tuple(code for code, count in counts.items() if count >= cap and code != NO_CATEGORY)
        wider = widen(scored.items, full)
        if len(wider.items) == len(scored.items):
            return scored, picked
        scored = wider
