"""The model folder: a manifest with a checksum for every other file, replaced in one step."""

import ctypes
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from xxhash import xxh3_128

from bitrec.model.runtime.behaviors import Behaviors
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import SECOND

FORMAT = 1
MANIFEST = "manifest.json"
CHECKPOINT = "checkpoint.safetensors"
ENCODER = "encoder.onnx"
BLEND = "blend.onnx"
TRENDS = "trends.bin"
CATALOG = "catalog.json"
REPORT, REPORT_PAGE = "report.json", "report.html"
SEARCH, SEARCH_PLAN, QUERIES = "search.onnx", "search.json", "queries.npy"
# The endings of the files that export makes from the others.
EXPORTED = (".onnx", ".index", SEARCH_PLAN)

MIN_HISTORY = 100


class Manifest(BaseModel):
    format: int = FORMAT
    name: str = ""
    arch: str
    created: int
    cutoff: int  # the time of the newest event that the encoder or the blend learned from
    max_len: int
    items: int
    behaviors: list[str]
    high: list[str]
    median_gaps: list[int]  # by behaviour: the usual wait before it, in microseconds
    first_behavior: dict[str, float]  # how new users start
    categories: list[str]
    network: dict[str, Any]  # the sizes and switches that rebuild the checkpoint's network
    files: dict[str, str] = {}

    @property
    def history_length(self) -> int:
        return max(MIN_HISTORY, self.max_len)

    def behavior_set(self) -> Behaviors:
        return Behaviors(self.behaviors, self.high)


def read_manifest(folder: str | Path) -> Manifest:
    path = Path(folder, MANIFEST)
    if not path.is_file():
        raise UserError(f"{folder} is not a model folder: it has no {MANIFEST}; run `bitrec train`")
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] <= FORMAT:
            manifest = Manifest.model_validate(fields)
            if manifest.name == _name(manifest):
                return manifest
    except (ValueError, KeyError, TypeError):
        pass
    else:
        if fields["format"] > FORMAT:
            raise UserError(f"{path} has format {fields['format']}; upgrade bitrec to open it")
    raise UserError(f"{path} is damaged; copy the folder again, or train again")


def verify(folder: str | Path, *, ignore: tuple[str, ...] = ()) -> Manifest:
    """Read the manifest and hold every file to it, but those whose names end as in `ignore`."""
    manifest = read_manifest(folder)
    for name, checksum in manifest.files.items():
        path = Path(folder, name)
        if not name.endswith(ignore) and not (path.is_file() and _checksum(path) == checksum):
            fault = "damaged" if path.exists() else "missing"
            raise UserError(f"{path} is {fault}; copy the folder again, or train again")
    return manifest


def seal(folder: Path, manifest: Manifest) -> Manifest:
    """Write the manifest of the files now in `folder`."""
    paths = sorted(path for path in folder.iterdir() if path.name != MANIFEST)
    manifest = manifest.model_copy(update={"files": {path.name: _checksum(path) for path in paths}})
    manifest.name = _name(manifest)
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return manifest


def check_replaceable(folder: str | Path) -> None:
    """Refuse a place where writing a model would destroy something else."""
    folder = Path(folder)
    if not folder.exists():
        return
    if not folder.is_dir() or os.path.ismount(folder):
        raise UserError(f"{folder} is a file or a mount point; name a folder for the model")
    if any(folder.iterdir()) and not ((folder / MANIFEST).exists() and (folder / TRENDS).exists()):
        raise UserError(f"{folder} holds files and no model; name a new or an empty folder")


@contextmanager
def staged(folder: str | Path) -> Iterator[Path]:
    """Yield an empty draft that takes the place of `folder` if the block succeeds."""
    check_replaceable(folder)
    folder = Path(folder).resolve()
    draft = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}")
    draft.mkdir(parents=True)
    try:
        yield draft
        for path in (*draft.iterdir(), draft):
            _sync(path)
        if folder.exists():
            _keep_strangers(folder, draft)
            _exchange(draft, folder)
        else:
            draft.rename(folder)
        _sync(folder.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _keep_strangers(old: Path, new: Path) -> None:
    """Carry over whatever the user keeps in a model folder, such as the log itself."""
    try:
        own = {MANIFEST, *read_manifest(old).files}
    except UserError:
        own = set()
    for path in old.iterdir():
        if path.name not in own and not (new / path.name).exists():
            copy = shutil.copytree if path.is_dir() else shutil.copy2
            copy(path, new / path.name)


def _exchange(first: Path, second: Path) -> None:
    here, swap = -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if rename is None or rename(here, bytes(first), here, bytes(second), swap):
        # macOS and NFS cannot swap, so there the folder is absent for an instant.
        aside = first.with_name(first.name + ".old")
        second.rename(aside)
        first.rename(second)
        aside.rename(first)


def _name(manifest: Manifest) -> str:
    """The day and a digest of the manifest, which thereby checks itself."""
    content = json.dumps(manifest.model_dump(exclude={"name"}), sort_keys=True)
    day = datetime.fromtimestamp(manifest.created // SECOND, UTC)
    return f"{day:%Y%m%d}-{hashlib.sha256(content.encode()).hexdigest()[:6]}"


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
