"""One small log in every format and spelling gives the same events."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitrec.model.data.delimited import read_delimited
from bitrec.model.data.files import zstd
from bitrec.model.data.jsonlines import read_json_lines
from bitrec.model.data.log import read_log
from bitrec.model.data.table import FLAW, LINE
from bitrec.model.runtime.errors import UserError

HEADER = "user,item,behavior,timestamp\n"
BODY = "007,é1,view,1700000000\n7,9007199254740993123,cart,1700000001\n"
CLEAN = HEADER + BODY
EVENTS = [
    ("007", "é1", "view", 1_700_000_000_000_000),
    ("7", "9007199254740993123", "cart", 1_700_000_001_000_000),
]
RECORDS = [
    {"user": "007", "item": "é1", "behavior": "view", "timestamp": 1700000000},
    {"user": 7, "item": 9007199254740993123, "behavior": "cart", "timestamp": 1700000001},
]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)


def rows(log):
    return log.events.select("user", "item", "behavior", "time").rows()


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, content in members.items():
            bundle.writestr(name, content)
    return buffer.getvalue()


def many(count, start=0):
    return "".join(f"u{at},i,view,{1700000000 + at}\n" for at in range(start, start + count))


SPELLINGS = {
    "clean.csv": CLEAN,
    "semicolons.csv": CLEAN.replace(",", ";"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "bars.txt": CLEAN.replace(",", "|"),
    "padded.csv": CLEAN.replace(",", " , "),
    "quoted.csv": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.split()),
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "no-last-newline.csv": CLEAN.strip(),
    "upper-case.csv": "User ID,ITEM,Event Type,TimeStamp\n" + BODY.replace("view", "View"),
    "title.csv": "Events by user,,,\nsep=,\n\n" + CLEAN,
    "empty-rows.csv": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing-commas.csv": HEADER + BODY.replace("\n", ",,\n"),
    "joined.csv": CLEAN.replace("\n7,", f"\n{HEADER}7,"),
    "[glob]*.csv": CLEAN,
    "log.csv.gz": gzip.compress(CLEAN.encode()),
    "log.csv.bz2": bz2.compress(CLEAN.encode()),
    "log.jsonl.xz": lzma.compress(JSONL.encode()),
    "log.csv.zst": zstd.compress(CLEAN.encode()),
    "log.zip": zipped(**{"a.csv": CLEAN, "README": "hello", "__MACOSX/._a.csv": "\0"}),
    "log.jsonl": JSONL,
    "commas.jsonl": "\ufeff\n" + JSONL.replace("\n", ",\r\n"),
    "array.json": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_events(read, name):
    log = read(SPELLINGS[name], name)
    assert rows(log) == EVENTS
    assert (log.summary()["rows"], log.skipped) == (2, 0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("latin.csv", CLEAN.encode("latin-1"), "save it as UTF-8"),
        ("wide.csv", CLEAN.encode("utf-16"), "save it as UTF-8"),
        ("book.xlsx", zipped(sheet="x"), "workbook"),
        ("cut.csv.gz", gzip.compress(CLEAN.encode())[:-9], "damaged or incomplete"),
        ("cut.parquet", b"PAR1" + bytes(20), "damaged or incomplete"),
        ("cut.zip", zipped(a=CLEAN)[:-9], "damaged or incomplete"),
        ("cut.json", json.dumps(RECORDS)[:-9], "not a valid JSON array"),
        ("empty.csv", "", "no events"),
        ("header.csv", HEADER, "no events"),
        ("prose.txt", "Dear all\nhello\n", "needs a user, an item and a time"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value[-8:] else "",
)
def test_an_unreadable_file_is_refused_by_name(read, name, content, message):
    with pytest.raises(UserError, match=message) as caught:
        read(content, name)
    assert name in str(caught.value)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (",i,view,1700000000", "no user"),
        ("NA,i,view,1700000000", "no user"),
        ("u,,view,1700000000", "no item"),
        ("u,i,,1700000000", "no behavior"),
        ("u,i,view,", "no timestamp"),
        ("u,i,view,17", "before 1990"),
        ("u,i,view,2999-01-01", "in the future"),
        ("u,i,view,1.7E+12", "unreadable"),
        ("u,9.0072E+18,view,1700000000", "digits are lost"),
        (f"u,{'é' * 129},view,1700000000", "over 256 bytes"),
        ("u,a,b,view,1700000000", "more cells"),
        ('u,"open,view,1700000000', "quote"),
        ("Total", "not a row"),
    ],
)
def test_a_bad_row_is_shown_with_its_line_and_costs_no_other(read, line, reason):
    two_lines = '"a\nb",i,view,1700000000\n'
    log = read(f"Title\n{HEADER}{two_lines}\n{many(1000)}{line}\n{many(9000, 1000)}")
    assert (log.events.height, log.skipped) == (10_001, 1)
    assert reason in log.describe()
    assert "line 1006" in log.describe()


def test_a_last_row_cut_inside_an_id_is_not_an_event(read):
    log = read("timestamp,user,item,price\n1700000000,u,123,9\n1700000001,u,12")
    assert (log.events["item"].to_list(), log.skipped) == (["123"], 1)


def test_an_inch_mark_is_text(read):
    log = read(f'{HEADER}u,5" nail,view,1700000000\nu,8" nail,view,1700000001\n')
    assert log.events["item"].to_list() == ['5" nail', '8" nail']


def test_more_than_a_few_bad_rows_stop_the_run_unless_allowed(read):
    text = HEADER + many(100) + "u,i,view,soon\n" * 6
    with pytest.raises(UserError, match=r"(?s)6 of 106 rows.*line 102 \('soon'\).*--skip-bad-rows"):
        read(text)
    assert read(text, skip_bad_rows=True).skipped == 6


@pytest.mark.parametrize("line", ['{"user": "u", "it', "[1]", '{"user": "\\ud800"}', "[" * 9999])
def test_a_bad_json_line_is_shown(read, line):
    log = read(JSONL * 500 + line + "\n" + JSONL * 500, "log.jsonl")
    assert (log.summary()["rows"], log.skipped) == (2000, 1)
    assert "line 1001" in log.describe()


def test_a_json_key_that_first_appears_late_is_read(read):
    late = json.dumps({**RECORDS[0], "user": "z", "category": "late"})
    assert read(f"{JSONL * 2000}{late}\n", "log.jsonl").events["category"].max() == "late"


def test_numbers_in_parquet_become_their_digits(tmp_path):
    path = tmp_path / "log.parquet"
    pl.DataFrame(
        {
            "user": [7.0, 8.5, float("nan"), 2.0**60, 123456789012345.0],
            "item": pl.Series([2**64 - 1, 1, 1, 1, 1], dtype=pl.UInt64),
            "behavior": pl.Series(["View"] * 5, dtype=pl.Categorical),
            "timestamp": 1700000000,
        }
    ).write_parquet(path)
    log = read_log([path])
    assert log.events["user"].to_list() == ["7", "8.5", "123456789012345"]
    assert log.events["item"][0] == "18446744073709551615"
    assert "no user: row 3" in log.describe()
    assert "digits are lost; export it as text: row 4" in log.describe()


def test_a_column_of_whole_floats_is_read_as_integers_but_a_mixed_one_is_not(read):
    log = read(f"{HEADER}7.0,1.0,view,1700000000\n8.0,1.5,view,1700000000\n")
    assert log.events.select("user", "item").rows() == [("7", "1.0"), ("8", "1.5")]


def test_folders_and_globs_read_each_log_once(write, tmp_path):
    write(HEADER + many(2), "logs/a.csv")
    write(JSONL, "logs/more/b.jsonl")
    write("notes", "logs/README.md")
    write("", "logs/_SUCCESS")
    log = read_log([tmp_path / "logs", f"{tmp_path}/logs/*.csv"])
    assert (log.summary()["rows"], log.summary()["duplicates"]) == (4, 0)
    assert "README.md" in log.describe()
    with pytest.raises(UserError, match="no such file"):
        read_log([tmp_path / "logs", tmp_path / "*.tsv"])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.tuples(*[st.text('x^é,;" \n', max_size=4)] * 2), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_written_csv_reads_back(cells, separator, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([("user", "item"), *cells])
    text.seek(0)
    table = read_delimited("log", text, {"user", "item"}.__contains__, 2)
    expected = [(a.strip(), b.strip()) for a, b in cells if (a + b).strip()]
    assert table.rows.drop(LINE, FLAW).fill_null("").rows() == expected


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(max_size=5) | st.integers() | st.floats() | st.booleans() | st.none(), st.booleans())
def test_both_json_parsers_read_a_value_alike(value, escape):
    line = json.dumps({"a": value, "padding": "x" * 2000}, ensure_ascii=escape) + "\n"
    table = read_json_lines("log", io.StringIO(line * 6), "a".__eq__)
    assert (table.rows.height, table.rows["a"].n_unique()) == (6, 1)


def test_binary_ids_are_read_if_they_are_text(tmp_path):
    path = tmp_path / "log.parquet"
    pl.DataFrame({"user": [b"u"], "item": "i", "timestamp": 1700000000}).write_parquet(path)
    assert read_log([path]).events["user"].to_list() == ["u"]
    pl.DataFrame({"user": [b"\xff"], "item": "i", "timestamp": 1700000000}).write_parquet(path)
    with pytest.raises(UserError, match="'user' holds Binary; export it as text"):
        read_log([path])
