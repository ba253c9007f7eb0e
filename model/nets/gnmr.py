"""GNMR: a graph network over users and items, with one kind of edge for each behaviour.

An item's vector is its embeddings at layers 0, 1, ... side by side, and so is a user's, so their
product is the sum of the layers' products. A user's layers need only their own edges and the items'
vectors. With those frozen, `forward` is an encoder from a history to a query, as BITRec's is.
"""

import math

import torch
from torch import Tensor, nn

from bitrec.model.nets.config import GraphConfig
from bitrec.model.runtime.past import BEHAVIOR, ITEM

EPSILON = 1e-6


class Layer(nn.Module):
    """From the sums of a node's neighbours under each behaviour, (N, K, d), to (N, d)."""

    def __init__(self, config: GraphConfig) -> None:
        super().__init__()
        dim, self.heads = config.dim, config.heads
        channels = config.channels if config.type_embedding else 1
        self.mixture = nn.Linear(dim, channels) if config.type_embedding else None
        self.transform = nn.Linear(channels * dim, dim, bias=False)
        self.qkv = nn.Linear(dim, 3 * dim, bias=False) if config.attention else None
        self.gate = nn.Sequential(nn.Linear(dim, dim), nn.ReLU(), nn.Linear(dim, 1))

    def forward(self, messages: Tensor) -> Tensor:
        if self.mixture is not None:
            messages = (self.mixture(messages).relu()[..., None] * messages[:, :, None]).flatten(2)
        h = self.transform(messages)
        if self.qkv is not None:
            q, k, v = self.qkv(h).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            weights = (q @ k.transpose(2, 3) / math.sqrt(q.shape[-1])).softmax(-1)
            h = h + (weights @ v).transpose(1, 2).flatten(2)
        fused: Tensor = (self.gate(h).softmax(1) * h).sum(1)
        return fused / (fused.square().sum(-1, keepdim=True) + EPSILON).sqrt()


class Autoencoder(nn.Module):
    """Layer 0. Its tied item weights are the items' embeddings, and its code is the user's."""

    def __init__(self, dim: int, behaviors: int) -> None:
        super().__init__()
        self.encoder, self.decoder = (
            nn.Parameter(torch.eye(dim).repeat(behaviors, 1, 1)) for _ in range(2)
        )
        self.bias = nn.Parameter(torch.zeros(dim))

    def encode(self, messages: Tensor, edges: Tensor) -> Tensor:
        """(N, K, d) sums of item weights over (N, 1) edges -> (N, d)."""
        mixed = messages.flatten(1) @ self.encoder.flatten(0, 1)
        return (mixed / edges.clamp(min=1).sqrt() + self.bias).tanh()

    def decode(self, codes: Tensor) -> Tensor:
        """(N, d) -> (N, K, d), whose product with an item's weights is an edge's logit."""
        return torch.einsum("nd,kde->nke", codes, self.decoder)


class GNMR(nn.Module):
    transitions: Tensor

    def __init__(self, config: GraphConfig, behaviors: int) -> None:
        super().__init__()
        self.config, self.behaviors = config, behaviors
        self.autoencoder = Autoencoder(config.dim, behaviors)
        self.user_layers, self.item_layers = (
            nn.ModuleList(Layer(config) for _ in range(config.layers)) for _ in range(2)
        )
        # The graph has no order, so the chances of the next behaviour are counted from the log.
        self.register_buffer("transitions", torch.full((behaviors, behaviors), 1 / behaviors))

    def propagate(self, table: Tensor, to_users: Tensor, to_items: Tensor) -> tuple[Tensor, Tensor]:
        """Every user's and item's vector, from sparse (users * K, items) and (items * K, users)."""
        users, items = [self.codes(table, to_users)], [table]
        for of_user, of_item in zip(self.user_layers, self.item_layers, strict=True):
            from_users = self._messages(to_items, users[-1])
            users.append(of_user(self._messages(to_users, items[-1])))
            items.append(of_item(from_users))
        return torch.cat(users, 1), torch.cat(items, 1)

    def codes(self, table: Tensor, to_users: Tensor) -> Tensor:
        edges = self._messages(to_users, table.new_ones(len(table), 1)).sum(1)
        return self.autoencoder.encode(self._messages(to_users, table), edges)

    def forward(self, vectors: Tensor, events: Tensor, aims: Tensor) -> tuple[Tensor, Tensor]:
        """What serving runs, on the inputs of `BITRec.forward`. One query serves every aim."""
        items, behaviors = events[..., ITEM], events[..., BEHAVIOR]
        steps = torch.arange(events.shape[1], device=events.device)
        same = (items[:, :, None] == items[:, None]) & (behaviors[:, :, None] == behaviors[:, None])
        # Edges are binary, and an item that the model does not know has none.
        repeats = (same & (steps[:, None] > steps)).float().sum(-1)
        counted = (repeats == 0) & (items >= 0)
        kinds = torch.arange(self.behaviors, device=events.device)
        edges = ((behaviors[:, None] == kinds[:, None]) & counted[:, None]).float()
        messages = (edges @ vectors).split(self.config.dim, -1)
        code = self.autoencoder.encode(messages[0], edges.flatten(1).sum(1, keepdim=True))
        layers = (layer(own) for layer, own in zip(self.user_layers, messages, strict=False))
        return torch.cat([code, *layers], 1), self.transitions[behaviors[:, -1]]

    def _messages(self, edges: Tensor, embeddings: Tensor) -> Tensor:
        sums: Tensor = torch.sparse.mm(edges, embeddings)
        return sums.view(-1, self.behaviors, embeddings.shape[1])
