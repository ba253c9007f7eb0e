"""One small simulated shop and a model of each kind, shared by the whole suite."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from bitrec.model.data.items import read_items
from bitrec.model.data.log import read_log
from bitrec.model.data.simulate import simulate
from bitrec.model.nets.config import Config, GraphConfig, Settings
from bitrec.service.cli.train import train_folder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shop():
    return simulate(users=1_000, items=200, events=12_000, seed=0)


@pytest.fixture(scope="session")
def log_path(shop, tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "events.parquet"
    shop.events.write_parquet(path)
    return path


@pytest.fixture(scope="session")
def items_path(shop, tmp_path_factory):
    path = tmp_path_factory.mktemp("items") / "items.parquet"
    shop.items.write_parquet(path)
    return path


@pytest.fixture(scope="session")
def trained(log_path, items_path, tmp_path_factory):
    """Set BITREC_TEST_MODELS to a path to keep the models between runs."""
    home = Path(os.getenv("BITREC_TEST_MODELS") or tmp_path_factory.mktemp("models"))

    def folder(small):
        if not (path := home / small.arch).exists():
            train_folder(read_log([log_path]).events, read_items(items_path), path, small, "cpu")
        return path

    return folder


@pytest.fixture(scope="session")
def model_folder(trained):
    return trained(Settings(config=Config(dim=16, max_len=20), epochs=3))


@pytest.fixture(scope="session")
def gnmr_folder(trained):
    return trained(Settings("gnmr", GraphConfig(dim=8, max_len=20), epochs=2))


@pytest.fixture(scope="session", params=["model_folder", "gnmr_folder"])
def either_folder(request):
    return request.getfixturevalue(request.param)
