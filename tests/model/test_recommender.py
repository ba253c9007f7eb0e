from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import MINUTE, Event, History
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import Options, Request
from bitrec.model.runtime.trends import pack

LISTED = {f"listed-{n}": {"category": ["Audio", "Brand new"][n % 2]} for n in range(6)}
LIVE = [f"live-{n}" for n in range(4)]


@pytest.fixture(scope="module")
def plain(either_folder):
    return Recommender.load(either_folder, "cpu")


def history_of(recommender, *events):
    times = [recommender.manifest.cutoff + n * MINUTE for n in range(len(events))]
    return History([item for item, _ in events], [behavior for _, behavior in events], times)


def names(entries):
    return [entry["item"] for entry in entries]


@pytest.fixture(scope="module", params=[False, True], ids=["open", "catalog-only"])
def stocked(request, either_folder, shop):
    """A recommender with every kind of item, and the category of each one that may be shown."""
    recommender = Recommender.load(either_folder, "cpu", catalog_only=request.param)
    categories = dict(shop.items.select("item", "category").rows())
    gone = sorted(categories)[::3]
    recommender.catalog.update(LISTED | {item: {"available": False} for item in gone})
    recommender.catalog.update({"listed-0": {"available": False}, "sku-2": {"category": None}})
    cutoff = recommender.manifest.cutoff
    recommender.trends.add(pack([Event("u", item, "view", cutoff) for item in LIVE]))
    categories |= {item: fields["category"] for item, fields in LISTED.items()} | {"sku-2": None}
    if not request.param:
        categories |= dict.fromkeys(LIVE)
    return recommender, {item: categories[item] for item in categories.keys() - {*gone, "listed-0"}}


@settings(max_examples=150)
@given(st.data())
def test_any_mix_of_filters_gives_only_eligible_items_and_k_when_k_exist(stocked, data):
    recommender, available = stocked
    items = st.sampled_from([*sorted(available), "sku-1", "listed-0"])
    behaviors = st.sampled_from(recommender.behaviors.names)
    categories = st.sampled_from([*recommender.manifest.categories, "Brand new", "No such"])
    events = data.draw(st.lists(st.tuples(items, behaviors), max_size=30))
    nearly_all = st.integers(0, 30).map(lambda spared: sorted(available)[spared:])
    options = Options(
        k=data.draw(st.sampled_from([1, 3, 10, 50, 500])),
        behavior=data.draw(st.none() | behaviors),
        exclude_seen=data.draw(st.sampled_from([None, (), "all", ("view", "cart")])),
        category=tuple(data.draw(st.lists(categories, max_size=3))),
        exclude=tuple(data.draw(st.lists(items, max_size=20) | nearly_all)),
        max_per_category=data.draw(st.none() | st.integers(1, 4)),
    )
    seen = {None: ("purchase",), "all": recommender.behaviors.names}.get(
        options.exclude_seen, options.exclude_seen
    )
    banned = {*options.exclude, *(item for item, behavior in events if behavior in seen)}
    eligible = {
        item: category
        for item, category in available.items()
        if item not in banned and (not options.category or category in options.category)
    }
    cap = options.max_per_category or options.k
    stock = Counter(eligible.values())
    most = sum(count if category is None else min(count, cap) for category, count in stock.items())

    request = Request(history_of(recommender, *events), options)
    for answer in (*recommender.recommend([request]), recommender.fallback(request)):
        shown = names(answer.items)
        assert set(shown) <= eligible.keys()
        assert len(set(shown)) == len(shown) == min(options.k, most)
        counts = Counter(eligible[item] for item in shown if eligible[item])
        assert max(counts.values(), default=0) <= cap
        scores = [entry["score"] for entry in answer.items]
        assert scores == sorted(scores, reverse=True)


def test_batch_mates_do_not_change_each_other(plain):
    short = history_of(plain, ("sku-3", "view"))
    long = history_of(plain, *((f"sku-{n}", "cart") for n in range(1, 40)))
    narrow = Options(k=100, category=(plain.manifest.categories[0],), behavior="purchase")
    requests = [Request(short), Request(long, narrow), Request(History.empty()), Request(long)]
    for request, together in zip(requests, plain.recommend(requests), strict=True):
        (alone,) = plain.recommend([request])
        assert names(together.items) == names(alone.items)
        scores = [[entry["score"] for entry in answer.items] for answer in (together, alone)]
        assert scores[0] == pytest.approx(scores[1], abs=1e-5)


def test_a_history_of_one_unknown_item_gets_a_full_list(plain):
    (answer,) = plain.recommend([Request(history_of(plain, ("never-seen", "view")))])
    assert (answer.source, len(answer.items)) == ("model", 10)
    assert sum(answer.next_behavior.values()) == pytest.approx(1, abs=1e-3)


def test_an_unknown_behaviour_does_not_steer_and_a_synonym_does(plain):
    def top(*events):
        return plain.recommend([Request(history_of(plain, *events))])[0]

    assert top(("sku-3", "view"), ("sku-9", "wink")) == top(("sku-3", "view"))
    assert top(("sku-3", "Add_To_Cart")) == top(("sku-3", "cart"))
    assert top(("sku-9", "wink")).source == "cold_start"


def test_events_that_the_model_does_not_read_still_exclude_their_items(plain):
    long = history_of(plain, ("sku-1", "Buy"), ("sku-2", "wink"), *[("sku-3", "view")] * 150)
    for seen, absent in (None, {"sku-1"}), ("all", {"sku-1", "sku-2", "sku-3"}):
        request = Request(long, Options(k=500, exclude_seen=seen))
        for answer in (*plain.recommend([request]), plain.fallback(request)):
            assert {"sku-1", "sku-2", "sku-3"} - set(names(answer.items)) == absent


def test_reasons_are_true(plain, shop):
    own = ["sku-3", "sku-10", "sku-21"]
    history = history_of(plain, *((item, "view") for item in own))
    entries = plain.recommend([Request(history, Options(k=100))])[0].items
    users = {item: set(who) for item, who in shop.events.group_by("item").agg("user").rows()}
    assert {"recent", "related"} <= {entry["reason"] for entry in entries}
    for entry in entries:
        assert (entry["reason"] == "recent") == (entry["item"] in own)
        assert (entry["reason"] == "related") == ("because" in entry)
        if "because" in entry:
            assert entry["because"] in own
            assert users[entry["item"]] & users[entry["because"]]


@pytest.mark.parametrize("events", [[], [("sku-3", "purchase")]])
def test_rank_returns_every_item_given(plain, events):
    given_items = ["unheard-of", "sku-3", "sku-150", "sku-1", "sku-3"]
    ranked = names(plain.rank(history_of(plain, *events), given_items).items)
    assert sorted(ranked) == sorted(set(given_items))
    assert ranked.index("sku-1") < ranked.index("unheard-of")
    assert plain.rank(history_of(plain, *events), []).items == []


def test_a_journey_follows_the_funnel_and_never_repeats_a_step(model_folder):
    plain = Recommender.load(model_folder, "cpu")
    steps = plain.journey(history_of(plain, ("sku-3", "view"), ("sku-3", "cart")), 6)
    assert len({(step["behavior"], step["item"]) for step in steps}) == 6
    assert all(0 < step["score"] <= 1 for step in steps)


def test_three_lines_of_python(model_folder):
    recommender = Recommender.load(model_folder)
    entries = recommender.top([{"item": "sku-3", "behavior": "click"}], k=3, exclude_seen="all")
    assert len(entries) == 3
    assert "sku-3" not in names(entries)
    assert all(entry["title"] for entry in entries)
    with pytest.raises(UserError, match="unknown behavior 'wink'"):
        recommender.top([], behavior="wink")
    with pytest.raises(UserError, match="event 0 has no 'item'"):
        recommender.top([{"sku": "sku-3", "behavior": "view"}])
