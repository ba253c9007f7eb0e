import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from bitrec.model.data.archive import Archive
from bitrec.model.data.digest import user_digest
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import now
from bitrec.service.cli.main import app


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BITREC_ARCHIVE", raising=False)


def bitrec(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_inspect_reads_what_simulate_writes(suffix):
    log, items = f"new/log.{suffix}", f"items.{suffix}"
    bitrec(f"simulate --users 20 --items 30 --events 400 --out {log} --items-out {items}")
    summary = json.loads(bitrec(f"inspect {log} --json").stdout)
    assert [summary[key] for key in ("rows", "users", "items", "skipped")] == [400, 20, 30, 0]
    assert "30 of the log's 30 items" in bitrec(f"inspect {log} --items {items}").stdout


@pytest.mark.parametrize("options", ["--items-out items.xlsx", "--items-out log.csv", "--end soon"])
def test_a_refused_simulation_writes_nothing(tmp_path, options):
    with pytest.raises(UserError):
        bitrec(f"simulate --out log.csv {options}")
    assert not list(tmp_path.iterdir())


def test_the_default_archive_erases_from_a_log_that_does_not_name_it():
    bitrec("simulate --users 20 --events 100 --out log.csv")
    Archive(".bitrec/archive").erase({user_digest("u1"): now()})
    assert json.loads(bitrec("inspect log.csv --json").stdout)["users"] == 19


def test_a_mistake_exits_2_with_the_mend(write):
    command = [sys.executable, "-c", "from bitrec.service.cli.main import main; main()", "inspect"]
    done = subprocess.run([*command, write("1,2,1700000000\n")], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.endswith("--columns user,item,timestamp\n")
