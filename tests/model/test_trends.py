import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import DAY, HOUR, MINUTE, SECOND, Event, History
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import Request
from bitrec.model.runtime.trends import (
    AGE,
    EPOCH,
    LASTING,
    LIFETIMES,
    NO_SLOT,
    Trends,
    pack,
    slot_of,
)
from bitrec.model.runtime.vocabulary import keys_of

START = 1_700_000_000 * SECOND
EVENTS = st.lists(
    st.builds(
        Event,
        user=st.sampled_from("abcdefgh"),
        item=st.sampled_from("uvwxyz"),
        behavior=st.sampled_from(["view", "cart", "purchase"]),
        time=st.integers(START, START + 30 * DAY),
    ),
    max_size=60,
)


def trends_of(*batches):
    trends = Trends()
    for events in batches:
        trends.add(pack(events))
    return trends


def users_of(trends, item):
    state = trends.state
    fade = np.exp((state.clock[EPOCH] - state.clock[AGE]) / LIFETIMES)
    return state.heat[slot_of(state.keys, keys_of([item])[0])] * fade


def crowd(item, users, start=START, step=SECOND):
    return [Event(f"{item}-fan-{n}", item, "view", start + n * step) for n in range(users)]


@pytest.fixture(scope="module")
def loaded(model_folder):
    return Recommender.load(model_folder, "cpu")


@pytest.fixture
def trending(loaded):
    def top(trends):
        loaded.trends = trends
        return [entry["item"] for entry in loaded.recommend([Request(History.empty())])[0].items]

    return top


@settings(max_examples=25)
@given(EVENTS, st.integers(0, 60))
def test_batching_and_snapshots_change_nothing(events, cut):
    restored = Trends.restore(trends_of(events[:cut]).dump())
    for event in events[cut:]:
        restored.add(pack([event]))
    assert restored.dump() == trends_of(events).dump()


def test_heat_is_users_fading_by_event_time():
    ticks = [Event(f"u{n}", "clock", "view", START + n // 5 * HOUR) for n in range(5 * 101)]
    trends = trends_of(ticks[:5], crowd("old", 10, step=0), ticks[5:])
    expected = 10 * np.exp(-100 * HOUR / LIFETIMES[: LASTING + 1])
    np.testing.assert_allclose(users_of(trends, "old")[: LASTING + 1], expected)


def test_one_user_counts_once_however_often_and_whatever_comes_between():
    spam = [Event("bot", f"item-{n % 300}", "view", START + n * SECOND) for n in range(9_000)]
    assert users_of(trends_of(spam), "item-0")[LASTING] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("offset", [30 * DAY, -20 * 365 * DAY])
def test_odd_timestamps_of_one_user_barely_move_the_list(trending, offset):
    events = [event for n in range(12) for event in crowd(f"item-{n}", 20 + 5 * n)]
    odd = [Event("stray", f"other-{n}", "view", START + offset + n) for n in range(8)]
    assert trending(trends_of(events, odd)) == trending(trends_of(events))
    assert trending(trends_of(odd, events)) == trending(trends_of(events))


def test_trends_outlast_a_quiet_month(trending):
    events = [event for n in range(12) for event in crowd(f"item-{n}", 50 + 5 * n)]
    later = [Event(f"u{n}", f"late-{n}", "view", START + 30 * DAY) for n in range(8)]
    assert trending(trends_of(events, later)) == trending(trends_of(events))


def test_an_item_first_seen_a_minute_ago_is_recommended(model_folder):
    recommender = Recommender.load(model_folder, "cpu")
    start = recommender.manifest.cutoff
    recommender.trends.add(pack(crowd("just-launched", 60, start)))
    history = History(["sku-1"], ["view"], [start + MINUTE])
    for answer in recommender.recommend([Request(history), Request(History.empty())]):
        assert {entry["item"]: entry["reason"] for entry in answer.items}[
            "just-launched"
        ] == "trending"


def test_an_item_newer_than_the_model_is_linked_to_what_came_before_it(model_folder):
    recommender = Recommender.load(model_folder, "cpu")
    start, steps = recommender.manifest.cutoff, list(enumerate(["new-lamp", "new-bulb"]))
    walks = [Event(f"u{n}", item, "view", start + n + at) for n in range(9) for at, item in steps]
    recommender.trends.add(pack(walks))
    first = recommender.similar("new-lamp")[0]
    assert (first["item"], first["reason"], first["because"]) == ("new-bulb", "related", "new-lamp")


def test_a_flood_of_one_off_items_keeps_the_leaders_and_a_fixed_size():
    flood = [Event(f"u{n}", f"once-{n}", "view", START + MINUTE) for n in range(2 * NO_SLOT)]
    trends = trends_of(crowd("hit", 5), flood)
    state = trends.state
    assert trends.name(state.keys[state.leaders[LASTING, 0]]) == "hit"
    assert len(set(state.leaders[LASTING])) == state.leaders.shape[1]
    assert len(state.keys) == NO_SLOT + 1


def test_a_newer_format_is_refused():
    with pytest.raises(UserError, match="upgrade"):
        Trends.restore(b"\x91\x7f")
