"""Loads a log and a catalogue into Redis, as if they had been posted."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path

import polars as pl

from bitrec.model.data.archive import Archive
from bitrec.model.runtime.behaviors import Behaviors
from bitrec.model.runtime.events import Event
from bitrec.model.runtime.folder import read_manifest
from bitrec.model.runtime.requests import ItemUpdate
from bitrec.model.runtime.trends import Trends
from bitrec.service.store.archiver import TIMEOUT, archiving
from bitrec.service.store.connection import StoreError
from bitrec.service.store.defaults import HISTORY_DAYS, HISTORY_LENGTH, MAX_BACKLOG
from bitrec.service.store.feed import Feed
from bitrec.service.store.store import Outcome, PastEvent, Store

_BATCH = 1_000  # events per script, so that live requests wait only milliseconds behind one
_BACKLOG_SHARE = 4  # the rest of the backlog is left to live traffic
_STALL_SECONDS = 120


def import_log(
    url: str,
    events: pl.DataFrame | None,
    items: Mapping[str, ItemUpdate] | None = None,
    *,
    model: Path | None = None,
    archive: Path | None = None,
    history_length: int = HISTORY_LENGTH,
    history_days: int = HISTORY_DAYS,
    max_backlog: int = MAX_BACKLOG,
    progress: Callable[[int], object] = lambda count: None,
) -> Counter[Outcome]:
    """Store `Log.events` and items, and count what became of the events.

    Without a model, the log's own behaviours all count as known. Without an archive folder,
    another archiver has to drain the log meanwhile.
    """
    behaviors = None
    if model:
        manifest = read_manifest(model)
        behaviors = manifest.behavior_set()
        history_length = max(history_length, manifest.history_length)
    if archive:
        Archive(archive)  # refuses a folder that holds something else

    async def load() -> Counter[Outcome]:
        backlog = max(1, max_backlog // _BACKLOG_SHARE)
        async with Store(url, history_length, history_days, backlog, TIMEOUT) as store:
            await store.check()
            await store.put_items(items or {})
            if events is None:
                return Counter()
            with archiving(url, archive) if archive else nullcontext():
                return await _replay(store, events, behaviors, progress)

    return asyncio.run(load())


async def _replay(
    store: Store,
    events: pl.DataFrame,
    behaviors: Behaviors | None,
    progress: Callable[[int], object],
) -> Counter[Outcome]:
    names = events["behavior"].unique().to_list()
    known = {name: own for name in names if (own := behaviors.resolve(name) if behaviors else name)}
    steering = set(known.values())
    feed, trends, tally = Feed(store, catalog=False), Trends(), Counter[Outcome]()

    async def share(*, last: bool = False) -> None:
        nonlocal trends
        while True:
            update = await feed.refresh()
            trends = update.apply(trends)
            if not update.more:
                break
        if last or update.snapshot_due:
            await feed.save(update, trends.dump())

    for batch in _batches(events.with_columns(pl.col("behavior").replace(known))):
        # The previous batch's trends are worked out while Redis stores this one.
        _, outcomes = await asyncio.gather(share(), _store(store, batch))
        feed.add(
            Event(*event[:4])
            for event, outcome in zip(batch, outcomes, strict=True)
            if outcome == Outcome.STORED and event[2] in steering
        )
        tally.update({outcome: outcomes.count(outcome) for outcome in Outcome})
        progress(len(batch))
    await share(last=True)
    return +tally


def _batches(events: pl.DataFrame) -> Iterator[list[PastEvent]]:
    content = "user", "item", "behavior", "time"
    # Equal events with different ids all count. Numbering them lets a second import match each
    # with its copy in the history, even after the ids are forgotten.
    copies = pl.lit(1)
    if events["id"].count():
        number = pl.int_range(1, pl.len() + 1).over(content)
        copies = pl.when(pl.col("id").is_null()).then(1).otherwise(number)
    rows = events.select(
        *content, pl.lit(True).alias("timed"), "id", "recommendation_id", copies.alias("copies")
    )
    return (part.rows() for part in rows.iter_slices(_BATCH))


async def _store(store: Store, batch: list[PastEvent]) -> bytearray:
    """Store a batch, waiting for the archiver when the backlog is full."""
    outcomes = bytearray((await store.exchange(batch, ()))[0])
    deadline = time.monotonic() + _STALL_SECONDS
    while Outcome.REFUSED in outcomes:
        if time.monotonic() > deadline:
            raise StoreError(
                "nothing is archiving this Redis; run `bitrec archive` and import again"
            )
        await asyncio.sleep(0.2)
        places = [place for place, outcome in enumerate(outcomes) if outcome == Outcome.REFUSED]
        again, _ = await store.exchange([batch[place] for place in places], ())
        for place, outcome in zip(places, again, strict=True):
            outcomes[place] = outcome
    return outcomes
