"""One serving process: uvicorn, an engine, and the tasks that keep the engine current."""

import asyncio
import gc
import math
import multiprocessing
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import uvicorn
import uvloop

from bitrec.model.runtime.events import SECOND, now
from bitrec.service import metrics, watcher
from bitrec.service.api.app import create_app
from bitrec.service.api.protocol import BoundedProtocol
from bitrec.service.batching import Unavailable
from bitrec.service.engine import Engine
from bitrec.service.settings import Settings
from bitrec.service.store.connection import StoreError
from bitrec.service.store.store import Store

# Longer than the idle limit of common load balancers, so that they close a connection first.
_KEEP_ALIVE_SECONDS = 75
_SHUTDOWN_SECONDS = 15
_RETRY_SECONDS = 0.2
# Requests make many short-lived objects and few cycles: collecting often only costs time.
_GC_THRESHOLD = 20_000
# uvloop accepts one connection per listener in each turn of the loop. Under load turns are long,
# and with one listener, new connections and health checks would wait in the kernel for seconds.
_EXTRA_LISTENERS = 31
_OPEN_FILES = 16_384  # the usual 1,024 would run out before a queue is full


def run(
    settings: Settings, listener: socket.socket, on_ready: Callable[[], None], early: bool = True
) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests in hand.

    With `early`, health checks are answered during warm-up, and other requests wait for it.
    """
    gc.set_threshold(_GC_THRESHOLD)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    uvloop.run(_run(settings, listener, on_ready, early))


async def _run(
    settings: Settings, listener: socket.socket, on_ready: Callable[[], None], early: bool
) -> None:
    assert settings.redis, "the server resolves the URL before it starts a worker"
    store = Store(
        settings.redis,
        history_length=settings.history_length,
        history_days=settings.history_days,
        max_backlog=settings.max_backlog,
        timeout=settings.write_timeout,
    )
    starting = asyncio.create_task(start(settings, store, lambda: server.should_exit))
    server: uvicorn.Server = _server(settings, starting)
    if not early:
        await starting
    listeners = [listener, *(listener.dup() for _ in range(_EXTRA_LISTENERS))]
    serving = asyncio.create_task(server.serve(listeners))
    try:
        engine = await starting
        on_ready()
        await _keep_current(engine, until=serving)
        await engine.replica.refresh(settings.write_timeout)  # hands over the last trends
    finally:
        server.should_exit = True
        await serving
        await store.close()


async def start(settings: Settings, store: Store, stopping: Callable[[], bool]) -> Engine:
    """A warm engine. It waits for Redis: without the catalogue, it would list unavailable items."""
    engine = Engine(settings, store, await asyncio.to_thread(watcher.load, settings))
    while not await engine.replica.refresh(math.inf):
        if stopping():
            break
        await asyncio.sleep(_RETRY_SECONDS)
    watcher.settle_memory()
    return engine


def _server(settings: Settings, engine: asyncio.Future[Engine]) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(settings, engine),
        http=BoundedProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=settings.access_log,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    # uvicorn raises a signal again once it has stopped; by default that would skip our clean-up.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    if parent := multiprocessing.parent_process():
        asyncio.get_running_loop().add_reader(parent.sentinel, _orphaned, server, parent.sentinel)
    return server


def _orphaned(server: uvicorn.Server, sentinel: int) -> None:
    asyncio.get_running_loop().remove_reader(sentinel)
    server.should_exit = True


async def _keep_current(engine: Engine, until: asyncio.Future[None]) -> None:
    async with asyncio.TaskGroup() as group:
        chores = [
            group.create_task(engine.replica.keep_fresh()),
            group.create_task(watcher.watch(engine.settings, engine.replica)),
            group.create_task(_keep_gauges(engine)),
        ]
        await asyncio.shield(until)
        for chore in chores:
            chore.cancel()


async def _keep_gauges(engine: Engine) -> None:
    while True:
        metrics.MODEL_AGE.set((now() - engine.recommender.manifest.created) / SECOND)
        with suppress(StoreError):
            backlog = await engine.store.backlog()
            metrics.ARCHIVE_BACKLOG.set(backlog.events)
            metrics.ARCHIVE_LAG.set(backlog.seconds)
        if items := [event.item for event in engine.histories.recent]:
            with suppress(Unavailable):
                share = await engine.call(partial(engine.recommender.unknown_share, items))
                metrics.UNKNOWN_ITEMS.set(share)
        await asyncio.sleep(1)
