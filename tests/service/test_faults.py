"""Redis and the model fail, hang and come back, and the service is given too much to do."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from bitrec.service import worker
from bitrec.service.settings import Settings
from bitrec.service.store.store import Store
from tests.service.helpers import event, held, items_of, model_fault, ok
from tests.support.redis import HOST, single, wait_until


@pytest.fixture
def http(fragile):
    yield fragile.http
    wait_until(lambda: ok(fragile.http.get("/recommend/a-stranger"))["source"] == "cold_start")


@pytest.mark.parametrize(("stop", "resume"), [("kill", "start"), ("freeze", "thaw")])
def test_without_redis_reads_degrade_and_writes_are_refused(fragile, http, user, stop, resume):
    gone, skipped, *_ = items_of(http.get("/recommend/a-stranger"))
    ok(http.put("/items", json=[{"item": gone, "available": False}]))
    getattr(fragile.redis, stop)()
    try:
        reply = http.get(f"/recommend/{user}", params={"exclude": skipped, "k": 20})
        assert (ok(reply)["source"], len(items_of(reply))) == ("degraded", 20)
        assert not {gone, skipped} & set(items_of(reply))
        assert ok(http.get(f"/journey/{user}"))["source"] == "degraded"
        similar = http.get(f"/similar/{skipped}?k=500")
        assert gone not in items_of(similar)
        ranked = http.post("/rank", json={"user": user, "items": ["b", "a"]})
        assert (ok(ranked)["source"], items_of(ranked)) == ("degraded", ["b", "a"])
        write = http.post("/events", json=event(user, id="e1"))
        assert (write.status_code, write.headers["Retry-After"]) == (503, "1")
        assert http.get("/health/ready").status_code == 200
    finally:
        getattr(fragile.redis, resume)()
    # A frozen Redis may apply the write whose reply nobody waits for any more.
    wait_until(lambda: http.post("/events", json=event(user, id="e1")).status_code == 200)
    assert len(held(http, user)) == 1
    assert ok(http.get(f"/recommend/{user}"))["source"] == "model"
    ok(http.put("/items", json=[{"item": gone, "available": True}]))
    assert "stage failing" in fragile.logs()
    assert "redis-secret" not in fragile.logs()


def test_a_worker_that_starts_without_redis_waits_for_the_catalogue(
    model_folder, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr("gc.freeze", lambda: None)

    async def scene(redis):
        settings = Settings(model=model_folder)
        async with Store(redis.url) as store:
            await store.put_items({"sku-1": {"available": False}})
            redis.kill()
            await worker.start(settings, store, stopping=lambda: True)  # a signal ends the wait
            caplog.clear()
            starting = asyncio.create_task(worker.start(settings, store, stopping=lambda: False))
            await asyncio.to_thread(wait_until, lambda: "stage failing" in caplog.text, 120)
            redis.start()
            return (await starting).recommender

    with single(tmp_path) as redis:
        recommender = asyncio.run(asyncio.wait_for(scene(redis), 240))
    assert "sku-1" not in {entry["item"] for entry in recommender.top([], k=500)}


def test_an_abandoned_request_leaves_nothing_for_the_next(fragile, http, user):
    ok(http.post("/events", json=[event(user, "only-his"), event(user + "-2", "only-hers")]))
    fragile.redis.freeze()
    try:
        with socket.create_connection((HOST, fragile.port)) as connection:
            connection.sendall(f"GET /recommend/{user} HTTP/1.1\r\n\r\n".encode())
        assert ok(http.get(f"/recommend/{user}"))["source"] == "degraded"
    finally:
        fragile.redis.thaw()
    path = f"/recommend/{user}-2?exclude_seen=all&k=500"
    wait_until(lambda: ok(http.get(path))["source"] == "model")
    reply = ok(http.get(path))
    assert {entry.get("because") for entry in reply["items"]} <= {None, "only-hers"}
    assert "only-hers" not in {entry["item"] for entry in reply["items"]}
    assert [one["item"] for one in held(http, user + "-2")] == ["only-hers"]


@pytest.mark.parametrize("kind", ["fail", "hang"])
def test_without_the_model_the_purchase_is_still_excluded(fragile, http, user, kind):
    top = items_of(http.get("/recommend/a-stranger"))[0]
    with model_fault(fragile, kind):
        reply = http.post("/events", json=event(user, top, "purchase"))
        assert (ok(reply)["accepted"], ok(reply)["source"]) == (1, "degraded")
        assert len(items_of(reply)) == 10
        assert top not in items_of(reply)
        similar = http.get(f"/similar/{top}")
        assert (ok(similar)["source"], top in items_of(similar)) == ("degraded", False)
    wait_until(lambda: ok(http.get(f"/recommend/{user}"))["source"] == "model")


def test_a_request_that_breaks_the_model_spares_its_batch(fragile, http):
    def ask(item):
        history = [{"item": item, "behavior": "view"}]
        return ok(http.post("/recommend", json={"history": history}))["source"]

    with ThreadPoolExecutor(8) as pool:
        with model_fault(fragile, "hang"):  # so that the others gather into one batch
            pool.submit(ask, "sku-1")
            wait_until((fragile.folder / "hanging").exists)
            sources = pool.map(ask, ["sku-1", "poison", "sku-2"])
            wait_until(lambda: fragile.metric('bitrec_queue_depth{stage="model"}') == 3)
        assert list(sources) == ["model", "degraded", "model"]


def test_overload_is_refused_before_the_write(fragile, http, user):
    names = [f"{user}-{n}" for n in range(40)]
    shed = fragile.metric("bitrec_shed_total")
    with ThreadPoolExecutor(40) as pool, model_fault(fragile, "hang"):
        calls = {pool.submit(http.post, "/events", json=event(name)): name for name in names}
        replies = {calls[call]: call.result() for call in as_completed(calls)}
    refusals = [reply for reply in replies.values() if reply.status_code == 503]
    assert 0 < len(refusals) == fragile.metric("bitrec_shed_total") - shed
    assert all("Retry-After" in reply.headers for reply in refusals)
    for name, reply in replies.items():
        assert http.get(f"/users/{name}").status_code == {200: 200, 503: 404}[reply.status_code]
