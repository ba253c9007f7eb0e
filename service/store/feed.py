"""One worker's link to what all workers share.

A refresh delivers the events and counts gathered since the last one, and brings back everyone's
changes to the trends and the catalogue. Trend batches go through one stream, so all workers apply
them in the same order and hold the same trends. Now and then one of them saves a snapshot, from
which a new or lagging worker starts.
"""

import secrets
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from bitrec.model.runtime.events import Event
from bitrec.model.runtime.requests import ItemUpdate
from bitrec.model.runtime.trends import Trends, pack
from bitrec.service.store.log import START
from bitrec.service.store.store import Page, Store

_BATCH_EVENTS = 2_000
# Events go on coming while no refresh succeeds: the model's thread may be stuck, or in a cluster,
# the server of the shared keys away.
_MAX_WAITING = 500_000
_NEVER = 2**52  # later than any version of the catalogue


class Update(NamedTuple):
    position: str
    snapshot: bytes | None  # start again from this; if it is empty, from nothing
    batches: list[bytes]
    items: dict[str, ItemUpdate]
    more: bool  # not caught up yet
    snapshot_due: bool

    @property
    def changed(self) -> bool:
        return bool(self.batches or self.items or self.snapshot_due) or self.snapshot is not None

    def apply(self, trends: Trends) -> Trends:
        if self.snapshot is not None:
            trends = Trends.restore(self.snapshot) if self.snapshot else Trends()
        for batch in self.batches:
            trends.add(batch)
        return trends


class Feed:
    def __init__(self, store: Store, *, catalog: bool = True) -> None:
        self.catalog_version = 0 if catalog else _NEVER
        self.counts: Counter[str] = Counter()
        self._store = store
        self._position = START
        self._events: list[Event] = []
        self._credits: set[tuple[str, str]] = set()
        self._worker = secrets.token_hex(8)
        self._deliveries = 0
        self._unconfirmed: tuple[Any, ...] | None = None

    def add(self, events: Iterable[Event]) -> None:
        """Note stored events of known behaviours, for the trends."""
        if len(self._events) < _MAX_WAITING:
            self._events.extend(events)

    def count(self, name: str, n: int = 1) -> None:
        self.counts[name] += n

    def credit(self, recommendation_id: str, name: str) -> None:
        """Count `name` once for this list, however many events and workers report it."""
        if len(self._credits) < _MAX_WAITING:
            self._credits.add((recommendation_id, name))

    async def refresh(self) -> Update:
        """Exchange changes in one round trip. Apply each update before asking for the next."""
        self._unconfirmed = self._unconfirmed or self._seal()
        held_back = bool(self._events)
        position, snapshot, batches, more, due, items = await self._store.shared(
            "refresh", self._position, self.catalog_version, self._unconfirmed
        )
        page = Page.decode(items)
        self._unconfirmed = None
        self._position, self.catalog_version = position.decode(), page.version
        more = bool(more) or page.more or held_back
        return Update(self._position, snapshot, batches, page.items, more, bool(due))

    async def save(self, update: Update, dump: bytes) -> None:
        """Keep the trends as they stood just after `update`, and trim the stream."""
        await self._store.shared("save", update.position, dump)

    def _seal(self) -> tuple[Any, ...] | None:
        if not (self._events or self.counts or self._credits):
            return None
        self._deliveries += 1
        batches = [
            pack(self._events[start : start + _BATCH_EVENTS])
            for start in range(0, len(self._events), _BATCH_EVENTS)
        ]
        delivery = self._worker, self._deliveries, batches, dict(self.counts), list(self._credits)
        self._events.clear()
        self.counts.clear()
        self._credits.clear()
        return delivery
