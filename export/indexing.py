"""Chooses how a model's catalogue is searched, and tunes its index on real queries.

Half of the model's sample of queries shapes and tunes the index. The other half, which comes
from other users, only measures it.
"""

from pathlib import Path
from typing import Literal

import numpy as np

from bitrec.export import partition
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.engines import IndexPlan, SearchPlan
from bitrec.model.runtime.index import (
    LISTS,
    QUANTIZER,
    ROUTES,
    TUNED_DEPTH,
    Effort,
    IndexSearch,
    Routes,
    route,
)
from bitrec.model.training.model import Scan

Choice = Literal["auto", "always", "never"]

FEWEST_ITEMS = 50_000
LEAST_OVERLAP, _TOP = 0.98, 10
# The shares of the true top 10 that may be lost, to unread lists and in all. The first leaves
# room for the two halves to differ; the others are for when that was not enough.
_LOSSES = (0.010, 0.014), (0.004, 0.007), (0.0, 0.002)
_BARS = 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0  # in the usual spread of an answer's list
_CANDIDATES = 64, 80, 96, 112, 128, 160, 192, 256, 384, 512, 1_024, 2_048
_LIST_COST = 80  # in items read


def plan_search(vectors: Array, queries: Array, folder: Path, choice: Choice) -> SearchPlan:
    """Write an index into `folder` if one is wanted and good enough."""
    if choice == "never":
        return SearchPlan(note="no index was wanted")
    if choice == "auto" and len(vectors) < FEWEST_ITEMS:
        return SearchPlan(note=f"there are under {FEWEST_ITEMS:,} items")
    tuning, held_out = np.array_split(queries, 2)
    routes = partition.build(vectors, tuning, folder)
    answers, held_answers = (Scan(vectors).top(half, _TOP)[0] for half in (tuning, held_out))
    for unread, lost in _LOSSES:
        routes, lists = _tune_routes(routes, tuning, answers, unread)
        with (folder / ROUTES).open("wb") as file:
            np.savez(file, **routes._asdict())
        search = IndexSearch(folder, vectors, Effort(lists, TUNED_DEPTH))
        for candidates in _CANDIDATES:
            search.effort = Effort(lists, candidates)
            if overlap(search, tuning, answers) >= 1 - lost:
                break
        measured = round(overlap(search, held_out, held_answers), 4)
        note = f"top-{_TOP} overlap {measured} on {len(held_out):,} held-out queries"
        if measured >= LEAST_OVERLAP:
            plan = IndexPlan(**search.effort._asdict(), overlap=measured, queries=len(held_out))
            return SearchPlan(index=plan, note=note)
    for name in (QUANTIZER, LISTS, ROUTES):
        (folder / name).unlink()
    return SearchPlan(note=f"the best index falls short of {LEAST_OVERLAP}: {note}")


def overlap(search: IndexSearch, queries: Array, answers: Array) -> float:
    found, _ = search.top(queries, answers.shape[1])
    return float((found[:, :, None] == answers[:, None, :]).any(1).mean())


def _tune_routes(
    routes: Routes, queries: Array, answers: Array, unread: float
) -> tuple[Routes, int]:
    """The bar, and the number of lists, that reach all but `unread` of the answers most cheaply."""
    costs = _LIST_COST + np.bincount(routes.list_of, minlength=len(routes.spreads))
    homes = routes.list_of[answers]
    usual = np.median(routes.spreads[homes])
    trials = []
    for bar in _BARS:
        trial = routes._replace(bar=np.array([bar * usual], np.float32))
        order = route(queries, *trial)[2].argsort()
        ranks = np.take_along_axis(order.argsort(), homes, 1)
        lists = 1 + int(np.quantile(ranks, 1 - unread))
        trials.append((costs[order[:, :lists]].sum(), trial, lists))
    return min(trials, key=lambda trial: trial[0])[1:]
