"""The commands around a model. They run in this process, which has PyTorch loaded already."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import torch
from typer.testing import CliRunner

from bitrec.model.data.log import read_log
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import DAY, History
from bitrec.model.runtime.folder import read_manifest
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import Request
from bitrec.model.training import pipeline, retraining
from bitrec.model.training.model import Model
from bitrec.model.training.team import Team
from bitrec.service.cli.main import app
from tests.support.logs import cycles
from tests.support.redis import HOST, free_port


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*args):
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def saved(events, name="log.parquet"):
    events.rename({"time": "timestamp"}).write_parquet(name)
    return name


@pytest.fixture(scope="module")
def later(model_folder):
    """A day after the model's log, users walk round items that it has never seen."""
    events = cycles(300)
    shift = read_manifest(model_folder).cutoff + DAY - events["time"].min()
    return events.with_columns(pl.col("time") + shift)


def test_evaluate_scores_only_what_the_model_has_not_seen(model_folder, log_path, later):
    assert "report from training" in run("evaluate", log_path, "--model", model_folder)
    page = Path("bitrec-report.html").read_text()
    assert page.count("<svg") == 3
    assert "src=" not in page
    run("evaluate", log_path, saved(later), "--model", model_folder, "--out", "new.json")
    assert json.loads(Path("new.json").read_text())["slices"]["all"]["targets"] == 300


@pytest.mark.parametrize("split", ["leave-one-out", "sampled"])
def test_the_papers_splits_say_that_they_flatter(gnmr_folder, log_path, split):
    run("evaluate", log_path, "--model", gnmr_folder, "--split", split)
    warning = "not comparable" if split == "sampled" else "flatter every system"
    assert warning in Path("bitrec-report.html").read_text()


def test_ablate_writes_a_row_for_each_variant_and_seed():
    log, small = saved(cycles(30)), ["--dim", 4, "--epochs", 1]
    run("ablate", log, *small, "--seeds", 1)
    variants = pl.read_csv("bitrec-ablations.csv")["variant"].to_list()
    assert {"bitrec", "no-hba", "no-tre-time", "sasrec", "length-25", "length-100"} < set(variants)
    run("ablate", log, *small, "--seeds", 2, "--arch", "gnmr", "--only", "gnmr-ma")
    assert pl.read_csv("bitrec-ablations.csv")["variant", "seed"].rows() == [
        ("gnmr-ma", 0),
        ("gnmr-ma", 1),
    ]
    with pytest.raises(UserError, match="use one of bitrec, no-hba"):
        run("ablate", log, "--only", "no-such")


def test_recommend_writes_each_users_list(model_folder, log_path):
    run("recommend", log_path, "--model", model_folder, "-k", 3, "--out", "lists.parquet")
    lists, events = pl.read_parquet("lists.parquet"), read_log([log_path]).events
    assert lists["user"].value_counts()["count"].to_list() == [3] * events["user"].n_unique()
    recommender = Recommender.load(model_folder, "cpu")
    for user in "u1", "u500":
        own = events.filter(user=user).select("item", "behavior", "time")
        (answer,) = recommender.recommend([Request(History(*map(list, own)))])
        assert list(lists.filter(user=user)["item"]) == [e["item"] for e in answer.items[:3]]


def test_a_csv_of_lists_holds_no_formula(model_folder):
    Path("log.csv").write_text("user,item,timestamp\n=1+1,sku-1,1700000000\n-7,sku-1,1700000001\n")
    run("recommend", "log.csv", "--model", model_folder)
    assert set(pl.read_csv("bitrec-lists.csv", infer_schema=False)["user"]) == {"'=1+1", "-7"}
    with pytest.raises(UserError, match="one of the files to read"):
        run("recommend", "log.csv", "--model", model_folder, "--out", "log.csv")


@pytest.mark.parametrize("command", ["evaluate", "ablate"])
def test_results_never_overwrite_the_log(command):
    Path("log.json").write_text("mine")
    with pytest.raises(UserError, match="one of the files to read"):
        run(command, "log.json", "--out", "log.json")
    assert Path("log.json").read_text() == "mine"


def test_retrain_publishes_a_model_that_knows_the_new_items(model_folder, log_path, later):
    old = read_manifest(shutil.copytree(model_folder, "bitrec-model"))
    assert "Kept model" in run("retrain", log_path)
    assert "Published model" in run("retrain", log_path, saved(later), "--epochs", 1)
    recommender = Recommender.load()
    assert recommender.unknown_share(["a1", "sku-1"]) == 0
    assert recommender.catalog.details("sku-1")["title"]
    assert old.cutoff < recommender.manifest.cutoff < later["time"].max()
    run("rollback")
    assert read_manifest("bitrec-model").name == old.name


def test_retrain_refuses_a_worse_model(either_folder, log_path, monkeypatch):
    def badly(*args, train=pipeline.train):
        model, report = train(*args)
        torch.nn.init.constant_(model.blend.rule, -9)
        return model, report

    monkeypatch.setattr(pipeline, "train", badly)
    live, events = Model.load(either_folder), read_log([log_path]).events
    live.manifest.cutoff = events["time"][9_000]
    verdict = retraining.retrain(live, events, {}, 1, 0, Team("cpu"))
    assert verdict.candidate
    assert not verdict.passed


_MEMBER = """
from bitrec.model.nets.config import Config, Settings
from bitrec.model.training.fitting import Fitter
from bitrec.model.training.team import Team
from bitrec.model.training.timeline import Timeline
import polars as pl, torch
team, line = Team("cpu"), Timeline.of(pl.read_parquet("events.parquet"))
fitter = Fitter(line, Settings(config=Config(dim=16, max_len=8), epochs=4), team)
model = fitter.fit(line.cut(0.9), len(line))
weights = [torch.from_numpy(model.tables.items.vectors), *model.net.parameters()]
torch.save((weights, fitter.epochs[-1]["loss"]), f"{team.rank}.pt")
team.disband()
"""


def test_two_processes_under_torchrun_learn_one_model():
    cycles().write_parquet("events.parquet")
    Path("member.py").write_text(_MEMBER)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    place = ["--master-addr", HOST, "--master-port", str(free_port())]
    subprocess.run([*torchrun, *place, "member.py"], check=True, timeout=240)
    (first, loss), (second, _) = (torch.load(f"{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second)
    assert loss < 0.5
