"""The built wheel. Setuptools drops unlisted packages and files without a word."""

import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    """What Docker is given to build from."""
    folder = tmp_path_factory.mktemp("context")
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    for name in (line[1:] for line in lines if line.startswith("!")):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__*cache__"))
        else:
            shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(context, tmp_path_factory):
    out = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", out, context]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(out.glob("*.whl"))) as archive:
        yield archive


@pytest.fixture(scope="module")
def requirements(wheel):
    name = next(name for name in wheel.namelist() if name.endswith(".dist-info/METADATA"))
    return [Requirement(r) for r in message_from_bytes(wheel.read(name)).get_all("Requires-Dist")]


def test_the_wheel_holds_every_source_file_and_nothing_else(context, wheel):
    sources = {
        f"bitrec/{path.relative_to(context)}"
        for package in ("export", "model", "service")
        for path in (context / package).rglob("[!.]*")
        if path.is_file()
    }
    assert "bitrec/service/console/index.html" in sources
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources


def test_only_the_train_extra_brings_torch(requirements):
    markers = [str(r.marker) for r in requirements if r.name == "torch"]
    assert markers == ['extra == "train"']


def test_every_dependency_is_pinned_within_its_range(requirements):
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line)
    for requirement in requirements:
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier
