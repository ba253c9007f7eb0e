"""Hierarchical Behavior Aggregation: equations 4 to 9 of the BITRec paper."""

import math

import torch
from torch import Tensor, nn

from bitrec.model.nets.config import Config

MASKED = -1e4  # stands for minus infinity, and fits half precision


class HBABias(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        dim, self.split = config.dim, config.intensity_split
        self.qkv = nn.Linear(dim, 3 * dim, bias=False)
        self.gate = nn.Linear(2 * dim, dim)
        # The first layer of equation 9's MLP, as a term of i plus a term of j.
        self.of_i = nn.Linear(2 * dim, config.pair_dim)
        self.of_j = nn.Linear(2 * dim, config.pair_dim, bias=False)
        self.out = nn.Linear(config.pair_dim, 1, bias=False)

    def forward(
        self, h: Tensor, behavior: Tensor, item: Tensor, high: Tensor, visible: Tensor
    ) -> Tensor:
        """Three embeddings (B, L, d), `high` (B, L) and `visible` (B, L, L) -> (B, L, L).

        Both masks are 0 or 1; `visible[i, j]` says that j is an event at or before i.
        """
        q, k, v = self.qkv.weight.chunk(3)
        # (h Q')(h K')' with the two weights multiplied first, which export does once and for all.
        scores = h @ (q.T @ k / math.sqrt(h.shape[-1])) @ h.transpose(1, 2)
        values = h @ v.T

        def channel(mask: Tensor) -> Tensor:
            # The last product makes a channel with no event a zero vector.
            return ((scores + (1 - mask) * MASKED).softmax(-1) * mask) @ values

        # Equation 6 picks a channel by i's intensity, so mask by "as intense as i" directly.
        if self.split:
            differs = visible * (high[:, :, None] - high[:, None, :]).abs()
            own, cross = channel(visible - differs), channel(differs)
            gate = self.gate(torch.cat([own, cross], -1)).sigmoid()
            fused = cross + gate * (own - cross)
        else:
            fused = channel(visible)

        of_i = self.of_i(torch.cat([h, fused], -1)).transpose(1, 2).contiguous()
        of_j = self.of_j(torch.cat([behavior, item], -1)).transpose(1, 2).contiguous()
        hidden = (of_i[:, :, :, None] + of_j[:, :, None, :]).relu()
        return per_pair(self.out.weight, hidden).squeeze(1) * visible


def per_pair(weight: Tensor, channels: Tensor) -> Tensor:
    """A linear map of (B, channels, L, L). With pairs last, every pass runs in SIMD."""
    out = weight.expand(channels.shape[0], -1, -1) @ channels.flatten(2)
    return out.view(-1, len(weight), *channels.shape[2:])
