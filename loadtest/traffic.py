"""Shoppers whose history lengths keep one distribution, however long a benchmark runs.

A fixed crowd takes turns. After each event a shopper stays, or leaves for good and a newcomer takes
the place, with the odds that hold the distribution steady. The crowd starts in that steady state.
"""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

# Share of the events of Google's GA4 sample shop that leave their user with at most n events.
HISTORY_LENGTHS = {
    0: 0.0, 1: 0.24, 2: 0.34, 3: 0.406, 5: 0.496, 10: 0.628,
    20: 0.763, 35: 0.866, 50: 0.934, 75: 0.994, 100: 1.0,
}  # fmt: skip
CROWD = 1000  # far more than are ever in flight, so a shopper's events do not overlap
SCRIPT_EVENTS = 400_000


class Traffic:
    """Every instance for one log gives the same past and the same events."""

    def __init__(self, log: Path):
        # Shoppers walk along the log's own users, so their histories look like the training data.
        walks = pl.scan_parquet(log).sort("user", "timestamp", maintain_order=True)
        self.script = walks.select("item", "behavior").head(SCRIPT_EVENTS).collect().rows()

    def start(self) -> tuple[pl.DataFrame, Iterator[dict]]:
        """The crowd's earlier events, to be imported first, and its endless next ones."""
        rng = np.random.default_rng(0)
        lengths = np.arange(max(HISTORY_LENGTHS) + 2)
        # share[n]: of the arriving events, those that find n events already in the history.
        share = np.diff(np.interp(lengths, list(HISTORY_LENGTHS), list(HISTORY_LENGTHS.values())))
        held = rng.choice(len(share), CROWD, p=share).tolist()
        places = rng.integers(len(self.script), size=CROWD).tolist()
        now = int(time.time())
        past = [
            (f"shopper-{seat}", *self.script[places[seat] - age], now - 60 * age)
            for seat in range(CROWD)
            for age in range(held[seat], 0, -1)
        ]
        table = pl.DataFrame(past, ["user", "item", "behavior", "timestamp"], orient="row")
        return table, self._events(rng, (share[1:] / share[:-1]).tolist(), held, places)

    def _events(self, rng, stay: list[float], held: list[int], places: list[int]):
        users = list(range(CROWD))
        newcomers = itertools.count(CROWD)
        for seat in itertools.cycle(range(CROWD)):
            item, behavior = self.script[places[seat] % len(self.script)]
            yield {"user": f"shopper-{users[seat]}", "item": item, "behavior": behavior}
            places[seat] += 1
            if rng.random() < stay[held[seat]]:
                held[seat] += 1
            else:
                users[seat], held[seat] = next(newcomers), 0
