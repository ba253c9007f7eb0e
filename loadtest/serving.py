"""Post one event, get the top 10: BITRec beside FastAPI, mosec and LitServe, on one core each.

The server has the last core. Redis and the load share the first. Each system starts from an empty
Redis, and gets the same shoppers and the same events.
"""

import argparse
import os
import shlex
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import orjson
import uvloop

from bitrec.model.runtime.folder import read_manifest
from loadtest import processes
from loadtest.load import Job, closed_loop, open_loop
from loadtest.plot import plot
from loadtest.processes import LOAD_CORE, SERVER_CORE, WORK, Server, save, show
from loadtest.shops import shop
from loadtest.traffic import Traffic

K = 10
SIZES = (425, 235_000, 1_000_000, 4_200_000)
LARGEST_FOR_PEERS = 1_000_000
# The path that answers 200 once each peer is up.
PEERS = {"fastapi": "/openapi.json", "mosec": "/", "litserve": "/health"}
SYSTEMS = ("bitrec", *PEERS)
WARM_UP_SECONDS = 1


def arrival_rate(items: int) -> int:
    """Requests a second that even a server with no batching can keep up with."""
    return 300 if items < 10_000 else 80 if items < 500_000 else 20


def fault(reply: dict) -> str | None:
    if reply["source"] != "model":
        return reply["source"]
    return None if reply["accepted"] == 1 and len(reply["items"]) == K else "incomplete"


@contextmanager
def under_load(system: str, model: Path, traffic: Traffic, options):
    """Start a system on a Redis that holds the shoppers' past; yield it and its job."""
    past, events = traffic.start()
    with processes.redis_server(LOAD_CORE) as redis, tempfile.TemporaryDirectory() as folder:
        past.write_parquet(log := Path(folder, "past.parquet"))
        processes.bitrec("import", log, "--model", model, *redis.options)
        if system in PEERS:
            peer = [sys.executable, "-m", f"loadtest.peers.with_{system}", model]
            command = [*peer, "--redis", redis.url, *options]
            started = processes.http_server(command, PEERS[system], SERVER_CORE)
        else:
            started = processes.service(model, redis, "--device", "cpu", *options, core=SERVER_CORE)
        with started as server:
            yield server, Job(server.port, map(orjson.dumps, events), fault)


async def measure(server: Server, job: Job, rate: float, args: argparse.Namespace) -> dict:
    await closed_loop(job, args.clients // 8, WARM_UP_SECONDS)
    full = await closed_loop(job, args.clients, args.seconds)
    alone = await closed_loop(job, 1, args.seconds / 4)
    steady = await open_loop(job, rate, args.clients, args.seconds)
    return {
        "throughput": round(full.rate, 1),
        "alone_p50_ms": alone.percentile_ms(50),
        "arrival_rate": rate,
        "p50_ms": steady.percentile_ms(50),
        "p99_ms": steady.percentile_ms(99),
        "failures": dict(full.failures + alone.failures + steady.failures),
        "pss_mb": server.pss_mb(),
    }


def run_size(size: int, args: argparse.Namespace) -> list[dict]:
    log, model = shop(args.work, size)
    items, traffic, rows = read_manifest(model).items, Traffic(log), []
    rate = args.rate or arrival_rate(size)
    for system in args.systems:
        if system in PEERS and size > LARGEST_FOR_PEERS:
            continue
        with under_load(system, model, traffic, args.options) as (server, job):
            figures = uvloop.run(measure(server, job, rate, args))
        if size > LARGEST_FOR_PEERS:
            with under_load(system, model, traffic, [*args.options, "--workers", 2]) as (two, job):
                uvloop.run(closed_loop(job, args.clients, args.seconds))
                figures["pss_two_workers_mb"] = two.pss_mb()
        rows.append(show({"size": size, "items": items, "system": system, **figures}))
    return rows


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
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--seconds", type=float, default=10, help="of each measurement")
    parser.add_argument("--clients", type=int, default=128)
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
    settings = {"seconds": args.seconds, "clients": args.clients, "options": args.options}
    save(args.work / "serving.json", **settings, rows=rows, ratios=against_peers)
    plot(rows, args.work / "serving.png")


if __name__ == "__main__":
    main()
