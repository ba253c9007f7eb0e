import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bitrec.model.data.archive import Archive, Record
from bitrec.model.data.digest import user_digest
from bitrec.model.data.log import read_log
from bitrec.model.data.people import Merge
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import DAY, SECOND, Event

START = 1_700_000_000 * SECOND


def at(second):
    return START + second * SECOND


def record(user, second, item=None, shard=0, **fields):
    event = Event(user, item or f"i{second}", "view", at(second))._replace(**fields)
    return Record(shard, f"{at(second) // 1000}-0", event)


def events(*sources, **options):
    return read_log(sources, **options).events.select("user", "item").rows()


def stored_users(archive):
    merges = archive.merges()
    return {*archive.events()["user"], *merges["visitor"], *merges["user"]}


@pytest.fixture
def archive(tmp_path):
    return Archive(tmp_path / "archive")


def test_a_replayed_entry_is_stored_once_whatever_its_order(archive):
    basket = [record("u", 5, "a", timed=False), record("u", 5, "a", timed=False)]
    assert archive.append(basket) == 2
    assert archive.append([record("u", 1), *basket, record("NA", 5, shard=1)]) == 2
    assert events(archive.folder) == [("u", "i1"), ("u", "a"), ("u", "a"), ("NA", "i5")]


def test_an_imported_log_and_its_archived_copy_count_once(archive, write):
    archive.append([record("u", 0), record("u", 1, id="x"), record("u", 2, id="x", timed=False)])
    log = write("user,item,timestamp\nu,i0,1700000000\n")
    assert events(archive.folder, log) == [("u", "i0"), ("u", "i1")]


def test_days_can_be_read_alone_and_still_obey_merges(archive):
    archive.append([record("a", 0), record("v", DAY // SECOND)])
    archive.merge([Merge("v", "u", START + 2 * DAY)])
    assert events(f"{archive.folder}/*-15") == [("u", "i86400")]
    assert len(events(f"{archive.folder}/**/*.parquet", archive.folder.parent)) == 2


def test_compaction_leaves_few_files_and_keeps_order(archive):
    for second in range(40):
        archive.append([record("u", second, time=START)])
        archive.compact()
    day = archive.folder / "2023-11-14"
    assert len(list(day.iterdir())) < 16
    archive.append([record("u", days * DAY // SECOND) for days in (1, 2)])
    archive.compact()
    assert len(list(day.iterdir())) == 1
    assert events(day) == [("u", f"i{second}") for second in range(40)]


def test_a_crash_at_any_step_loses_and_repeats_nothing(tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def drain(archive):
        archive.append([record("u", 1), record("v", 2)])
        archive.append([record("u", 3), record("u", 2 * 86400)])
        archive.compact()
        archive.merge([Merge("v", "gone", at(4))])
        archive.erase({user_digest("gone"): at(5)})

    def dying(function, steps):
        def call(*arguments):
            if next(steps) == 0:
                raise Killed
            return function(*arguments)

        return call

    seed = Archive(tmp_path / "seed")
    seed.append([record("u", 86400)])
    for survived in itertools.count():
        archive = Archive(shutil.copytree(seed.folder, tmp_path / str(survived)))
        steps = itertools.count(-survived)
        try:
            with monkeypatch.context() as patch:
                for name in ("replace", "unlink"):
                    patch.setattr(os, name, dying(getattr(os, name), steps))
                drain(archive)
            break
        except Killed:
            assert archive.events()["item"].is_unique().all()
            drain(archive)
        assert archive.events()["item"].to_list() == ["i1", "i3", "i86400", "i172800"]
        assert stored_users(archive) == {"u"}
        assert [path.suffix for path in (archive.folder / "2023-11-14").iterdir()] == [".parquet"]
    assert survived > 10


def test_two_archivers_and_a_reader_share_a_folder(archive):
    def drain():
        mine = Archive(archive.folder)
        for second in range(35):
            mine.append([record("u", second)])
            mine.compact()

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(drain) for _ in range(2)]
        while not all(writer.done() for writer in writers):
            items = archive.events()["item"].to_list()
            assert items == [f"i{second}" for second in range(len(items))]
    assert [writer.result() for writer in writers] == [None, None]
    assert archive.events().height == 35


@pytest.mark.parametrize(
    ("merges", "owners"),
    [
        ([("a", "b", 5)], "bbab"),
        ([("a", "b", 5), ("a", "b", 5), ("a", "b", 15)], "bbbb"),
        ([("b", "c", 6), ("a", "b", 5)], "ccab"),
        ([("b", "c", 5), ("a", "b", 6)], "bcab"),
        ([("a", "b", 5), ("a", "c", 15)], "bbcb"),
        ([("a", "b", 5), ("b", "a", 6)], "aaab"),
    ],
    ids=["once", "repeated", "chain", "too late to chain", "shared device", "cycle"],
)
def test_merges_move_what_was_there_in_every_source(archive, write, merges, owners):
    archive.append([record("b", 1), record("a", 10), record("b", 11)])
    archive.merge([Merge(visitor, user, at(second)) for visitor, user, second in merges])
    log = write("user,item,timestamp\na,old,1700000000\n")
    assert "".join(user for user, _ in events(archive.folder, log)) == owners


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::3])
def test_erasure_takes_merged_visitors_in_any_order_of_draining(archive, write, order):
    records = [record("u", 1), record("v", 2), record("w", 3), record("x", 4), record("u", 20)]
    steps = [
        lambda: archive.append([*records, record("u", 5, time=at(60))]),  # a clock that is ahead
        lambda: archive.merge([Merge("w", "v", at(6))]),
        lambda: archive.merge([Merge("v", "u", at(7))]),
        lambda: archive.erase({user_digest("u"): at(10)}),
    ]
    for step in order:
        steps[step]()
    assert archive.events()["item"].to_list() == ["i4", "i20"]
    assert stored_users(archive) == {"x", "u"}
    assert archive.append([record("v", 30, time=at(0))]) == 0  # an old log, imported again
    old = write("user,item,timestamp\n" + "".join(f"{it},i,1700000000\n" for it in "uvwx"))
    assert events(old, archive=archive.folder) == [("x", "i")]


def test_erasures_not_yet_archived_also_take_visitors(archive):
    archive.append([record("v", 1), record("x", 2)])
    archive.merge([Merge("v", "u", at(3))])
    log = read_log([archive.folder], erased={user_digest("u"): at(4)})
    assert (log.events["user"].to_list(), log.erased) == (["x"], 1)


def test_foreign_folders_and_other_versions_are_refused(tmp_path, write):
    write("mine", "notes.txt")
    with pytest.raises(UserError, match="not an archive"):
        Archive(tmp_path)
    write('{"format": "bitrec-archive", "version": 2}', "archive.json")
    with pytest.raises(UserError, match="version 1"):
        read_log([tmp_path])


def test_a_damaged_file_is_named(archive):
    archive.append([record("u", 1)])
    path = next(archive.folder.glob("*/*.parquet"))
    path.write_bytes(path.read_bytes()[:-20])
    for use in (lambda: read_log([archive.folder]), lambda: archive.append([record("u", 2)])):
        with pytest.raises(UserError, match="2023-11-14"):
            use()


def test_the_frozen_version_1_archive_opens_and_takes_more(tmp_path, write):
    folder = shutil.copytree(Path(__file__).with_name("archive-v1"), tmp_path / "archive")
    assert Archive(folder).append([record("visitor", 1), record("other", 9)]) == 1
    old = write("user,item,timestamp\nerased,i,1700000000\n")
    assert read_log([folder, old]).events.drop("category").rows() == [
        ("user", "i1", "view", at(1), None, None),
        ("user", "i2", "cart", at(2), "e2", "r1"),
        ("other", "i9", "view", at(9), None, None),
    ]
