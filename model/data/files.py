"""Opening a file as tables, whatever its format and compression."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import polars as pl

from bitrec.model.data.delimited import read_delimited
from bitrec.model.data.jsonlines import read_json_array, read_json_lines
from bitrec.model.data.names import LISTS
from bitrec.model.data.table import FLAW, LINE, NOTES, Table, Wanted
from bitrec.model.runtime.errors import UserError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_SUFFIXES = {
    ".csv",
    ".tsv",
    ".parquet",
    ".pq",
    ".jsonl",
    ".ndjson",
    ".json",
    ".inter",
    ".dat",
    ".zip",
}
_DAMAGE = (
    EOFError,
    OSError,
    NotImplementedError,  # a zip method that Python lacks
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    pl.exceptions.PolarsError,
)


def looks_like_data(path: Path) -> bool:
    """Whether a file found in a folder, rather than named, is to be read."""
    suffix = path.suffix.lower()
    return (Path(path.stem).suffix.lower() if suffix in _OPENERS else suffix) in _SUFFIXES


def is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "_")) for part in path.parts)


def read_tables(path: Path, wanted: Wanted, *, min_names: int) -> Iterator[Table]:
    """The file's one table, or one for each data file in a zip."""
    try:
        if path.suffix.lower() == ".zip":
            yield from _read_zip(path, wanted, min_names)
        else:
            with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
                yield _read(str(path), file, wanted, min_names)
    except UnicodeDecodeError:
        raise UserError(
            f'{path} is not UTF-8 text; save it as UTF-8 ("CSV UTF-8" in Excel) or convert it '
            "with iconv. A compressed file's name must end in .gz, .bz2, .xz, .zst or .zip"
        ) from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UserError(f"cannot open {path}: {error.strerror}") from None
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{path} is damaged or incomplete ({cause}); export it again") from None


def _read_zip(path: Path, wanted: Wanted, min_names: int) -> Iterator[Table]:
    with zipfile.ZipFile(path) as bundle:
        members = [
            it for it in bundle.infolist() if not (it.is_dir() or is_hidden(Path(it.filename)))
        ]
        if len(members) > 1:
            members = [it for it in members if Path(it.filename).suffix.lower() in _SUFFIXES]
        if not members or any(it.flag_bits & 1 for it in members):
            raise UserError(
                f"{path} holds no data file, or is encrypted; unpack it and name the log"
            )
        for member in sorted(members, key=lambda it: it.filename):
            with bundle.open(member) as file:
                yield _read(f"{path}/{member.filename}", file, wanted, min_names)


def _read(name: str, file: IO[bytes], wanted: Wanted, min_names: int) -> Table:
    if not file.seekable():
        file = io.BytesIO(file.read())  # a pipe
    start = file.read(1 << 12)
    file.seek(0)
    if start.startswith(b"PAR1"):
        return _read_parquet(name, file, wanted)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f'{name} looks like a workbook; save the sheet as "CSV UTF-8"')
    with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
        opening = "".join(text.read(1 << 12).split())
        text.seek(0)
        if opening.startswith(("[{", "[]")):
            return read_json_array(name, text, wanted)
        if opening.startswith("{") or {".jsonl", ".ndjson"} & set(Path(name).suffixes):
            return read_json_lines(name, text, wanted)
        return read_delimited(name, text, wanted, min_names)


def _read_parquet(name: str, file: IO[bytes], wanted: Wanted) -> Table:
    rows = pl.scan_parquet(file.read()).with_row_index(LINE, 1)
    while True:
        schema = rows.collect_schema()
        if structs := [column for column, kind in schema.items() if isinstance(kind, pl.Struct)]:
            rows = rows.unnest(structs, separator=".")
        elif lists := [
            column
            for column, kind in schema.items()
            if isinstance(kind, pl.List) and column.lower().rpartition(".")[2] in LISTS
        ]:
            rows = rows.explode(lists[0], empty_as_null=True)
        else:
            break
    columns = [column for column in schema if column != LINE and not schema[column].is_nested()]
    rows = rows.select(
        LINE, pl.lit(None, NOTES[FLAW]).alias(FLAW), pl.selectors.by_name(*filter(wanted, columns))
    )
    cells = rows.collect()
    for column in cells.select(pl.selectors.binary() | pl.selectors.duration()):
        try:
            cells = cells.with_columns(column.cast(pl.String))
        except pl.exceptions.PolarsError:
            raise UserError(
                f"{name}: the column {column.name!r} holds {column.dtype}; export it as text"
            ) from None
    return Table(name, "Parquet", columns, cells, unit="row")
