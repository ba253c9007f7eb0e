"""The encoder, the blend and exact search as ONNX graphs, with dynamic batch and length.

The two biases appear as `ai.bitrec::HBABias` and `ai.bitrec::TREBias`. Each is an ONNX function
whose body is exported from its PyTorch module, so every provider runs it with no native library.
"""

import copy
import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from bitrec.export.samples import random_batch
from bitrec.model.nets.blend import Blend
from bitrec.model.runtime.features import WIDTH
from bitrec.model.training.model import Model

OPSET = 20
DOMAIN = "ai.bitrec"
# Reasoning about sizes 0 and 1 slows tracing. The graphs still take 1, as parity checks.
_B, _L = Dim("batch", min=2), Dim("length", min=2)
_BATCH, _LENGTH = {0: _B}, {0: _B, 1: _L}


class _Named(nn.Module):
    """Stands in for a bias while the encoder is exported, since the exporter inlines functions."""

    def __init__(self, op: str) -> None:
        super().__init__()
        self.op = op

    def forward(self, *inputs: Tensor) -> Tensor:
        visible = inputs[-1]
        name = f"{DOMAIN}::{self.op}"
        return torch.onnx.ops.symbolic(
            name, inputs, dtype=visible.dtype, shape=visible.shape, version=1
        )


def encoder_graph(model: Model) -> onnx.ModelProto:
    net = copy.deepcopy(model.net).eval()
    example = tuple(map(torch.from_numpy, random_batch(model, 3, 2)))
    biases = {name: bias for name in ("hba", "tre") if (bias := getattr(net, name, None))}
    inputs: dict[nn.Module, tuple[Tensor, ...]] = {}
    hooks = [bias.register_forward_pre_hook(inputs.__setitem__) for bias in biases.values()]
    with torch.no_grad():
        net(*example)
    for hook in hooks:
        hook.remove()
    for name, bias in biases.items():
        setattr(net, name, _Named(type(bias).__name__))

    axes = {"vectors": _LENGTH, "events": _LENGTH, "aims": _BATCH}
    graph = _export(net, example, axes, ["query", "next_behavior"])
    graph.functions.extend(_function(bias, inputs[bias]) for bias in biases.values())
    return graph


def blend_graph(blend: Blend) -> onnx.ModelProto:
    return _export(blend, (torch.ones(3, WIDTH),), {"logs": _BATCH}, ["logits"])


def search_graph() -> onnx.ModelProto:
    """The item table is an input, so that it is stored once and may be of any size."""
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": {OPSET}]>
        search (
            float[batch, width] queries, float[items, width] table, float[masked] mask,
            int64[1] depth
        ) => (int64[batch, found] rows, float[batch, found] logits) {{
            products = Gemm <transB = 1> (queries, table, mask)
            logits, rows = TopK (products, depth)
        }}
    """)


def _function(bias: nn.Module, example: tuple[Tensor, ...]) -> onnx.FunctionProto:
    *names, visible = (f"input_{n}" for n in range(len(example)))
    axes = dict.fromkeys(names, _LENGTH) | {visible: {**_LENGTH, 2: _L}}
    body = _export(bias, tuple(tensor.clone() for tensor in example), axes, ["bias"])
    # A function has no initializers, so its weights become constants.
    weights = [
        onnx.helper.make_node("Constant", [], [t.name], value=t) for t in body.graph.initializer
    ]
    nodes = [*weights, *body.graph.node]
    op = type(bias).__name__
    return onnx.helper.make_function(DOMAIN, op, list(axes), ["bias"], nodes, body.opset_import)


def _export(
    module: nn.Module,
    example: tuple[Tensor, ...],
    axes: Mapping[str, Mapping[int, Dim]],
    outputs: Sequence[str],
) -> onnx.ModelProto:
    for talker in ("torch.onnx", "onnxscript"):
        logging.getLogger(talker).setLevel(logging.ERROR)
    shapes: list[Any] = list(axes.values())
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            example,
            input_names=list(axes),
            output_names=outputs,
            dynamic_shapes=shapes,
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with the training machine's paths
    return graph
