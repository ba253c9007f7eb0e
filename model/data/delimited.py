"""CSV and its kin, with every cell as text and every row's line number.

Polars parses the blocks in which each line is one regular row. It can neither name a bad line nor
go on after one, so any other block goes through the standard library's reader.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TextIO

import polars as pl

from bitrec.model.data.table import FLAW, LINE, NOTES, Table, Wanted, blocks, matches, numbered

_SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_HEAD = 50  # lines in which the header is looked for
_MAX_LINE = 1 << 16  # of those lines; the csv module refuses a longer cell than twice this


class _Shape(NamedTuple):
    separator: str
    header: list[str]
    headed: bool
    skip: int  # lines above the first row


def read_delimited(name: str, text: TextIO, wanted: Wanted, min_names: int) -> Table:
    """The header is the line with the most wanted names, if it has `min_names` of them."""
    shape = _find_shape([text.readline(_MAX_LINE) for _ in range(_HEAD)], wanted, min_names)
    text.seek(0)
    for _ in range(shape.skip):
        text.readline()
    columns = _distinct(shape.header)
    kept = {at: column for at, column in enumerate(columns) if not shape.headed or wanted(column)}
    schema = {**NOTES, **dict.fromkeys(kept.values(), pl.String())}
    parts = [pl.DataFrame(schema=schema)]
    line = shape.skip + 1
    for block in blocks(text):
        if (rows := _parse_regular(block, shape, kept)) is not None:
            rows = numbered(rows, line)
            line += rows.height
        else:
            lines = io.StringIO(block).readlines()
            cells = [
                (line + at, flaw, *(row[i].strip() if i < len(row) else None for i in kept))
                for at, flaw, row in _split(lines, text, shape)
            ]
            rows = pl.DataFrame(cells, schema, orient="row")
            line += len(lines)
        parts.append(rows.select(LINE, FLAW, pl.exclude(LINE, FLAW)))
    kind = f"text with {_SEPARATORS[shape.separator]}"
    if shape.skip > 1:
        kind += f", from line {shape.skip + 1}"
    return Table(name, kind, columns, pl.concat(parts), shape.headed)


def _find_shape(head: list[str], wanted: Wanted, min_names: int) -> _Shape:
    split = {
        separator: [
            [
                cell.strip()
                for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            ]
            for line in head
        ]
        for separator in _SEPARATORS
    }
    headers = [
        _Shape(separator, cells, True, at + 1)
        for separator, rows in split.items()
        for at, cells in enumerate(rows)
    ]
    best = max(headers, key=lambda it: (len(set(filter(wanted, it.header))), len(it.header) > 1))
    if sum(map(wanted, best.header)) >= min_names:
        return best
    widths = Counter(
        (separator, len(cells))
        for separator, rows in split.items()
        for cells in rows
        if len(cells) > 1
    )
    separator, width = max(widths, key=lambda it: (widths[it], it[1]), default=(",", 1))
    return _Shape(separator, [str(at + 1) for at in range(width)], False, 0)


def _distinct(header: list[str]) -> list[str]:
    """Mark repeated names with a suffix that name matching ignores, so that they are ambiguous."""
    return [name + "*" * header[:at].count(name) for at, name in enumerate(header)]


def _parse_regular(block: str, shape: _Shape, kept: dict[int, str]) -> pl.DataFrame | None:
    """None unless each line is a full row, properly quoted, and neither blank nor the header."""
    between = rf"\x{ord(shape.separator):02x}"
    cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{between}]*)'
    if not matches(block, rf"\A(?:{cell}(?:{between}{cell}){{{len(shape.header) - 1}}}\n)*\z"):
        return None
    rows = (
        pl.scan_csv(
            b"\n" + block.encode(),  # no block may start with what looks like a zlib signature
            skip_lines=1,
            has_header=False,
            separator=shape.separator,
            schema={str(at): pl.String for at in range(len(shape.header))},
        )
        .select(pl.nth(at).str.strip_chars().alias(name) for at, name in kept.items())
        .collect()
    )
    empty = (rows[name].fill_null("").is_in(["", shape.header[at]]) for at, name in kept.items())
    return None if pl.select(pl.all_horizontal(empty).any()).item() else rows


def _split(
    lines: list[str], more: TextIO, shape: _Shape
) -> Iterator[tuple[int, str | None, list[str]]]:
    """Each row's index in `lines`, flaw and cells. A last row that runs on extends `lines`."""

    def feed(at: int) -> Iterator[str]:
        yield from map(lines.__getitem__, range(at, len(lines)))
        for line in iter(more.readline, ""):
            lines.append(line)
            yield line

    width, at = len(shape.header), 0
    while at < len(lines):
        start = at
        reader = csv.reader(feed(at), delimiter=shape.separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if "".join(cells[width:]).strip():
                    yield at, "more cells than there are columns; quote text with separators", []
                elif len(cells) < width and not lines[at].endswith("\n") and lines[at].strip():
                    yield at, "the file ends in the middle of this row", []
                elif len(cells) == 1 < width and cells[0].strip():
                    yield at, "a line of text, not a row", []
                elif "".join(cells).strip() and not (shape.headed and cells == shape.header):
                    yield at, None, cells
                if (at := start + reader.line_num) == len(lines):
                    break
        except csv.Error:
            # Only this line is lost, not those that its open quote would swallow.
            yield at, 'a quote (") is unclosed or misplaced, or a cell is over 128 KB', []
            at += 1
