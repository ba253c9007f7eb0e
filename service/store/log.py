"""The event log: one stream per shard, which holds what is not archived yet."""

import asyncio
from typing import Any, NamedTuple

import msgpack

from bitrec.service.store import keys
from bitrec.service.store.connection import Connection, Script

START = "0-0"

_LOG = Script("log")


class Backlog(NamedTuple):
    events: int
    seconds: float  # the age of the oldest


class Entry(NamedTuple):
    position: str
    kind: str
    record: list[Any]  # an event: its fields; a merge: visitor, user, time; an erase: user, time


class Log:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis

    async def backlog(self) -> Backlog:
        routes = [[log] for log in keys.LOGS] if self._redis.clustered else [keys.LOGS]
        replies = await asyncio.gather(*(self._redis.run(_LOG, r, "measure") for r in routes))
        return Backlog(sum(count for count, _ in replies), max(age for _, age in replies) / 1_000)

    async def read(self, shard: int, after: str = START, count: int = 1_000) -> list[Entry]:
        packed = await self._redis.run(_LOG, [keys.LOGS[shard]], "read", after, count)
        flat = msgpack.unpackb(packed)
        return list(map(Entry, flat[::3], flat[1::3], flat[2::3]))

    async def trim(self, shard: int, last: str) -> None:
        """Remove the entries up to and including `last`."""
        await self._redis.run(_LOG, [keys.LOGS[shard]], "trim", last)

    async def lease(self, owner: str, seconds: int) -> str:
        """Take or renew the right to drain the log, or with 0 give it up. Returns who has it."""
        holder: bytes = await self._redis.run(_LOG, [keys.VERSION], "lease", owner, seconds)
        return holder.decode()
