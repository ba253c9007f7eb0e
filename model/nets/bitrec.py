"""BITRec: a causal transformer over (item, behaviour) events, with two biases in its attention.

The item table lives outside the network, which takes looked-up rows. A batch is `events`,
(B, L, 4) and padded on the left as `runtime.past` lays it out, with its `vectors`, (B, L, d).
"""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from bitrec.model.nets.config import Config
from bitrec.model.nets.hba import MASKED, HBABias
from bitrec.model.nets.tre import TREBias
from bitrec.model.runtime.past import BEHAVIOR, CATEGORY, ITEM, PADDING
from bitrec.model.runtime.tables import NO_CATEGORY

INIT_SCALE = 0.05


class Dropout(nn.Dropout):
    """On a CPU, drawing a number for each value takes a tenth of training. This draws a byte."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return input
        words = input.new_empty(input.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        dropped = round(256 * self.p)
        kept = words.view(torch.uint8)[: input.numel()].view(input.shape) >= dropped
        return input * (kept.to(input.dtype) * (256 / (256 - dropped)))


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        dim, self.heads = config.dim, config.heads
        self.before_attention, self.before_mlp = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.q, self.kv = nn.Linear(dim, dim), nn.Linear(dim, 2 * dim, bias=False)
        self.out = nn.Linear(dim, dim)
        self.mlp = nn.Sequential(nn.Linear(dim, dim), nn.ReLU(), nn.Linear(dim, dim))
        self.dropout = Dropout(config.dropout)
        self.beta = nn.Parameter(torch.ones(config.heads, 1, 1))
        self.gamma = nn.Parameter(torch.ones(config.heads, 1, 1))

    def forward(self, x: Tensor, mask: Tensor, hba: Tensor | None, tre: Tensor | None) -> Tensor:
        """Equations 17 and 18. The mask and the biases are (B, 1, L, L)."""
        normed = self.before_attention(x)
        keys, values = self.kv.weight.chunk(2)
        q, k, v = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.q(normed), linear(normed, keys), linear(normed, values))
        )
        weights = self._weights(q @ k.transpose(2, 3), mask, hba, tre)
        return self._finish(x, (weights @ v).transpose(1, 2).flatten(2))

    def last(self, x: Tensor, mask: Tensor, hba: Tensor | None, tre: Tensor | None) -> Tensor:
        """The last row of `forward`, (B, d), with no key or value computed for any event.

        The one query goes back through the key weights, and the value weights come after the sum.
        """
        normed = self.before_attention(x)
        keys, values = self.kv.weight.view(2, self.heads, -1, x.shape[-1])
        q = self.q(normed[:, -1]).unflatten(-1, (self.heads, -1)).transpose(0, 1)
        products = (q @ keys).transpose(0, 1) @ normed.transpose(1, 2)
        hba, tre = (None if bias is None else bias[:, :, -1:] for bias in (hba, tre))
        weights = self._weights(products[:, :, None], mask[:, :, -1:], hba, tre).squeeze(2)
        heads = (weights @ normed).transpose(0, 1) @ values.transpose(1, 2)
        return self._finish(x[:, -1], heads.transpose(0, 1).flatten(1))

    def _weights(
        self, products: Tensor, mask: Tensor, hba: Tensor | None, tre: Tensor | None
    ) -> Tensor:
        scores = products / math.sqrt(self.q.out_features // self.heads) + mask
        if hba is not None:
            scores = scores + self.beta * hba
        if tre is not None:
            scores = scores + self.gamma * tre
        return scores.softmax(-1)

    def _finish(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.dropout(self.out(attended))
        out: Tensor = x + self.dropout(self.mlp(self.before_mlp(x)))
        return out


class BITRec(nn.Module):
    high: Tensor

    def __init__(self, config: Config, high: Sequence[bool], categories: int) -> None:
        super().__init__()
        self.config, dim, behaviors = config, config.dim, len(high)
        self.register_buffer("high", torch.tensor(high, dtype=torch.float32), persistent=False)
        self.behavior = nn.Embedding(behaviors, dim)
        self.category = nn.Embedding(1 + categories, dim)
        self.position = nn.Embedding(config.max_len, dim)
        self.unknown = nn.Parameter(torch.zeros(dim))
        for table in (self.behavior, self.category, self.position):
            nn.init.normal_(table.weight, std=INIT_SCALE)
        self.dropout = Dropout(config.dropout)
        self.hba = HBABias(config) if config.hba else None
        self.tre = TREBias(config, behaviors) if config.tre else None
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(dim)

        # Equation 2's joint head: P(behaviour) times P(item | behaviour). Row 0 aims at any.
        self.next_behavior = nn.Linear(dim, behaviors)
        self.aim = nn.Embedding(1 + behaviors, dim)
        self.same_basket = nn.Parameter(torch.zeros(dim))
        self.head_in, self.head_out = nn.Linear(dim, dim), nn.Linear(dim, dim)

    def forward(self, vectors: Tensor, events: Tensor, aims: Tensor) -> tuple[Tensor, Tensor]:
        """What serving runs: each history's query (B, d) and next-behaviour chances."""
        state = self.states(vectors, events, last_only=True)
        return self.query(state, aims), self.next_behavior(state).softmax(-1)

    def states(self, vectors: Tensor, events: Tensor, last_only: bool = False) -> Tensor:
        """(B, L, d): each position's summary of the events up to it. `last_only` gives (B, d)."""
        behaviors, categories = events[..., BEHAVIOR], events[..., CATEGORY]
        real = behaviors != PADDING
        behaviors = behaviors * real
        # A category that is newer than the model has no embedding, but still matches itself.
        trained = categories < self.category.num_embeddings
        category = self.category(torch.where(trained, categories, NO_CATEGORY))
        item = torch.where(events[..., ITEM, None] >= 0, vectors, self.unknown + category)
        behavior = self.behavior(behaviors)
        positions = (real.long().cumsum(1) - 1) * real

        h = item + behavior if self.config.behavior_embedding else item  # equation 3
        h = self.dropout((h + self.position(positions)) / (4 * INIT_SCALE))
        steps = torch.arange(events.shape[1], device=events.device)
        visible = ((steps[:, None] >= steps) & real[:, None, :]).float()
        high = self.high[behaviors]
        hba = tre = None
        if self.hba is not None:
            hba = self.hba(h, behavior, item, high, visible)[:, None]
        if self.tre is not None:
            tre = self.tre(item, behavior, category, events, high, visible)[:, None]
        mask = ((1 - visible) * MASKED)[:, None]
        for block in cast(Sequence[Block], self.blocks):
            step = block.last if last_only and block is self.blocks[-1] else block
            h = step(h, mask, hba, tre)
        state: Tensor = self.norm(h)
        return state

    def query(self, states: Tensor, aims: Tensor, same_basket: Tensor | None = None) -> Tensor:
        """The vector whose product with an item's is its logit. An aim is a behaviour, or -1.

        Nobody asks for a list between events that share a timestamp. Marking those targets lets
        them teach the item vectors without bending the queries that are served.
        """
        hidden = self.head_in(states) + self.aim(aims + 1)
        if same_basket is not None:
            hidden = hidden + same_basket[:, None] * self.same_basket
        query: Tensor = states + self.head_out(hidden.relu())
        return query
