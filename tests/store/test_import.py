"""`bitrec import` and `bitrec archive`."""

import polars as pl
import pytest
from typer.testing import CliRunner

from bitrec.model.data.archive import Archive
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import Event
from bitrec.model.runtime.trends import Trends, pack
from bitrec.service.cli.main import app
from bitrec.service.store import importer
from bitrec.service.store.connection import StoreError
from bitrec.service.store.feed import Feed
from bitrec.service.store.importer import import_log
from bitrec.service.store.private import redis_url
from bitrec.service.store.store import Outcome
from tests.store.helpers import event, history, write


def table(events):
    text = dict.fromkeys(["id", "recommendation_id"], pl.String)
    return pl.DataFrame(events, Event._fields, orient="row", schema_overrides=text).drop("timed")


def bitrec(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def test_an_import_equals_posting_and_a_second_changes_nothing(deployment, open_store, run):
    store, users = open_store(deployment.url), [f"u{n}" for n in range(9)]
    events = [event(users[n % 9], f"item-{n}", n // 200) for n in range(1_500)]
    run(write(store, *events))
    posted = run(store.exchange((), users))
    for primary in deployment.primaries():
        primary.client.flushall()
    expected = Trends()
    expected.add(pack(events))

    for stored in (1_500, 0):
        assert import_log(deployment.url, table(events))[Outcome.STORED] == stored
        assert run(store.exchange((), users)) == posted
        update = run(Feed(store).refresh())
        assert (update.snapshot, update.batches) == (expected.dump(), [])


def test_equal_events_with_different_ids_count_once_each_for_good(server, open_store, run):
    events = table([event("u", "a", id="1"), event("u", "a", id="2")])
    assert import_log(server.url, events) == {Outcome.STORED: 2}
    server.client.delete(*server.client.keys("*:i:u"))  # as a day later
    assert import_log(server.url, events) == {Outcome.DUPLICATE: 2}
    assert run(history(open_store(server.url), "u")).items == ["a", "a"]


def test_behaviours_resolve_and_unknown_ones_steer_nothing(server, open_store, run, model_folder):
    events = [event("u", "a", 0, "click"), event("u", "b", 1, "buy"), event("u", "c", 2, "share")]
    import_log(server.url, table(events), model=model_folder)
    store, expected = open_store(server.url), Trends()
    assert run(history(store, "u")).behaviors == ["view", "purchase", "share"]
    expected.add(pack(events[:2]))
    assert run(Feed(store).refresh()).snapshot == expected.dump()


def test_a_log_larger_than_the_backlog_waits_for_the_archiver(server, tmp_path, monkeypatch):
    events = table([event("u", f"item-{n}", n) for n in range(1_001)])
    monkeypatch.setattr(importer, "_STALL_SECONDS", 0)
    with pytest.raises(StoreError, match="run `bitrec archive`"):
        import_log(server.url, events, max_backlog=100)
    monkeypatch.undo()
    assert import_log(server.url, events.tail(1), archive=tmp_path, max_backlog=100).total() == 1
    assert Archive(tmp_path).events().height == 1_001


def test_the_commands_on_the_private_redis(tmp_path, monkeypatch, open_store, run):
    monkeypatch.chdir(tmp_path)
    rows = ["user,item,behavior,timestamp", "007,a,view,1700000000", "gone,a,view,1700000001"]
    (tmp_path / "log.csv").write_text("\n".join(rows))
    (tmp_path / "items.csv").write_text("item,title\na,Apple\n")
    assert bitrec("import", "--items", "items.csv") == "Imported 1 items.\n"
    assert bitrec("import", "log.csv", "--no-auto-archive") == "Imported 2 events.\n"
    with redis_url(None) as url:
        store = open_store(url)
        assert run(history(store, "007")).items == ["a"]
        assert run(store.items()).items == {"a": {"title": "Apple"}}
        run(store.erase("gone"))
        assert "1 were already there; 1 belong to erased" in bitrec(
            "import", "log.csv", "--no-auto-archive"
        )
        assert bitrec("archive", "--once").startswith("Archived 3 entries")
    assert Archive(".bitrec/archive").events()["user"].to_list() == ["007"]


def test_mistakes_are_named(server, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UserError, match="nothing to import"):
        bitrec("import")
    with pytest.raises(UserError, match="not an archive"):
        bitrec("archive", "--redis", server.url, "--archive", tmp_path)
    with pytest.raises(UserError, match="not a model folder"):
        import_log(server.url, table([event("u", "a")]), model=tmp_path)
    assert server.client.keys() == []
