"""The quality protocol: which later events are predicted, and how a list is scored.

A log is cut by time. Each user who comes back after the cut gives one target, drawn at random.
Slice `all` scores every target. Slice `new` scores those outside the user's last 50 events, on a
list that leaves those events' items out.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

K = 10
RECENT = 50
MAX_TARGETS = 4000


@dataclass
class Target:
    row: int
    item: str
    recent: list[str]  # the items of the user's last events before this one, oldest first

    @property
    def slices(self) -> dict[str, list[str]]:
        """The slices that this target counts in, each with the items that its list leaves out."""
        if self.item in self.recent:
            return {"all": []}
        return {"all": [], "new": sorted(set(self.recent))}


@dataclass
class Split:
    events: pl.DataFrame  # in the order in which they happen
    cut: int  # rows before this one are for training
    targets: list[Target]  # by row


def split_log(path: Path, share: float, seed: int) -> Split:
    """Cut a Parquet log of `user`, `item`, `behavior` and `timestamp` after `share` of its rows."""
    rng = np.random.default_rng(seed)
    log = pl.read_parquet(path)
    # Users whose timestamps tie go in random order, or the file's order could hint at targets.
    users = log["user"].unique().sort()
    turn = pl.col("user").replace_strict(users, pl.Series(rng.permutation(len(users))))
    events = log.sort("timestamp", turn, maintain_order=True).unique(
        ["user", "item", "behavior", "timestamp"], keep="first", maintain_order=True
    )
    times = events["timestamp"]
    cut = int((times < times[int(len(times) * share)]).sum())

    # Nobody asks for a list in the middle of a basket, so a target must start a new timestamp.
    eligible = (pl.col("row") >= cut) & (pl.col("timestamp") > pl.col("timestamp").shift())
    returning = (
        events.with_row_index("row")
        .group_by("user", maintain_order=True)
        .agg("row", "item", places=eligible.arg_true())
        .filter(pl.col("places").list.len() > 0)
    )
    targets = []
    for _, rows, items, places in returning.iter_rows():
        place = places[rng.integers(len(places))]
        targets.append(Target(rows[place], items[place], items[:place][-RECENT:]))
    kept = [targets[index] for index in rng.permutation(len(targets))[:MAX_TARGETS]]
    return Split(events, cut, sorted(kept, key=lambda target: target.row))


def score(targets: list[Target], recommend) -> dict[str, float]:
    """HR@10, NDCG@10 and its standard error by slice, of `recommend(target, exclude) -> items`."""
    gains = {"all": [], "new": []}
    for target in targets:
        for name, exclude in target.slices.items():
            top = recommend(target, exclude)[:K]
            hit = target.item in top
            gains[name].append(1 / np.log2(2 + top.index(target.item)) if hit else 0.0)
    figures = {}
    for name, values in gains.items():
        figures[f"hr_{name}"] = np.count_nonzero(values) / len(values)
        figures[f"ndcg_{name}"] = np.mean(values)
        figures[f"se_{name}"] = np.std(values) / np.sqrt(len(values))
    return {name: round(float(value), 4) for name, value in figures.items()}
