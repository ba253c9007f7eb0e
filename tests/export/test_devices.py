"""The GPU's code runs here on the CPU provider, and on CUDA too where there is one."""

from unittest.mock import patch

import numpy as np
import onnx
import onnx.inliner
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bitrec.export.samples import random_batch
from bitrec.model.runtime import sessions
from bitrec.model.runtime.encoder import PaddedEncoder
from bitrec.model.runtime.engines import open_engines
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.folder import BLEND, ENCODER, SEARCH
from bitrec.model.runtime.past import ITEM, Pasts
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.sessions import Graph

# Which of the three types that our graphs use each op has a CUDA kernel for at opset 20, by
# docs/OperatorKernels.md of ONNX Runtime (commit 008eeb9). Look a new op up there.
FLOAT, INT, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL
CUDA_KERNELS = {
    (FLOAT, INT, BOOL): "Cast Concat Equal Expand Flatten Gather GatherElements GatherND Identity "
    "Reshape Shape Slice Split Squeeze Transpose Unsqueeze",
    (FLOAT, INT): "Abs Add Clip CumSum Div Greater GreaterOrEqual Less LessOrEqual Max Min Mul Neg "
    "Pow Range ReduceMax ReduceSum Sub TopK Where",
    (FLOAT,): "Exp Gemm LayerNormalization LeakyRelu Log MatMul Reciprocal ReduceMean Relu Sigmoid "
    "Softmax Sqrt Tanh",
    (BOOL,): "And Not Or",
}
LENGTHS = st.lists(st.sampled_from([1, 1, 2, 3, 8, 9, 20, 45]), min_size=1, max_size=70)


@pytest.fixture(scope="module")
def has_gpu(model_folder):
    return Graph(model_folder / BLEND, "auto", 1).device == "cuda"


@pytest.fixture(scope="module", params=["cpu", "cpu as gpu", "cuda"])
def engines(request, model, model_folder, has_gpu):
    device, *as_gpu = request.param.split()
    if device == "cuda" and not has_gpu:
        pytest.skip("no GPU")
    vectors = model.tables.items.vectors
    engines = open_engines(model_folder, model.manifest, vectors, device, 1, as_gpu=bool(as_gpu))
    assert engines.device == device
    return engines


def pasts_of(model, lengths):
    events = random_batch(model, 1, sum(lengths))[1][0]
    aims = np.arange(len(lengths)) % (len(model.manifest.behaviors) + 1) - 1
    return Pasts(events, [0, *np.cumsum(lengths).tolist()]), aims


@pytest.mark.parametrize("name", [ENCODER, SEARCH])
def test_every_op_has_a_cuda_kernel(either_folder, name):
    inlined = onnx.inliner.inline_local_functions(onnx.load(either_folder / name))
    graph = onnx.shape_inference.infer_shapes(inlined, strict_mode=True).graph
    types = {
        value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)
    }
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    # An op's kernel goes by the type of its first input, or for Where its second.
    used = {(n.op_type, types[n.input[n.op_type == "Where"]]) for n in graph.node if n.input}
    kernels = {(op, t) for kinds, ops in CUDA_KERNELS.items() for op in ops.split() for t in kinds}
    assert used and not used - kernels


@settings(max_examples=8)
@given(LENGTHS)
@example([2] * 60 + [20] * 9)
def test_a_batch_gives_what_pytorch_gives_each_history_alone(engines, model, lengths):
    pasts, aims = pasts_of(model, lengths)
    queries, chances = engines.encoder(pasts, aims)
    table = model.tables.items.vectors
    for n, past in enumerate(np.split(pasts.events, pasts.bounds[1:-1])):
        events = past[None, -model.manifest.max_len :]
        query, chance = model.encode(table[events[..., ITEM].clip(0)], events, aims[n : n + 1])
        np.testing.assert_allclose(queries[n], query[0], atol=1e-3)
        np.testing.assert_allclose(chances[n], chance[0], atol=1e-3)
    _, logits = engines.search.top(queries, 48)
    np.testing.assert_allclose(logits, -np.sort(-queries @ table.T)[:, :48], atol=1e-3)


def test_a_large_filter_is_searched_on_the_device(engines, model, monkeypatch):
    monkeypatch.setattr("bitrec.model.runtime.search.FEW_ROWS", 0)
    table, rows = model.tables.items.vectors, np.arange(5, 150, 3, dtype=np.int32)
    best = rows[np.argsort(-table[rows] @ table[0])]
    assert engines.search.among(table[0], rows, 1_000).tolist() == best.tolist()


def test_a_gpu_meets_no_shape_after_its_warm_up(model):
    shapes = []

    def network(vectors, events, aims):
        shapes.append(events.shape)
        return vectors[:, 0], vectors[:, 0]

    encoder = PaddedEncoder(network, model.tables.items.vectors, model.manifest.max_len)
    warmed = set(shapes)
    for size in (1, 2, 8, 9, 64, 65, 200):
        for longest in (1, 8, 9, 45):
            encoder(*pasts_of(model, [longest] + [1] * (size - 1)))
    assert set(shapes) == warmed and len(warmed) == 6


@pytest.mark.parametrize(("driver", "cause"), [(False, "no NVIDIA driver"), (True, "CUDA")])
def test_with_no_gpu_cuda_says_why_and_auto_says_nothing(
    model_folder, has_gpu, capfd, driver, cause
):
    if has_gpu:
        pytest.skip("there is a GPU")
    # Any library that loads stands in for a driver, which leaves the refusal to ONNX Runtime.
    with patch.object(sessions, "_DRIVER", None if driver else "libabsent.so"):
        with pytest.raises(UserError, match=f"--device cuda needs a GPU: .*{cause}"):
            Recommender.load(model_folder, "cuda")
        assert Recommender.load(model_folder, "auto").device == "cpu"
    assert capfd.readouterr() == ("", "")


def test_an_unknown_device_is_refused(model_folder):
    with pytest.raises(UserError, match="auto, cpu or cuda"):
        Recommender.load(model_folder, "tpu")
