"""The Redis that commands start for themselves."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
import redis

from bitrec.model.runtime.errors import UserError
from bitrec.service.store import private
from bitrec.service.store.private import redis_url
from tests.support.redis import wait_until

HOLDER = """
import sys, pathlib
from bitrec.service.store.private import redis_url
with redis_url(None, pathlib.Path(sys.argv[1])) as url:
    print(url, flush=True)
    sys.stdin.read()
"""


def ask(url, *command):
    with redis.Redis.from_url(url) as client:
        return client.execute_command(*command)


def pid_of(url):
    return ask(url, "INFO")["process_id"]


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_is_shared_lives_until_the_last_leaves_and_keeps_its_data(tmp_path):
    folder = tmp_path / ("a long? name " * 10) / ".bitrec"
    with redis_url(None, folder) as outer:
        with redis_url(None, folder) as inner:
            pid = pid_of(inner)
            ask(inner, "SET", "key", "value")
        assert pid_of(outer) == pid
        assert ask(outer, "INFO")["tcp_port"] == 0
    wait_until(lambda: gone(pid))
    with redis_url(None, folder) as url:
        assert ask(url, "GET", "key") == b"value"


def test_it_comes_back_with_its_data_after_a_kill(tmp_path):
    with redis_url(None, tmp_path) as url:
        pid = pid_of(url)
        ask(url, "SET", "key", "value")
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: pid_of(url) != pid)
        assert wait_until(lambda: ask(url, "GET", "key")) == b"value"


def test_it_outlives_the_command_that_started_it_and_stops_if_the_last_is_killed(tmp_path):
    def hold():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], **pipes)

    with hold() as first:
        url = first.stdout.readline().strip()
        pid = pid_of(url)
        with hold() as second:
            second.stdout.readline()
            first.kill()
            first.wait()
            assert pid_of(url) == pid
            second.kill()
    assert wait_until(lambda: gone(pid))


def test_damaged_data_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(private, "_START_SECONDS", 0.5)
    (tmp_path / "appendonlydir").mkdir()
    (tmp_path / "appendonlydir" / "appendonly.aof.manifest").write_text("nonsense\n")
    with pytest.raises(UserError, match=r"redis\.log says why"), redis_url(None, tmp_path):
        pass


def test_a_missing_server_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(UserError, match="apt install redis-server"), redis_url(None, tmp_path):
        pass
