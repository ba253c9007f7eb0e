"""The three computations that a recommender is handed, and their served forms."""

import mmap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.encoder import Encoder, Network, PaddedEncoder
from bitrec.model.runtime.folder import BLEND, ENCODER, SEARCH, SEARCH_PLAN, Manifest
from bitrec.model.runtime.search import ExactSearch, Search
from bitrec.model.runtime.sessions import Graph
from bitrec.model.runtime.shapes import GPU_BATCHES

Blend = Callable[[Array], Array]  # the features' logarithms -> float32 logits


class IndexPlan(BaseModel):
    lists: int
    candidates: int
    overlap: float  # of its top 10 with exact search's
    queries: int  # that the overlap was measured on


class SearchPlan(BaseModel):
    """How export chose to have a CPU search the catalogue. With no index, it scans every item."""

    index: IndexPlan | None = None
    note: str


class Engines(NamedTuple):
    encoder: Encoder
    search: Search
    blend: Blend
    device: str


def open_engines(
    folder: Path,
    manifest: Manifest,
    vectors: Array,
    device: str,
    threads: int,
    *,
    as_gpu: bool = False,
) -> Engines:
    """`as_gpu` runs the GPU's code on whichever device there is."""
    graph = Graph(folder / ENCODER, device, threads)
    # The blend is too small to gain from a copy to the GPU.
    blend = Graph(folder / BLEND, "cpu", threads)
    # Map every page of the table now, rather than under the request that first needs it.
    vectors.ravel()[:: mmap.PAGESIZE // vectors.itemsize].sum()
    encoder: Encoder
    search: Search
    if as_gpu or graph.device == "cuda":
        encoder = PaddedEncoder(_network(graph.run_bound), vectors, manifest.max_len)
        search = ExactSearch(Graph(folder / SEARCH, graph.device, threads), vectors, GPU_BATCHES)
    else:
        encoder = Encoder(_network(graph.run), vectors, manifest.max_len)
        search = _cpu_search(folder, vectors, threads)
    return Engines(encoder, search, lambda logs: blend.run(logs=logs)[0], graph.device)


def _network(run: Callable[..., list[Array]]) -> Network:
    def encode(vectors: Array, events: Array, aims: Array) -> tuple[Array, Array]:
        query, behaviors = run(vectors=vectors, events=events, aims=aims)
        return query, behaviors

    return encode


def _cpu_search(folder: Path, vectors: Array, threads: int) -> Search:
    plan = SearchPlan.model_validate_json((folder / SEARCH_PLAN).read_bytes()).index
    if plan is None:
        return ExactSearch(Graph(folder / SEARCH, "cpu", threads), vectors)
    from bitrec.model.runtime.index import Effort, IndexSearch  # faiss is slow to import

    return IndexSearch(folder, vectors, Effort(plan.lists, plan.candidates))
