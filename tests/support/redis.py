"""Real Redis servers on loopback: alone, behind Sentinel, or as a cluster."""

import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import redis

from bitrec.service.store.private import find_server

HOST = "127.0.0.1"


def wait_until(condition, seconds=30):
    """Poll until `condition()` is true, through connection errors, and return its value."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(redis.ConnectionError, redis.TimeoutError):
            if value := condition():
                return value
        time.sleep(0.02)
    raise TimeoutError(f"{condition} stayed false for {seconds} s")


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def certificate(folder):
    """A self-signed certificate for loopback, with its key in the same file."""
    path = Path(folder) / "redis.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
        f"-subj /CN=redis -addext subjectAltName=IP:{HOST}"
    )
    subprocess.run(
        [*command.split(), "-keyout", path, "-out", path], check=True, capture_output=True
    )
    return path


class Server:
    """One process. Its data outlives `kill()`."""

    def __init__(self, folder, *config, password=None, tls=None, sentinel=False):
        self.port = free_port()
        self.folder = Path(folder) / f"redis-{self.port}"
        self.folder.mkdir(parents=True)
        lines = [f"bind {HOST}", f"port {0 if tls else self.port}", "logfile redis.log"]
        if not sentinel:
            lines += ['save ""', "appendonly yes", "appendfsync no", "repl-diskless-sync-delay 0"]
        if password:
            lines += [f'requirepass "{password}"', f'masterauth "{password}"']
        if tls:
            lines += [f'tls-{name}-file "{tls}"' for name in ("cert", "key", "ca-cert")]
            lines += [f"tls-port {self.port}", "tls-auth-clients no"]
            lines += ["tls-replication yes", "tls-cluster yes"]
        (self.folder / "redis.conf").write_text("\n".join([*lines, *config, ""]))
        self._command = [find_server(), self.folder / "redis.conf", *["--sentinel"] * sentinel]
        self.url = address([self], password=password, tls=tls)
        self.client = redis.Redis.from_url(self.url, socket_timeout=10, protocol=2)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.kill()

    def start(self):
        self.process = subprocess.Popen(self._command, cwd=self.folder)
        wait_until(self.client.ping)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    @property
    def alive(self):
        return self.process.poll() is None

    @property
    def replicating(self):
        return self.client.info("replication").get("master_link_status") == "up"


class Group:
    """Servers that one URL reaches."""

    def __init__(self, url, servers):
        self.url = url
        self.servers = servers

    def primaries(self):
        return [s for s in self.servers if s.alive and s.client.role()[0] == b"master"]


def address(servers, kind="", path="", password=None, tls=None):
    login = f":{quote(password, safe='')}@" if password else ""
    hosts = ",".join(f"{HOST}:{server.port}" for server in servers)
    query = [f"ssl_ca_certs={tls}"] if tls else []
    if password and kind == "+sentinel":
        query.append(f"sentinel_password={quote(password, safe='')}")
    url = f"redis{'s' if tls else ''}{kind}://{login}{hosts}{path}?{'&'.join(query)}"
    return url.removesuffix("?")


def single(folder, *config, **security):
    return Server(folder, *config, **security)


@contextmanager
def sentinel(folder, sentinels=1, down_ms=1000, **security):
    """A primary and its replica, watched by Sentinels."""
    with ExitStack() as stack:
        primary = stack.enter_context(Server(folder, **security))
        replica = stack.enter_context(
            Server(folder, f"replicaof {HOST} {primary.port}", **security)
        )
        wait_until(lambda: replica.replicating)
        config = [
            f"sentinel monitor shop {HOST} {primary.port} {sentinels // 2 + 1}",
            f"sentinel down-after-milliseconds shop {down_ms}",
            f"sentinel failover-timeout shop {3 * down_ms}",
        ]
        if password := security.get("password"):
            config.append(f'sentinel auth-pass shop "{password}"')
        watchers = [
            stack.enter_context(Server(folder, *config, sentinel=True, **security))
            for _ in range(sentinels)
        ]

        def informed(watcher):
            replicas = watcher.client.sentinel_slaves("shop")
            others = watcher.client.sentinel_master("shop")["num-other-sentinels"]
            linked = replicas and replicas[0]["master-link-status"] == "ok"
            return linked and others == sentinels - 1

        wait_until(lambda: all(map(informed, watchers)))
        yield Group(address(watchers, "+sentinel", "/shop", **security), [primary, replica])


@contextmanager
def cluster(folder, replicas=False, down_ms=2000, **security):
    """Three primaries, each with a replica if asked."""
    with ExitStack() as stack:
        config = ["cluster-enabled yes", f"cluster-node-timeout {down_ms}"]
        buses = [free_port() for _ in range(6 if replicas else 3)]
        servers = [
            stack.enter_context(Server(folder, *config, f"cluster-port {bus}", **security))
            for bus in buses
        ]

        def tell(server, *words):
            return server.client.execute_command("CLUSTER", *words)

        for i, server in enumerate(servers):
            if i < 3:
                tell(server, "SET-CONFIG-EPOCH", i + 1)
                tell(server, "ADDSLOTSRANGE", 16384 * i // 3, 16384 * (i + 1) // 3 - 1)
            for other, bus in zip(servers[:i], buses, strict=False):
                tell(server, "MEET", HOST, other.port, bus)
        wait_until(lambda: all(b"cluster_state:ok" in tell(server, "INFO") for server in servers))
        for primary, replica in zip(servers, servers[3:], strict=False):
            tell(replica, "REPLICATE", tell(primary, "MYID"))
        if replicas:
            wait_until(lambda: all(replica.replicating for replica in servers[3:]))
            wait_until(
                lambda: all(tell(server, "NODES").count(b"slave") == 3 for server in servers)
            )
        yield Group(address(servers[:3], "+cluster", **security), servers)
