"""A column of times in any common spelling, as microseconds, within the limits of the HTTP API."""

from collections.abc import Callable
from functools import partial

import polars as pl

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import DAY, EARLIEST, EPOCH_UNITS, MAX_AHEAD, SECOND, now

# Where the year, the month and the day stand.
ORDERS = {"day-first": "cba", "month-first": "cab", "year-first": "abc"}

# Spellings that polars reads many times faster than the general pattern below.
_ISO = [
    f"%Y-%m-%d{between}%H:%M:%S{rest}"
    for between in "T "
    for rest in ("", "Z", " UTC", "%.f", "%.f%#z", "%.f UTC")
]
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SPELLED = r"""(?x)^
    (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?
    (?<a>\d{1,4}|[a-z]{3,9}) (?:st|nd|rd|th)? [-/.\s]+
    (?<b>\d{1,2}|[a-z]{3,9}) (?:st|nd|rd|th)? [-/.,\s]+
    (?<c>\d{1,4})
    (?:(?:t|,?\s+(?:at\s+)?) (?<hour>\d{1,2}) (?::(?<minute>\d\d) (?::(?<second>\d\d)
        (?:[.,](?<fraction>\d{1,9}))?)?)? \s* (?<half>[ap])?(?:\.?m\.?)?)?
    \s* (?:z|utc|gmt)? (?:(?<zone>[-+]\d\d) :? (?<zone_minutes>\d\d)?)?$"""
_SERIAL_1970 = 25_569
_COMPACT = r"^(\d{4})(\d\d)(\d\d)(?:(t\d\d)(\d\d)(\d\d)|$)"
_GROUPED = r"^\d{1,3}([,.'\s]\d{3}){3,}$"
_EXACT_NUMBER = r"^[0-9]+(\.[0-9]+)?$|^[0-9]\.[0-9]{9,}[eE]\+?[0-9]+$"  # not a rounded 1.7E+12


class AmbiguousDate(Exception):
    """A date can be read in two ways, and the rest of its column does not settle which."""

    def __init__(self, index: int) -> None:
        self.index = index


def check_time_format(option: str | None) -> None:
    if option is None or option in (*ORDERS, "excel"):
        return
    mend = f"use {', '.join(ORDERS)}, excel or a pattern such as '%Y%m%d %H:%M:%S'"
    if "%" not in option:
        raise UserError(f"--time-format {option!r} is unknown; {mend}")
    try:
        _by_pattern(pl.Series([""]), option)
    except pl.exceptions.PolarsError:
        raise UserError(f"--time-format {option!r} is incomplete; {mend}") from None


def read_times(column: pl.Series, option: str | None = None) -> pl.Series:
    """Null where a value is unreadable, before 1990 or in the future."""
    if column.dtype in (pl.Datetime, pl.Date):
        times = column.dt.epoch("us")
    elif column.dtype.is_numeric() and option is None and not _has_day_numbers(column):
        times = _from_epoch(column)
    else:
        times = _from_text(column.cast(pl.String).str.strip_chars(), option)
    return times.set(~times.is_between(EARLIEST, now() + MAX_AHEAD), None).alias("time")


def _has_day_numbers(numbers: pl.Series) -> bool:
    """Whether any is small enough to be a date such as 20240131, which is read as text."""
    return (numbers.cast(pl.Float64) < 1e8).any()


def _from_epoch(numbers: pl.Series) -> pl.Series:
    # The same floating-point steps as `parse_time`, so that both give the same microsecond.
    value = pl.first().cast(pl.Float64, strict=False)
    unit = pl.coalesce(pl.when(value.abs() < bound).then(unit) for bound, unit in EPOCH_UNITS)
    return (
        numbers.to_frame().select((value * unit).round().cast(pl.Int64, strict=False)).to_series()
    )


def _from_text(text: pl.Series, option: str | None) -> pl.Series:
    custom = [option] if option and "%" in option else []
    patterns = [it for it in _ISO if _by_pattern(text.head(100), it).count()]
    times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    readers: list[Callable[[pl.Series], pl.Series]] = [
        *(partial(_by_pattern, pattern=pattern) for pattern in custom + patterns),
        *([_from_serial] if option == "excel" else []),
        _from_digits,
        partial(_from_spelled, option=option),
    ]
    for read in readers:
        pending = (times.is_null() & text.is_not_null()).arg_true()
        if pending.is_empty():
            break
        try:
            times.scatter(pending, read(text.gather(pending)))
        except AmbiguousDate as error:
            raise AmbiguousDate(pending[error.index]) from None
    return times


def _by_pattern(text: pl.Series, pattern: str) -> pl.Series:
    times = text.str.to_datetime(
        pattern, time_unit="us", time_zone="UTC", strict=False, cache=False
    )
    # %Y also takes the 24 of 24-01-02, which is for the general pattern to read.
    return times.dt.epoch("us").set(times.dt.year() < 100, None)


def _from_serial(text: pl.Series) -> pl.Series:
    """A spreadsheet's days since 1900, to the nearest second."""
    days = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    seconds = ((days.set(days >= 10**5, None) - _SERIAL_1970) * (DAY // SECOND)).round()
    return (seconds * SECOND).cast(pl.Int64, strict=False)


def _from_digits(text: pl.Series) -> pl.Series:
    # Eight digits are a date, as in `parse_time`.
    other = ~text.str.contains(_EXACT_NUMBER) | (text.str.len_bytes() == 8)
    return _from_epoch(text.cast(pl.Float64, strict=False).set(other, None))


def _from_spelled(text: pl.Series, option: str | None) -> pl.Series:
    values = text.unique(maintain_order=True)
    cell = pl.first()
    grouped = pl.when(cell.str.contains(_GROUPED)).then(cell.str.replace_all(r"\D", ""))
    digits = grouped.otherwise(cell.str.replace(",", ".", literal=True))
    numbers = _from_digits(values.to_frame().select(digits).to_series())
    spelled = (
        values.str.to_lowercase().str.replace(_COMPACT, "$1-$2-$3$4:$5:$6").str.strip_suffix("::")
    )
    parts = spelled.str.extract_groups(_SPELLED).struct.unnest()

    plain = (parts["a"].str.len_bytes() > 2) | parts["b"].str.contains("[a-z]")
    readings = {name: _assemble(parts, order) for name, order in ORDERS.items()}
    # 02-Jan-24 is never year-first unless the user says so.
    short_year = parts["b"].str.contains("[a-z]") & (parts["a"].str.len_bytes() < 4)
    usual = readings["day-first"].fill_null(readings["month-first"])
    usual = usual.fill_null(readings["year-first"].set(short_year, None))
    sure = usual.set(~plain, None).fill_null(numbers)
    if option in ORDERS:
        times = readings[option].fill_null(sure)
    elif option:
        times = sure
    else:
        open_readings = [reading.set(plain, None) for reading in readings.values()]
        times = sure.fill_null(_agreed(open_readings, values, text))
    return text.replace_strict(values, times, return_dtype=pl.Int64)


def _agreed(readings: list[pl.Series], values: pl.Series, text: pl.Series) -> pl.Series:
    """The one order that reads every date which any order reads."""
    readable = pl.select(pl.coalesce(readings)).to_series().count()
    complete = [reading for reading in readings if reading.count() == readable]
    first, *others = complete or sorted(readings, key=lambda reading: -reading.count())
    for other in others:
        if (differs := first.ne_missing(other)).any():
            raise AmbiguousDate(text.eq(values.filter(differs)[0]).arg_true()[0])
    return first


def _assemble(parts: pl.DataFrame, order: str) -> pl.Series:
    year, month, day = map(pl.col, order)
    year = (
        pl.when(year.str.len_bytes() == 4)
        .then(year)
        .when(year.str.len_bytes() == 2)
        .then(pl.when(year >= "90").then("19" + year).otherwise("20" + year))
    )
    month = month.str.head(3).replace(list(_MONTHS), [str(at + 1) for at in range(12)])
    hour, half = pl.col("hour").cast(pl.Int8, strict=False), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    clock = {"minute": "00", "second": "00", "fraction": "0", "zone": "+00", "zone_minutes": "00"}
    text = pl.format(
        "{}-{}-{} {}:{}:{}.{}{}{}",
        year,
        month,
        day,
        pl.when(pl.col("hour").is_null()).then(0).otherwise(hour),
        *(pl.col(name).fill_null(default) for name, default in clock.items()),
    )
    return _by_pattern(parts.select(text).to_series(), "%Y-%m-%d %H:%M:%S%.f%z")
