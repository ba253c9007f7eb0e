"""From the log in Redis to the archive."""

import os
import signal

import psutil
import pytest

from bitrec.model.data.archive import Archive
from bitrec.model.data.log import read_log
from bitrec.service.store import archiver, keys
from bitrec.service.store.archiver import ArchivedElsewhere, Archiver, archiving
from tests.store.helpers import event, write
from tests.support.redis import wait_until


def archived(folder):
    return sorted(Archive(folder).events()["item"])


def test_draining_moves_every_event_once(store, run, tmp_path, monkeypatch):
    monkeypatch.setattr(archiver, "_PAGE", 4)
    monkeypatch.setattr(archiver, "_ROUND", 8)
    events = [event(f"u{n % 5}", f"{n:03}", n, id=str(n), recommendation_id="r") for n in range(99)]
    run(write(store, *events))
    assert [run(Archiver(store, tmp_path).drain()) for _ in range(2)] == [99, 0]
    assert sorted(Archive(tmp_path).events().drop("seen").rows()) == sorted(events)
    assert run(store.backlog()) == (0, 0)


@pytest.mark.parametrize("failing", ["write", "trim"])
def test_a_round_that_is_cut_short_loses_and_repeats_nothing(
    server, open_store, run, tmp_path, monkeypatch, failing
):
    def fail(*_):
        raise OSError

    store = open_store(server.url)
    run(write(store, event("u", "a"), event("v", "b")))
    monkeypatch.setattr(*((Archive, "append") if failing == "write" else (store.log, "trim")), fail)
    with pytest.raises(OSError):
        run(Archiver(store, tmp_path).drain())
    monkeypatch.undo()
    assert run(store.backlog()).events == 2
    run(write(store, event("u", "c")))
    run(Archiver(store, tmp_path).drain())
    assert archived(tmp_path) == ["a", "b", "c"]


def test_a_server_that_never_had_an_entry_is_not_trimmed_to_it(server, open_store, run):
    store = open_store(server.url)
    run(write(store, event("u", "a")))
    run(store.log.trim(keys.shard_of("u"), "99999999999999-0"))
    assert run(store.backlog()).events == 1


def test_one_archive_drains_a_redis_at_a_time(server, open_store, run, tmp_path):
    store = open_store(server.url)
    first, second = Archiver(store, tmp_path / "first"), Archiver(store, tmp_path / "second")
    run(first.drain())
    run(second.release())
    with pytest.raises(ArchivedElsewhere, match="first"):
        run(second.drain())
    run(first.release())
    assert run(second.drain()) == 0


def test_merges_and_erasures_reach_training(server, open_store, run, tmp_path):
    store = open_store(server.url)
    run(write(store, event("guest", "a"), event("gone-guest", "b"), event("gone", "c")))
    run(Archiver(store, tmp_path).drain())
    run(store.merge("guest", "user"))
    run(store.merge("gone-guest", "gone"))
    run(write(store, event("gone", "d", 1)))
    run(store.erase("gone"))
    run(Archiver(store, tmp_path).drain())
    assert archived(tmp_path) == ["a"]
    assert read_log([tmp_path]).events.select("user", "item").rows() == [("user", "a")]


def test_the_child_process_is_restarted_and_drains_at_the_end(server, open_store, run, tmp_path):
    def children():
        running = [c for c in psutil.Process().children() if c.status() != psutil.STATUS_ZOMBIE]
        return [child.pid for child in running if str(tmp_path) in child.cmdline()]

    store = open_store(server.url)
    with archiving(server.url, tmp_path):
        (first,) = wait_until(children)
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: set(children()) - {first})
        run(write(store, event("u", "a")))
    assert archived(tmp_path) == ["a"]
    assert children() == []
