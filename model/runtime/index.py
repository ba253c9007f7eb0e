"""Search of a large catalogue: faiss finds likely items, and their own vectors order them.

    query -> projection -> the most promising lists -> 4-bit codes (faiss) -> exact logits

`export.indexing` builds the lists and chooses how many to read.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple, cast

import faiss
import numpy as np

from bitrec.model.runtime.compiled import Array, compiled
from bitrec.model.runtime.search import FEW_ROWS, PerFilter, best_of

# faiss's quantiser, its inverted lists, and `Routes`.
QUANTIZER, LISTS, ROUTES = "quantizer.index", "lists.index", "routes.index"
BLOCK = 32  # faiss interleaves the codes of this many items
TUNED_DEPTH = 48
_LIST_BY_LIST = 113  # faiss's scan that reads each list once for a whole batch, on this thread
_FILTER_EFFORT = 1.25
_CODES_PER_VECTOR = 32  # read in the time that it takes to score one exactly
_ID_BYTES = 8


class Routes(NamedTuple):
    projection: Array  # (model width, index width): takes a query to the index's space
    centroids: Array  # (index width, lists)
    spreads: Array  # by list: the deviation of its items' logits, for a query of length 1
    list_of: Array  # by row
    bar: Array  # the logit, for a query of length 1, that a list must be likely to reach


class Effort(NamedTuple):
    lists: int  # read for each query
    candidates: int  # scored exactly


class IndexSearch:
    def __init__(self, folder: Path, vectors: Array, effort: Effort) -> None:
        with np.load(folder / ROUTES) as arrays:
            routes = self._routes = Routes(**arrays)
        self._vectors, self.effort = vectors, effort
        self._sizes = np.bincount(routes.list_of, minlength=len(routes.spreads))
        self._index = cast(Any, faiss.read_index(str(folder / QUANTIZER)))
        self._index.implem = _LIST_BY_LIST
        self._lists = _map_lists(folder / LISTS, self._sizes, self._index.code_size)
        self._index.replace_invlists(self._lists)
        self._filters = PerFilter(lambda rows: _prepare(rows, routes))
        self.top(vectors[:1], 1)  # compiles the kernels

    def top(self, queries: Array, depth: int) -> tuple[Array, Array]:
        depth = min(depth, len(self._vectors))
        lists, candidates = self._effort_for(depth)
        points, products, doubts = route(queries, *self._routes)
        chosen = doubts.argpartition(lists - 1)[:, :lists].copy()
        rows, logits = best_of(
            self._vectors, queries, self._scan(points, products, chosen, candidates), depth
        )
        for n in (rows[:, -1] < 0).nonzero()[0]:  # its lists held too few
            every = np.arange(len(self._vectors))[None]
            rows[n], logits[n] = best_of(self._vectors, queries[n, None], every, depth)
        return rows, logits

    def among(self, query: Array, rows: Array, depth: int) -> Array:
        likely = self._narrow(query, rows, depth)[None].astype(np.int64)
        best: Array = best_of(self._vectors, query[None], likely, depth)[0][0]
        return best

    def _narrow(self, query: Array, rows: Array, depth: int) -> Array:
        """At least `depth` likely ones of `rows`, or all of them where scoring all is quicker."""
        lists, candidates = self._effort_for(depth)
        if len(rows) <= FEW_ROWS + candidates:
            return rows
        counts, bitmap = self._filters[rows]
        points, products, doubts = route(query[None], *self._routes)
        order = doubts[0].argsort()
        # The fewer are eligible, the less their best stand out, so the larger the share we read.
        usual = self._sizes[order[:lists]].sum() * math.sqrt(len(rows) / len(self._vectors))
        order = order[counts[order] > 0]
        chosen = order[: 1 + counts[order].cumsum().searchsorted(_FILTER_EFFORT * usual)]
        if self._sizes[chosen].sum() > _CODES_PER_VECTOR * len(rows):
            return rows
        found: Array = self._scan(points, products, chosen[None], 2 * candidates, bitmap)[0]
        return found if found[depth - 1] >= 0 else rows

    def _effort_for(self, depth: int) -> Effort:
        if depth <= TUNED_DEPTH:
            return self.effort
        lists = min(int(self.effort.lists * math.sqrt(depth / TUNED_DEPTH)), len(self._sizes))
        return Effort(lists, self.effort.candidates + 2 * (depth - TUNED_DEPTH))

    def _scan(
        self, points: Array, products: Array, lists: Array, count: int, bitmap: Array | None = None
    ) -> Array:
        """For each point, the `count` rows of its `lists` whose codes score best, or -1s."""
        pointer = faiss.swig_ptr
        faiss.omp_set_num_threads(1)  # it holds for the calling thread only
        selector = None if bitmap is None else faiss.IDSelectorBitmap(len(bitmap), pointer(bitmap))
        options = faiss.SearchParametersIVF()
        options.nprobe, options.sel = lists.shape[1], selector
        offsets = _take(products, lists)
        shape = len(points), count
        scores, rows = np.empty(shape, np.float32), np.empty(shape, np.int64)
        # The Python wrapper of this call takes no options.
        arrays = map(pointer, (lists, offsets, scores, rows))
        search = self._index.search_preassigned_c
        search(len(points), pointer(points), count, *arrays, False, options)
        return rows


def _map_lists(path: Path, sizes: Array, code_size: int) -> Any:
    """faiss would read its own block lists into private memory. Mapped, workers share them."""
    lists = faiss.OnDiskInvertedLists(len(sizes), code_size, str(path))
    entries = faiss.OnDiskOneListVector()  # type: ignore[attr-defined]
    entry = faiss.OnDiskOneList()
    entry.offset = 0
    for size in sizes.tolist():
        entry.size, entry.capacity = size, size + -size % BLOCK
        entries.push_back(entry)
        entry.offset += entry.capacity * (code_size + _ID_BYTES)
    lists.lists = entries
    lists.totsize, lists.read_only, lists.prefetch_nthread = path.stat().st_size, True, 0
    lists.do_mmap()
    return lists


def _prepare(rows: Array, routes: Routes) -> tuple[Array, Array]:
    """How many of these rows each list holds, and a bit for each of the catalogue's rows."""
    eligible = np.zeros(len(routes.list_of), bool)
    eligible[rows] = True
    counts = np.bincount(routes.list_of[rows], minlength=len(routes.spreads))
    return counts, np.packbits(eligible, bitorder="little")


@compiled
def route(
    queries: Array, projection: Array, centroids: Array, spreads: Array, _: Array, bar: Array
) -> tuple[Array, Array, Array]:
    """Queries in the index's space, their products with each list's centroid, and by how many
    deviations each list's mean falls short of the bar."""
    points = _product(queries, projection)
    products = _product(points, centroids)
    doubts = np.empty(products.shape, np.float32)
    for n in range(len(points)):
        square = np.float32(0)
        for value in points[n]:
            square += value * value
        own_bar = bar[0] * np.sqrt(square)
        for each in range(len(spreads)):
            doubts[n, each] = (own_bar - products[n, each]) / spreads[each]
    return points, products, doubts


@compiled
def _product(left: Array, right: Array) -> Array:
    """Unlike BLAS, it starts no threads and rounds each row the same in any batch."""
    out = np.zeros((len(left), right.shape[1]), np.float32)
    for n in range(len(left)):
        for inner in range(len(right)):
            value = left[n, inner]
            for column in range(right.shape[1]):
                out[n, column] += value * right[inner, column]
    return out


@compiled
def _take(values: Array, places: Array) -> Array:
    taken = np.empty(places.shape, np.float32)
    for n in range(len(places)):
        for place in range(places.shape[1]):
            taken[n, place] = values[n, places[n, place]]
    return taken
