import random
import time
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from bitrec.model.runtime.behaviors import Behaviors
from bitrec.service.api.schemas import ListOptions
from tests.service.helpers import event, held, items_of, ok, refused
from tests.support.redis import single
from tests.support.service import bitrec, serving


@pytest.fixture
def shopper(http, user):
    """A user who has viewed sku-1, carted sku-2 and bought sku-3."""
    kinds = enumerate(["view", "cart", "purchase"], start=1)
    start = int(time.time()) - 60
    ok(
        http.post(
            "/events", json=[event(user, f"sku-{n}", k, timestamp=start + n) for n, k in kinds]
        )
    )
    return user


def test_a_stranger_gets_what_is_trending(http, user):
    reply = ok(http.get(f"/recommend/{user}?k=7"))
    assert (reply["source"], len(reply["items"])) == ("cold_start", 7)


@pytest.mark.parametrize(
    ("query", "absent"),
    [
        ("", {"sku-3"}),
        ("exclude_seen=none", set()),
        ("exclude_seen=ALL", {"sku-1", "sku-2", "sku-3"}),
        ("exclude_seen=click,add_to_cart", {"sku-1", "sku-2"}),
        ("exclude_seen=cart&exclude_seen=buy", {"sku-2", "sku-3"}),
        ("exclude=sku-1&behavior=buy", {"sku-1", "sku-3"}),
    ],
)
def test_exclusions(http, shopper, query, absent):
    items = items_of(http.get(f"/recommend/{shopper}?k=500&{query}"))
    assert {"sku-1", "sku-2", "sku-3"} - set(items) == absent


def test_category_filter_and_cap(http, shopper):
    entries = ok(http.get(f"/recommend/{shopper}?k=6&max_per_category=2"))["items"]
    counts = Counter(entry["category"] for entry in entries if "category" in entry)
    assert len(entries) == 6
    assert max(counts.values()) <= 2
    [(category, _)] = counts.most_common(1)
    entries = ok(http.get(f"/recommend/{shopper}", params={"category": category}))["items"]
    assert {entry["category"] for entry in entries} == {category}


def test_pages_through_exclude(http, shopper):
    shown = []
    for _ in range(3):
        shown += items_of(http.get(f"/recommend/{shopper}", params={"exclude": shown}))
        ok(http.post("/events", json=event(shopper, shown[-1])))
    assert len(set(shown)) == 30
    shown += items_of(http.get(f"/recommend/{shopper}", params={"exclude": shown, "k": 500}))
    shown += items_of(http.get(f"/recommend/{shopper}", params={"exclude": shown, "k": 500}))
    assert items_of(http.get(f"/recommend/{shopper}", params={"exclude": shown})) == []


def test_a_body_a_url_and_a_given_history_agree_and_store_nothing(http, shopper):
    before = held(http, shopper)
    options = {"k": 5, "behavior": "cart", "exclude_seen": "all"}
    expected = ok(http.get(f"/recommend/{shopper}", params=options))["items"]
    assert ok(http.post("/recommend", json={"user": shopper, **options}))["items"] == expected
    served = ok(http.get("/console/status"))["outcomes"]["served"]
    given = ok(http.post("/recommend", json={"history": before[::-1], **options}))
    assert (given["items"], given["user"], given["recommendation_id"]) == (expected, None, None)
    steps = ok(http.get(f"/journey/{shopper}?steps=4"))["steps"]
    assert ok(http.post("/journey", json={"history": before, "steps": 4}))["steps"] == steps
    assert len(steps) == 4
    assert all({"behavior", "item", "score"} <= set(step) for step in steps)
    assert held(http, shopper) == before
    assert ok(http.get("/console/status"))["outcomes"]["served"] <= served + 2


def test_requests_in_one_batch_do_not_change_each_other(http, shopper):
    first = items_of(http.get(f"/recommend/{shopper}"))[0]
    paths = [f"/recommend/{shopper}{query}" for query in ("", f"?exclude={first}&k=3", "?k=0")]
    alone = [http.get(path) for path in paths]
    with ThreadPoolExecutor(24) as pool:
        together = list(pool.map(http.get, paths * 30))
    for reply, expected in zip(together, alone * 30, strict=True):
        assert reply.status_code == expected.status_code
        assert reply.is_error or items_of(reply) == items_of(expected)


def test_rank_returns_every_item(http, shopper):
    given = ["sku-9", "unheard-of", "sku-3", "sku-2"]
    entries = ok(http.post("/rank", json={"user": shopper, "items": given}))["items"]
    assert sorted(entry["item"] for entry in entries) == sorted(given)
    assert entries == sorted(entries, key=lambda entry: -entry["score"])
    assert items_of(http.post("/rank", json={"user": shopper, "items": []})) == []


def test_similar_leaves_the_item_itself_out(http):
    items = items_of(http.get("/similar/sku-1?k=20&exclude=sku-2"))
    assert len(items) == 20
    assert not {"sku-1", "sku-2"} & set(items)


def test_the_catalogue_shows_in_lists_and_keeps_omitted_fields(http, shopper):
    item = f"{shopper}-item"
    fields = {"item": item, "category": item, "title": "<b>Boots</b>", "url": "https://a.example"}
    assert ok(http.put("/items", json=[fields, {"item": item, "image": "i.png"}])) == {"updated": 1}
    ok(http.put("/items", json=[{"item": item, "url": None}]))
    [entry] = ok(http.get(f"/recommend/{shopper}?category={item}"))["items"]
    assert (entry["title"], entry["image"], "url" in entry) == ("<b>Boots</b>", "i.png", False)


def test_an_unavailable_item_leaves_every_list(http, shopper):
    paths = [f"/recommend/{shopper}", "/recommend/a-stranger", "/similar/sku-1"]
    tops = {items_of(http.get(path))[0] for path in paths}
    ok(http.put("/items", json=[{"item": item, "available": False} for item in tops]))
    for path in paths * 4:
        assert not tops & set(items_of(http.get(path + "?k=500", headers={"Connection": "close"})))
    ok(http.put("/items", json=[{"item": item, "available": True} for item in tops]))
    assert items_of(http.get(paths[1]))[0] in tops


@pytest.mark.parametrize(
    ("path", "loc"),
    [
        ("/recommend/u?k=0", ["query", "k"]),
        ("/recommend/u?k=501", ["query", "k"]),
        ("/recommend/u?limit=5", ["query", "limit"]),
        ("/recommend/u?exclude=a&exclude=", ["query", "exclude", 1]),
        ("/recommend/u?exclude_seen=fly", ["query", "exclude_seen"]),
        ("/recommend/u?max_per_category=0", ["query", "max_per_category"]),
        ("/recommend/u?exclude=%FF", ["query"]),
        ("/recommend/%FF", ["path"]),
        ("/recommend/", ["path", "user"]),
        ("/recommend/" + "u" * 257, ["path", "user"]),
        ("/journey/u?steps=21", ["query", "steps"]),
        ("/journey/u?k=3", ["query", "k"]),
        ("/similar/i?behavior=view", ["query", "behavior"]),
        ("/users/u?k=3", ["query", "k"]),
    ],
)
def test_a_bad_url_names_the_field(http, path, loc):
    assert refused(http.get(path)) == loc


@pytest.mark.parametrize(
    ("path", "body", "loc"),
    [
        ("/recommend", {}, ["body"]),
        ("/recommend", {"user": "u", "history": []}, ["body"]),
        ("/recommend", {"user": "u", "top": 3}, ["body", "top"]),
        ("/recommend", {"user": "u", "behavior": "fly"}, ["body", "behavior"]),
        ("/recommend", {"history": [{"item": "i"}]}, ["body", "history", 0, "behavior"]),
        ("/recommend?k=3", {"user": "u"}, ["query", "k"]),
        ("/rank", {"user": "u", "items": ["i"] * 1001}, ["body", "items"]),
        ("/merge", {"from": "v"}, ["body", "into"]),
        ("/events", [event("u")] * 1001, ["body"]),
    ],
)
def test_a_bad_body_names_the_field(http, path, body, loc):
    assert refused(http.post(path, json=body)) == loc


def test_one_event_after_a_quiet_month_barely_moves_the_trends(model_folder, tmp_path):
    month_ago = int(time.time()) - 30 * 86_400
    items = [f"sku-{n}" for n in range(1, 21) for _ in range(2 * (21 - n))]
    random.Random(0).shuffle(items)
    log = [event(f"old-{n}", item, timestamp=month_ago + n) for n, item in enumerate(items)]
    (path := tmp_path / "log.jsonl").write_bytes(b"\n".join(map(orjson.dumps, log)))
    options = ["--refresh-seconds", 0, "--no-auto-archive"]
    with single(tmp_path) as redis, serving(model_folder, redis.url, *options) as service:
        done = bitrec("import", path, "--model", model_folder, "--redis", redis.url, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        before = items_of(service.http.get("/recommend/a-stranger"))
        ok(service.http.post("/events", json=event("today", "sku-150")))
        after = items_of(service.http.get("/recommend/a-stranger"))
    assert set(before) <= set(items)
    assert after[0] == before[0]
    assert len(set(before) & set(after)) >= 8


def test_cached_options_follow_the_model_and_let_go_of_the_old_one():
    given, old = ListOptions(behavior="buy"), Behaviors(["view", "purchase"], ())
    assert given.options(old, "query").behavior == "purchase"
    assert given.options(Behaviors(["view", "order"], ()), "query").behavior == "order"
    old = weakref.ref(old)
    assert old() is None
