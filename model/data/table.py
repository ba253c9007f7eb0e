"""A file's rows, as every format hands them on."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TextIO

import polars as pl

# Added beside a file's own columns, under names that no file has.
LINE = "\0line"  # where the row starts, from 1
FLAW = "\0flaw"  # why the row could not be split into cells; null if it could
NOTES = pl.Schema({LINE: pl.UInt32(), FLAW: pl.Categorical()})

# Whether a column of this name is of any use. The others are never loaded.
Wanted = Callable[[str], bool]

_BLOCK = 4 << 20


class Table(NamedTuple):
    name: str
    format: str
    columns: list[str]  # all of the file's, wanted or not
    rows: pl.DataFrame
    headed: bool = True  # False: the columns are called "1", "2", ...
    unit: str = "line"


def blocks(text: TextIO) -> Iterator[str]:
    """Whole lines, a few megabytes at a time. The first blocks are small, to learn from."""
    size = 1 << 12
    while block := text.read(size):
        yield block if block.endswith("\n") else block + text.readline()
        size = min(4 * size, _BLOCK)


def matches(block: str, pattern: str) -> bool:
    """A regular expression search in linear time."""
    return bool(pl.Series([block]).str.contains(pattern).item())


def numbered(rows: pl.DataFrame, first: int) -> pl.DataFrame:
    """Sound rows from consecutive lines."""
    return rows.with_row_index(LINE, first).with_columns(pl.lit(None, NOTES[FLAW]).alias(FLAW))
