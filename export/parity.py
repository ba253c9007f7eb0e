"""Holds the exported graphs to PyTorch's outputs."""

from itertools import product
from pathlib import Path

import numpy as np

from bitrec.export.samples import random_batch
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.features import WIDTH
from bitrec.model.runtime.folder import BLEND, ENCODER, SEARCH
from bitrec.model.runtime.search import ExactSearch
from bitrec.model.runtime.sessions import Graph
from bitrec.model.training.model import Model

TOLERANCE = 1e-3


class ParityError(RuntimeError):
    pass


def check(model: Model, folder: Path) -> float:
    """Return the largest difference, relative to the outputs' size, or raise if it is too large."""
    encoder, blend, search = (Graph(folder / name, "cpu", 1) for name in (ENCODER, BLEND, SEARCH))
    gaps = {}
    for size, length in product((1, 2, 33), (1, 2, model.manifest.max_len)):
        vectors, events, aims = random_batch(model, size, length)
        exported = encoder.run(vectors=vectors, events=events, aims=aims)
        gap = np.max(list(map(_gap, exported, model.encode(vectors, events, aims))))
        gaps[f"{ENCODER} on {size} histories of {length} events"] = float(gap)
    logs = np.random.default_rng(0).normal(0, 3, (200, WIDTH)).astype(np.float32)
    gaps[BLEND] = _gap(blend.run(logs=logs)[0], model.score(logs))
    table = model.tables.items.vectors[:1_000]
    _, logits = ExactSearch(search, table).top(exported[0], len(table))
    gaps[SEARCH] = _gap(logits, np.sort(exported[0] @ table.T)[:, ::-1])
    for case, gap in gaps.items():
        if not gap <= TOLERANCE:  # NaN fails too
            raise ParityError(f"ONNX and PyTorch disagree by {gap:.2g}: {case}")
    return max(gaps.values())


def _gap(exported: Array, reference: Array) -> float:
    return float(np.abs(exported - reference).max() / max(1.0, np.abs(reference).max()))
