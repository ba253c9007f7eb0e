"""Divides a catalogue into the lists of a faiss index, to suit the queries that it will be asked.

Items are first taken to a space in which every direction is asked about equally, so that an error
of one size costs the same anywhere, and a vector's length says how often it can be an answer.
They are then banded by length, and each band is clustered by direction.
"""

import math
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import faiss
import numpy as np
import torch
from faiss.contrib.ivf_tools import add_preassigned

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.index import BLOCK, LISTS, QUANTIZER, Routes

_SAMPLE, _CHUNK = 1 << 15, 1 << 16  # rows
_KEPT_VARIANCE = 0.992  # of the logits
_WIDTH_STEP = 4  # two axes to a code, and two codes to a byte
_BAND_RATIO, _FIRST_BAND = 2, 4_000
_ROWS_PER_LIST = 64  # to cluster on


class Space(NamedTuple):
    """`(item - origin) @ of_items` times `query @ of_queries` is a logit, less a constant."""

    origin: Array
    of_items: Array
    of_queries: Array

    @classmethod
    def fit(cls, vectors: Array, queries: Array) -> "Space":
        some = vectors[:: len(vectors) // _SAMPLE + 1].astype(np.float64)
        origin = some.mean(0)
        energy, axes = np.linalg.eigh(queries.T.astype(np.float64) @ queries / len(queries))
        scales = np.sqrt(energy.clip(min=1e-5 * energy.max()))
        whitened = (some - origin) @ (axes * scales)
        variances, principal = (x[..., ::-1] for x in np.linalg.eigh(whitened.T @ whitened))
        needed = 1 + int(variances.cumsum().searchsorted(_KEPT_VARIANCE * variances.sum()))
        width = math.ceil(needed / _WIDTH_STEP) * _WIDTH_STEP
        principal = np.pad(principal, ((0, 0), (0, _WIDTH_STEP)))
        # A strong axis shares each code with a weak one.
        strong = np.arange(width // 2)
        principal = principal[:, np.stack([strong, width - 1 - strong], 1).ravel()]
        parts = origin, axes * scales @ principal, axes / scales @ principal
        return cls(*(np.ascontiguousarray(part, np.float32) for part in parts))

    def points(self, vectors: Array) -> Array:
        points: Array = (vectors - self.origin) @ self.of_items
        return points


def build(vectors: Array, queries: Array, folder: Path) -> Routes:
    """Write the quantiser and the lists. The routes are returned with no bar set."""
    space, rng = Space.fit(vectors, queries), np.random.default_rng(0)
    bands = _bands(vectors, space)
    list_of = np.empty(len(vectors), np.uint16)  # enough lists for 400 million items
    moments: list[Array] = []
    for band in bands:
        lists, sums = _cluster(vectors, band, space, rng)
        list_of[band] = sum(map(len, moments)) + lists
        moments.append(sums)
    sizes = np.bincount(list_of, minlength=sum(map(len, moments))).clip(min=1)
    means = (np.concatenate(moments) / sizes[:, None]).astype(np.float32)
    centroids, squares = means[:, :-1].copy(), means[:, -1]
    width = centroids.shape[1]
    # A list of one item has no spread, but is routed as if it had a little.
    spreads = np.sqrt(
        (squares - np.square(centroids).sum(1)).clip(min=0.1 * squares + 1e-12) / width
    )

    coarse = faiss.IndexFlatIP(width)
    coarse.add(centroids)
    index = faiss.IndexIVFPQ(coarse, width, len(centroids), width // 2, 4, coarse.metric_type)
    # Long vectors are few and give most answers, so every band has an equal say in the codes.
    rows = np.concatenate([rng.choice(band, 1_000) for band in bands])
    index.pq.train(space.points(vectors[rows]) - centroids[list_of[rows]])
    index.is_trained = True
    for rows in _chunks(np.arange(len(vectors))):
        add_preassigned(index, space.points(vectors[rows]), list_of[rows].astype(np.int64))
    _write(faiss.IndexIVFPQFastScan(index, BLOCK), folder)
    return Routes(space.of_queries, centroids.T.copy(), spreads, list_of, np.zeros(1, np.float32))


def _bands(vectors: Array, space: Space) -> list[Array]:
    """Ascending rows by band, from the few longest vectors to the many shortest."""
    chunks = _chunks(vectors)
    lengths = np.concatenate([np.linalg.norm(space.points(chunk), axis=1) for chunk in chunks])
    order, edges = np.argsort(-lengths), [len(vectors)]
    while edges[0] > _FIRST_BAND:
        edges.insert(0, edges[0] // _BAND_RATIO)
    return [np.sort(order[start:end]) for start, end in pairwise([0, *edges])]


def _cluster(
    vectors: Array, band: Array, space: Space, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Each row's list, and by list the sum of its points and, last, of their squared lengths."""
    count = math.ceil(0.22 * len(band) ** 0.6)  # 30 lists for 3,600 rows, 1,300 for two million
    some = space.points(vectors[np.sort(rng.permutation(band)[: count * _ROWS_PER_LIST])])
    faiss.normalize_L2(some)
    means = faiss.Kmeans(some.shape[1], count, niter=10, spherical=True, min_points_per_centroid=1)
    means.train(some)
    lists, sums = [], torch.zeros(count, some.shape[1] + 1, dtype=torch.float64)
    for rows in _chunks(band):
        points = space.points(vectors[rows])
        lists.append(means.assign(points)[1])
        moments = np.column_stack([points, np.square(points).sum(1)])
        sums.index_add_(0, torch.from_numpy(lists[-1]), torch.from_numpy(moments).double())
    return np.concatenate(lists), sums.numpy()


def _write(index: Any, folder: Path) -> None:
    """Each list as its blocks of codes and then its rows, which is how `runtime.index` maps it."""
    lists = index.invlists
    with (folder / LISTS).open("wb") as file:
        for n in range(index.nlist):
            if size := lists.list_size(n):
                spare = -size % BLOCK
                codes = faiss.rev_swig_ptr(lists.get_codes(n), (size + spare) * index.code_size)
                rows = np.pad(faiss.rev_swig_ptr(lists.get_ids(n), size), (0, spare))
                file.write(codes.tobytes() + rows.tobytes())
    index.reset()
    faiss.write_index(index, str(folder / QUANTIZER))


def _chunks(rows: Array) -> list[Array]:
    return np.split(rows, range(_CHUNK, len(rows), _CHUNK))
