"""Every search is held to a plain product and sort."""

import weakref

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitrec.export import graphs, indexing
from bitrec.model.runtime.index import LISTS, Effort, IndexSearch
from bitrec.model.runtime.search import ExactSearch, PerFilter
from bitrec.model.runtime.sessions import Graph
from bitrec.model.runtime.shapes import GPU_BATCHES

DEPTHS = st.sampled_from([1, 10, 48, 49, 516, 1_600, 20_000])


@pytest.fixture(scope="module")
def indexed(catalogue, tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    return folder, indexing.plan_search(*catalogue, folder, "always").index


@pytest.fixture(scope="module", params=["exact", "padded", "index"])
def search(request, catalogue, indexed):
    (vectors, _), (folder, plan) = catalogue, indexed
    if request.param == "index":
        return IndexSearch(folder, vectors, Effort(plan.lists, plan.candidates))
    onnx.save(graphs.search_graph(), folder / "search.onnx")
    sizes = GPU_BATCHES if request.param == "padded" else ()
    return ExactSearch(Graph(folder / "search.onnx", "cpu", 1), vectors, sizes)


def shared(found, logits, rows):
    """The share of the best ten of `rows` that was found."""
    best = rows[np.argsort(-logits[rows])[:10]]
    return np.isin(best, found[:10]).mean()


def test_the_recorded_overlap_is_that_of_the_held_out_queries(catalogue, indexed):
    (vectors, queries), (folder, plan) = catalogue, indexed
    held_out, every = queries[-plan.queries :], np.arange(len(vectors))
    found, _ = IndexSearch(folder, vectors, Effort(plan.lists, plan.candidates)).top(held_out, 48)
    overlap = np.mean([shared(f, vectors @ q, every) for f, q in zip(found, held_out, strict=True)])
    assert plan.queries == len(queries) // 2
    assert 0.98 <= plan.overlap == pytest.approx(overlap, abs=1e-3)
    assert plan.candidates < len(vectors) / 20


@settings(max_examples=20)
@given(start=st.integers(0, 900), size=st.sampled_from([1, 2, 9, 70]), depth=DEPTHS)
def test_top_is_distinct_rows_in_exact_order_whatever_the_batch(
    search, catalogue, start, size, depth
):
    vectors, queries = catalogue[0], catalogue[1][start : start + size]
    rows, logits = search.top(queries, depth)
    assert rows.shape == logits.shape == (size, min(depth, len(vectors)))
    assert (rows.dtype, logits.dtype) == (np.int64, np.float32)
    assert rows.min() >= 0 and (np.diff(np.sort(rows)) > 0).all() and (np.diff(logits) <= 0).all()
    np.testing.assert_allclose(logits, np.take_along_axis(queries @ vectors.T, rows, 1), atol=1e-4)
    np.testing.assert_allclose(search.top(queries[-1:], depth)[1][0], logits[-1], atol=1e-4)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    share=st.sampled_from([0, 0.0005, 0.05, 0.2, 0.5, 0.999, 1]),
    against=st.booleans(),
    depth=DEPTHS,
)
def test_among_gives_the_best_eligible_rows(search, catalogue, seed, share, against, depth):
    vectors, query = catalogue[0], catalogue[1][seed]
    logits = vectors @ query
    # A category is often just what the user has shown no interest in.
    keys = logits if against else np.random.default_rng(seed).random(len(vectors))
    rows = np.sort(np.argsort(keys)[: int(share * len(vectors))]).astype(np.int32)
    found = search.among(query, rows, depth)
    assert found.dtype == np.int64
    assert len(set(found)) == len(found) == min(depth, len(rows))
    assert np.isin(found, rows).all() and (np.diff(logits[found]) <= 1e-4).all()
    if isinstance(search, ExactSearch):
        np.testing.assert_allclose(logits[found], -np.sort(-logits[rows])[:depth], atol=1e-4)


@pytest.mark.parametrize("share", [0.25, 0.5, 0.99])
def test_a_filter_keeps_the_overlap(search, catalogue, share):
    vectors, queries = catalogue
    # Rows that lie together, as a category's do.
    rows = np.flatnonzero(vectors[:, 0] <= np.quantile(vectors[:, 0], share)).astype(np.int32)
    overlaps = [shared(search.among(q, rows, 40), vectors @ q, rows) for q in queries[-200:]]
    assert np.mean(overlaps) >= 0.98


def test_lists_too_short_for_the_depth_still_fill_it(catalogue, indexed):
    vectors, queries = catalogue
    search = IndexSearch(indexed[0], vectors, Effort(lists=1, candidates=64))
    rows, _ = search.top(np.stack([queries[0], 0 * queries[0]]), 5_000)
    assert [len(set(row) - {-1}) for row in rows] == [5_000, 5_000]


def test_an_index_that_falls_short_is_dropped(catalogue, tmp_path):
    vectors, queries = catalogue
    # The held-out queries ask about directions that the tuning ones never touch.
    skewed = queries.copy()
    skewed[:500, 4:] = 0
    plan = indexing.plan_search(vectors, skewed, tmp_path, "always")
    assert plan.index is None and "falls short" in plan.note
    assert not list(tmp_path.iterdir())


def test_small_catalogues_are_scanned_and_large_ones_indexed(catalogue, tmp_path, monkeypatch):
    assert indexing.plan_search(*catalogue, tmp_path, "auto").index is None
    monkeypatch.setattr(indexing, "FEWEST_ITEMS", len(catalogue[0]))
    assert indexing.plan_search(*catalogue, tmp_path, "never").index is None
    assert indexing.plan_search(*catalogue, tmp_path, "auto").index
    assert (tmp_path / LISTS).exists()


def test_what_is_made_for_a_filter_goes_with_it():
    made = PerFilter(np.copy)
    rows = np.arange(3)
    first = weakref.ref(made[rows])
    assert made[rows] is first()
    del rows
    assert first() is None


@pytest.mark.parametrize(("items", "width"), [(2, 4), (40, 6)])
def test_even_a_tiny_catalogue_can_be_indexed(catalogue, tmp_path, items, width):
    vectors, queries = catalogue[0][:items, :width].copy(), catalogue[1][:, :width].copy()
    assert indexing.plan_search(vectors, queries, tmp_path, "always").index.overlap >= 0.98
