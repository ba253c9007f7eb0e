import asyncio
from contextlib import ExitStack

import pytest

from bitrec.service.store.store import Store
from tests.support import redis

PASSWORD = "p@ss/w:rd?"


@pytest.fixture(scope="package")
def deployments(tmp_path_factory):
    """Starts each kind of Redis when it is first asked for. All but one need TLS and a password."""
    folder = tmp_path_factory.mktemp("redis")
    security = {"password": PASSWORD, "tls": redis.certificate(folder)}
    started = {}

    def get(kind):
        if kind not in started:
            if kind == "single":
                server = stack.enter_context(redis.single(folder))
                started[kind] = redis.Group(server.url, [server])
            else:
                started[kind] = stack.enter_context(getattr(redis, kind)(folder, **security))
        for primary in started[kind].primaries():
            primary.client.flushall()
        return started[kind]

    with ExitStack() as stack:
        yield get


@pytest.fixture(params=["single", "sentinel", "cluster"])
def deployment(request, deployments):
    return deployments(request.param)


@pytest.fixture
def server(deployments):
    """An empty single Redis that other tests share."""
    return deployments("single").servers[0]


@pytest.fixture
def run():
    """Runs coroutines, all on one event loop."""
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def open_store(run):
    stores = []

    def make(url, **options):
        stores.append(Store(url, **{"timeout": 20, **options}))
        return stores[-1]

    yield make
    for store in stores:
        run(store.close())


@pytest.fixture
def store(deployment, open_store):
    return open_store(deployment.url)
