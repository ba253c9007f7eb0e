"""A real `bitrec serve` on loopback."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.redis import HOST, free_port, wait_until

BITREC = [Path(sys.executable).with_name("bitrec")]


def environment(extra=None):
    """This process's environment, without any BITREC_* settings of whoever runs the tests."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("BITREC_")}
    return clean | (extra or {})


def bitrec(*args, env=None, cwd=None):
    """Run a command to its end."""
    command = [*BITREC, *map(str, args)]
    return subprocess.run(
        command, env=environment(env), cwd=cwd, capture_output=True, text=True, timeout=300
    )


class Service:
    def __init__(self, process, port, folder, http):
        self.process, self.port, self.folder, self.http = process, port, folder, http
        self.url = f"http://{HOST}:{port}"

    def logs(self):
        return (self.folder / "serve.log").read_text()

    def metric(self, sample):
        """The value of one sample, spelled as /metrics does; 0 if it is absent."""
        lines = self.http.get("/metrics").raise_for_status().text.splitlines()
        values = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return float(values.get(sample, 0))

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, self.logs()
            with suppress(httpx.TransportError):
                return self.http.get("/health/ready").status_code == 200

        wait_until(ready, seconds=240)


@contextmanager
def serving(model, redis_url, *options, env=None, program=BITREC, wait=True):
    """Yield a `Service` whose client sends the admin key, if `env` sets one.

    It runs in a folder of its own. With no `redis_url` it starts its private Redis there.
    """
    port, env = free_port(), environment(env)
    redis = ["--redis", redis_url] if redis_url else []
    command = [*program, "serve", Path(model).absolute(), *redis, "--port", port, *options]
    key = env.get("BITREC_ADMIN_KEY")
    with (
        tempfile.TemporaryDirectory() as folder,
        Path(folder, "serve.log").open("wb") as log,
        httpx.Client(
            base_url=f"http://{HOST}:{port}",
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=60,
            trust_env=False,
        ) as http,
    ):
        process = subprocess.Popen(
            list(map(str, command)), env=env, cwd=folder, stderr=log, start_new_session=True
        )
        try:
            service = Service(process, port, Path(folder), http)
            if wait:
                service.wait_until_ready()
            yield service
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
