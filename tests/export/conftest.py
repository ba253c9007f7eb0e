import shutil

import numpy as np
import onnx
import pytest

from bitrec.export import graphs
from bitrec.model.runtime.folder import BLEND, ENCODER
from bitrec.model.training.model import Model


@pytest.fixture(scope="session")
def model(model_folder):
    return Model.load(model_folder)


@pytest.fixture
def copy(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


@pytest.fixture
def same_graphs(model_folder, monkeypatch):
    """Export takes the folder's own graphs, which saves tracing the networks again."""
    monkeypatch.setattr(graphs, "encoder_graph", lambda _: onnx.load(model_folder / ENCODER))
    monkeypatch.setattr(graphs, "blend_graph", lambda _: onnx.load(model_folder / BLEND))


@pytest.fixture(scope="session")
def catalogue():
    """Vectors in clusters, of long-tailed lengths, and queries that favour some directions."""
    rng = np.random.default_rng(0)
    items, width = 12_000, 24
    centres = rng.normal(size=(200, width))
    vectors = centres[rng.integers(200, size=items)] + rng.normal(0, 0.6, (items, width))
    vectors *= rng.lognormal(0, 0.2, (items, 1))
    queries = centres[rng.integers(200, size=1_000)] + rng.normal(0, 0.6, (1_000, width))
    queries = queries * np.geomspace(1, 0.1, width) + 0.3
    return vectors.astype(np.float32), queries.astype(np.float32)
