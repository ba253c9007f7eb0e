from datetime import UTC, date, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitrec.model.data.log import read_log
from bitrec.model.data.times import read_times
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import MINUTE, now, parse_time

TIME = parse_time("2023-11-14T22:13:00Z")
DATE = parse_time("2023-11-14")


def log_of(*times):
    return "user;item;timestamp\n" + "".join(f"u;i{at};{it}\n" for at, it in enumerate(times))


@pytest.mark.parametrize(
    "text",
    [
        "1699999980",
        "1699999980000",
        "1699999980000000",
        "1699999980,0",
        "1,699,999,980",
        "1.699999980e+09",
        "2023-11-14T22:13:00Z",
        "2023-11-14t22:13z",
        "2023-11-14 22:13:00.000000000 UTC",
        "2023-11-14 23:13:00+01",
        "2023-11-15T03:43:00+05:30",
        "2023-11-14 17:13:00 -0500",
        "20231114T221300Z",
        "2023/11/14 22:13",
        "14.11.2023 22:13",
        "11/14/2023 10:13 PM",
        "11/14/23, 10:13:00 p.m.",
        "14-Nov-23 22:13",
        "November 14th, 2023 at 10:13pm",
        "Tue, 14 Nov 2023 22:13:00 GMT",
    ],
)
def test_spellings_of_one_moment(text):
    assert read_times(pl.Series([text])).to_list() == [TIME]


@pytest.mark.parametrize(
    ("value", "option", "expected"),
    [
        (date(2023, 11, 14), None, DATE),
        (datetime(2023, 11, 14, 22, 13), None, TIME),
        (datetime(2023, 11, 14, 22, 13, tzinfo=UTC), None, TIME),
        (20231114, None, DATE),
        ("2023-11-14 12:00 AM", None, DATE),
        (20231114221300, "%Y%m%d%H%M%S", TIME),
        ("45244,9256944444", "excel", TIME),
        ("23-11-14", "year-first", DATE),
        ("2023-11-14", "day-first", DATE),
    ],
)
def test_typed_values_and_formats(value, option, expected):
    assert read_times(pl.Series([value]), option).to_list() == [expected]


@pytest.mark.parametrize(
    "value",
    [
        *("", "soon", "2023-02-30", "2023-11-14 25:00", "2023-11-14 22:13 CET", "2023-11-14 22:1"),
        *("1989-12-31", "169999998", "1.7e9", "-1699999980", "12:30", "٢/٢/٢٢٢٣", "9" * 400),
        *(0, 45244, 10**18, float("nan"), float("inf"), True, None),
    ],
)
def test_what_is_no_time_is_not_guessed(value):
    assert read_times(pl.Series([value])).to_list() == [None]


def test_the_future_starts_five_minutes_ahead():
    soon = now() + 4 * MINUTE
    assert read_times(pl.Series([soon, soon + 3 * MINUTE])).to_list() == [soon, None]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.floats(6.4e8, 1.7e9), min_size=1), st.sampled_from([1, 1e3, 1e6]))
def test_files_and_http_agree_on_the_microsecond(seconds, unit):
    values = [value * unit for value in [*seconds, 1700000000.0000005, 1700000000.0000015]]
    expected = [parse_time(value) for value in values]
    assert read_times(pl.Series(values)).to_list() == expected
    assert read_times(pl.Series([repr(value) for value in values])).to_list() == expected


def test_one_clear_date_settles_its_column(read):
    for text in (log_of("01/02/2023", "14/11/2023"), log_of("02/01/2023", "11/14/2023")):
        assert read(text).events["time"].to_list() == [parse_time("2023-02-01"), DATE]


@pytest.mark.parametrize(
    "dates", [("01/02/2023", "03/02/2023"), ("14/11/2023", "11/14/2023"), ("14/11/23",)]
)
def test_ambiguous_dates_name_the_line_and_the_flag(read, dates):
    with pytest.raises(UserError, match=rf"line 3 \('{dates[0]}'\).*--time-format day-first"):
        read(log_of(1700000000, *dates))


def test_the_flag_settles_ambiguous_dates(read):
    log = read(log_of("01/02/2023"), time_format="month-first")
    assert log.summary()["start"] == "2023-01-02T00:00:00Z"


def test_serial_dates_name_the_flag(read):
    with pytest.raises(UserError, match="--time-format excel"):
        read(log_of("45244.5"))


def test_a_datetime_in_the_wrong_unit_is_a_bad_row(tmp_path):
    times = pl.Series([TIME // 1000, TIME]).cast(pl.Datetime("ms"))
    pl.DataFrame({"user": "u", "item": "i", "timestamp": times}).write_parquet(tmp_path / "a.pq")
    assert f"row 2 ('{TIME}')" in read_log([tmp_path]).describe()
