"""Events and histories, on every kind of Redis."""

import itertools
import struct

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from redis.crc import key_slot

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import SECOND, Event, History
from bitrec.service.store import keys
from bitrec.service.store.store import Outcome
from tests.store.helpers import T0, event, history, logged, write

STORED, LATE, DUPLICATE, ERASED, REFUSED = Outcome


def test_a_batch_reads_its_own_writes_in_the_order_asked(store, run):
    users = [f"u{n}" for n in range(40)]
    events = [event(user, f"item-{user}") for user in users]
    outcomes, histories = run(store.exchange([*events, events[3]], ["nobody", *users[::-1]]))
    assert list(outcomes) == [STORED] * 40 + [DUPLICATE]
    assert histories[0] == History.empty()
    assert [h.items for h in histories[1:]] == [[f"item-{user}"] for user in users[::-1]]
    assert sorted(run(logged(store))) == sorted(map(list, events))


def test_history_is_in_time_order_and_ties_keep_arrival_order(store, run):
    run(write(store, event("u", "c", 2), event("u", "a", 0)))
    run(write(store, *(event("u", "b", 1, name) for name in ("view", "cart", "purchase"))))
    assert run(history(store, "u")) == History(
        ["a", "b", "b", "b", "c"],
        ["view", "view", "cart", "purchase", "view"],
        [T0 + second * SECOND for second in (0, 1, 1, 1, 2)],
    )


def test_ids_are_opaque_text(store, run):
    users = ["7", "007", "{a}", "}{", "a/b c", "\0", "é" * 128, "log", "*"]
    assert run(write(store, *(event(user, user, id=user) for user in users))) == [STORED] * 9
    assert [h.items for h in run(store.exchange((), users))[1]] == [[user] for user in users]


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        (event("u", "a", id="1"), event("u", "b", 5, id="1"), DUPLICATE),
        (event("u", "a", id="1"), event("u", "a", id="2"), STORED),
        (event("u", "a", id="1"), event("v", "a", id="1"), STORED),
        (event("u", "a"), event("u", "a", id="1"), STORED),
        (event("u", "a"), event("u", "a"), DUPLICATE),
        (event("u", "a"), event("u", "a", behavior="cart"), STORED),
        (event("u", "a", timed=False), event("u", "a", timed=False), STORED),
    ],
)
def test_duplicate_rules(server, open_store, run, first, second, outcome):
    store = open_store(server.url)
    assert run(write(store, first, second)) == [STORED, outcome]
    server.client.flushall()
    assert run(write(store, first)) + run(write(store, second)) == [STORED, outcome]
    assert len(run(logged(store))) == 1 + (outcome == STORED)


def test_an_id_is_forgotten_after_a_day_even_if_its_user_stays_active(server, open_store, run):
    store = open_store(server.url)
    run(write(store, event("u", "a", id="old"), event("u", "b", id="recent")))
    key = f"{keys.SHARDS[keys.shard_of('u')]}i:u"
    minute = server.client.time()[0] // 60
    for offset, age in ((6, 24 * 60 + 2), (14, 24 * 60 - 2)):
        server.client.setrange(key, offset, struct.pack(">H", (minute - age) % 65536))
    again = event("u", "c", id="old"), event("u", "d", id="recent")
    assert run(write(store, *again)) == [STORED, DUPLICATE]


def test_an_event_older_than_a_full_history_is_only_logged(deployment, open_store, run):
    store = open_store(deployment.url, history_length=3)
    run(write(store, *(event("u", str(n), n) for n in range(1, 5))))
    assert run(write(store, event("u", "old", 1), event("u", "tie", 2))) == [LATE, STORED]
    assert run(history(store, "u")).items == ["tie", "3", "4"]
    assert len(run(logged(store))) == 6


def test_histories_agree_with_a_sorted_list_and_a_replay_changes_nothing(server, open_store, run):
    store, names = open_store(server.url, history_length=4), map(str, itertools.count())

    @settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.tuples(st.sampled_from("abcdef"), st.integers(0, 3)), max_size=20))
    def check(steps):
        user = next(names)
        events = [event(user, item, second) for item, second in steps]
        run(write(store, *events))
        expected = sorted(dict.fromkeys(events), key=lambda e: e.time)[-4:]
        held = run(history(store, user))
        assert list(zip(held.items, held.times, strict=True)) == [
            (e.item, e.time) for e in expected
        ]
        assert STORED not in run(write(store, *events))
        assert run(history(store, user)) == held

    check()


def test_every_key_of_a_user_is_capped_and_expires(server, open_store, run):
    store = open_store(server.url)
    events = [event("busy", f"item-{n}", id=str(n)) for n in range(10_000)]
    for start in range(0, 10_000, 1_000):
        run(write(store, *events[start : start + 1_000]))
    run(write(store, *(event(f"once-{n}", "a", id="1") for n in range(50))))
    run(store.merge("once-0", "busy"))
    assert set(run(write(store, *events[-5_000:]))) == {DUPLICATE}
    assert len(run(history(store, "busy")).items) == 100
    per_user = server.client.keys("*}:?:*")
    assert {key.split(b":")[2] for key in per_user} == {b"h", b"i", b"t", b"v"}
    for key in per_user:
        assert 0 < server.client.ttl(key) <= 180 * 86_400
        assert server.client.memory_usage(key) < 100_000


def test_fifty_events_with_ids_cost_at_most_2_kb(server, open_store, run):
    store = open_store(server.url)
    for n in range(50):
        run(write(store, event("u12345", f"sku-{100 + n}", n, id=f"event-{n}")))
    assert sum(map(server.client.memory_usage, server.client.keys("*:u12345"))) <= 2_048


def test_a_full_backlog_refuses_writes_and_still_reads(deployment, open_store, run):
    store = open_store(deployment.url, max_backlog=32)
    run(write(store, event("u", "a"), event("u", "b")))
    outcomes, (held,) = run(store.exchange([event("u", "c", id="1")], ["u"]))
    assert (list(outcomes), held.items) == ([REFUSED], ["a", "b"])
    assert run(store.backlog()).events == 2
    shard = keys.shard_of("u")
    run(store.log.trim(shard, run(store.log.read(shard))[0].position))
    assert run(write(store, event("u", "c", id="1"))) == [STORED]


def test_one_full_shard_refuses_a_whole_array(server, open_store, run):
    store = open_store(server.url, max_backlog=16)
    run(write(store, event("u", "a")))
    assert run(write(store, event("other", "a"), event("u", "b"))) == [REFUSED, REFUSED]


def test_flushed_scripts_are_loaded_again(deployment, store, run):
    run(write(store, event("u", "a")))
    for primary in deployment.primaries():
        primary.client.script_flush()
    assert run(write(store, Event("u", "b", "view", T0))) == [STORED]


def test_shards_spread_evenly_over_the_slots():
    assert [key_slot(log.encode()) // 1024 for log in keys.LOGS] == list(range(16))


def test_a_newer_format_is_refused_by_name(server, open_store, run):
    store = open_store(server.url)
    run(store.check())
    server.client.incr(keys.VERSION)
    with pytest.raises(UserError, match=r"format 2 in bitrec:\{all\}:format"):
        run(store.check())
