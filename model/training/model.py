"""A model in memory: what training makes, evaluation runs and export writes down."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import faiss
import numpy as np
import orjson
import torch
from safetensors.torch import load_file, save
from torch import nn

from bitrec.model.nets.bitrec import BITRec
from bitrec.model.nets.blend import Blend
from bitrec.model.nets.config import GraphConfig, config_of
from bitrec.model.nets.gnmr import GNMR
from bitrec.model.runtime import folder as files
from bitrec.model.runtime.compiled import Array, largest
from bitrec.model.runtime.encoder import Encoder
from bitrec.model.runtime.engines import Engines
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import ItemUpdate
from bitrec.model.runtime.tables import Tables
from bitrec.model.runtime.trends import Trends

Network = BITRec | GNMR


def network_of(manifest: files.Manifest) -> Network:
    config = config_of(manifest.arch, **manifest.network)
    if isinstance(config, GraphConfig):
        return GNMR(config, len(manifest.behaviors))
    high = [name in manifest.high for name in manifest.behaviors]
    return BITRec(config, high, len(manifest.categories))


@dataclass
class Model:
    manifest: files.Manifest
    net: Network
    blend: Blend
    tables: Tables
    trends: Trends
    catalog: Mapping[str, ItemUpdate]
    queries: Array = field(default_factory=lambda: np.empty(0))  # a sample, to tune an index on

    def recommender(self) -> Recommender:
        """The served recommender, with PyTorch in the place of ONNX Runtime."""
        vectors = self.tables.items.vectors
        encoder = Encoder(self.encode, vectors, self.manifest.max_len)
        engines = Engines(encoder, Scan(vectors), self.score, "cpu")
        return Recommender(self.manifest, self.tables, engines, self.trends)

    @torch.no_grad()
    def encode(self, vectors: Array, events: Array, aims: Array) -> tuple[Array, Array]:
        query, behaviors = self.net.eval()(*map(torch.from_numpy, (vectors, events, aims)))
        return query.numpy(), behaviors.numpy()

    @torch.no_grad()
    def score(self, logs: Array) -> Array:
        logits: Array = self.blend.eval()(torch.from_numpy(logs)).numpy()
        return logits

    def save(self, folder: Path) -> None:
        """Write all but the graphs and the manifest."""
        (folder / files.CHECKPOINT).write_bytes(save(self._modules().state_dict()))
        (folder / files.TRENDS).write_bytes(self.trends.dump())
        (folder / files.CATALOG).write_bytes(orjson.dumps(self.catalog))
        np.save(folder / files.QUERIES, self.queries)
        self.tables.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "Model":
        """Open a folder's checkpoint, whatever state its graphs are in."""
        manifest = files.verify(folder, ignore=files.EXPORTED)
        trends = Trends.restore((folder / files.TRENDS).read_bytes())
        catalog = orjson.loads((folder / files.CATALOG).read_bytes())
        model = cls(manifest, network_of(manifest), Blend(), Tables.load(folder), trends, catalog)
        model.queries = np.load(folder / files.QUERIES)
        model._modules().load_state_dict(load_file(folder / files.CHECKPOINT))
        return model

    def _modules(self) -> nn.Module:
        return nn.ModuleDict({"encoder": self.net, "blend": self.blend})


class Scan:
    """Exact search, before there is a graph to run."""

    def __init__(self, vectors: Array) -> None:
        self._vectors = vectors

    def top(self, queries: Array, depth: int) -> tuple[Array, Array]:
        depth = min(depth, len(self._vectors))
        logits, rows = faiss.knn(queries, self._vectors, depth, faiss.METRIC_INNER_PRODUCT)
        return rows, logits

    def among(self, query: Array, rows: Array, depth: int) -> Array:
        best: Array = rows[largest((self._vectors @ query)[rows], depth)]
        return best.astype(np.int64)
