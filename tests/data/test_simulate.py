import polars as pl
import pytest

from bitrec.model.data.simulate import END, simulate
from bitrec.model.runtime.events import DAY, SECOND


@pytest.mark.parametrize("sizes", [(1, 1, 1), (5, 50, 50), (100, 13, 20), (300, 5000, 6000)])
def test_counts_are_exact(sizes):
    users, items, events = sizes
    shop = simulate(users, items, events)
    assert (shop.events.height, shop.items.height) == (events, items)
    assert shop.events["user"].n_unique() == min(users, events)
    assert shop.events["item"].n_unique() == min(items, events)


def test_a_seed_fixes_the_log_and_the_end_only_moves_it():
    events = simulate(50, 50, 500, 1).events
    assert events["timestamp"].is_sorted()
    assert events["timestamp"].max() <= END // SECOND
    later = simulate(50, 50, 500, 1, end=END + DAY).events
    assert later.equals(events.with_columns(pl.col("timestamp") + DAY // SECOND))
    assert not simulate(50, 50, 500, 2).events.equals(events)


def test_it_looks_like_a_shop():
    events = simulate(2000, 500, 50_000).events
    for column in ("user", "item"):
        counts = events[column].value_counts(sort=True)["count"]
        assert counts.head(len(counts) // 10).sum() > 0.3 * events.height
    assert events["behavior"].value_counts(sort=True)["behavior"].to_list() == [
        "view",
        "cart",
        "purchase",
    ]
    debuts = events.group_by("item").agg(pl.min("timestamp"))["timestamp"]
    assert (debuts > events["timestamp"].median()).sum() > 10
    moves = events.select("item", next=pl.col("item").shift(-1).over("user")).drop_nulls()
    moves = moves.filter(pl.col("item") != pl.col("next"))
    usual = moves.group_by("item", "next").len().group_by("item").agg(pl.max("len"))
    assert usual["len"].sum() > 0.25 * moves.height
