"""Starting, stopping, and what an operator sees."""

import json
import logging
import shutil
import socket
import time

import polars as pl
import psutil
import pytest

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.folder import ENCODER
from bitrec.service.logs import JsonFormatter
from bitrec.service.settings import Settings
from tests.service.helpers import event, items_of, ok
from tests.support.redis import HOST, wait_until
from tests.support.service import bitrec, serving


def complaint(*args, cwd, env=None):
    done = bitrec("serve", "--no-auto-archive", "--port", 0, *args, cwd=cwd, env=env)
    assert done.returncode == 2, done.stderr
    [line] = done.stderr.splitlines()
    return line


def test_mistakes_exit_2_with_one_line(fleet, model_folder, tmp_path):
    assert "not a model folder" in complaint(cwd=tmp_path)
    assert "another --port" in complaint(model_folder, "--port", fleet.port, cwd=tmp_path)
    assert "BITREC_API_KEY" in complaint(model_folder, "--host", "0.0.0.0", cwd=tmp_path)
    bad_url = complaint(model_folder, "--redis", f"http://:hush@{HOST}", cwd=tmp_path)
    assert "bad Redis URL" in bad_url
    assert "hush" not in bad_url
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_model_stops_all_workers_with_one_line(fleet, model_folder, tmp_path):
    shutil.copytree(model_folder, tmp_path / "model")
    (tmp_path / "model" / ENCODER).write_bytes(b"cut short")
    assert ENCODER in complaint("model", "--workers", 2, "--redis", fleet.redis.url, cwd=tmp_path)


def test_cuda_without_a_gpu_is_refused(fleet, model_folder, tmp_path):
    options = ["--device", "cuda", "--redis", fleet.redis.url]
    line = complaint(model_folder, *options, cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert "cuda" in line.lower()


def test_flags_win_over_variables_and_errors_name_their_origin(monkeypatch):
    monkeypatch.setenv("BITREC_PORT", "tcp://10.0.0.7:8000")  # as Kubernetes sets it
    monkeypatch.setenv("BITREC_WORKERS", "3")
    monkeypatch.setenv("BITREC_API_KEY", "from-a-file\n")
    settings = Settings.load(workers=None)
    assert (settings.port, settings.workers, settings.keys) == (8000, 3, ["from-a-file"])
    assert Settings.load(workers=2).workers == 2
    with pytest.raises(UserError, match="--refresh-seconds"):
        Settings.load(refresh_seconds=-1)
    monkeypatch.setenv("BITREC_DEVICE", "tpu")
    with pytest.raises(UserError, match="BITREC_DEVICE"):
        Settings.load()


def test_logs_are_json_without_secrets():
    url = "redis+sentinel://:p%40ss@host/main?sentinel_password=other"
    formatter = JsonFormatter(Settings(redis=url, admin_key="the-key").secrets)
    error = ValueError("p@ss")
    fields = {"msg": f"{url}\nthe-key", "key": "the-key", "exc_info": (ValueError, error, None)}
    line = formatter.format(logging.makeLogRecord({**fields, "levelname": "ERROR"}))
    assert json.loads(line)["key"] == "***"
    assert not any(secret in line for secret in ("p%40ss", "p@ss", "other", "the-key", "\n"))


def test_metrics_add_up_over_workers(fleet, user):
    samples = [
        'bitrec_events_total{outcome="accepted"}',
        'bitrec_lists_total{source="model"}',
        'bitrec_request_seconds_count{route="events",status="200"}',
        'bitrec_batch_size_sum{stage="model"}',
    ]
    time.sleep(0.5)  # for the workers to write out what earlier tests left
    before = [fleet.metric(sample) for sample in samples]
    for _ in range(12):
        ok(fleet.http.post("/events", json=event(user, user), headers={"Connection": "close"}))
    wait_until(lambda: [fleet.metric(sample) - 12 for sample in samples] == before)
    for gauge in ("unknown_item_ratio", "model_age_seconds", "archive_lag_seconds"):
        assert wait_until(lambda gauge=gauge: fleet.metric(f"bitrec_{gauge}") > 0)


def test_the_console_counts_each_list_that_led_to_a_purchase_once(http, user):
    before = ok(http.get("/console/status"))["outcomes"]
    origin = ok(http.get(f"/recommend/{user}"))["recommendation_id"]
    for kind in ("view", "cart", "purchase"):
        ok(http.post("/events?k=0", json=event(user, behavior=kind, recommendation_id=origin)))
    status = ok(http.get("/console/status"))
    assert [status["outcomes"][name] - before[name] for name in ("clicked", "purchased")] == [1, 1]
    assert status["outcomes"]["served"] > before["served"]
    assert wait_until(lambda: ok(http.get("/console/status"))["traffic"]["latency"][-1][1])
    assert status["users"][0] == user


def test_a_killed_worker_is_replaced(fleet, user):
    def workers():
        children = psutil.Process(fleet.process.pid).children()
        return [child for child in children if "spawn_main" in " ".join(child.cmdline())]

    counted = fleet.metric('bitrec_events_total{outcome="accepted"}')
    victim = workers()[0]
    victim.kill()
    wait_until(lambda: "worker died" in fleet.logs())
    assert ok(fleet.http.post("/events", json=event(user)))["source"] == "model"
    assert fleet.metric('bitrec_events_total{outcome="accepted"}') == counted + 1
    wait_until(lambda: len(workers()) == 2)


def test_the_default_set_up_finishes_and_archives_on_sigterm(model_folder, tmp_path, user):
    env = {"BITREC_ARCHIVE": str(tmp_path / "archive"), "BITREC_CATALOG_ONLY": "true"}
    with serving(model_folder, None, env=env) as service:
        assert "unlisted" not in items_of(
            service.http.post("/events", json=event(user, "unlisted"))
        )
        body = json.dumps(event(user, "sku-2")).encode()
        head = (
            f"POST /events HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        with socket.create_connection((HOST, service.port)) as connection:
            connection.sendall(head.encode())
            assert b" 100 " in connection.recv(100)
            service.process.terminate()
            wait_until(lambda: not is_listening(service.port))
            connection.sendall(body)
            assert connection.recv(100).startswith(b"HTTP/1.1 200")
        assert service.process.wait(60) == 0
        assert all(json.loads(line) for line in service.logs().splitlines())
    archived = pl.read_parquet(list((tmp_path / "archive").rglob("*.parquet")))
    assert archived["item"].to_list() == ["unlisted", "sku-2"]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
