"""The service's archive: every accepted event, merge and erasure, as Parquet files.

    archive.json          the format's version
    2027-01-02/*.parquet  events, by the day (UTC) on which Redis took them
    merges/*.parquet      visitors who logged in
    erasures/*.parquet    digests of erased users, with the time of erasure

Every write is durable on return and safe to repeat, so an archiver keeps no state of its own:
it writes what a stream holds, and only then trims the stream.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import polars as pl
from filelock import FileLock

from bitrec.model.data import people
from bitrec.model.data.digest import user_digest
from bitrec.model.data.parts import Parts, write_durably
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import Event

VERSION = 1
MARKER = "archive.json"
_HEADER = {"format": "bitrec-archive", "version": VERSION}
_DAYS = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
_EVENTS = pl.Schema(
    {
        "user": pl.String(),
        "item": pl.String(),
        "behavior": pl.String(),
        "timestamp": pl.Datetime("us", "UTC"),
        "timed": pl.Boolean(),
        "id": pl.String(),
        "recommendation_id": pl.String(),
        "user_digest": pl.String(),
        "shard": pl.Int32(),
        "entry_ms": pl.Int64(),
        "entry_seq": pl.Int64(),
    }
)
_ENTRY = ["shard", "entry_ms", "entry_seq"]
_TIME = pl.col("timestamp").dt.epoch("us")
# A client's clock may run ahead, and must not carry its events past an erasure or a merge.
_SEEN = pl.min_horizontal(_TIME, pl.col("entry_ms") * 1_000 + 999)


class Record(NamedTuple):
    """An event and the entry of a Redis Stream that carried it."""

    shard: int
    entry: str  # such as "1798914000000-0"
    event: Event


class Archive:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._merges = Parts(self.folder / "merges", people.MERGES)
        self._erasures = Parts(self.folder / "erasures", people.ERASURES)
        self._check()

    def append(self, records: Sequence[Record]) -> int:
        """Add the events of new entries, except erased users', and return how many.

        An entry's events must all come in one call.
        """
        rows = pl.DataFrame(
            [
                (*event, user_digest(event.user), shard, *map(int, entry.split("-")))
                for shard, entry, event in records
            ],
            {**_EVENTS, "timestamp": pl.Int64},
            orient="row",
        ).cast(_EVENTS)
        written = 0
        with self._writing():
            rows = rows.filter(people.erasure_time(self._erasures.read()) < _SEEN)
            for (day,), batch in rows.group_by(
                pl.from_epoch("entry_ms", "ms").dt.date().alias("day")
            ):
                parts = Parts(self.folder / str(day), _EVENTS)
                held = parts.find(pl.col("entry_ms") >= batch["entry_ms"].min())
                new = batch.join(held, _ENTRY, "anti", maintain_order="left")
                parts.add(new)
                written += new.height
        return written

    def merge(self, merges: Sequence[people.Merge]) -> None:
        """Record that visitors logged in. Readers move their events; the files stay as written."""
        rows = people.merge_table(merges)
        with self._writing():
            self._merges.add(rows)
            # Shards are drained in any order, so an erasure can get here before an earlier merge.
            erasures = self._erasures.read()
            erased = pl.max_horizontal(
                people.erasure_time(erasures), people.erasure_time(erasures, "visitor_digest")
            )
            if not rows.filter(pl.col("time") <= erased).is_empty():
                self._erase({})

    def erase(self, erasures: Mapping[str, int]) -> None:
        """Remove users, given as digest to time of erasure, and the visitors merged into them."""
        if erasures:
            with self._writing():
                self._erase(erasures)

    def compact(self) -> None:
        """Join small files. Cheap when there are few."""
        with self._writing():
            days = self._days()
            for parts in days[:-2]:
                parts.compact(finished=True)
            for parts in (*days[-2:], self._merges, self._erasures):
                parts.compact()

    def events(self, day: str = _DAYS) -> pl.DataFrame:
        """The events of one day's folder or of all, before merges, in the order written."""
        columns = [*Event._fields[:3], _TIME.alias("time"), *Event._fields[4:], _SEEN.alias("seen")]
        tables = (parts.read().select(columns) for parts in self._days(day))
        return pl.concat([_EVENTS.to_frame().select(columns), *tables])

    def merges(self) -> pl.DataFrame:
        return self._merges.read()

    def erasures(self) -> pl.DataFrame:
        return self._erasures.read()

    def _days(self, pattern: str = _DAYS) -> list[Parts]:
        folders = sorted(self.folder.glob(pattern))
        return [Parts(folder, _EVENTS) for folder in folders if folder.match(_DAYS)]

    def _erase(self, new: Mapping[str, int]) -> None:
        known = self._erasures.read()
        erasures = people.with_visitors(
            pl.concat([known, people.erasure_table(new)]), self._merges.read()
        )
        # Recorded first, so that readers drop these events even if the rewriting is cut short.
        self._erasures.add(erasures.join(known, erasures.columns, "anti"))
        for parts in self._days():
            parts.delete(people.erasure_time(erasures) >= _SEEN)
        self._merges.delete(pl.col("time") <= people.erasure_time(erasures, "visitor_digest"))

    def _check(self) -> None:
        # Listed before the marker is looked for, since another archiver may be creating both.
        names = {path.name for path in self.folder.glob("[!.]*")} - {"lost+found"}
        marker = self.folder / MARKER
        if not marker.exists():
            if names or self.folder.is_file():
                raise UserError(f"{self.folder} is not an archive; give --archive a new folder")
            return
        try:
            header = json.loads(marker.read_bytes())
        except ValueError:
            raise UserError(f"{marker} is damaged; restore it from a backup") from None
        if header != _HEADER:
            raise UserError(f"{marker} is not of archive version {VERSION}; upgrade bitrec")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            if not (marker := self.folder / MARKER).exists():
                write_durably(marker, lambda file: file.write(json.dumps(_HEADER).encode()))
            yield
