"""Which column plays which role: from `--columns` first, then from the tables of names."""

import shlex
from collections.abc import Collection, Iterable

import polars as pl

from bitrec.model.data.names import EVENT_NAMES, Names, bare
from bitrec.model.data.table import Table
from bitrec.model.data.times import read_times
from bitrec.model.runtime.behaviors import kind_of
from bitrec.model.runtime.errors import UserError

_ROLES = [role for role in EVENT_NAMES if role not in ("visitor", "session")]
_ALIASES = {"behaviour": "behavior", "time": "timestamp", "": "-", "_": "-"}
_NEEDED = {
    "user": ("user", "visitor", "session"),
    "item": ("item",),
    "timestamp": ("timestamp", "date"),
}


def known_names(names: Names) -> set[str]:
    return {name for ranks in names.values() for rank in ranks for name in rank.split()}


def candidates(columns: Iterable[str], ranks: tuple[str, ...]) -> list[str]:
    """The columns of the best rank that has any."""
    names = {column: bare(column) for column in columns}
    found = ([column for column in names if names[column] in rank.split()] for rank in ranks)
    return next(filter(None, found), [])


def listing(columns: Collection[str]) -> str:
    shown = ", ".join(repr(column[:40]) for column in list(columns)[:30])
    return shown + (", ..." if len(columns) > 30 else "")


class EventColumns:
    """`--columns`: either role=NAME pairs, or the roles in order for files with no header."""

    def __init__(self, option: str | None) -> None:
        entries = [entry.partition("=") for entry in option.split(",")] if option else []
        roles = [_ALIASES.get(role := entry[0].strip().lower(), role) for entry in entries]
        for role in roles:
            if role not in (*_ROLES, "-"):
                raise UserError(f"--columns: {role!r} is not a role; use {', '.join(_ROLES)} or -")
            if role != "-" and roles.count(role) > 1:
                raise UserError(f"--columns: {role} is given twice; keep one")
        if len({equals for _, equals, _ in entries}) > 1:
            raise UserError("--columns: give either role=NAME pairs or a list of roles, not both")
        self._count = len(entries) if entries and not entries[0][1] else None
        self._given = {
            role: name.strip() if equals else str(at + 1)
            for at, (role, (_, equals, name)) in enumerate(zip(roles, entries, strict=True))
            if role != "-"
        }
        self._unused = {name for name in self._given.values() if name}
        self._known = known_names(EVENT_NAMES) | {
            bare(name) for name in self._unused if not name.isdecimal()
        }

    def wanted(self, column: str) -> bool:
        return bare(column) in self._known

    def assign(self, table: Table) -> dict[str, str]:
        """Role to column, for the roles that this table has."""
        if self._count and not table.headed and self._count != len(table.columns):
            raise UserError(
                f"--columns lists {self._count} roles but {table.name} has {len(table.columns)} "
                "columns; give each a role, or - to leave it out"
            )
        roles: dict[str, str] = {}
        for role, name in self._given.items():
            found = [it for it in table.columns if it == name]
            found = found or [it for it in table.columns if name and bare(it) == bare(name)]
            if found and found[0] in table.rows.columns:
                roles[role] = found[0]
                self._unused.discard(name)
        settled = {*roles, *(role for role, name in self._given.items() if not name)}
        # A column that the user chose has no stand-ins.
        settled |= {it for role in settled & {"user"} for it in _NEEDED[role]}
        free = [column for column in table.columns if column not in roles.values()]
        for role, ranks in EVENT_NAMES.items():
            found = [] if role in settled else candidates(free, ranks)
            if len(found) > 1 and not (role == "date" and "timestamp" in roles):
                flag = "user" if role in _NEEDED["user"] else role
                raise UserError(
                    f"{table.name}: {listing(found)} could each be the {flag}; "
                    f"choose with --columns {shlex.quote(f'{flag}={found[0]}')}"
                )
            if found:
                roles[role] = found[0]
        if missing := [role for role, any_of in _NEEDED.items() if not roles.keys() & any_of]:
            raise UserError(_ask_for(missing, table))
        return roles

    def check_used(self) -> None:
        """Refuse an option that changed nothing, as it would otherwise seem to have."""
        if self._unused and self._count:
            raise UserError(
                "--columns: a list of roles is for files with no header, and these have one; "
                "use pairs, as in --columns user=NAME,item=NAME"
            )
        if self._unused:
            raise UserError(f"--columns: no file has a column {listing(sorted(self._unused))}")


def _ask_for(missing: list[str], table: Table) -> str:
    if table.headed:
        return (
            f"{table.name}: found no {' or '.join(missing)} among the columns "
            f"{listing(table.columns)}; say which with --columns "
            + ",".join(f"{role}=NAME" for role in missing)
        )
    sample = table.rows.select(table.columns).head(100).fill_null("")
    first, roles = sample.row(0), _guess(sample)
    problem = f"{table.name} has no header with names that bitrec knows: it starts {listing(first)}"
    if not set(_NEEDED) <= set(roles):
        return (
            f"{problem}. A log needs a user, an item and a time, between commas, tabs, semicolons "
            "or bars; say which they are, as in --columns user,item,timestamp"
        )
    option = ",".join(roles)
    if not any(character.isdigit() for character in first[roles.index("timestamp")]):
        pairs = zip(roles, first, strict=True)
        option = ",".join(f"{role}={name}" for role, name in pairs if role != "-")
    return f"{problem}. If this guess is right, add --columns {shlex.quote(option)}"


def _guess(sample: pl.DataFrame) -> list[str]:
    """Times and behaviours show in the values. The rest usually come in this order."""
    rest = iter(["user", "item", "category"])
    roles: list[str] = []
    for column in sample:
        times = read_times(column, "day-first").fill_null(read_times(column, "month-first"))
        if "timestamp" not in roles and times.count() >= len(column) / 2:
            roles.append("timestamp")
        elif "behavior" not in roles and sum(map(bool, map(kind_of, column))) >= len(column) / 2:
            roles.append("behavior")
        elif column.tail(-1).str.contains(r"^\d(\.\d+)?$").all() and len(roles) == 2:
            roles.append("-")  # a rating, after the user and the item
        else:
            roles.append(next(rest, "-"))
    return roles
