"""Known exports need no options, and any other says which option it needs."""

import json
import os
import shlex
from pathlib import Path

import polars as pl
import pytest

from bitrec.model.data.log import read_log
from bitrec.model.runtime.errors import UserError

TIME = 1_700_000_000_000_000  # 2023-11-14 22:13:20


def first(log):
    return log.events.select("user", "item", "behavior", "time", "category").row(0)


def suggestion(path):
    with pytest.raises(UserError) as caught:
        read_log([path])
    return shlex.split(str(caught.value).rpartition("--columns")[2])[0]


EXPORTS = {
    "retailrocket": (
        "timestamp,visitorid,event,itemid,transactionid\n1700000000000,1,addtocart,2,\n",
        ("1", "2", "addtocart", TIME, None),
    ),
    "rees46": (
        "event_time,event_type,product_id,category_id,category_code,user_id,user_session\n"
        "2023-11-14 22:13:20 UTC,remove_from_cart,2,2000000000000000001,a.b,1,s\n",
        ("1", "2", "remove_from_cart", TIME, "2000000000000000001"),
    ),
    "tianchi": (
        "user_id,item_id,behavior_type,user_geohash,item_category,time\n1,2,4,,3,2023-11-14 22\n",
        ("1", "2", "purchase", TIME - 800_000_000, "3"),
    ),
    "recbole": (
        "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t2\t5\t1700000000.0\n",
        ("1", "2", "view", TIME, None),
    ),
    "personalize": (
        "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\n1,2,1700000000,Watch,3\n",
        ("1", "2", "watch", TIME, None),
    ),
    "otto": (
        '{"session":0,"events":[{"aid":2,"ts":1700000000000,"type":"carts"}]}\n',
        ("0", "2", "carts", TIME, None),
    ),
    "segment": (
        '{"userId":null,"anonymousId":"a","type":"track","event":"Product Viewed",'
        '"timestamp":"2023-11-14T22:13:20Z","context":{"category":"no"},'
        '"properties":{"product_id":"2","category":"c"}}\n',
        ("a", "2", "product viewed", TIME, "c"),
    ),
    "date and time": (
        "customer id,sku,date,time\n1,2,14.11.2023,22:13:20\n",
        ("1", "2", "view", TIME, None),
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_known_exports_need_no_option(read, name):
    text, expected = EXPORTS[name]
    assert first(read(text)) == expected


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_ga4_gives_an_event_for_each_item_and_leaves_out_the_rest(tmp_path, suffix):
    def event(name, *items):
        return {
            "event_date": "20231114",
            "event_timestamp": TIME,
            "event_name": name,
            "user_id": None,
            "user_pseudo_id": "1.5",
            "device": {"category": "mobile"},
            "items": [{"item_id": it, "item_name": "n", "item_category": "c"} for it in items],
        }

    table = pl.DataFrame([event("purchase", "a", "b", "(not set)"), *[event("scroll")] * 9])
    path = tmp_path / f"ga4.{suffix}"
    (table.write_parquet if suffix == "parquet" else table.write_ndjson)(path)
    log = read_log([path])
    assert first(log) == ("1.5", "a", "purchase", TIME, "c")
    assert (log.events["item"].to_list(), log.skipped) == (["a", "b"], 10)


def test_a_baskets_items_are_no_duplicates_but_its_retry_is(read):
    order = json.dumps({"user": 1, "id": "o1", "timestamp": TIME, "items": [{"id": 1}, {"id": 2}]})
    assert read(f"{order}\n{order}\n").events["item"].to_list() == ["1", "2"]


def test_sessions_stand_in_for_missing_users_without_colliding(read):
    log = read(
        "session_id;user_id;item_id;eventdate\n"
        "1;NA;b;2016-05-09\n2;NA;a;2016-05-09\n3;NA;d;2016-05-09\n3;1;c;2016-05-09\n"
    )
    expected = [("session:1", "b"), ("session:2", "a"), ("1", "d"), ("1", "c")]
    assert log.events.select("user", "item").rows() == expected
    assert "dates but no times" in log.describe()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2,33,pv,1700000000\n" * 2, ("1", "2", "pv", TIME, "33")),
        ("1,2023-11-14T22:13:20.000Z,214000000,0\n" * 2, ("1", "214000000", "view", TIME, "0")),
        ("1\t2\t5\t1700000000\n" * 2, ("1", "2", "view", TIME, None)),
        ("Kunde;Artikel Nr;Zeit\n" + "1;2;1700000000\n" * 2, ("1", "2", "view", TIME, None)),
        (
            "customer_id,member_id,item,timestamp\n1,9,2,1700000000\n",
            ("1", "2", "view", TIME, None),
        ),
        ("user,user,item,timestamp\n1,9,2,1700000000\n", ("1", "2", "view", TIME, None)),
    ],
)
def test_the_suggested_columns_read_the_file(write, text, expected):
    path = write(text)
    log = read_log([path], columns=suggestion(path))
    assert (first(log), log.skipped) == (expected, 0)


def test_columns_override_names_and_can_switch_a_role_off(read):
    text = "user,Buyer Ref,item,id,timestamp\nx,1,2,same,1700000000\nx,1,3,same,1700000000\n"
    log = read(text, columns="user=buyer ref, id=")
    assert log.events.select("user", "item").rows() == [("1", "2"), ("1", "3")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "buyer=user"}, "not a role"),
        ({"columns": "category=kind"}, "no file has a column 'kind'"),
        ({"columns": "user=item,user=user"}, "given twice"),
        ({"columns": "item,user,timestamp"}, "no header"),
        ({"columns": "item,user=user"}, "not both"),
        ({"behaviors": "view,cart"}, "OLD=NEW"),
        ({"time_format": "european"}, "day-first"),
        ({"time_format": "%Y-%m-%d %H"}, "incomplete"),
    ],
)
def test_a_wrong_option_is_refused(read, options, message):
    with pytest.raises(UserError, match=message):
        read("user,item,timestamp\n1,2,1700000000\n", **options)


def test_a_missing_column_names_the_flag(read):
    with pytest.raises(UserError, match=r"'ean'.*--columns item=NAME"):
        read("user,ean,timestamp\n1,2,1700000000\n")


def test_behaviors_rename_drop_and_fill_in(read):
    text = "user,item,behavior,timestamp\n1,2,1,1700000000\n1,,9,1700000000\n"
    assert "--behaviors 1=view" in read(text).describe()
    log = read(text, behaviors="1=Cart, 9=")
    assert (log.behaviors, log.skipped) == ({"cart": 1}, 1)
    assert read("user,item,date\n1,2,2023-11-14\n", behaviors="buy").behaviors == {"buy": 1}


@pytest.mark.skipif("BITREC_TEST_DATA" not in os.environ, reason="needs the public exports")
@pytest.mark.parametrize(
    ("name", "headerless", "counts"),
    [
        ("retailrocket.csv", False, (100, 93, 97)),
        ("rees46.csv", False, (1000, 330, 534)),
        ("rees46-cosmetics.zip", False, (100, 32, 72)),
        ("taobao.csv", True, (2000, 1837, 1972)),
        ("taobao-cut-off.csv", True, (499, 490, 497)),
        ("tianchi.csv", False, (1999, 34, 1689)),
        ("otto.jsonl", False, (862, 20, 510)),
        ("yoochoose.dat", True, (1000, 272, 570)),
        ("diginetica.csv", False, (1000, 209, 765)),
        ("ga4-bigquery.parquet", False, (17488, 285, 445)),
    ],
)
def test_public_exports(name, headerless, counts):
    path = Path(os.environ["BITREC_TEST_DATA"], "samples", name)
    summary = read_log([path], columns=suggestion(path) if headerless else None).summary()
    assert (summary["rows"], summary["users"], summary["items"]) == counts
    assert summary["start"] > "2014"
