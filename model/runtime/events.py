"""Events, histories and their clock: whole microseconds since 1970, in UTC."""

import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from bitrec.model.runtime.errors import UserError

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

MAX_ID_BYTES = 256
EARLIEST = 631_152_000 * SECOND  # 1990-01-01
MAX_AHEAD = 5 * MINUTE
# An epoch number below a bound is in that bound's unit. Since 1990, the ranges do not overlap.
EPOCH_UNITS = ((10**11, SECOND), (10**14, 1_000), (10**17, 1))

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


class Event(NamedTuple):
    """One thing that a user did."""

    user: str
    item: str
    behavior: str
    time: int
    timed: bool = True  # False where the service filled the time in, so it marks no duplicate
    id: str | None = None
    recommendation_id: str | None = None


class History(NamedTuple):
    """One user's events as three columns, oldest first."""

    items: list[str]
    behaviors: list[str]
    times: list[int]

    @classmethod
    def empty(cls) -> "History":
        return cls([], [], [])

    @classmethod
    def of(cls, events: Iterable[Mapping[str, Any]]) -> "History":
        """Order events with an `item`, a `behavior` and, optionally, a `timestamp`."""
        arrival, rows = now(), []
        for index, event in enumerate(events):
            for field in ("item", "behavior"):
                if event.get(field) is None:
                    raise UserError(f"event {index} has no {field!r}")
            moment = arrival if event.get("timestamp") is None else parse_time(event["timestamp"])
            rows.append((str(event["item"]), str(event["behavior"]), moment))
        rows.sort(key=lambda row: row[2])
        return cls([row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows])


def now() -> int:
    return time.time_ns() // 1_000


def format_time(moment: int) -> str:
    return (_EPOCH + moment * _TICK).isoformat().replace("+00:00", "Z")


def parse_time(value: str | float | datetime) -> int:
    """Read ISO 8601 or an epoch number, and refuse a time that no event can have."""
    if isinstance(value, str):
        value = _from_text(value)
    if isinstance(value, datetime):
        moment = (value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH) // _TICK
    else:
        unit = next((unit for bound, unit in EPOCH_UNITS if abs(value) < bound), None)
        if unit is None:
            raise UserError(f"{value} is not in epoch seconds, milliseconds or microseconds")
        moment = round(value * unit)
    if moment < EARLIEST:
        raise UserError(f"{value} is before 1990")
    if moment > now() + MAX_AHEAD:
        raise UserError(f"{value} is more than 5 minutes ahead; check its zone and the clock")
    return moment


def _from_text(text: str) -> float | datetime:
    # Eight digits are an ISO date: as epoch seconds they would fall in the 1970s.
    numeric = len(text) != 8 and text.replace(".", "", 1).isdecimal()
    try:
        return float(text) if numeric else datetime.fromisoformat(text.upper())
    except ValueError:
        raise UserError(f"{text[:40]!r} is neither ISO 8601 nor an epoch number") from None
