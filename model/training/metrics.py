"""Ranking metrics from the rank of each target, with bootstrap intervals."""

from typing import NamedTuple

import numpy as np

from bitrec.model.runtime.compiled import Array

DEPTH = 50
MISSED = DEPTH + 1
_RANKS = np.arange(1, MISSED + 1)
GAINS = {
    "HR@10": 1.0 * (_RANKS <= 10),
    "HR@50": 1.0 * (_RANKS <= DEPTH),
    "NDCG@10": (_RANKS <= 10) / np.log2(_RANKS + 1),
    "NDCG@50": (_RANKS <= DEPTH) / np.log2(_RANKS + 1),
    "MRR": (_RANKS <= DEPTH) / _RANKS,
}
_RESAMPLES = 1_000


class Estimate(NamedTuple):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float


def summarize(ranks: Array) -> dict[str, Estimate]:
    """Ranks count from 1, and are MISSED beyond DEPTH."""
    shares = np.bincount(ranks - 1, minlength=MISSED) / len(ranks)
    # Resampling the targets is drawing each rank's count from a multinomial.
    resampled = np.random.default_rng(0).multinomial(len(ranks), shares, _RESAMPLES) / len(ranks)
    return {
        name: Estimate(
            float(shares @ gain), *np.quantile(resampled @ gain, (0.025, 0.975)).tolist()
        )
        for name, gain in GAINS.items()
    }
