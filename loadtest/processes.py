"""What the benchmarks share: running commands, and servers that live on loopback for a block."""

import json
import os
import platform
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

ROOT = Path(__file__).parent.parent
WORK = ROOT / "loadtest" / "work"
BITREC = Path(sys.executable).with_name("bitrec")
RECTOOLS = ROOT / ".venv-rectools" / "bin" / "python"
CORES = sorted(os.sched_getaffinity(0))
LOAD_CORE, SERVER_CORE = CORES[0], CORES[-1]
READY = "/health/ready"
START_SECONDS = 180


class Usage(NamedTuple):
    seconds: float
    peak_mb: int


class Redis(NamedTuple):
    url: str
    port: int
    process: psutil.Process
    archive: Path  # where its event log goes

    @property
    def options(self) -> list:
        return ["--redis", self.url, "--archive", self.archive]


class Server(NamedTuple):
    url: str
    port: int
    process: psutil.Process

    def pss_mb(self) -> int:
        """Memory of the whole process tree, with each shared page counted once."""
        tree = [self.process, *self.process.children(recursive=True)]
        return round(sum(process.memory_full_info().pss for process in tree) / 1e6)

    def heaps_mb(self) -> list[int]:
        """Each process's own memory. Unlike PSS, it does not move as other programs come and go."""
        tree = [self.process, *self.process.children(recursive=True)]
        return [round((m.rss - m.shared) / 1e6) for m in (p.memory_info() for p in tree)]


def words(command, core=None) -> list[str]:
    pin = [] if core is None else ["taskset", "--cpu-list", core]
    return [str(word) for word in (*pin, *command)]


def output(*command, core=None) -> str:
    run = subprocess.run(words(command, core), stdout=subprocess.PIPE, text=True, check=True)
    return run.stdout


def bitrec(*args, core=None) -> Usage:
    """Run one command of the product to its end, and say what it cost."""
    started = time.perf_counter()
    process = subprocess.Popen(words([BITREC, *args], core), stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(round(time.perf_counter() - started, 2), round(usage.ru_maxrss * 1024 / 1e6))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, core, is_ready):
    """Start a process group, wait for `is_ready()`, and end the group after the block."""
    process = subprocess.Popen(words(command, core), stdout=sys.stderr, start_new_session=True)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"did not start: {' '.join(words(command))}")
            time.sleep(0.05)
        yield psutil.Process(process.pid)
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def redis_server(core=None):
    """An empty Redis, with its append-only file on and synced once a second."""
    port = free_port()

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory() as folder:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", folder]
        command += ["--appendonly", "yes", "--save", "", "--logfile", "redis.log"]
        with running(command, core, listens) as process:
            yield Redis(f"redis://127.0.0.1:{port}", port, process, Path(folder, "archive"))


@contextmanager
def http_server(command, health: str, core=None):
    """Run a command that takes `--port`, from the moment that its `health` path answers 200."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def is_healthy():
        with suppress(httpx.TransportError):
            return http.get(url + health).is_success

    with (
        httpx.Client(trust_env=False) as http,
        running([*command, "--port", port], core, is_healthy) as process,
    ):
        yield Server(url, port, process)


def service(model: Path, redis: Redis, *options, core=None):
    return http_server([BITREC, "serve", model, *redis.options, *options], READY, core)


def client(server: Server) -> httpx.Client:
    """A client for which every status but 2xx is an error."""
    hooks = {"response": [httpx.Response.raise_for_status]}
    return httpx.Client(base_url=server.url, timeout=60, trust_env=False, event_hooks=hooks)


def show(row: dict) -> dict:
    print(json.dumps(row), flush=True)
    return row


def save(path: Path, **results) -> None:
    machine = {"platform": platform.platform(), "cores": len(CORES)}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"machine": machine, **results}, indent=1) + "\n")
