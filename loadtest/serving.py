"""Post one event, get the top 10: BITRec beside FastAPI, mosec and LitServe, on one core each.

The server has the last core. Redis and the load share the first. Each system starts from an empty
Redis, and gets the same shoppers and the same events.
"""

import argparse
import os
import shlex
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import orjson
import uvloop

from bitrec.model.runtime.folder import read_manifest
from loadtest import processes
from loadtest.load import Job, closed_loop, open_loop
from loadtest.plot import plot
from loadtest.processes import LOAD_CORE, READY, SERVER_CORE, WORK, Redis, save, show
from loadtest.shops import shop
from loadtest.traffic import Traffic

K = 10
SIZES = (425, 235_000, 1_000_000, 4_200_000)
LARGEST_FOR_PEERS = 1_000_000
CLIENTS = 128
WARM_UP_CLIENTS, WARM_UP_SECONDS = 16, 1


class System(NamedTuple):
    health: str  # the path that answers 200 once it is up
    for_throughput: tuple[str, ...] = ("",)  # each of these settings is run, and the best counts
    for_latency: str = ""


# A full scan is cheapest in the largest batch, which a long wait lets fill; it ends once all the
# clients are in. Two workers keep the core busy while one waits for Redis.
PEERS = {
    "fastapi": System("/openapi.json"),
    "mosec": System("/", ("--wait-ms 50", "--wait-ms 20 --batch 64 --workers 2"), "--wait-ms 1"),
    "litserve": System("/health", ("--wait-ms 500",), "--wait-ms 1"),
}
SYSTEMS = {"bitrec": System(READY), **PEERS}


def arrival_rate(items: int) -> int:
    """Requests a second that even a server with no batching can keep up with."""
    return 300 if items < 10_000 else 60 if items < 500_000 else 15


def fault(reply: dict) -> str | None:
    if reply["source"] != "model":
        return reply["source"]
    return None if reply["accepted"] == 1 and len(reply["items"]) == K else "incomplete"


@contextmanager
def stocked_redis(model: Path, traffic: Traffic):
    """A Redis that holds the shoppers' past, and the bodies of their events to come."""
    past, events = traffic.start()
    with processes.redis_server(LOAD_CORE) as redis, tempfile.TemporaryDirectory() as folder:
        past.write_parquet(log := Path(folder, "past.parquet"))
        processes.bitrec("import", log, "--model", model, *redis.options)
        yield redis, map(orjson.dumps, events)


@contextmanager
def warm(system: str, model: Path, redis: Redis, bodies, options):
    if system in PEERS:
        command = [sys.executable, "-m", f"loadtest.peers.with_{system}", "--redis", redis.url]
    else:
        command = [processes.BITREC, "serve", *redis.options, "--device", "cpu"]
    health = SYSTEMS[system].health
    with processes.http_server([*command, model, *options], health, SERVER_CORE) as server:
        job = Job(server.port, bodies, fault)
        uvloop.run(closed_loop(job, WARM_UP_CLIENTS, WARM_UP_SECONDS))
        yield server, job


def measure(system: str, size: int, model: Path, traffic: Traffic, args) -> dict:
    rate, seconds = args.rate or arrival_rate(size), args.seconds
    with stocked_redis(model, traffic) as (redis, bodies), ExitStack() as running:

        def restart(settings):
            running.close()
            options = [*settings.split(), *args.options]
            return running.enter_context(warm(system, model, redis, bodies, options))

        full = {}
        for settings in SYSTEMS[system].for_throughput:
            server, job = restart(settings)
            full[settings] = uvloop.run(closed_loop(job, CLIENTS, seconds))
        best = max(full, key=lambda settings: full[settings].rate)
        if SYSTEMS[system].for_latency != settings:
            server, job = restart(SYSTEMS[system].for_latency)
        alone = uvloop.run(closed_loop(job, 1, seconds / 4))
        steady = uvloop.run(open_loop(job, rate, CLIENTS, seconds))
        failures = full[best].failures + alone.failures + steady.failures
        memory = {"pss_mb": server.pss_mb()}
        if size > LARGEST_FOR_PEERS:
            server, job = restart("--workers 2")
            failures += uvloop.run(closed_loop(job, CLIENTS, seconds)).failures
            memory["pss_two_workers_mb"] = server.pss_mb()
    return {
        "throughput": round(full[best].rate, 1),
        "throughput_settings": best,
        "alone_p50_ms": alone.percentile_ms(50),
        "arrival_rate": rate,
        "p50_ms": steady.percentile_ms(50),
        "p99_ms": steady.percentile_ms(99),
        "failures": dict(failures),
        **memory,
    }


def run_size(size: int, args: argparse.Namespace) -> list[dict]:
    log, model = shop(args.work, size)
    catalog, traffic = {"size": size, "items": read_manifest(model).items}, Traffic(log)
    return [
        show({**catalog, "system": system, **measure(system, size, model, traffic, args)})
        for system in args.systems
        if system not in PEERS or size <= LARGEST_FOR_PEERS
    ]


def ratios(rows: list[dict]) -> dict:
    """BITRec over whichever peer is best at each measure."""
    ours = [row for row in rows if row["system"] not in PEERS]
    found = {}
    for name, best in ("throughput", max), ("alone_p50_ms", min), ("p50_ms", min), ("p99_ms", min):
        theirs = [row[name] for row in rows if row["system"] in PEERS and row[name]]
        if theirs and ours and ours[0][name]:
            found[name.removesuffix("_ms")] = round(ours[0][name] / best(theirs), 2)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="catalogue sizes")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--seconds", type=float, default=8, help="of each measurement")
    parser.add_argument(
        "--rate", type=float, help="arrivals a second; by default it suits the size"
    )
    parser.add_argument("--options", type=shlex.split, default=[], help="for the server")
    parser.add_argument("--work", type=Path, default=WORK, help="keeps logs, models and results")
    args = parser.parse_args()
    for size in args.sizes:
        shop(args.work, size)  # while training can still use every core
    os.sched_setaffinity(0, {LOAD_CORE})
    rows, against_peers = [], []
    for size in args.sizes:
        rows += (new := run_size(size, args))
        if found := ratios(new):
            against_peers.append(show({"size": size, "bitrec_over_best_peer": found}))
    settings = {"seconds": args.seconds, "clients": CLIENTS, "options": args.options}
    save(args.work / "serving.json", **settings, rows=rows, ratios=against_peers)
    plot(rows, args.work / "serving.png")


if __name__ == "__main__":
    main()
