import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from bitrec.model.data.log import read_log
from bitrec.model.nets.bitrec import Dropout
from bitrec.model.nets.config import Config, Settings
from bitrec.model.runtime.behaviors import Behaviors
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import DAY, MINUTE
from bitrec.model.runtime.past import BEHAVIOR, PADDING, TIME
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import Options
from bitrec.model.training import metrics, pipeline, sequence_learner
from bitrec.model.training.corpus import Corpus
from bitrec.model.training.evaluation import ALL, SERVED
from bitrec.model.training.softmax import softmax_loss
from bitrec.model.training.targets import Question, askable, walk
from bitrec.model.training.team import Team
from bitrec.model.training.timeline import Timeline
from tests.support.logs import START, cycles, log_of

TINY = Settings(config=Config(dim=16, max_len=8), epochs=3)


def train(events, settings=TINY):
    return pipeline.train(events, {}, settings, Team("cpu"))


@pytest.mark.parametrize("full_softmax_items", [100, 0], ids=["full softmax", "sampled softmax"])
def test_each_of_two_cycles_gets_its_own_successor(monkeypatch, full_softmax_items):
    monkeypatch.setattr(sequence_learner, "FULL_SOFTMAX_ITEMS", full_softmax_items)
    model, report = train(cycles())
    recommender = model.recommender()
    for cycle in "ab":
        for n in range(6):
            events = [
                {
                    "item": f"{cycle}{(n + back) % 6}",
                    "behavior": "view",
                    "timestamp": START + back * MINUTE,
                }
                for back in (-1, 0)
            ]
            assert recommender.top(events)[0]["item"] == f"{cycle}{(n + 1) % 6}"
    assert report.slices[ALL].systems["encoder alone"]["NDCG@10"].mean > 0.9


def test_a_seed_decides_the_model():
    once = Settings(config=TINY.config, epochs=1)
    first, second = (train(cycles(40), once)[0] for _ in range(2))
    np.testing.assert_allclose(first.tables.items.vectors, second.tables.items.vectors, atol=1e-5)
    other, _ = train(cycles(40), Settings(config=TINY.config, epochs=1, seed=1))
    assert not np.allclose(first.tables.items.vectors, other.tables.items.vectors, atol=1e-3)


@pytest.mark.parametrize("step", [DAY, 0], ids=["dates only", "one date"])
def test_logs_without_times_train(step):
    _, report = train(cycles(60, step))
    assert report.slices[ALL].systems[SERVED]["HR@10"].mean > 0.9


def test_a_log_whose_newest_users_have_one_event_each_trains_without_a_report():
    strangers = log_of(
        [(f"s{n}", f"c{n % 50}", "view", START + DAY + n * MINUTE) for n in range(2_000)]
    )
    model, report = train(pl.concat([cycles(40), strangers]))
    assert report is None
    assert len(model.recommender().top([{"item": "c1", "behavior": "view"}])) == 10


def test_a_log_too_small_to_learn_from_says_so():
    with pytest.raises(UserError, match="too small to learn from"):
        train(cycles(5))


def test_a_basket_keeps_its_input_order():
    rows = [
        (user, "x", behavior, START) for behavior in ("view", "cart", "purchase") for user in "ab"
    ]
    timeline = Timeline.of(log_of(rows))
    assert timeline.history(5, 10, inclusive=True).behaviors == ["view", "cart", "purchase"]


@settings(max_examples=30)
@given(st.lists(st.integers(0, 3), min_size=2, max_size=80), st.integers(2, 9), st.data())
def test_batches_score_each_target_once_after_its_own_users_past(users, max_len, data):
    timeline = Timeline.of(log_of([(f"u{u}", "x", "view", START + n) for n, u in enumerate(users)]))
    start = data.draw(st.integers(0, len(users) - 1))
    end = data.draw(st.integers(start, len(users)))
    corpus = Corpus(timeline, len(users), Behaviors(["view"], []), [])
    scored = []
    for events, wanted in corpus.batches(start, end, max_len, 16, np.random.default_rng(0)).each():
        assert wanted.shape[1] <= max_len
        assert (events[:, :-1, BEHAVIOR] != PADDING)[wanted].all()
        scored += (events[:, 1:, TIME][wanted] - START).tolist()
        assert all(len({users[time - START] for time in row[:, TIME]}) == 1 for row in events)
    assert sorted(scored) == [n for n in range(start, end) if users[n] in users[:n]]


def test_no_feature_sees_its_target_or_anything_later(model_folder, log_path):
    recommender, events = Recommender.load(model_folder, "cpu"), read_log([log_path]).events

    def shortlist(log, target):
        ((_, request, reading),) = walk(
            recommender, Timeline.of(log), [Question(target, Options())]
        )
        return recommender.shortlister.shortlists([request], reading)

    for target in askable(Timeline.of(events), 11_000, len(events))[::150].tolist():
        future = pl.int_range(pl.len()) >= target
        rewritten = events.with_columns(
            item=pl.when(future).then(pl.lit("sku-77")).otherwise("item"),
            behavior=pl.when(future).then(pl.lit("purchase")).otherwise("behavior"),
            time=pl.col("time") + future * DAY,
        )
        true, other = shortlist(events, target), shortlist(rewritten, target)
        np.testing.assert_array_equal(true.items, other.items)
        np.testing.assert_array_equal(true.features, other.features)


def test_the_blockwise_softmax_is_cross_entropy():
    torch.manual_seed(0)
    queries, vectors = (torch.randn(size, 8, requires_grad=True) for size in (700, 2_000))
    offsets, answers = torch.randn(2_000), torch.randint(2_000, (700,))
    fast = softmax_loss(queries, vectors, offsets, answers)
    plain = cross_entropy(queries @ vectors.T + offsets, answers, reduction="sum")
    found, expected = ((x, *torch.autograd.grad(2 * x, (queries, vectors))) for x in (fast, plain))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    out = Dropout(0.1)(torch.ones(333, 301))
    assert ((out == 0).float().mean(), out.mean()) == pytest.approx((0.1, 1), abs=0.01)


def test_metrics_of_known_ranks():
    found = metrics.summarize(np.array([1, 3, 11, metrics.MISSED] * 100))
    means = {name: estimate.mean for name, estimate in found.items()}
    ndcg = {"NDCG@10": 1.5 / 4, "NDCG@50": (1.5 + 1 / np.log2(12)) / 4}
    assert means == pytest.approx(
        {"HR@10": 0.5, "HR@50": 0.75, "MRR": (1 + 1 / 3 + 1 / 11) / 4} | ndcg
    )
    assert found["HR@10"][1:] == pytest.approx((0.451, 0.549), abs=0.01)
