"""Answers requests: the Redis stage, then the model stage, and a fallback when either fails.

    request -> Histories (one round trip a batch) -> model thread (one run a batch) -> answer

The stages overlap: while the model runs one batch, Redis serves the next. A request keeps the
recommender that it started with, so a change of model cannot invalidate its behaviour names.
"""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import Event, History
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import Answer, Options, Request
from bitrec.service import metrics
from bitrec.service.batching import Batcher, Unavailable
from bitrec.service.histories import Histories, Receipt
from bitrec.service.model_thread import ModelThread
from bitrec.service.replica import Replica
from bitrec.service.settings import Settings
from bitrec.service.store.feed import Feed
from bitrec.service.store.store import Store

Result = TypeVar("Result")

log = logging.getLogger(__name__)

_BATCH = 64
_NOBODY = ""  # no user has this id
_LISTS = {source: metrics.LISTS.labels(source) for source in ("model", "cold_start", "degraded")}


class Context(NamedTuple):
    """What is known of the user that an answer is for."""

    history: History
    complete: bool  # False where Redis could not give its part in time


_Job = tuple[Recommender, Request]


class Engine:
    def __init__(self, settings: Settings, store: Store, recommender: Recommender) -> None:
        self.settings, self.store, self.feed = settings, store, Feed(store)
        self._thread = ModelThread()
        self.replica = Replica(settings, store, self.feed, self._thread, recommender)
        self.histories = Histories(settings, store, self.feed, self.replica)
        self._always_current = settings.refresh_seconds == 0
        self._lists = Batcher("model", self._run_lists, _BATCH)
        self._calls = Batcher("model_other", self._run_call, 1)

    @property
    def recommender(self) -> Recommender:
        return self.replica.recommender

    async def record(self, events: Sequence[Event], read: str | None) -> tuple[Receipt, Context]:
        """Store events, or raise `Unavailable`; then read the history of the user `read`."""
        receipt = await self.histories.write(events, read)
        complete = not self._always_current or await self._refresh()
        return receipt, Context(receipt.history, complete)

    async def look_up(self, subject: str | History) -> Context:
        """The context of a stored user or of a given history."""
        history = History.empty() if isinstance(subject, str) else subject
        try:
            if isinstance(subject, str):
                history = await self.histories.read(subject)
            elif self._always_current:
                # A refresh may rightly take long, so a quick read finds out if Redis is there.
                await self.histories.read(_NOBODY)
        except Unavailable:
            return Context(history, False)
        return Context(history, not self._always_current or await self._refresh())

    async def recommend(
        self, recommender: Recommender, context: Context, options: Options
    ) -> Answer:
        request = Request(context.history, options)
        try:
            if context.complete:
                return await self._lists.submit((recommender, request), self.settings.model_timeout)
        except Unavailable:
            pass
        _LISTS["degraded"].inc()
        return recommender.fallback(request)

    async def call(self, work: Callable[[], Result]) -> Result:
        """Run other work on the model thread, or raise `Unavailable`."""
        return cast(Result, await self._calls.submit(work, self.settings.model_timeout))

    def _refresh(self) -> Awaitable[bool]:
        return self.replica.refresh(self.settings.write_timeout)

    async def _run_lists(self, jobs: list[_Job]) -> Sequence[Answer | Exception]:
        results = await self._thread.run(partial(_recommend, jobs))
        sources = Counter(result.source for result in results if isinstance(result, Answer))
        for source, count in sources.items():
            _LISTS[source].inc(count)
        return results

    async def _run_call(self, jobs: list[Callable[[], Any]]) -> list[Any]:
        try:
            return [await self._thread.run(jobs[0])]
        except UserError as error:
            return [error]


def _recommend(jobs: list[_Job]) -> Sequence[Answer | Exception]:
    """One run for the batch. If that fails, one for each request, so that only the culprit does."""
    first = jobs[0][0]
    if len(jobs) > 1 and all(recommender is first for recommender, _ in jobs):
        with suppress(Exception):
            return first.recommend([request for _, request in jobs])
    results: list[Answer | Exception] = []
    errors: list[Exception] = []
    for recommender, request in jobs:
        try:
            results += recommender.recommend([request])
        except Exception as error:
            errors.append(error)
            results.append(Unavailable("the model failed"))
    if len(errors) == len(jobs):
        raise errors[0]
    if errors:
        log.error("the model failed on a request", exc_info=errors[0])
    return results
