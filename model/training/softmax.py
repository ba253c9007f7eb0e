"""The softmax loss over many items, without ever holding all of its logits."""

from typing import Any

import torch
from torch import Tensor

_LOGITS_AT_ONCE = {"cpu": 1 << 19, "cuda": 1 << 28}  # on a CPU, what stays in the cache


def softmax_loss(queries: Tensor, vectors: Tensor, offsets: Tensor, answers: Tensor) -> Tensor:
    """`cross_entropy(queries @ vectors.T + offsets, answers, reduction="sum")`, twice as fast."""
    loss: Tensor = _Blockwise.apply(queries, vectors, offsets, answers)  # type: ignore[no-untyped-call]
    return loss


class _Blockwise(torch.autograd.Function):
    """Takes each block's gradients while its chances are at hand."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, vectors: Tensor, offsets: Tensor, answers: Tensor
    ) -> Tensor:
        of_queries, of_vectors = torch.empty_like(queries), torch.zeros_like(vectors)
        loss, rows = offsets.new_zeros(()), 1 + _LOGITS_AT_ONCE[queries.device.type] // len(vectors)
        blocks = (tensor.split(rows) for tensor in (queries, of_queries, answers[:, None]))
        for block, of_block, right in zip(*blocks, strict=True):
            chances = torch.addmm(offsets, block, vectors.T).softmax(1)
            hits = chances.gather(1, right)
            loss -= hits.clamp(min=1e-30).log().sum()
            if any(ctx.needs_input_grad):
                errors = chances.scatter_(1, right, hits - 1)
                of_block.copy_(errors @ vectors)
                of_vectors += errors.T @ block
        ctx.save_for_backward(of_queries, of_vectors)
        return loss

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor, Tensor, None, None]:
        of_queries, of_vectors = ctx.saved_tensors
        return outer[0] * of_queries, outer[0] * of_vectors, None, None
