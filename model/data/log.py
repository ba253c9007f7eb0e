"""Reading logs: any mix of files and archives becomes one table of events.

sources -> files (a table each) -> columns (roles) -> rows (events) -> people -> duplicates
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import polars as pl

from bitrec.model.data import people
from bitrec.model.data.archive import MARKER, Archive
from bitrec.model.data.columns import EventColumns, listing
from bitrec.model.data.duplicates import drop_duplicates
from bitrec.model.data.files import read_tables
from bitrec.model.data.rows import Renaming, read_events
from bitrec.model.data.sources import Sources, find_sources
from bitrec.model.data.times import check_time_format
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import DAY, format_time

_OPTIONAL = ("category", "id", "recommendation_id")
_MAX_NOTES = 40


@dataclass(frozen=True)
class Log:
    # user, item, behavior, time (microseconds, UTC), category, id, recommendation_id.
    # Sorted by time, in input order where times tie, and without duplicates.
    events: pl.DataFrame
    behaviors: dict[str, int]  # duplicates included, commonest first
    skipped: int
    erased: int
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        rows, times = sum(self.behaviors.values()), self.events["time"]
        return {
            "rows": rows,
            "duplicates": rows - self.events.height,
            "skipped": self.skipped,
            "erased": self.erased,
            "users": self.events["user"].n_unique(),
            "items": self.events["item"].n_unique(),
            "behaviors": self.behaviors,
            "start": format_time(times[0]),
            "end": format_time(times[-1]),
        }

    def describe(self) -> str:
        """What was understood, for a person to check."""
        names = [f"{name[:40]!r} {count:,}" for name, count in self.behaviors.items()]
        lines = [
            *self.notes,
            "events: {rows:,}, from {start} to {end}\n"
            "users: {users:,}, items: {items:,}, duplicates: {duplicates:,}, "
            "rows skipped: {skipped:,}".format_map(self.summary())
            + (f", erased users' events: {self.erased:,}" if self.erased else ""),
            "behaviors: " + ", ".join(names[:20]) + (", ..." if names[20:] else ""),
        ]
        if all(name.isdecimal() for name in self.behaviors):
            lines.append("The behaviors are codes; name them, as in --behaviors 1=view,2=purchase")
        if (self.events["time"] % DAY == 0).all():
            lines.append("There are dates but no times, so a day's events keep the file's order")
        return "\n".join(lines)


def read_log(
    sources: Sequence[str | Path],
    *,
    columns: str | None = None,
    behaviors: str | None = None,
    time_format: str | None = None,
    skip_bad_rows: bool = False,
    archive: str | Path | None = None,
    erased: Mapping[str, int] | None = None,
) -> Log:
    """Read files, folders, globs and archives. The options are those of `bitrec inspect`.

    The merges and erasures of each archive among the sources, and of `archive` if it exists, apply
    to all sources. So does `erased`, which maps a `user_digest` to the time of its erasure.
    """
    check_time_format(time_format)
    found = find_sources(sources)
    reader = _Reader(EventColumns(columns), Renaming.parse(behaviors), time_format, skip_bad_rows)
    events = reader.read(found)
    read = events.height

    folders = set(found.archives)
    if archive is not None and (Path(archive) / MARKER).exists():
        folders.add(Path(archive).resolve())
    events = _settle_users(events, [Archive(folder) for folder in sorted(folders)], erased or {})
    if events.is_empty():
        why = ["all of them are erased users'"] if read else reader.notes()
        raise UserError("\n  ".join(["found no events; name a log that has some", *why]))

    counts = events["behavior"].value_counts().sort("count", "behavior", descending=[True, False])
    dropped = read - events.height
    if not events["time"].is_sorted():
        events = events.sort("time", maintain_order=True)
    events = drop_duplicates(events)
    optional = (
        name if name in events else pl.lit(None, pl.String).alias(name) for name in _OPTIONAL
    )
    return Log(
        events.select("user", "item", "behavior", "time", *optional),
        cast(dict[str, int], dict(counts.iter_rows())),
        reader.skipped,
        dropped,
        reader.notes(),
    )


class _Reader:
    """Reads each source, and keeps account of what it made of them."""

    def __init__(
        self, columns: EventColumns, renaming: Renaming, time_format: str | None, skip: bool
    ) -> None:
        self.columns, self.renaming = columns, renaming
        self.time_format, self.skip_bad_rows = time_format, skip
        self.skipped = 0
        self._understood: dict[str, list[str]] = {}
        self._problems: list[str] = []

    def read(self, sources: Sources) -> pl.DataFrame:
        required = {"user": pl.String, "item": pl.String, "behavior": pl.String, "time": pl.Int64}
        parts = [pl.DataFrame(schema=required)]
        for path in sources.files:
            parts += self._file(path)
        for folder, days in sources.archives.items():
            parts += [self._archive(folder, day) for day in ({"*"} & days or sorted(days))]
        self.columns.check_used()
        if sources.passed_over:
            names = listing([path.name for path in sources.passed_over])
            self._problems.append(f"passed over, as not named like logs: {names}")
        return pl.concat(parts, how="diagonal")

    def notes(self) -> list[str]:
        notes = [
            f"{names[0]}{f' and {len(names) - 1:,} more' if names[1:] else ''}: {understood}"
            for understood, names in self._understood.items()
        ] + self._problems
        more = [f"... and {len(notes) - _MAX_NOTES:,} more"] if notes[_MAX_NOTES:] else []
        return notes[:_MAX_NOTES] + more

    def _file(self, path: Path) -> list[pl.DataFrame]:
        parts = []
        for table in read_tables(path, self.columns.wanted, min_names=2):
            if table.rows.is_empty():
                self._understood.setdefault("no rows", []).append(table.name)
                continue
            roles = self.columns.assign(table)
            events, understood, sieve = read_events(table, roles, self.renaming, self.time_format)
            sieve.stop_if_many(skip_bad_rows=self.skip_bad_rows)
            self.skipped += sieve.skipped
            self._understood.setdefault(understood, []).append(table.name)
            self._problems += [f"{table.name}: {line}" for line in sieve.lines]
            parts.append(events)
        return parts

    def _archive(self, folder: Path, day: str) -> pl.DataFrame:
        events = Archive(folder).events(day)
        self._understood.setdefault("the service's archive", []).append(str(folder))
        kept = events.with_columns(self.renaming.apply(events["behavior"])).filter(
            pl.col("behavior") != ""
        )
        self.skipped += events.height - kept.height
        return kept


def _settle_users(
    events: pl.DataFrame, archives: list[Archive], erased: Mapping[str, int]
) -> pl.DataFrame:
    merges = pl.concat([people.merge_table([]), *(archive.merges() for archive in archives)])
    # Read last: an erasure is recorded before the events and the merges that it removes go.
    erasures = pl.concat(
        [people.erasure_table(erased), *(archive.erasures() for archive in archives)]
    )
    events = events.with_columns(seen=pl.coalesce("seen", "time") if "seen" in events else "time")
    events = people.drop_erased(events, people.with_visitors(erasures, merges))
    return people.apply_merges(events, merges).drop("seen")
