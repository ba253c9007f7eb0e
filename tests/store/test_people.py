"""Merges and erasures, on every kind of Redis."""

import pytest

from bitrec.model.runtime.events import SECOND, Event, now
from bitrec.service.store.connection import StoreError
from bitrec.service.store.store import Outcome
from tests.store.helpers import event, history, logged, write


def test_a_merge_interleaves_counts_once_and_is_safe_to_repeat(store, run):
    twice = [event("visitor", "c", 2, timed=False)] * 2
    run(write(store, event("visitor", "a", 0), event("visitor", "b", 1), *twice))
    run(write(store, event("user", "b", 1), event("user", "d", 3)))
    assert [run(store.merge("visitor", "user")) for _ in range(2)] == [3, 0]
    assert run(store.merge("user", "user")) == 0
    assert run(history(store, "user")).items == ["a", "b", "c", "c", "d"]
    assert run(history(store, "visitor")).items == []
    assert [record[:2] for record in run(logged(store, "merge"))] == [["visitor", "user"]]
    assert len(run(logged(store))) == 6


def interrupt(store, monkeypatch, before, action):
    step = store._step

    async def interrupted(name, *args):
        if name == before:
            monkeypatch.undo()
            await action()
        return await step(name, *args)

    monkeypatch.setattr(store, "_step", interrupted)


def test_an_event_that_arrives_during_a_merge_is_kept(store, run, monkeypatch):
    run(write(store, event("visitor", "a", 0)))
    interrupt(store, monkeypatch, "release", lambda: write(store, event("visitor", "b", 1)))
    run(store.merge("visitor", "user"))
    assert run(history(store, "visitor")).items == ["b"]
    run(store.merge("visitor", "user"))
    assert run(history(store, "user")).items == ["a", "b"]


def test_a_merge_that_is_cut_short_is_finished_by_the_next(store, run, monkeypatch):
    async def fail():
        raise StoreError

    run(write(store, *[event("visitor", "a", timed=False)] * 2))
    interrupt(store, monkeypatch, "release", fail)
    with pytest.raises(StoreError):
        run(store.merge("visitor", "user"))
    run(store.merge("visitor", "user"))
    assert [h.items for h in run(store.exchange((), ["visitor", "user"]))[1]] == [[], ["a", "a"]]


def test_erasure_takes_merged_visitors_and_refuses_only_earlier_events(deployment, store, run):
    old = [event(name, "a", n, id="1") for n, name in enumerate(["phone", "laptop", "person"])]
    run(write(store, *old, event("other", "a")))
    run(store.merge("phone", "laptop"))
    run(store.merge("laptop", "person"))
    run(write(store, event("phone", "b", 9)))
    run(store.erase("person"))

    left = [key for primary in deployment.primaries() for key in primary.client.keys("*}:?:*")]
    assert [key.split(b":")[-1] for key in left] == [b"other"]
    assert {name for name, _ in run(logged(store, "erase"))} == {"phone", "laptop", "person"}
    assert run(write(store, *old)) == [Outcome.ERASED] * 3
    later = Event("person", "new", "view", now() + SECOND, id="1")
    assert run(write(store, later)) == [Outcome.STORED]
    assert run(history(store, "person")).items == ["new"]
