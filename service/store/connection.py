"""One Redis of any kind, with one way to call it and one way to fail."""

import asyncio
import re
from collections.abc import Sequence
from hashlib import sha1
from importlib.resources import files
from typing import Any

import msgpack
from redis.asyncio import RedisCluster
from redis.exceptions import NoScriptError, RedisClusterException, RedisError

from bitrec.service.store import keys
from bitrec.service.store.urls import connect, redact

# Lua's msgpack predates the `bin` type.
_pack = msgpack.Packer(use_bin_type=False).pack
# Sentinel errors quote each client with all of its options.
_CLIENT_REPR = re.compile(r"<redis\..*?> - ")


class StoreError(OSError):
    """Redis is away, slow or full. A write may or may not have been applied."""


class Script:
    """Lua files, joined. The last one is the program, and it finds its arguments in `args`."""

    def __init__(self, *names: str) -> None:
        shards = ", ".join(f"'{shard}'" for shard in keys.SHARDS)
        self.source = "\n".join(
            [
                f"local SHARDS, SHARED = {{{shards}}}, '{keys.SHARED}'",
                *(files(__package__).joinpath(f"{n}.lua").read_text() for n in ("prelude", *names)),
            ]
        )
        self.sha = sha1(self.source.encode(), usedforsecurity=False).hexdigest()


class Connection:
    def __init__(self, url: str, timeout: float) -> None:
        self.name = redact(url)
        self._timeout = timeout
        self._clients = connect(url, timeout)
        self._client: Any = self._clients.data
        self._calls: set[asyncio.Task[Any]] = set()
        self.clustered = isinstance(self._client, RedisCluster)

    async def run(self, script: Script, route: Sequence[str], *args: Any) -> Any:
        """Run a script on the server that holds the keys in `route`."""
        # A call outlives a caller who gives up. It reads its own reply, and if none comes, the
        # library's own timeout is what makes it look for a new primary.
        call = asyncio.create_task(self._evaluate(script, route, _pack(args)))
        self._calls.add(call)
        call.add_done_callback(self._forget)
        await asyncio.wait((call,), timeout=self._timeout)
        if not call.done():
            raise StoreError(f"Redis at {self.name} did not answer in time")
        try:
            return call.result()
        except (RedisError, RedisClusterException, OSError) as error:
            reason = _CLIENT_REPR.sub("", str(error))
            for password in self._clients.passwords:
                reason = reason.replace(password, "***")
            raise StoreError(f"Redis at {self.name} failed: {reason}") from None

    async def close(self) -> None:
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        for client in (self._client, *self._clients.sentinels):
            await client.aclose()

    async def _evaluate(self, script: Script, route: Sequence[str], args: bytes) -> Any:
        execute = self._client.execute_command
        try:
            return await execute("EVALSHA", script.sha, len(route), *route, args)
        except NoScriptError:
            return await execute("EVAL", script.source, len(route), *route, args)

    def _forget(self, call: asyncio.Task[Any]) -> None:
        self._calls.discard(call)
        if not call.cancelled():
            call.exception()  # or asyncio would log an abandoned call's failure
