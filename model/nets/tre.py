"""Transition Relation Encoding: equations 10 to 16 of the BITRec paper."""

import math

import torch
from torch import Tensor, nn

from bitrec.model.nets.config import Config
from bitrec.model.nets.hba import per_pair
from bitrec.model.runtime.events import HOUR
from bitrec.model.runtime.past import BEHAVIOR, CATEGORY, ITEM, TIME
from bitrec.model.runtime.tables import NO_CATEGORY

EPSILON = 1e-6
_STATISTICS = 4


class TREBias(nn.Module):
    def __init__(self, config: Config, behaviors: int) -> None:
        super().__init__()
        self.config = config
        self.context = nn.Linear(2 * config.dim + _STATISTICS, 2 * config.pair_dim, bias=False)
        self.transition = nn.Parameter(torch.zeros(behaviors, behaviors))
        relations = 3 * config.tre_item + config.tre_transition + 3 * config.tre_time
        self.hidden = nn.Linear(relations, config.pair_dim)
        self.out = nn.Linear(config.pair_dim, 1)
        self.alpha_qk = nn.Parameter(torch.tensor(1.0))
        self.alpha_rel = nn.Parameter(torch.tensor(1.0))

    def forward(
        self,
        item: Tensor,
        behavior: Tensor,
        category: Tensor,
        events: Tensor,
        high: Tensor,
        visible: Tensor,
    ) -> Tensor:
        """Three embeddings (B, L, d), `events` (B, L, 4) and HBA's two masks -> (B, L, L)."""
        config = self.config
        items, categories, times = events[..., ITEM], events[..., CATEGORY], events[..., TIME]
        same_item = (items[:, :, None] == items[:, None, :]).to(visible.dtype)
        named = (categories != NO_CATEGORY)[:, :, None]
        same_category = ((categories[:, :, None] == categories[:, None, :]) & named).to(
            visible.dtype
        )

        relations = []
        if config.tre_item:
            unit = item / (item.square().sum(-1, keepdim=True) + EPSILON).sqrt()
            relations += [same_item, same_category, unit @ unit.transpose(1, 2)]
        if config.tre_transition:
            codes = torch.arange(len(self.transition), device=events.device)
            one_hot = (events[..., BEHAVIOR, None] == codes).to(visible.dtype)
            relations.append(one_hot @ self.transition @ one_hot.transpose(1, 2))
        if config.tre_time:
            # Subtract first: as float32, epoch times move in steps of two minutes.
            hours = (times[:, :, None] - times[:, None, :]).float().relu() / HOUR
            relations += [(hours / 24).sigmoid(), (1 + hours).log(), 1 / (1 + hours)]
        # `visible` is 1 for every pair that counts, so it carries the layer's bias for free.
        first = torch.cat([self.hidden.weight, self.hidden.bias[:, None]], 1)
        hidden = per_pair(first, torch.stack([*relations, visible], 1)).relu()
        score = self.alpha_rel * (per_pair(self.out.weight, hidden).squeeze(1) + self.out.bias)

        if config.tre_context:
            # Equation 10's statistics count events up to j only.
            length = visible.sum(-1, keepdim=True)
            repeats = [
                (same * visible).sum(-1, keepdim=True) for same in (same_item, same_category)
            ]
            counts = (1 + torch.cat([length, *repeats], -1)).log()
            high_ratio = visible @ high[:, :, None] / length.clamp(min=1)
            context = torch.cat([behavior, category, counts, high_ratio], -1)
            q, k = self.context(context).chunk(2, -1)
            temperature = math.sqrt(config.pair_dim)
            score = score + self.alpha_qk / temperature * (q @ k.transpose(1, 2))
        # The sigmoid is spelled out: ONNX Runtime's own is too coarse near 0 to take its logarithm.
        weight = 1 / (1 + (-score.float().clamp(min=-30)).exp())
        return (weight + EPSILON).log() * visible
