import random
import time
from urllib.parse import quote

import orjson
import pytest

from tests.service.helpers import event, held, items_of, ok, refused
from tests.support.service import bitrec


def test_one_event_is_stored_and_answered_with_a_list(http, user):
    reply = ok(http.post("/events", json=event(user)))
    assert (reply["accepted"], reply["duplicates"], reply["unknown_behaviors"]) == (1, 0, [])
    assert (reply["user"], reply["source"], len(reply["items"])) == (user, "model", 10)
    assert sum(reply["next_behavior"].values()) == pytest.approx(1, abs=0.01)
    assert reply["model"] == ok(http.get("/health/ready"))["model"]


def test_k_zero_and_arrays_leave_the_list_out(http, user):
    counts = {"accepted": 1, "duplicates": 0, "unknown_behaviors": []}
    assert ok(http.post("/events?k=0", json=event(user))) == counts
    assert ok(http.post("/events", json=[event(user)])) == counts
    assert ok(http.post("/events", json=[]))["accepted"] == 0


def test_an_acknowledged_event_is_in_the_next_answer_of_any_worker(fleet, user):
    def fresh(method, path, **more):  # each new connection goes to either worker
        headers = {"Connection": "close"}
        return fleet.http.request(method, path, headers=headers, **more)

    for n in range(1, 21):
        item = f"{user}-new-{n}"
        ok(fresh("POST", "/events?k=0", json=event(user, item)))
        assert item in items_of(fresh("GET", f"/recommend/{user}?k=500"))
        assert item in items_of(fresh("GET", "/recommend/a-stranger?k=500"))  # from the trends


def test_singly_in_an_array_and_imported_are_the_same(fleet, model_folder, tmp_path, user):
    http, start = fleet.http, int(time.time()) - 3600
    rows = [(f"sku-{n % 7 + 1}", ["view", "view", "cart"][n % 3], start + 9 * n) for n in range(20)]

    def events(name):
        return [event(user + name, item, kind, timestamp=at) for item, kind, at in rows]

    for one in events("-singly"):
        ok(http.post("/events", json=one))
    ok(http.post("/events", json=events("-array")))
    log = tmp_path / "log.jsonl"
    log.write_bytes(b"\n".join(map(orjson.dumps, events("-imported"))))
    done = bitrec("import", log, "--model", model_folder, "--redis", fleet.redis.url, cwd=tmp_path)
    assert done.returncode == 0, done.stderr

    names = [user + name for name in ("-singly", "-array", "-imported")]
    histories = [held(http, name) for name in names]
    lists = [ok(http.get(f"/recommend/{name}"))["items"] for name in names]
    assert len(histories[0]) == 20
    assert histories[0] == histories[1] == histories[2]
    assert lists[0] == lists[1] == lists[2]


def test_history_is_in_time_order_then_arrival_order(http, user):
    spellings = [1700000002000, "2023-11-14T22:13:20Z", "2023-11-15T00:13:21+02:00"]
    for spelling in spellings:
        ok(http.post("/events", json=event(user, timestamp=spelling)))
    tied = [event(user, "sku-2", kind, timestamp=1700000003) for kind in ("view", "cart", "buy")]
    ok(http.post("/events", json=tied))
    events = held(http, user)
    assert [one["timestamp"][-3:-1] for one in events] == ["20", "21", "22", "23", "23", "23"]
    assert [one["behavior"] for one in events[3:]] == ["view", "cart", "purchase"]


@pytest.mark.parametrize(
    ("first", "second", "duplicates"),
    [
        ({"id": "e1"}, {"id": "e1", "item": "sku-2"}, 1),
        ({"timestamp": 1700000000}, {"timestamp": 1700000000000, "behavior": "CLICK"}, 1),
        ({"id": "e1", "timestamp": 1700000000}, {"id": "e2", "timestamp": 1700000000}, 0),
        ({}, {}, 0),
    ],
)
def test_duplicates(http, user, first, second, duplicates):
    ok(http.post("/events", json=event(user) | first))
    reply = ok(http.post("/events", json=event(user) | second))
    assert (reply["accepted"], reply["duplicates"]) == (1 - duplicates, duplicates)
    assert len(held(http, user)) == 2 - duplicates


def test_an_unknown_behavior_is_kept_and_named(http, user):
    reply = ok(http.post("/events", json=event(user, behavior="Share")))
    assert (reply["unknown_behaviors"], reply["source"]) == (["share"], "cold_start")
    assert held(http, user)[0]["behavior"] == "share"


def test_an_unknown_item_is_stored_and_gets_a_full_list(http, user):
    assert len(items_of(http.post("/events", json=event(user, "never-trained-on")))) == 10
    assert held(http, user)[0]["item"] == "never-trained-on"


@pytest.mark.parametrize(
    "change",
    [
        {"user": ""},
        {"user": "é" * 129},
        {"item": 1.5},
        {"item": True},
        {"item": None},
        {"behavior": "  "},
        {"timestamp": "yesterday"},
        {"timestamp": 86400},
        {"timestamp": "2999-01-01"},
        {"timestamp": True},
        {"id": ["x"]},
        {"timestmap": 1700000000},
    ],
)
def test_one_invalid_event_is_named_and_nothing_is_stored(http, user, change):
    [field] = change
    assert refused(http.post("/events", json=event(user) | change)) == ["body", field]
    array = [event(user), event(user) | change]
    assert refused(http.post("/events", json=array)) == ["body", 1, field]
    assert http.get(f"/users/{user}").status_code == 404


def test_a_bad_option_stores_nothing(http, user):
    assert refused(http.post("/events?behavior=fly", json=event(user))) == ["query", "behavior"]
    assert http.get(f"/users/{user}").status_code == 404


@pytest.mark.parametrize(
    "name", ["a/b", "/a/", "100%", "%2F", "a\nb\n", "{tag}", "..", "a b+c?d#e", "\0", "é" * 128]
)
def test_any_id_works_in_a_path(http, name):
    ok(http.post("/events", json=event(name, name)))
    encoded = quote(name, safe="").replace(".", "%2E")
    for route in ("recommend", "journey", "users"):
        assert ok(http.get(f"/{route}/{encoded}"))["user"] == name
    assert ok(http.get(f"/similar/{encoded}"))["item"] == name
    assert [one["item"] for one in held(http, encoded)] == [name]
    ok(http.delete(f"/users/{encoded}"))
    assert http.get(f"/users/{encoded}").status_code == 404


def test_an_integer_id_is_its_digits(http):
    number = random.Random(0).getrandbits(70)
    ok(http.post("/events", json=event(number, 7)))
    assert held(http, number)[0]["item"] == "7"
    assert http.get(f"/users/0{number}").status_code == 404


def test_a_body_is_json_whatever_it_is_labelled(http, user):
    for headers in ({}, {"Content-Type": "application/x-www-form-urlencoded"}):
        ok(http.post("/events", content=orjson.dumps(event(user)), headers=headers))
        ok(http.post("/recommend", content=orjson.dumps({"user": user}), headers=headers))
    assert len(held(http, user)) == 2


def test_a_history_is_capped_and_users_keys_expire(fleet, user):
    for _ in range(10):
        events = [event(user, f"sku-{n % 50 + 1}") for n in range(1000)]
        assert ok(fleet.http.post("/events", json=events))["accepted"] == 1000
    assert len(held(fleet.http, user)) == 100
    before = set(fleet.redis.client.keys())
    ok(fleet.http.post("/events", json=[event(f"{user}-{n}", id="e") for n in range(50)]))
    new = [key for key in set(fleet.redis.client.keys()) - before if user.encode() in key]
    assert len(new) >= 50
    assert all(fleet.redis.client.ttl(key) > 0 for key in new)


def test_merge_interleaves_once_and_erasure_follows(http, user):
    visitor = user + "-visitor"
    ok(http.post("/events", json=[event(user, "sku-1", timestamp=1700000000 + n) for n in (0, 2)]))
    ok(http.post("/events", json=event(visitor, "sku-2", timestamp=1700000001)))
    moves = [ok(http.post("/merge", json={"from": visitor, "into": user})) for _ in range(2)]
    assert moves == [{"moved": 1}, {"moved": 0}]
    assert [one["item"] for one in held(http, user)] == ["sku-1", "sku-2", "sku-1"]
    assert http.get(f"/users/{visitor}").status_code == 404
    assert ok(http.delete(f"/users/{user}")) == {"erased": user}
    assert ok(http.get(f"/recommend/{user}"))["source"] == "cold_start"
