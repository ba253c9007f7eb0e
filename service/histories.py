"""The Redis stage: concurrent requests write their events and read histories in one round trip."""

from collections import deque
from collections.abc import Awaitable, Sequence
from typing import NamedTuple

from bitrec.model.runtime.events import Event, History
from bitrec.service import metrics
from bitrec.service.batching import Batcher, Unavailable
from bitrec.service.replica import Replica
from bitrec.service.settings import Settings
from bitrec.service.store.feed import Feed
from bitrec.service.store.store import Outcome, Store

_BATCH = 128
# Longer arrays take turns in a queue of their own, so that a backfill does not delay readers.
_SHORT_ARRAY = 8
_RECENT = 1_000

_ACCEPTED = metrics.EVENTS.labels("accepted")
_DUPLICATES = metrics.EVENTS.labels("duplicate")
_STORED, _LATE, _REFUSED = int(Outcome.STORED), int(Outcome.LATE), int(Outcome.REFUSED)
_NO_HISTORY = History.empty()


class Receipt(NamedTuple):
    accepted: int
    duplicates: int
    history: History  # empty unless it was asked for


_Job = tuple[Sequence[Event], str | None]  # what to write, and whose history to read afterwards


class Histories:
    def __init__(self, settings: Settings, store: Store, feed: Feed, replica: Replica) -> None:
        self.recent: deque[Event] = deque(maxlen=_RECENT)
        self._settings, self._store, self._feed, self._replica = settings, store, feed, replica
        self._short = Batcher("redis", self._exchange, _BATCH)
        self._long = Batcher("redis_bulk", self._exchange, 1)

    async def read(self, user: str) -> History:
        return (await self._short.submit(((), user), self._settings.read_timeout)).history

    def write(self, events: Sequence[Event], read: str | None) -> Awaitable[Receipt]:
        """Done only once Redis has confirmed every event."""
        queue = self._short if len(events) <= _SHORT_ARRAY else self._long
        return queue.submit((events, read), self._settings.write_timeout)

    async def _exchange(self, jobs: list[_Job]) -> list[Receipt | Exception]:
        writes = [event for events, _ in jobs for event in events]
        reads = [user for _, user in jobs if user is not None]
        outcomes, histories = await self._store.exchange(writes, reads)
        if writes:
            self._note(writes, outcomes)
        results: list[Receipt | Exception] = []
        start, unread = 0, iter(histories)
        for events, user in jobs:
            own = outcomes[start : start + len(events)]
            start += len(events)
            history = _NO_HISTORY if user is None else next(unread)
            if _REFUSED in own:
                results.append(Unavailable("the event log is full: is the archiver running?"))
            else:
                accepted = own.count(_STORED) + own.count(_LATE)
                results.append(Receipt(accepted, len(own) - accepted, history))
        return results

    def _note(self, events: list[Event], outcomes: bytes) -> None:
        """Pass new events on to the trends and the counts."""
        behaviors = self._replica.recommender.behaviors
        stored = [event for event, fate in zip(events, outcomes, strict=True) if fate == _STORED]
        self.recent.extend(stored)
        self._feed.add([event for event in stored if event.behavior in behaviors.codes])
        for event in stored:
            if event.recommendation_id:
                self._feed.credit(event.recommendation_id, "clicked")
                if event.behavior in behaviors.purchases:
                    self._feed.credit(event.recommendation_id, "purchased")
        accepted = len(stored) + outcomes.count(_LATE)
        _ACCEPTED.inc(accepted)
        if duplicates := len(events) - accepted - outcomes.count(_REFUSED):
            _DUPLICATES.inc(duplicates)
