"""JSON Lines and JSON arrays, with every value as text and nested keys joined by dots.

Polars parses the blocks in which each line is a flat object with keys seen before. It stops at a
bad line and overlooks new keys, so any other block goes through the standard library's parser.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import polars as pl

from bitrec.model.data.names import LISTS
from bitrec.model.data.table import FLAW, LINE, NOTES, Table, Wanted, blocks, matches, numbered
from bitrec.model.runtime.errors import UserError

# Numbers become text as they are read, so that a long id keeps every digit.
_DECODER = json.JSONDecoder(
    parse_int=str,
    parse_float=lambda text: repr(float(text)).removesuffix(".0"),
    parse_constant=lambda _: None,
)
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-cA-C][0-9a-fA-F]{3})*"'
_NUMBER = r"-?[1-9][0-9]{0,18}|(?:0|-?[1-9][0-9]{0,14})(?:\.[0-9]{1,17})?"
_SCALAR = f"(?:{_STRING}|{_NUMBER}|null|true|false)"
_MAX_KEYS = 200  # remembered beside the wanted ones; a log may use ids as keys


def read_json_lines(name: str, text: TextIO, wanted: Wanted) -> Table:
    keys = _Keys(wanted)
    parts = [NOTES.to_frame()]
    line = 1
    for block in blocks(text):
        schema = {key: pl.String for key, use in keys.items() if use}
        if schema and matches(block, keys.flat_lines()):
            parts.append(numbered(pl.read_ndjson(block.encode(), schema=schema), line))
        else:
            lines = enumerate(block.split("\n"), line)
            parts.append(_rows(((at, _decode(it)) for at, it in lines if it.strip()), keys))
        line += block.count("\n")
    return Table(name, "JSON Lines", list(keys), pl.concat(parts, how="diagonal"))


def read_json_array(name: str, text: TextIO, wanted: Wanted) -> Table:
    try:
        records = _DECODER.decode(text.read())
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{name} is not a valid JSON array: {error}") from None
    keys = _Keys(wanted)
    rows = _rows(enumerate(records, 1), keys)
    return Table(name, "a JSON array", list(keys), rows, unit="element")


class _Keys(dict[str, bool]):
    """The keys met so far, and whether each is wanted."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted

    def __missing__(self, key: str) -> bool:
        key.encode()  # refuses half a surrogate pair
        use = self.wanted(key)
        if use or len(self) < _MAX_KEYS:
            self[key] = use
        return use

    def flat_lines(self) -> str:
        names = "|".join(pl.escape_regex(json.dumps(key, ensure_ascii=False)) for key in self)
        pair = f" *(?:{names}) *: *{_SCALAR} *"
        return rf"\A(?:\{{{pair}(?:,{pair})*\}}\n)*\z"


def _decode(line: str) -> Any:
    try:
        return _DECODER.decode(line.rstrip(", "))
    except (ValueError, RecursionError):
        return None


def _rows(records: Iterable[tuple[int, Any]], keys: _Keys) -> pl.DataFrame:
    rows: list[dict[str, Any]] = []
    for line, record in records:
        try:
            if isinstance(record, dict):
                rows += [{LINE: line, **row} for row in _flatten(record, "", keys)]
            else:
                rows.append({LINE: line, FLAW: "not one whole JSON object"})
        except (UnicodeEncodeError, RecursionError):
            rows.append({LINE: line, FLAW: "JSON that is not valid Unicode, or is nested too deep"})
    return pl.DataFrame(rows, {**NOTES, **{key: pl.String for key, use in keys.items() if use}})


def _flatten(record: dict[str, Any], prefix: str, keys: _Keys) -> Iterator[dict[str, str]]:
    """The wanted values of an object: one row, or one for each element of its list of events."""
    row: dict[str, str] = {}
    children: list[dict[str, str]] = []
    for key, value in record.items():
        if isinstance(value, dict):
            nested = list(_flatten(value, f"{prefix}{key}.", keys))
            if len(nested) == 1:
                row |= nested[0]
            else:
                children += nested
        elif isinstance(value, list) and key.lower() in LISTS:
            children += [child for it in value for child in _flatten({key: it}, prefix, keys)]
        elif keys[prefix + key] and isinstance(value, str | bool):
            row[prefix + key] = value if isinstance(value, str) else json.dumps(value)
            row[prefix + key].encode()  # refuses half a surrogate pair
    return (row | child for child in children or [{}])
