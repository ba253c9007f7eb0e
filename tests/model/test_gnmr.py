import numpy as np
import polars as pl
import pytest
import torch

from bitrec.model.data.log import read_log
from bitrec.model.nets.config import GraphConfig, Settings
from bitrec.model.nets.gnmr import GNMR
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import Request
from bitrec.model.training import sampled
from bitrec.model.training.corpus import Corpus
from bitrec.model.training.experiments import Split
from bitrec.model.training.graph import Graph
from bitrec.model.training.model import Model
from bitrec.model.training.team import Team
from bitrec.model.training.timeline import Timeline
from tests.support.logs import START, log_of

USERS, BEHAVIORS, ITEMS, DIM = 5, 3, 7, 4


def plain_layer(layer, neighbours, previous):
    """One node, from its (behaviours, others) 0/1 edges and the others' previous embeddings."""
    hs = []
    for edges in neighbours:
        m = sum((row for row, edge in zip(previous, edges, strict=True) if edge), torch.zeros(DIM))
        if layer.mixture is None:
            hs.append(layer.transform.weight @ m)
        else:
            a = torch.relu(layer.mixture.weight @ m + layer.mixture.bias)
            maps = layer.transform.weight.split(DIM, 1)
            hs.append(sum(a_c * (w_c @ m) for a_c, w_c in zip(a, maps, strict=True)))
    if layer.qkv is not None:
        heads = list(zip(*(w.chunk(layer.heads) for w in layer.qkv.weight.chunk(3)), strict=True))
        attended = []
        for h in hs:
            parts = []
            for q, k, v in heads:
                beta = torch.stack([(q @ h) @ (k @ other) / len(q) ** 0.5 for other in hs])
                parts.append(sum(b * (v @ o) for b, o in zip(beta.softmax(0), hs, strict=True)))
            attended.append(h + torch.cat(parts))
        hs = attended
    first, _, second = layer.gate
    gates = [second.weight @ torch.relu(first.weight @ h + first.bias) + second.bias for h in hs]
    fused = sum(g * h for g, h in zip(torch.cat(gates).softmax(0), hs, strict=True))
    return fused / fused.norm() if fused.any() else fused


@pytest.mark.parametrize("switches", [{}, {"type_embedding": False}, {"attention": False}])
@torch.no_grad()
def test_sparse_layers_match_a_dense_loop(switches):
    torch.manual_seed(0)
    net, table = GNMR(GraphConfig(dim=DIM, **switches), BEHAVIORS), torch.randn(ITEMS, DIM)
    edges = (torch.rand(USERS, BEHAVIORS, ITEMS) < 0.3).float()
    edges[0] = edges[:, :, 0] = 0  # a user and an item with no edge
    by_item = edges.permute(2, 1, 0)
    users, items = net.propagate(table, *(e.flatten(0, 1).to_sparse() for e in (edges, by_item)))
    users, items = users.split(DIM, 1), items.split(DIM, 1)
    for n in range(net.config.layers):
        for layer, own, previous, found in (
            (net.user_layers[n], edges, items[n], users[n + 1]),
            (net.item_layers[n], by_item, users[n], items[n + 1]),
        ):
            expected = torch.stack([plain_layer(layer, node, previous) for node in own])
            torch.testing.assert_close(found, expected, atol=2e-3, rtol=0)


@torch.no_grad()
def test_a_training_users_served_vector_is_the_trained_one(gnmr_folder, log_path):
    model, timeline = Model.load(gnmr_folder), Timeline.of(read_log([log_path]).events)
    manifest, vectors = model.manifest, torch.from_numpy(model.tables.items.vectors)
    corpus = Corpus(timeline, len(timeline), manifest.behavior_set(), manifest.categories)
    graph = Graph(corpus, len(manifest.behaviors), manifest.max_len, torch.device("cpu"))
    users, items = model.net.propagate(vectors[:, : model.net.config.dim], *graph.matrices())
    torch.testing.assert_close(items, vectors, atol=1e-4, rtol=0)

    lasts = timeline.by_user[np.bincount(timeline.users).cumsum() - 1]
    histories = [timeline.history(event, 100, inclusive=True) for event in lasts]
    assert max(len(history.items) for history in histories) > manifest.max_len
    readings = Recommender.load(gnmr_folder, "cpu").read(list(map(Request, histories)))
    np.testing.assert_allclose(readings.queries, users.numpy(), atol=1e-3)


def test_the_sampled_protocol_holds_out_every_copy_of_the_last_purchase():
    steps = [("a", "buy"), ("b", "cart"), ("b", "buy"), ("b", "buy"), ("c", "cart")]
    rows = [("u", *step, START + n) for n, step in enumerate(steps)]
    events, parts = sampled.hold_out(log_of([*rows, ("v", "a", "buy", START + 9)]))
    assert events.filter(parts == 2).select("item", "time").rows() == [("b", START + 3)]
    assert events.filter(parts == 0)["item"].to_list() == ["a", "b", "c", "a"]
    with pytest.raises(UserError, match="purchase"):
        sampled.hold_out(events.with_columns(behavior=pl.lit("view")))


def test_gnmr_finds_tastes_that_popularity_cannot():
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"{user % 20}-{item}", "buy" if n == 5 else "cart", START + n)
        for user in range(600)
        for n, item in enumerate(rng.permutation(12)[:6])
    ]
    settings = Settings("gnmr", GraphConfig(), epochs=2)
    _, report = Split.of(log_of(rows), sampled.SAMPLED).run(settings, Team("cpu"))
    hits = {name: own["HR@10"].mean for name, own in report.slices["all"].systems.items()}
    assert hits.pop("encoder alone") > 0.9
    assert max(hits.values()) < 0.3
