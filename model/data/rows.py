"""From one table of a log to its events."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from bitrec.model.data.cells import Sieve, as_text
from bitrec.model.data.names import LAYOUTS, Layout, bare
from bitrec.model.data.table import LINE, Table
from bitrec.model.data.times import AmbiguousDate, read_times
from bitrec.model.runtime.behaviors import normalize
from bitrec.model.runtime.errors import UserError

_CLOCK = r"^\d{1,2}:\d\d"


class Renaming(NamedTuple):
    """`--behaviors`: OLD=NEW renames, OLD= leaves out, and a lone name is for logs with none."""

    names: Mapping[str, str]
    default: str = "view"

    @classmethod
    def parse(cls, option: str | None) -> "Renaming":
        entries = [entry.partition("=") for entry in option.split(",")] if option else []
        lone = [normalize(old) for old, equals, _ in entries if not equals]
        if len(lone) > 1 or not all(normalize(old) for old, _, _ in entries):
            raise UserError("--behaviors takes OLD=NEW pairs, as in --behaviors 1=view,2=purchase")
        names = {normalize(old): normalize(new) for old, equals, new in entries if equals}
        return cls(names, *lone)

    def apply(self, column: pl.Series, codes: Mapping[str, str] | None = None) -> pl.Series:
        """The stored spelling of each name, or "" where it is to be left out."""
        codes = codes or {}
        old = column.drop_nulls().unique()
        new = []
        for name in map(normalize, old):
            meant = codes.get(name, name)
            new.append(self.names.get(name, self.names.get(meant, meant)))
        return column.replace_strict(old, pl.Series(new, dtype=pl.String), return_dtype=pl.String)


class Reading(NamedTuple):
    events: pl.DataFrame  # user, item, behavior, time, and the optional columns that the file has
    understood: str
    sieve: Sieve


def read_events(
    table: Table, roles: Mapping[str, str], renaming: Renaming, time_format: str | None
) -> Reading:
    names = set(map(bare, table.columns))
    layout = next((it for it in LAYOUTS if it.signature <= names), Layout("", frozenset()))
    sieve = Sieve(table)
    text = {
        role: as_text(table.rows[column])
        for role, column in roles.items()
        if role not in ("timestamp", "date", "visitor", "session")
    }
    said = {role: _quote(column, table) for role, column in roles.items()}

    if "behavior" in text:
        text["behavior"] = renaming.apply(text["behavior"], layout.behaviors)
        sieve.leave_out(text["behavior"] == "", "behaviors dropped by --behaviors")
    else:
        text["behavior"] = pl.repeat(renaming.default, table.rows.height, eager=True)
        said["behavior"] = f"{renaming.default} for all (see --behaviors and --columns)"
    if layout.site_events:
        sieve.leave_out(text["item"].is_null(), "events about no item")
    if (ids := text.get("id")) is not None:
        # The items of one basket share their row's id, and are no duplicates of each other.
        lines = table.rows[LINE]
        text["id"] = ids.set((lines == lines.shift()) & (ids == ids.shift()), None)

    text["user"], said["user"] = _users(table, roles, text.get("user"))
    for role in ("user", "item", "behavior"):
        sieve.reject(text[role].is_null(), f"no {role}")
    for role, column in text.items():
        sieve.check_id(column, role)
    times, said["timestamp"] = _times(sieve, roles, time_format)

    order = [role for role in ("user", "item", "behavior", "timestamp", *text) if role in said]
    understood = ", ".join(f"{role} = {said[role]}" for role in dict.fromkeys(order))
    kind = f"{table.format} from {layout.name}" if layout.name else table.format
    events = pl.DataFrame({**text, "time": times}).filter(sieve.keep)
    return Reading(events, f"{kind}; {understood}", sieve)


def _quote(column: str, table: Table) -> str:
    return repr(column) if table.headed else f"column {column}"


def _users(
    table: Table, roles: Mapping[str, str], users: pl.Series | None
) -> tuple[pl.Series, str]:
    """Where a row has no user, its visitor or its session stands in."""
    said = [_quote(roles["user"], table)] if users is not None and users.count() else []
    if users is None:
        users = pl.repeat(None, table.rows.height, dtype=pl.String, eager=True)
    for role in ("visitor", "session"):
        if role in roles and users.has_nulls():
            others = as_text(table.rows[roles[role]])
            # Sessions and users are often both numbered from 1.
            prefix = "session:" if role == "session" and said else ""
            if prefix:
                users = _fill_from_logins(users, others)
            users = users.fill_null(prefix + others)
            said.append(repr(roles[role]) + (f" as {prefix}ID" if prefix else ""))
    return users, ", or else ".join(said)


def _fill_from_logins(users: pl.Series, sessions: pl.Series) -> pl.Series:
    """A session in which exactly one user logs in is that user's throughout."""
    pairs = pl.DataFrame({"session": sessions, "user": users}).drop_nulls().unique()
    pairs = pairs.filter(pl.col("session").is_unique())
    owners = sessions.to_frame("session").join(pairs, "session", "left", maintain_order="left")
    return users.fill_null(owners["user"])


def _times(sieve: Sieve, roles: Mapping[str, str], option: str | None) -> tuple[pl.Series, str]:
    rows = sieve.table.rows
    column = roles.get("timestamp") or roles["date"]
    cells, said = rows[column], _quote(column, sieve.table)
    # Polars cannot print a Datetime that is far out of range, as one in the wrong unit is.
    shown = cells.to_physical() if cells.dtype == pl.Datetime else cells
    if "date" in roles and shown.drop_nulls().head(10).cast(pl.String).str.contains(_CLOCK).any():
        shown = cells = rows[roles["date"]].cast(pl.String) + " " + cells.cast(pl.String)
        said = f"{_quote(roles['date'], sieve.table)} and {said}"
    try:
        times = read_times(cells, option)
    except AmbiguousDate as error:
        raise UserError(
            f"{sieve.table.name}, {sieve.place(error.index, cells)}: the order of day, month and "
            "year is ambiguous; add --time-format day-first, month-first or year-first"
        ) from None
    if times.has_nulls():
        unread, text = times.is_null(), shown.cast(pl.String).fill_null("")
        sieve.reject(unread & (text == ""), "no timestamp")
        reason = "timestamp like a spreadsheet's serial date; if so, add --time-format excel"
        sieve.reject(unread & text.str.contains(r"^[345][0-9]{4}([.,][0-9]+)?$"), reason, text)
        reason = "timestamp unreadable (see --time-format), before 1990 or in the future"
        sieve.reject(unread, reason, text)
    return times, said
