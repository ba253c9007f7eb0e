"""Holds the exported graphs to PyTorch's outputs."""

from itertools import product
from pathlib import Path

import numpy as np

from bitrec.export.samples import random_batch
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.features import WIDTH
from bitrec.model.runtime.folder import BLEND, ENCODER
from bitrec.model.runtime.sessions import open_session
from bitrec.model.training.model import Model

TOLERANCE = 1e-3


class ParityError(RuntimeError):
    pass


def check(model: Model, folder: Path) -> float:
    """Return the largest difference, relative to the outputs' size, or raise if it is too large."""
    encoder, blend = (open_session(folder / name, "cpu", 1) for name in (ENCODER, BLEND))
    gaps = {}
    for size, length in product((1, 2, 33), (1, 2, model.manifest.max_len)):
        batch = random_batch(model, size, length)
        exported = encoder.run(None, dict(zip(("vectors", "events", "aims"), batch, strict=True)))
        gap = np.max(list(map(_gap, exported, model.encode(*batch))))
        gaps[f"{ENCODER} on {size} histories of {length} events"] = float(gap)
    features = np.exp(np.random.default_rng(0).normal(0, 3, (200, WIDTH))).astype(np.float32)
    gaps[BLEND] = _gap(blend.run(None, {"features": features})[0], model.score(features))
    for case, gap in gaps.items():
        if not gap <= TOLERANCE:  # NaN fails too
            raise ParityError(f"ONNX and PyTorch disagree by {gap:.2g}: {case}")
    return max(gaps.values())


def _gap(exported: Array, reference: Array) -> float:
    return float(np.abs(exported - reference).max() / max(1.0, np.abs(reference).max()))
