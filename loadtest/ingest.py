"""Arrays of events a second, beside what Redis itself allows, and Redis's bytes for one user.

The service has the last core. Redis and the load share the first.
"""

import argparse
import csv
import itertools
import os
import subprocess
from pathlib import Path

import msgpack
import orjson
import redis
import uvloop

from bitrec.model.runtime.events import MINUTE, Event, now
from bitrec.service.store import keys
from bitrec.service.store.defaults import HISTORY_LENGTH
from bitrec.service.store.store import _EXCHANGE, Store
from loadtest.load import Job, closed_loop
from loadtest.processes import LOAD_CORE, SERVER_CORE, WORK, redis_server, service, show, words
from loadtest.shops import shop
from loadtest.traffic import Traffic

ARRAY = 1000
CLIENTS = 4
MAX_SECONDS = 60
MEAN_HISTORY = 14  # of the shoppers in traffic.py
USER_EVENTS = 50


def over_http(model: Path, traffic: Traffic, arrays: int) -> dict:
    _, events = traffic.start()
    bodies = [orjson.dumps(list(itertools.islice(events, ARRAY))) for _ in range(arrays)]

    def fault(reply):
        return None if reply["accepted"] == ARRAY else "not all accepted"

    with redis_server(LOAD_CORE) as store, service(model, store, core=SERVER_CORE) as server:
        tally = uvloop.run(closed_loop(Job(server.port, iter(bodies), fault), CLIENTS, MAX_SECONDS))
    return {"http_events_per_second": round(tally.rate * ARRAY), "failures": dict(tally.failures)}


def from_redis_benchmark(arrays: int) -> dict:
    """The same script and arrays of the same size, with no service in front."""
    # redis-benchmark cuts an argument at a zero byte, so the time and the limits have none.
    large = 0x01010101
    writes = [Event("shopper-__rand_int__", "sku-100", "view", large, timed=False)] * ARRAY
    with redis_server(LOAD_CORE) as store, redis.Redis(port=store.port) as client:
        command = ["redis-benchmark", "-p", store.port, "-c", CLIENTS, "-n", arrays, "--csv"]
        command += ["-r", arrays * ARRAY // MEAN_HISTORY, "-x"]
        command += ["EVALSHA", client.script_load(_EXCHANGE.source), 0]
        packed = msgpack.packb([writes, [], HISTORY_LENGTH, large, large], use_bin_type=False)
        report = subprocess.check_output(words(command, SERVER_CORE), input=packed)
        if sum(map(client.xlen, keys.LOGS)) < arrays * ARRAY:
            raise RuntimeError("redis-benchmark's events were not stored")
    (row,) = csv.DictReader(report.decode(errors="replace").splitlines())
    return {"redis_benchmark_events_per_second": round(float(row["rps"]) * ARRAY)}


def bytes_per_user(traffic: Traffic, *, ids: bool, users: int = 100) -> int:
    """By Redis's own count, over every key of the user's. The event log is not theirs."""
    start = now() - USER_EVENTS * MINUTE
    events = [
        Event(f"shopper-{n % users}", item, behavior, start + n // users * MINUTE)
        for n, (item, behavior) in enumerate(traffic.script[: users * USER_EVENTS])
    ]
    if ids:
        events = [event._replace(id=f"event-{n}") for n, event in enumerate(events)]

    async def write(url):
        async with Store(url) as store:
            await store.exchange(events, ())

    with redis_server() as store, redis.Redis(port=store.port) as client:
        uvloop.run(write(store.url))
        return sum(client.memory_usage(key, 0) for key in client.scan_iter("*:shopper-*")) // users


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=235_000, help="of the catalogue")
    parser.add_argument("--arrays", type=int, default=400, help=f"of {ARRAY:,} events each")
    parser.add_argument("--work", type=Path, default=WORK, help="keeps logs and models")
    args = parser.parse_args()
    log, model = shop(args.work, args.size)
    traffic = Traffic(log)
    os.sched_setaffinity(0, {LOAD_CORE})
    served, ceiling = over_http(model, traffic, args.arrays), from_redis_benchmark(args.arrays)
    share = served["http_events_per_second"] / ceiling["redis_benchmark_events_per_second"]
    show({**served, **ceiling, "share": round(share, 2)})
    show(
        {
            "bytes_per_user": bytes_per_user(traffic, ids=False),
            "with_event_ids": bytes_per_user(traffic, ids=True),
        }
    )


if __name__ == "__main__":
    main()
