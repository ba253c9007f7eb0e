import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from bitrec.export import graphs, parity
from bitrec.export.samples import random_batch
from bitrec.export.to_onnx import export_again, write_folder
from bitrec.model.nets.config import SASREC, Config
from bitrec.model.runtime import folder as files
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.sessions import Graph
from bitrec.model.training.model import Model, network_of

SCRIPT = Path(__file__).parents[2] / "export" / "to_onnx.py"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def top(folder, model):
    events = [{"item": model.tables.vocabulary.name(3), "behavior": "view", "timestamp": 1.7e9}]
    return [entry["item"] for entry in Recommender.load(folder, "cpu").top(events)]


def test_the_biases_are_named_ops_with_bodies(model_folder):
    graph = onnx.load(model_folder / files.ENCODER)
    onnx.checker.check_model(graph, full_check=True)
    names = ["HBABias", "TREBias"]
    assert sorted(node.op_type for node in graph.graph.node if node.domain == "ai.bitrec") == names
    assert [(f.domain, f.name) for f in graph.functions] == [("ai.bitrec", name) for name in names]
    assert all(len(function.node) > 10 for function in graph.functions)


@pytest.mark.parametrize("size", [1, 2, 33])
@pytest.mark.parametrize("length", [1, 2, None])
def test_onnx_equals_pytorch(model, model_folder, size, length):
    vectors, events, aims = random_batch(model, size, length or model.manifest.max_len)
    encoder = Graph(model_folder / files.ENCODER, "cpu", 1)
    exported = encoder.run(vectors=vectors, events=events, aims=aims)
    for ours, reference in zip(exported, model.encode(vectors, events, aims), strict=True):
        np.testing.assert_allclose(ours, reference, atol=1e-4)


def test_a_long_trained_bias_with_weights_near_zero_is_exported_truly(copy):
    model = Model.load(copy)
    model.net.tre.out.bias.data[:], model.net.tre.alpha_rel.data = -14, torch.tensor(1.0)
    onnx.save(graphs.encoder_graph(model), copy / files.ENCODER)
    assert parity.check(model, copy) < 5e-5


@pytest.mark.parametrize("name", [files.ENCODER, files.BLEND])
def test_a_disagreement_fails_the_export_and_changes_nothing(copy, same_graphs, monkeypatch, name):
    wrong = onnx.load(copy / name)
    for tensor in wrong.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) == 2:
            scaled = 1.1 * onnx.numpy_helper.to_array(tensor)
            tensor.CopyFrom(onnx.numpy_helper.from_array(scaled, tensor.name))
    monkeypatch.setattr(graphs, name.replace(".onnx", "_graph"), lambda _: wrong)
    before = contents(copy)
    with pytest.raises(parity.ParityError, match=name):
        export_again(copy)
    assert contents(copy) == before
    assert list(copy.parent.iterdir()) == [copy]


def test_the_script_makes_lost_graphs_again(copy, model, model_folder):
    (copy / files.ENCODER).unlink()
    (copy / files.SEARCH_PLAN).write_text("{")
    done = subprocess.run([sys.executable, SCRIPT, copy], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert files.verify(copy).name in done.stdout
    assert contents(copy).keys() == contents(model_folder).keys()
    assert top(copy, model) == top(model_folder, model)


def test_sasrec_exports_with_no_bias_ops(model, model_folder, tmp_path, monkeypatch):
    network = asdict(replace(Config(**model.manifest.network), layers=1, **SASREC))
    manifest = model.manifest.model_copy(update={"arch": "sasrec", "network": network})
    monkeypatch.setattr(graphs, "blend_graph", lambda _: onnx.load(model_folder / files.BLEND))
    write_folder(replace(model, manifest=manifest, net=network_of(manifest)), tmp_path / "out", {})
    assert not onnx.load(tmp_path / "out" / files.ENCODER).functions
    assert len(top(tmp_path / "out", model)) == 10


def test_any_damaged_or_missing_file_is_refused_by_name(copy, same_graphs):
    export_again(copy, "always")
    for name, content in contents(copy).items():
        (copy / name).write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        with pytest.raises(UserError, match=f"{name} is damaged"):
            Recommender.load(copy, "cpu")
        (copy / name).unlink()
        with pytest.raises(UserError, match=name):
            Recommender.load(copy, "cpu")
        (copy / name).write_bytes(content)


def test_a_damaged_checkpoint_is_not_exported(copy):
    (copy / files.CHECKPOINT).write_bytes(b"")
    with pytest.raises(UserError, match=files.CHECKPOINT):
        export_again(copy)


def test_an_index_can_be_forced_and_taken_away(copy, same_graphs, model, model_folder):
    export_again(copy, "always")
    assert type(Recommender.load(copy, "cpu").engines.search).__name__ == "IndexSearch"
    assert len(set(top(copy, model)) & set(top(model_folder, model))) >= 9
    export_again(copy)
    assert contents(copy).keys() == contents(model_folder).keys()
