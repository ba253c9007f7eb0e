"""Random inputs that reach every branch of an encoder."""

import numpy as np

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.events import DAY, now
from bitrec.model.runtime.past import ITEM, padded
from bitrec.model.training.model import Model


def random_batch(model: Model, size: int, length: int) -> tuple[Array, Array, Array]:
    """Vectors, events and aims, with padding, repeats, ties, and unknown items and categories."""
    rng, manifest, count = np.random.default_rng(size * length), model.manifest, size * length
    behaviors = len(manifest.behaviors)
    columns = (
        rng.integers(-2, min(manifest.items, 12), count),
        rng.integers(behaviors, size=count),
        rng.integers(len(manifest.categories) + 2, size=count),
        now()
        + (DAY * rng.random(count) ** 8 * rng.integers(2, size=count)).astype(np.int64).cumsum(),
    )
    lengths = np.append(rng.integers(1, length + 1, size - 1), length)
    events = padded(np.stack(columns, 1), length * np.arange(1, size + 1), lengths, length)
    vectors = model.tables.items.vectors[events[..., ITEM].clip(0)]
    return vectors, events, rng.integers(-1, behaviors, size)
