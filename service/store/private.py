"""The Redis that commands start for themselves when they are given none. See also keeper.py."""

import fcntl
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import redis

from bitrec.model.runtime.errors import UserError
from bitrec.service.store import keeper
from bitrec.service.store.defaults import DEFAULT_FOLDER

_MAX_SOCKET_PATH = 100  # bytes; the limit is 104 on macOS and 108 on Linux
_START_SECONDS = 10


def find_server() -> str:
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    program = shutil.which("redis-server", path=path) or shutil.which("valkey-server", path=path)
    if program is None:
        raise UserError(
            "found no redis-server or valkey-server. Install one (apt install redis-server, "
            "brew install redis, or conda install -c conda-forge redis-server), or give --redis URL"
        )
    return str(Path(program).absolute())


@contextmanager
def redis_url(url: str | None, folder: Path = DEFAULT_FOLDER) -> Iterator[str]:
    """Yield `url`, or without one, that of the folder's private Redis, which runs meanwhile."""
    if url:
        yield url
        return
    program, folder = find_server(), folder.absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        socket = folder / keeper.SOCKET
        if len(bytes(socket)) > _MAX_SOCKET_PATH:
            link = Path(stack.enter_context(TemporaryDirectory(prefix="bitrec-", dir="/tmp")), "d")
            link.symlink_to(folder)
            socket = link / keeper.SOCKET
        url = f"unix://{quote(str(socket))}"
        client = stack.enter_context(redis.Redis.from_url(url, socket_timeout=60))
        stack.enter_context(_using(folder, program, client))
        _wait_until_loaded(folder, client)
        yield url


@contextmanager
def _using(folder: Path, program: str, client: redis.Redis) -> Iterator[None]:
    with keeper.open_lock(folder, "gate") as gate, keeper.open_lock(folder, "users") as users:
        with keeper.holding(gate), keeper.open_lock(folder, "server") as server:
            fcntl.flock(users, fcntl.LOCK_SH)
            if keeper.try_lock(server):
                with (folder / keeper.LOG).open("wb") as log:
                    subprocess.run(
                        [sys.executable, "-I", keeper.__file__, program, str(server.fileno())],
                        cwd=folder,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        pass_fds=[server.fileno()],
                        start_new_session=True,  # so that Ctrl-C leaves it to the other commands
                        check=True,
                    )
        try:
            yield
        finally:
            # The keeper would stop it too, but only after this command had returned.
            with keeper.holding(gate):
                if keeper.try_lock(users):
                    with suppress(redis.RedisError):
                        client.shutdown()
                users.close()


def _wait_until_loaded(folder: Path, client: redis.Redis) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        try:
            client.ping()
        except redis.BusyLoadingError:
            deadline = time.monotonic() + _START_SECONDS
        except redis.ConnectionError:
            pass
        else:
            return
        time.sleep(0.02)
    raise UserError(f"the private Redis did not start; {folder / keeper.LOG} says why")
