"""A table kept as a folder of Parquet files, which a crash at any moment leaves whole.

A file is named after the range of writes that it holds, such as 000000001-000000016.parquet.
Compaction first adds a file with a wider range, which supersedes those inside it, and only then
deletes them. So no row is ever missing or present twice. Only writers need a lock.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from bitrec.model.runtime.errors import UserError

_NAME = re.compile(r"(\d{9})-(\d{9})\.parquet")
_DRAFT = ".draft"
_CROWD = 16  # small files that a folder may gather
_FULL_BYTES = 64 << 20  # a file this large is not compacted again


class Parts:
    def __init__(self, folder: Path, schema: pl.Schema) -> None:
        self.folder, self.schema = folder, schema

    def read(self) -> pl.DataFrame:
        """Every row, in the order written, even while another process compacts."""
        while True:
            try:
                tables = [_read(path) for path in self._live()]
            except FileNotFoundError as error:
                if Path(error.filename).is_symlink():
                    raise
                continue  # compacted since it was listed
            return pl.concat([self.schema.to_frame(), *tables])

    def find(self, condition: pl.Expr) -> pl.DataFrame:
        """For a writer, under whose lock the files hold still. It skips by the footers."""
        if not (live := self._live()):
            return self.schema.to_frame()
        with _naming_damage(self.folder):
            return _scan(live).filter(condition).collect()

    def add(self, rows: pl.DataFrame) -> None:
        if not rows.is_empty():
            number = 1 + max((_span(path)[1] for path in self._live()), default=0)
            write_durably(self._path(number, number), rows.write_parquet)
        elif self.folder.exists():
            # The rows may be those of a writer that was killed before it synced its rename.
            _sync(self.folder)

    def delete(self, condition: pl.Expr) -> None:
        self._sweep()
        for path in self._live():
            with _naming_damage(path):
                if _scan([path]).select(condition.any()).collect().item():
                    write_durably(path, _scan([path]).remove(condition).sink_parquet)

    def compact(self, *, finished: bool = False) -> None:
        """Join the newest small files once they are many, or at once if no more will come."""
        self._sweep()
        small: list[tuple[Path, int]] = []
        for path in self._live():
            size = path.stat().st_size
            small = [*small, (path, size)] if size < _FULL_BYTES else []
        if len(small) < (2 if finished else _CROWD):
            return
        # Leaving out files larger than all later ones together keeps rewriting logarithmic.
        while not finished and len(small) > 2 and small[0][1] > sum(size for _, size in small[1:]):
            del small[0]
        paths = [path for path, _ in small]
        write_durably(
            self._path(_span(paths[0])[0], _span(paths[-1])[1]), _scan(paths).sink_parquet
        )
        self._sweep()

    def _path(self, first: int, last: int) -> Path:
        return self.folder / f"{first:09}-{last:09}.parquet"

    def _files(self) -> list[Path]:
        paths = [path for path in self.folder.glob("*.parquet") if _NAME.fullmatch(path.name)]
        return sorted(paths, key=lambda path: (_span(path)[0], -_span(path)[1]))

    def _live(self) -> list[Path]:
        live: list[Path] = []
        for path in self._files():
            if not live or _span(path)[1] > _span(live[-1])[1]:
                live.append(path)
        return live

    def _sweep(self) -> None:
        (self.folder / _DRAFT).unlink(missing_ok=True)
        if superseded := set(self._files()) - set(self._live()):
            _sync(self.folder)
            for path in superseded:
                path.unlink()
            _sync(self.folder)


def write_durably(path: Path, write: Callable[[BinaryIO], object]) -> None:
    """Make `path` appear whole or not at all, and outlast a power cut."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(_DRAFT)
    with draft.open("wb") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    _sync(path.parent)


def _sync(folder: Path) -> None:
    """Persist a folder's entries, and its own entry in its parent."""
    for path in (folder, folder.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{path} is damaged ({cause}); restore it from a backup") from None


def _read(path: Path) -> pl.DataFrame:
    # In one go: the file may be replaced between a look at its footer and one at its rows.
    with _naming_damage(path):
        return pl.read_parquet(path.read_bytes())


def _span(path: Path) -> tuple[int, int]:
    first, last = path.stem.split("-")
    return int(first), int(last)


def _scan(paths: list[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False)
