"""Microseconds per history for the encoder and the search, on the GPU beside one CPU core."""

import argparse
import time
from pathlib import Path

import numpy as np

from bitrec.model.runtime.engines import Engines, open_engines
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import SECOND, now
from bitrec.model.runtime.folder import verify
from bitrec.model.runtime.past import Pasts
from bitrec.model.runtime.recommender import SEARCH_DEPTH
from bitrec.model.runtime.tables import Tables
from loadtest.processes import show

BATCHES, ROUNDS = (1, 8, 64), 50
MEAN_LENGTH = 13


def measure(engines: Engines, tables: Tables, size: int) -> dict:
    rng, category, seconds = np.random.default_rng(size), tables.items.category, []
    for _ in range(ROUNDS):
        bounds = rng.geometric(1 / MEAN_LENGTH, size).cumsum()
        items = rng.integers(len(category), size=bounds[-1])
        times = now() + 30 * SECOND * np.arange(len(items))
        events = np.stack([items, np.zeros_like(items), category[items], times], 1)
        started = time.perf_counter()
        queries, _ = engines.encoder(Pasts(events, [0, *bounds.tolist()]), np.full(size, -1))
        encoded = time.perf_counter()
        engines.search.top(queries, SEARCH_DEPTH)
        seconds.append((encoded - started, time.perf_counter() - encoded))
    encoder, search = (np.median(seconds, 0) / size * 1e6).round().tolist()
    return {"device": engines.device, "batch": size, "encoder_us": encoder, "search_us": search}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--devices", nargs="+", choices=["cuda", "cpu"], default=["cuda", "cpu"])
    args = parser.parse_args()
    try:
        manifest, tables = verify(args.model), Tables.load(args.model)
        for device in args.devices:
            engines = open_engines(args.model, manifest, tables.items.vectors, device, threads=1)
            for size in BATCHES:
                show({"items": manifest.items, **measure(engines, tables, size)})
    except UserError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
