"""A GPU plans and allocates anew for each shape that it meets, so it is shown only a few."""

import numpy as np

from bitrec.model.runtime.compiled import Array

GPU_BATCHES = 1, 8, 64


def padded_batches(rows: Array, sizes: tuple[int, ...]) -> list[Array]:
    """Split into batches of these ascending sizes, the last one filled up with repeats."""
    batches = np.split(rows, range(sizes[-1], len(rows), sizes[-1]))
    size = min(size for size in sizes if size >= len(batches[-1]))
    return [*batches[:-1], np.resize(batches[-1], (size, *rows.shape[1:]))]
