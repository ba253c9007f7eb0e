import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from bitrec.model.data.duplicates import drop_duplicates
from bitrec.model.runtime.events import DAY, Event

EVENTS = st.builds(
    Event,
    user=st.sampled_from("ab"),
    item=st.sampled_from("xy"),
    behavior=st.just("view"),
    time=st.sampled_from([0, DAY - 1, DAY, 2 * DAY - 2, 2 * DAY]),
    timed=st.booleans(),
    id=st.sampled_from([None, "1"]),
    recommendation_id=st.none(),
)


def one_by_one(events):
    kept = []
    for at, event in enumerate(events):
        if event.id:
            same = [it for it in kept if (it.user, it.id) == (event.user, event.id)]
            duplicate = any(event.time - it.time < DAY for it in same)
        else:
            duplicate = event.timed and any(it[:4] == event[:4] for it in events[:at])
        kept += [] if duplicate else [event]
    return kept


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(EVENTS, min_size=1, max_size=25))
def test_duplicates_match_a_plain_loop(events):
    events.sort(key=lambda event: event.time)
    table = pl.DataFrame(events, schema_overrides={"id": pl.String})
    assert drop_duplicates(table).rows() == one_by_one(events)


def test_ties_keep_input_order_and_counts_include_duplicates(read):
    log = read(
        "user,item,behavior,timestamp\n"
        + "".join(f"u,i,{name},1700000001\n" for name in ("view", "cart", "View", "purchase"))
        + "u,i,view,1700000000\n"
    )
    assert log.events["behavior"].to_list() == ["view", "view", "cart", "purchase"]
    assert log.summary() == {
        "rows": 5,
        "duplicates": 1,
        "skipped": 0,
        "erased": 0,
        "users": 1,
        "items": 1,
        "behaviors": {"view": 3, "cart": 1, "purchase": 1},
        "start": "2023-11-14T22:13:20Z",
        "end": "2023-11-14T22:13:21Z",
    }
