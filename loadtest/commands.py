"""Seconds and peak memory of every command, in the order of a model's life, on simulated shops."""

import argparse
import tempfile
import time
from pathlib import Path

import polars as pl

from loadtest.processes import bitrec, redis_server, service, show
from loadtest.shops import EVENTS_PER_ITEM, simulation


def life(folder: Path, events: int) -> None:
    log, model, live = folder / "log.parquet", folder / "model", folder / "live"

    def run(*args, note=""):
        show({"events": events, "command": f"{args[0]}{note}", **bitrec(*args)._asdict()})

    run("--help")
    run(*simulation(events // EVENTS_PER_ITEM, events), "--out", log)
    run("inspect", log)
    run("train", log, "--out", model, "--epochs", 1, note=", one epoch")
    run("export", model)
    run("recommend", log, "--model", model, "--out", folder / "lists.parquet")

    # An older model, which leaves events to evaluate it on and to retrain it with.
    pl.read_parquet(log).head(events * 8 // 10).write_parquet(past := folder / "past.parquet")
    bitrec("train", past, "--out", live, "--epochs", 1)
    run("evaluate", log, "--model", live, "--out", folder / "report.html")
    run("retrain", log, "--model", live, "--epochs", 1, note=", one epoch")
    run("publish", model, "--model", live)
    run("rollback", "--model", live)

    with redis_server() as redis:
        run("import", log, "--model", model, *redis.options, "--no-auto-archive")
        run("archive", "--once", *redis.options)
        run("import", log, "--model", model, *redis.options, note=", again")
        started = time.perf_counter()
        with service(live, redis) as server:
            ready = {"seconds": round(time.perf_counter() - started, 2), "pss_mb": server.pss_mb()}
            show({"events": events, "command": "serve, until ready", **ready})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", nargs="+", type=int, default=[20_000, 400_000])
    for events in parser.parse_args().events:
        with tempfile.TemporaryDirectory() as folder:
            life(Path(folder), events)


if __name__ == "__main__":
    main()
