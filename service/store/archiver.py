"""Moves the event log from Redis into the archive.

A round reads what the streams hold, writes it durably, and only then trims them. The archive skips
entries that it already has, so a round that is cut short anywhere is simply done again.
"""

import asyncio
import gc
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import Event
from bitrec.service.logs import configure
from bitrec.service.store import keys
from bitrec.service.store.connection import StoreError
from bitrec.service.store.defaults import ARCHIVE_INTERVAL
from bitrec.service.store.log import START, Entry
from bitrec.service.store.store import Store

TIMEOUT = 10.0

_LEASE_SECONDS = 60
_PAGE = 1_000  # entries per call, to keep each script short
_ROUND = 5_000  # entries per shard and round, to bound memory

logger = logging.getLogger("bitrec.archiver")


class ArchivedElsewhere(UserError):
    """Another archive holds the lease."""


class Archiver:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store = store
        self._folder = folder
        # The lease goes to a folder, not a process, so a restart need not wait for it to lapse.
        self._owner = f"{socket.gethostname()}:{folder.resolve()}"

    async def drain(self) -> int:
        """Archive what the log holds, and return the number of entries."""
        await self._store.check()
        log, moved = self._store.log, 0
        while True:
            if (holder := await log.lease(self._owner, _LEASE_SECONDS)) != self._owner:
                raise ArchivedElsewhere(f"this Redis is being archived into {holder}")
            shards = [await self._read(shard) for shard in range(len(keys.SHARDS))]
            if any(shards):
                await asyncio.to_thread(self._write, shards)
            for shard, entries in enumerate(shards):
                if entries:
                    await log.trim(shard, entries[-1].position)
                    moved += len(entries)
            if max(map(len, shards)) < _ROUND:
                return moved

    async def run(self, stop: asyncio.Event, interval: float = ARCHIVE_INTERVAL) -> None:
        """Drain at intervals, through faults, and once more when told to stop."""
        reported = None
        while True:
            last = stop.is_set()
            try:
                await self.drain()
                reported = None
            except (OSError, UserError) as error:
                if str(error) != reported:
                    routine = isinstance(error, ArchivedElsewhere)
                    logger.log(
                        logging.INFO if routine else logging.ERROR, "not archiving: %s", error
                    )
                reported = str(error)
            if last:
                if not reported:  # a Redis that has just failed would only delay the exit
                    await self.release()
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), interval)

    async def release(self) -> None:
        with suppress(StoreError):
            await self._store.log.lease(self._owner, 0)

    async def _read(self, shard: int) -> list[Entry]:
        entries: list[Entry] = []
        while len(entries) < _ROUND:
            page = await self._store.log.read(
                shard, entries[-1].position if entries else START, _PAGE
            )
            entries += page
            if len(page) < _PAGE:
                break
        return entries

    def _write(self, shards: list[list[Entry]]) -> None:
        # Imported late, so that an idle archiver does not hold polars in memory.
        from bitrec.model.data.archive import Archive, Record
        from bitrec.model.data.digest import user_digest
        from bitrec.model.data.people import Merge

        events, merges, erasures = [], [], {}
        for shard, entries in enumerate(shards):
            for position, kind, record in entries:
                if kind == "event":
                    events.append(Record(shard, position, Event._make(record)))
                elif kind == "merge":
                    merges.append(Merge._make(record))
                else:
                    erasures[user_digest(record[0])] = record[1]
        archive = Archive(self._folder)
        if merges:
            archive.merge(merges)
        archive.erase(erasures)
        archive.append(events)
        archive.compact()


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@contextmanager
def archiving(url: str, folder: Path) -> Iterator[None]:
    """Run an archiver in a child process meanwhile, restart it if it dies, and let it finish."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise UserError(f"cannot write to {folder}; give --archive another folder")
    # The child stops when the pipe closes, which it also does if this process is killed.
    child_end, own_end = os.pipe()
    finished = threading.Event()

    def supervise() -> None:
        while True:
            last = finished.is_set()
            child = subprocess.run(
                [sys.executable, "-P", "-m", __name__, folder],
                env={**os.environ, "BITREC_REDIS": url},  # a command line would show the password
                stdin=child_end,
                start_new_session=True,
            )
            if last or (finished.wait(1) and child.returncode == 0):
                return

    supervisor = threading.Thread(target=supervise, name="archiver")
    supervisor.start()
    try:
        yield
    finally:
        finished.set()
        os.close(own_end)
        supervisor.join()
        os.close(child_end)


async def _child(url: str, folder: Path) -> None:
    stop, loop = stop_on_signals(), asyncio.get_running_loop()

    def parent_left() -> None:
        loop.remove_reader(sys.stdin)
        stop.set()

    loop.add_reader(sys.stdin, parent_left)
    async with Store(url, timeout=TIMEOUT) as store:
        await Archiver(store, folder).run(stop)


if __name__ == "__main__":
    gc.set_threshold(200_000)  # a round holds many small objects and no cycles: a third less CPU
    configure("info", ())
    asyncio.run(_child(os.environ["BITREC_REDIS"], Path(sys.argv[1])))
