"""Starting a service takes seconds, so the tests share two, and each uses users of its own."""

import shutil
import sys
import uuid
from pathlib import Path

import pytest

from tests.support.redis import single
from tests.support.service import serving


@pytest.fixture
def user():
    return f"user-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def fleet(model_folder, tmp_path_factory):
    """Two always-current workers with both keys."""
    keys = {"BITREC_API_KEY": "the-api-key", "BITREC_ADMIN_KEY": "the-admin-key"}
    options = ["--workers", 2, "--refresh-seconds", 0, "--no-auto-archive"]
    with (
        single(tmp_path_factory.mktemp("fleet")) as redis,
        serving(model_folder, redis.url, *options, env=keys) as service,
    ):
        service.redis = redis
        yield service


@pytest.fixture
def http(fleet):
    return fleet.http


@pytest.fixture(scope="session")
def fragile(model_folder, tmp_path_factory):
    """One keyless worker whose Redis, model and model folder the tests may break."""
    folder = tmp_path_factory.mktemp("fragile")
    live = Path(shutil.copytree(model_folder, folder / "live"))
    program = [sys.executable, "-P", Path(__file__).with_name("faulty.py")]
    options = ["--no-auto-archive", "--max-pending", 16, "--write-timeout", 1]
    env = {"BITREC_MODEL_TIMEOUT": "0.5", "BITREC_REFRESH_SECONDS": "0.1"}
    with (
        single(folder, password="redis-secret") as redis,
        serving(live, redis.url, *options, env=env, program=program) as service,
    ):
        service.redis, service.live = redis, live
        yield service
