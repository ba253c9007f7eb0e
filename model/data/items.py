"""Reading item files: the same formats as logs, with the fields of `PUT /items`."""

from collections.abc import Callable
from pathlib import Path
from typing import cast

import polars as pl

from bitrec.model.data.cells import Sieve, as_text
from bitrec.model.data.columns import candidates, known_names, listing
from bitrec.model.data.files import read_tables
from bitrec.model.data.names import AVAILABLE, ITEM_NAMES, bare
from bitrec.model.data.table import Table
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.requests import MAX_TEXT, ItemUpdate

_KNOWN = known_names(ITEM_NAMES)


def read_items(
    path: str | Path, *, skip_bad_rows: bool = False, report: Callable[[str], object] | None = None
) -> dict[str, ItemUpdate]:
    """Each item's fields. Empty ones are omitted, and of an item's rows the later ones win.

    `report` is told what was understood and which rows were skipped. With nobody to tell, one
    unusable row is an error.
    """
    items: dict[str, ItemUpdate] = {}
    for table in read_tables(Path(path), lambda column: bare(column) in _KNOWN, min_names=1):
        if table.rows.is_empty():
            continue
        roles, sieve = _assign(table), Sieve(table)
        rows = _fields(sieve, roles)
        sieve.stop_if_many(skip_bad_rows=skip_bad_rows)
        if report:
            said = ", ".join(f"{role} = {column!r}" for role, column in roles.items())
            report(f"{table.name}: {table.format}; {said}; {rows['item'].n_unique():,} items")
            for line in sieve.lines:
                report(f"{table.name}: {line}")
        elif sieve.lines and not skip_bad_rows:
            raise UserError(f"{table.name}: {'; '.join(sieve.lines)}")
        fields = rows.columns[1:]
        for item, *values in rows.iter_rows():
            given = {name: it for name, it in zip(fields, values, strict=True) if it is not None}
            items.setdefault(item, {}).update(cast(ItemUpdate, given))
    if not items:
        raise UserError(f"no items in {path}")
    return items


def _assign(table: Table) -> dict[str, str]:
    roles = {}
    for role, ranks in ITEM_NAMES.items():
        found = candidates(table.columns, ranks)
        if len(found) > 1:
            raise UserError(
                f"{table.name}: {listing(found)} could each be the {role}; "
                f"leave one, and call it {role!r}"
            )
        if found:
            roles[role] = found[0]
    if "item" not in roles:
        seen = (
            table.columns
            if table.headed
            else [it or "" for it in table.rows.select(table.columns).row(0)]
        )
        raise UserError(
            f"{table.name}: found no item column among {listing(seen)}; "
            f"give it a header with any of {', '.join(ITEM_NAMES)}"
        )
    return roles


def _fields(sieve: Sieve, roles: dict[str, str]) -> pl.DataFrame:
    fields = {role: as_text(sieve.table.rows[column]) for role, column in roles.items()}
    sieve.reject(fields["item"].is_null(), "no item")
    for role, cells in fields.items():
        if role in ("item", "category"):
            sieve.check_id(cells, role)
        else:
            sieve.reject(cells.str.len_chars() > MAX_TEXT, f"{role} over {MAX_TEXT} characters")
    if (text := fields.get("available")) is not None:
        words = text.str.to_lowercase().str.replace_all(r"[\s_-]", "")
        flags = words.replace_strict(AVAILABLE, default=None, return_dtype=pl.Boolean)
        stock = text.set(~text.str.contains(r"^[0-9]+([.,]0+)?$"), None).str.contains("[1-9]")
        fields["available"] = flags = flags.fill_null(stock)
        reason = "available is not yes, no, true, false or a count"
        sieve.reject(flags.is_null() & text.is_not_null(), reason, text)
    return pl.DataFrame(fields).filter(sieve.keep)
