"""The benchmarks measure what they say."""

import itertools
from collections import Counter

import numpy as np
import polars as pl
import pytest

from loadtest.load import Tally
from loadtest.peers.work import BLOCK, K, scan
from loadtest.targets import score, split_log
from loadtest.traffic import HISTORY_LENGTHS, Traffic


def test_history_lengths_keep_their_distribution(log_path):
    past, events = Traffic(log_path).start()
    held = Counter(past["user"])
    for _ in range(3):
        lengths = []
        for event in itertools.islice(events, 30_000):
            held[event["user"]] += 1
            lengths.append(held[event["user"]])
        shares = {n: np.mean(np.array(lengths) <= n) for n in HISTORY_LENGTHS}
        assert shares == pytest.approx(HISTORY_LENGTHS, abs=0.03)


@pytest.mark.parametrize("batch", [1, 7])
def test_the_peers_scan_is_exact(batch):
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((2 * BLOCK + 5, 16), np.float32)
    queries = rng.standard_normal((batch, 16), np.float32)
    rows, _ = scan(vectors, queries)
    assert rows.tolist() == np.argsort(-(queries @ vectors.T))[:, :K].tolist()


def test_a_target_comes_after_the_cut_and_after_its_history(log_path):
    split = split_log(log_path, 0.8, seed=0)
    events = split.events
    users = [events["user"][target.row] for target in split.targets]
    assert len(set(users)) == len(users) > 10
    for user, target in zip(users, split.targets, strict=True):
        earlier = events[: target.row].filter(pl.col("user") == user)
        assert target.row >= split.cut
        assert earlier["timestamp"].max() < events["timestamp"][target.row]
        assert target.recent == earlier["item"].tail(50).to_list()
    figures = score(split.targets, lambda target, exclude: ["x", "y", target.item])
    assert (figures["hr_all"], figures["ndcg_new"]) == (1, 0.5)


def test_failures_count_as_slower_than_any_answer():
    tally = Tally([0.001] * 90, Counter(degraded=10), seconds=1)
    assert (tally.rate, tally.percentile_ms(50), tally.percentile_ms(99)) == (90, 1, None)
