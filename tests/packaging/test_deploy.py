"""The manifests' own commands, run as local processes in the environment of their pods."""

import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import typer
import yaml

from bitrec.service.cli.main import app
from tests.support.redis import HOST, free_port, single, wait_until
from tests.support.service import BITREC, environment

ROOT = Path(__file__).parents[2]
SECRET = {"api-key": "shop-key", "admin-key": "admin-key", "redis-password": "hush"}
TRAIN_EXTRA = ("jinja2", "matplotlib", "onnx", "onnxscript", "safetensors", "torch")
# What Kubernetes sets in every pod beside a Service named bitrec, unless links are off.
SERVICE_LINKS = {
    "BITREC_PORT": "tcp://10.0.0.1:8000",
    "BITREC_SERVICE_HOST": "10.0.0.1",
    "BITREC_REDIS_PORT": "tcp://10.0.0.2:6379",
}


def pod(file):
    spec = next(yaml.safe_load_all((ROOT / "deploy" / file).read_text()))["spec"]
    return spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"]


@contextmanager
def running(file, *more, data, redis):
    """Run a pod's container with `data` as its volume, and without the train extra."""
    [container] = pod(file)["containers"]
    env = {**SERVICE_LINKS, "PYTHONPATH": str(data.with_name("absent"))}
    for entry in container["env"]:
        value = entry.get("value") or SECRET[entry["valueFrom"]["secretKeyRef"]["key"]]
        value = re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], value)
        env[entry["name"]] = value.replace("bitrec-redis:6379", f"{HOST}:{redis.port}")
    args = [re.sub("^/data", str(data), arg) for arg in container["args"]]
    with subprocess.Popen([*BITREC, *args, *more], env=environment(env), cwd=data) as process:
        try:
            yield process
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture
def data(tmp_path, model_folder):
    (tmp_path / "absent").mkdir()
    for name in TRAIN_EXTRA:
        (tmp_path / "absent" / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    return shutil.copytree(model_folder, tmp_path / "data" / "bitrec-model").parent


def test_the_pods_serve_and_archive_without_torch_and_despite_service_links(data, tmp_path):
    [container], port = pod("service.yaml")["containers"], free_port()
    with ExitStack() as stack:
        redis = stack.enter_context(single(tmp_path, password=SECRET["redis-password"]))
        where = {"data": data, "redis": redis}
        server = stack.enter_context(running("service.yaml", f"--port={port}", **where))
        http = stack.enter_context(httpx.Client(base_url=f"http://{HOST}:{port}", trust_env=False))

        def passes(probe):
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return http.get(container[probe]["httpGet"]["path"]).is_success

        wait_until(lambda: passes("startupProbe"), seconds=240)
        assert passes("readinessProbe") and passes("livenessProbe")
        event = {"user": "u", "item": "sku-1", "behavior": "view"}
        assert http.post("/events", json=event).status_code == 401
        reply = http.post("/events", json=event, headers={"Authorization": "Bearer shop-key"})
        assert reply.json()["source"] == "model"
        assert [path.name for path in data.iterdir()] == ["bitrec-model"]  # mounted read-only

        stack.enter_context(running("archiver.yaml", **where))
        wait_until(lambda: any((data / "archive").rglob("*.parquet")))


@pytest.mark.parametrize("file", ["service.yaml", "archiver.yaml", "retrain.yaml"])
def test_every_pod_has_valid_arguments_and_mounts_the_models_parent(file):
    [container] = pod(file)["containers"]
    name, *args = container["args"]
    typer.main.get_command(app).commands[name].make_context(name, args)
    assert {mount["mountPath"] for mount in container["volumeMounts"]} == {"/data", "/tmp"}
    assert pod(file)["enableServiceLinks"] is False


def test_compose_publishes_only_the_keyed_service_and_only_on_loopback():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published == {"bitrec": ["127.0.0.1:8000:8000"]}
    for key in ("BITREC_API_KEY", "BITREC_ADMIN_KEY"):
        assert services["bitrec"]["environment"][key].startswith(f"${{{key}:?")  # required
    assert "--requirepass" in services["redis"]["command"]
