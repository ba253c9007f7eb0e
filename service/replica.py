"""A worker's recommender, with its copy of what all workers share: trends and the catalogue."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import ItemUpdate
from bitrec.model.runtime.trends import Trends
from bitrec.service.batching import Batcher, Unavailable
from bitrec.service.model_thread import ModelThread
from bitrec.service.settings import Settings
from bitrec.service.store.feed import Feed, Update
from bitrec.service.store.store import Store


class Replica:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        feed: Feed,
        thread: ModelThread,
        recommender: Recommender,
    ) -> None:
        self._settings, self._store, self._feed, self._thread = settings, store, feed, thread
        self._trends = recommender.trends = Trends()
        self._use(recommender)
        self._lock = asyncio.Lock()  # a refresh and a change of model must not interleave
        self._refreshes = Batcher("refresh", self._refresh, size=settings.max_pending)

    async def refresh(self, patience: float) -> bool:
        """Share this worker's news and take in everyone's. False if that failed or took too long.

        Callers who arrive together share one refresh, which starts after they arrived.
        """
        with suppress(Unavailable):
            return await self._refreshes.submit(None, patience)
        return False

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(self._settings.poll_seconds)
            await self.refresh(self._settings.write_timeout)

    async def adopt(self, recommender: Recommender) -> None:
        """Bring a new recommender up to date beside the old one, then serve from it."""
        version = await self._fill_catalog(recommender, 0)
        async with self._lock:
            self._feed.catalog_version = await self._fill_catalog(recommender, version)
            await self._thread.run(partial(setattr, recommender, "trends", self._trends))
            self._use(recommender)

    def _use(self, recommender: Recommender) -> None:
        self.recommender = recommender
        needed = recommender.manifest.history_length
        self._store.history_length = max(self._settings.history_length, needed)

    async def _fill_catalog(self, recommender: Recommender, version: int) -> int:
        while True:
            page = await self._store.items(version)
            await asyncio.to_thread(_update_catalog, recommender, page.items)
            if not page.more:
                return page.version
            version = page.version

    async def _refresh(self, callers: list[None]) -> list[bool]:
        async with self._lock:
            while True:
                update = await self._feed.refresh()
                if update.changed:
                    await self._thread.run(partial(self._apply, update))
                if update.snapshot_due:
                    await self._feed.save(update, await self._thread.run(self._trends.dump))
                if not update.more:
                    return [True] * len(callers)

    def _apply(self, update: Update) -> None:
        _update_catalog(self.recommender, update.items)
        if (trends := update.apply(self._trends)) is not self._trends:
            self._trends = self.recommender.trends = trends


def _update_catalog(recommender: Recommender, items: Mapping[str, ItemUpdate]) -> None:
    if items:
        recommender.catalog.update(items)
