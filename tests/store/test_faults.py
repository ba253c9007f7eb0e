"""Redis that is slow, gone, replaced or wrongly addressed."""

import asyncio
import traceback
from contextlib import suppress

import pytest

from bitrec.model.runtime.errors import UserError
from bitrec.service.store import keys
from bitrec.service.store.connection import StoreError
from bitrec.service.store.store import Outcome, Store
from bitrec.service.store.urls import redact
from tests.store.helpers import event, history, logged, write
from tests.support import redis


async def recovered(store, user):
    """Ask as the service does, giving up long before the store's own timeout."""
    async with asyncio.timeout(60):
        while True:
            with suppress(StoreError, TimeoutError):
                return await asyncio.wait_for(history(store, user), 0.05)
            await asyncio.sleep(0.05)


def test_an_abandoned_call_never_answers_the_next_one(deployment, store, run):
    run(write(store, event("first", "private"), event("second", "own")))
    primaries = deployment.primaries()

    async def scenario():
        for primary in primaries:
            primary.freeze()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(history(store, "first"), 0.05)
        asking = asyncio.create_task(history(store, "second"))
        await asyncio.sleep(0.02)
        for primary in primaries:
            primary.thaw()
        return [await asking, await history(store, "second"), await history(store, "second")]

    assert [held.items for held in run(scenario())] == [["own"]] * 3


def test_a_write_whose_reply_is_dropped_is_stored_once(server, open_store, run):
    async def drop_replies_to_writes(reader, writer):
        upstream, to_redis = await asyncio.open_connection(redis.HOST, server.port)
        while request := await reader.read(1 << 16):
            to_redis.write(request)
            reply = await upstream.read(1 << 16)
            if b"sku" in request:
                break
            writer.write(reply)
        writer.close()
        to_redis.close()

    direct = open_store(server.url)
    run(history(direct, "u"))  # loads the script
    proxy = run(asyncio.start_server(drop_replies_to_writes, redis.HOST, 0))
    proxied = open_store(f"redis://{redis.HOST}:{proxy.sockets[0].getsockname()[1]}")
    retriable = event("u", "sku-1", id="1")
    for sent in (event("u", "sku-0", timed=False), retriable):
        with pytest.raises(StoreError):
            run(write(proxied, sent))
    proxy.close()
    assert run(write(direct, retriable)) == [Outcome.DUPLICATE]
    assert run(history(direct, "u")).items == ["sku-0", "sku-1"]
    assert len(run(logged(direct))) == 2


def test_frozen_killed_and_full_all_raise_one_error_and_pass(tmp_path, open_store, run):
    with redis.single(tmp_path) as server:
        store = open_store(server.url, timeout=0.5)
        run(write(store, event("u", "a")))
        for fault, mend in (
            (server.freeze, server.thaw),
            (server.kill, server.start),
            (
                lambda: server.client.config_set("maxmemory", 1),
                lambda: server.client.config_set("maxmemory", 0),
            ),
        ):
            fault()
            with pytest.raises(StoreError, match=str(server.port)):
                run(write(store, event("v", "a", timed=False)))
            mend()
            assert run(recovered(store, "u")).items == ["a"]


@pytest.mark.parametrize("kind", ["sentinel", "cluster"])
def test_a_frozen_primary_is_replaced_with_no_restart(tmp_path, open_store, run, kind):
    options = {"replicas": True} if kind == "cluster" else {}
    with getattr(redis, kind)(tmp_path, down_ms=500, **options) as group:
        store = open_store(group.url, timeout=0.5)
        run(recovered(store, "u"))
        run(write(store, event("u", "a")))
        log = keys.LOGS[keys.shard_of("u")]
        redis.wait_until(lambda: sum(len(s.client.keys(log)) for s in group.servers) == 2)
        next(s for s in group.primaries() if s.client.keys(log)).freeze()
        assert run(recovered(store, "u")).items == ["a"]
        assert run(write(store, event("u", "b"))) == [Outcome.STORED]


@pytest.mark.parametrize("kind", ["sentinel", "cluster"])
def test_a_wrong_password_fails_without_showing(deployments, open_store, run, kind):
    store = open_store(deployments(kind).url.replace("p%40ss", "hunter2"))
    with pytest.raises(StoreError, match="password") as caught:
        run(store.check())
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_tls_checks_the_certificate(tmp_path, open_store, run):
    with redis.single(tmp_path, tls=redis.certificate(tmp_path), password="secret") as server:
        run(open_store(server.url).check())
        with pytest.raises(StoreError, match="certificate"):
            run(open_store(server.url.partition("?")[0]).check())


def test_the_database_number_is_honoured(server, open_store, run):
    run(write(open_store(f"{server.url}/3"), event("u", "a")))
    assert list(server.client.info("keyspace")) == ["db3"]


@pytest.mark.parametrize(
    "url",
    [
        "localhost:6379",
        "http://:hunter2@localhost",
        "redis://",
        "redis://:hunter2/x@localhost",
        "redis://:12#hunter2@localhost",
        "redis://:hunter2@localhost:port",
        "redis://:hunter2@localhost/shop",
        "redis://localhost?password=hunter2&colour=red",
        "redis://:hunter2@localhost:1,localhost:2",
        "redis+sentinel://localhost?sentinel_password=a@hunter2",
        "redis+cluster://:hunter2@localhost/2",
        "unix://redis.sock",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(UserError, match="bad Redis URL") as caught:
        Store(url)
    assert "hunter2" not in str(caught.value) + redact(url)
