"""The process that looks after a private Redis: restarts it, and stops it once nobody uses it.

Three file locks in the folder say who is there, and the system frees them however a process ends.
Each command holds `users` shared. The keeper and its Redis hold `server`. Whoever joins, leaves,
starts or stops holds `gate` meanwhile.
"""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

SOCKET = "redis.sock"
LOG = "redis.log"

_PAUSE = 0.25
_CONFIG = {
    "port": "0",
    "unixsocket": SOCKET,
    "unixsocketperm": "700",
    "save": "",
    "appendonly": "yes",
    # Under `everysec` Redis may reply before it writes, and a kill would then lose the event.
    # Under `no` it always writes first, and the keeper does the syncing.
    "appendfsync": "no",
    "logfile": LOG,
}


def open_lock(folder: Path, name: str) -> IO[bytes]:
    return (folder / f"{name}.lock").open("ab")


def try_lock(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def holding(file: IO[bytes]) -> Iterator[None]:
    fcntl.flock(file, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)


def _keep(program: str, server_lock: int) -> None:
    here = Path()
    gate, users = open_lock(here, "gate"), open_lock(here, "users")
    options = [word for name, value in _CONFIG.items() for word in (f"--{name}", value)]
    server = None
    while True:
        with holding(gate):
            if try_lock(users):
                if server:
                    server.terminate()
                    server.wait()
                users.close()
                os.close(server_lock)
                return
            if server is None or server.poll() is not None:
                server = subprocess.Popen([program, *options], pass_fds=[server_lock], umask=0o077)
        time.sleep(_PAUSE)
        for path in here.glob("appendonlydir/*.incr.aof"):
            with suppress(OSError), path.open("rb") as file:  # a rewrite may have replaced it
                os.fsync(file.fileno())


if __name__ == "__main__" and os.fork() == 0:  # it may outlive the command that started it
    _keep(sys.argv[1], int(sys.argv[2]))
