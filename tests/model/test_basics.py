"""Times, behaviour names, CPU limits and the model folder."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitrec.model.runtime import folder
from bitrec.model.runtime.behaviors import Behaviors
from bitrec.model.runtime.cpus import available_cpus
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import EARLIEST, SECOND, format_time, now, parse_time

MOMENT = 1_700_000_000


@pytest.mark.parametrize(
    "spelling",
    [
        MOMENT,
        MOMENT * 1e3,
        MOMENT * 10**6,
        str(MOMENT),
        "2023-11-14T22:13:20",
        "2023-11-14 23:13:20+01:00",
    ],
)
def test_spellings_of_one_time(spelling):
    assert parse_time(spelling) == MOMENT * SECOND


@given(st.integers(EARLIEST, MOMENT * SECOND))
def test_times_survive_a_round_trip(moment):
    assert parse_time(format_time(moment)) == parse_time(moment) == moment


@pytest.mark.parametrize(
    "bad", [0, -1, float("nan"), float("inf"), 10**19, "soon", "", "2999-01-01"]
)
def test_impossible_times_are_refused(bad):
    with pytest.raises(UserError):
        parse_time(bad)


def test_a_clock_may_run_a_little_ahead():
    ahead = now() + 200 * SECOND
    assert parse_time(ahead) == ahead


def test_a_synonym_resolves_only_where_it_has_one_meaning():
    behaviors = Behaviors(["pv", "buy", "like", "bookmark"], high=[])
    resolved = map(
        behaviors.resolve, ["CLICK", "purchase", "Like", "favourite", "remove_from_cart"]
    )
    assert list(resolved) == ["pv", "buy", "like", None, None]


def test_intensity_comes_from_the_name_then_the_frequency_then_the_user():
    counts = {"view": 5, "cart": 60, "scroll": 100, "quote": 3}
    assert Behaviors.infer(counts).high == ["cart", "quote"]
    assert Behaviors.infer(counts, ["add_to_cart"]).high == ["cart"]


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"cpu.max": "200000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
def test_threads_follow_a_containers_limit_on_a_large_host(tmp_path, monkeypatch, files, cpus):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert available_cpus(tmp_path) == cpus


@pytest.fixture
def copy(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


def test_damage_to_any_file_is_refused_by_name(copy):
    for path in sorted(copy.iterdir()):
        whole = path.read_bytes()
        path.write_bytes(whole[:-1])
        with pytest.raises(UserError, match=f"{path.name} is damaged"):
            folder.verify(copy)
        path.unlink()
        with pytest.raises(UserError, match=path.name):
            folder.verify(copy)
        path.write_bytes(whole)


@pytest.mark.parametrize(
    ("change", "message"), [({"max_len": 7}, "damaged"), ({"format": 99}, "upgrade")]
)
def test_an_edited_or_newer_manifest_is_refused(copy, change, message):
    path = copy / folder.MANIFEST
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=message):
        folder.read_manifest(copy)


def test_a_failed_write_leaves_the_old_model_and_no_litter(copy):
    before = folder.verify(copy)
    with pytest.raises(RuntimeError), folder.staged(copy) as draft:
        (draft / folder.ENCODER).write_text("half")
        raise RuntimeError
    assert folder.verify(copy) == before
    assert list(copy.parent.iterdir()) == [copy]


def test_writing_a_model_destroys_none_of_the_users_files(copy):
    (copy / "events.csv").write_text("mine")
    with folder.staged(copy) as draft:
        (draft / "new").write_text("model")
    assert sorted(path.name for path in copy.iterdir()) == ["events.csv", "new"]
    with pytest.raises(UserError, match="holds files and no model"), folder.staged(copy):
        pass
