"""Histories, the catalogue and the counters, as the service and the commands use them."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self

import msgpack
import orjson

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import Event, History
from bitrec.model.runtime.requests import ItemUpdate
from bitrec.service.store import keys
from bitrec.service.store.connection import Connection, Script
from bitrec.service.store.defaults import HISTORY_DAYS, HISTORY_LENGTH, MAX_BACKLOG
from bitrec.service.store.log import Backlog, Log

_ITEMS_PER_CALL = 1_000
_EXCHANGE = Script("history", "ids", "exchange")
_PEOPLE = Script("history", "people")
_SHARED = Script("shared")

# An event's fields, then how many equal events its log has up to and including it.
PastEvent = tuple[str, str, str, int, bool, str | None, str | None, int]


class Outcome(IntEnum):
    STORED = 0
    LATE = 1  # older than all of a full history: logged, but in no history or trend
    DUPLICATE = 2
    ERASED = 3  # dated before its user's erasure, and dropped
    REFUSED = 4  # too much waits for the archiver


class Page(NamedTuple):
    """Whole catalogue records, and the version from which to ask for later changes."""

    items: dict[str, ItemUpdate]
    version: int
    more: bool

    @classmethod
    def decode(cls, reply: Sequence[Any]) -> "Page":
        items, version, more = reply
        return cls(orjson.loads(items), version, bool(more))


class Store:
    """Every method raises `StoreError` when Redis fails, and none retries."""

    def __init__(
        self,
        url: str,
        history_length: int = HISTORY_LENGTH,
        history_days: int = HISTORY_DAYS,
        max_backlog: int = MAX_BACKLOG,
        timeout: float = 2.0,
    ) -> None:
        self.history_length = history_length
        self._history_seconds = history_days * 86_400
        self._max_log = -(-max_backlog // len(keys.SHARDS))
        self._redis = Connection(url, timeout)
        self.log = Log(self._redis)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._redis.close()

    async def check(self) -> None:
        """Make sure that Redis answers, is recent enough and holds no other format."""
        recent, *stored = await self.shared("check", keys.FORMAT)
        if not recent:
            raise UserError(f"Redis at {self._redis.name} is too old; use 7.0 or later, or Valkey")
        if stored[0] not in (None, b"%d" % keys.FORMAT):
            raise UserError(
                f"Redis at {self._redis.name} holds format {stored[0].decode()} in {keys.VERSION}, "
                f"and this bitrec reads format {keys.FORMAT}; upgrade bitrec"
            )

    async def exchange(
        self,
        writes: Sequence[PastEvent | Event],
        reads: Sequence[str],
    ) -> tuple[bytes, list[History]]:
        """Store events in order and then read histories, in one round trip.

        Returns an `Outcome` for each write and a history for each read.
        """
        if not self._redis.clustered:
            return await self._exchange((), writes, reads)

        places: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for place, event in enumerate(writes):
            places[keys.shard_of(event[0])][0].append(place)
        for place, user in enumerate(reads):
            places[keys.shard_of(user)][1].append(place)
        replies = await asyncio.gather(
            *(
                self._exchange([keys.LOGS[shard]], [writes[i] for i in w], [reads[i] for i in r])
                for shard, (w, r) in places.items()
            )
        )
        outcomes, histories = bytearray(len(writes)), [History.empty()] * len(reads)
        for (w, r), (shard_outcomes, shard_histories) in zip(places.values(), replies, strict=True):
            for place, outcome in zip(w, shard_outcomes, strict=True):
                outcomes[place] = outcome
            for place, history in zip(r, shard_histories, strict=True):
                histories[place] = history
        return bytes(outcomes), histories

    async def _exchange(
        self, route: Sequence[str], writes: object, reads: object
    ) -> tuple[bytes, list[History]]:
        limits = self.history_length, self._history_seconds, self._max_log
        outcomes, packed = await self._redis.run(_EXCHANGE, route, writes, reads, *limits)
        return outcomes, [History(h[1::3], h[2::3], h[::3]) for h in msgpack.unpackb(packed)]

    async def merge(self, visitor: str, user: str) -> int:
        """Move a visitor's events to a user, and return how many the user did not have.

        The two may be on different servers, so this copies and then deletes. If it is cut short,
        calling it again finishes it.
        """
        if visitor == user:
            return 0
        entries, earlier, time = await self._step("read", visitor)
        limits = self.history_length, self._history_seconds
        added: int = await self._step("absorb", user, visitor, entries, earlier, time, *limits)
        await self._step("release", visitor, entries)
        return added

    async def erase(self, user: str) -> None:
        """Forget a user and the visitors merged into them. The archiver does the rest."""
        from bitrec.model.runtime.trends import pack_erasure  # spares the archiver numba

        _, visitors, _ = await self._step("read", user)
        # The user goes last, so that a second call still finds the visitors if this one fails.
        names = [*({visitor.decode() for visitor in visitors} - {user}), user]
        await self.shared("forget", pack_erasure(names))
        for name in names:
            await self._step("erase", name)

    async def _step(self, step: str, user: str, *args: Any) -> Any:
        return await self._redis.run(_PEOPLE, [keys.LOGS[keys.shard_of(user)]], step, user, *args)

    async def backlog(self) -> Backlog:
        return await self.log.backlog()

    async def put_items(self, items: Mapping[str, ItemUpdate]) -> None:
        updates = list(items.items())
        for start in range(0, len(updates), _ITEMS_PER_CALL):
            part = dict(updates[start : start + _ITEMS_PER_CALL])
            await self.shared("put_items", orjson.dumps(part))

    async def items(self, after: int = 0) -> Page:
        """The next items that changed after a version; from 0, the whole catalogue."""
        return Page.decode(await self.shared("items", after))

    async def counters(self, minutes: int = 60) -> dict[int, dict[str, int]]:
        """All workers' counts in the last minutes, by minute since 1970. They last a day."""
        return {
            minute: {name.decode(): int(n) for name, n in zip(flat[::2], flat[1::2], strict=True)}
            for minute, flat in await self.shared("counters", minutes)
        }

    async def shared(self, step: str, *args: Any) -> Any:
        """Run one step of shared.lua."""
        return await self._redis.run(_SHARED, [keys.VERSION], step, *args)
