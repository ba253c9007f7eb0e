"""`bitrec serve`: takes the port, finds Redis, starts the archiver, and runs the workers."""

import asyncio
import ipaddress
import logging
import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.folder import read_manifest
from bitrec.service import logs
from bitrec.service.settings import Settings
from bitrec.service.store.archiver import archiving
from bitrec.service.store.connection import StoreError
from bitrec.service.store.private import redis_url
from bitrec.service.store.store import Store
from bitrec.service.store.urls import redact

log = logging.getLogger(__name__)

_REDIS_WAIT_SECONDS = 5


def serve(settings: Settings, on_ready: Callable[[str], None] = lambda url: None) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` gets the address once every worker is warm."""
    logs.configure(settings.log_level, settings.secrets)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        listener = stack.enter_context(listen(settings))
        read_manifest(settings.model)
        redis = stack.enter_context(redis_url(settings.redis, settings.data))
        asyncio.run(_await_redis(redis))
        if settings.auto_archive:
            stack.enter_context(archiving(redis, settings.archive))
        metrics_folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="bitrec-metrics-"))
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_folder

        def announce() -> None:
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            url = f"http://{host}:{listener.getsockname()[1]}"
            log.info("serving", extra={"url": url, "redis": redact(redis)})
            on_ready(url)

        # Both need the metrics folder by the time they are imported.
        if settings.workers == 1:
            from bitrec.service.worker import run
        else:
            from bitrec.service.supervisor import run  # type: ignore[assignment]
        run(settings.model_copy(update={"redis": redis}), listener, announce)


def listen(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.port
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not settings.keys and not ipaddress.ip_address(address[0]).is_loopback:
            raise UserError(
                f"{host} is reachable from other machines and no key is set: "
                "set BITREC_API_KEY and BITREC_ADMIN_KEY, or use --host 127.0.0.1"
            )
        return socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UserError(
            f"cannot listen on {host} port {port}: {cause}; choose another --port or --host"
        ) from None


async def _await_redis(url: str) -> None:
    """Give a Redis that starts beside us a moment, and tell of a wrong address or password."""
    deadline = time.monotonic() + _REDIS_WAIT_SECONDS
    async with Store(url) as store:
        while True:
            try:
                return await store.check()
            except StoreError as error:
                if time.monotonic() > deadline:
                    raise UserError(f"{str(error).rstrip('.')}; check --redis") from None
                await asyncio.sleep(0.2)
