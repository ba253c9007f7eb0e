"""The three computations that a recommender is handed, and their ONNX Runtime forms."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.encoder import Encoder
from bitrec.model.runtime.folder import BLEND, ENCODER, Manifest
from bitrec.model.runtime.search import ExactSearch, Search
from bitrec.model.runtime.sessions import device_of, open_session

Blend = Callable[[Array], Array]  # (candidates, features) -> float32 logits


class Engines(NamedTuple):
    encoder: Encoder
    search: Search
    blend: Blend
    device: str


def open_engines(
    folder: Path, manifest: Manifest, vectors: Array, device: str, threads: int
) -> Engines:
    encoder = open_session(folder / ENCODER, device, threads)
    # The blend is too small to gain from a copy to the GPU.
    blend = open_session(folder / BLEND, "cpu", threads)

    def encode(vectors: Array, events: Array, aims: Array) -> tuple[Array, Array]:
        query, behaviors = encoder.run(None, {"vectors": vectors, "events": events, "aims": aims})
        return query, behaviors

    return Engines(
        Encoder(encode, vectors, manifest.max_len),
        ExactSearch(vectors),
        lambda features: blend.run(None, {"features": features})[0],
        device_of(encoder),
    )
