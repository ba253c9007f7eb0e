"""Scores a recommender beside the baselines, on the full catalogue, as the service would answer.

Each user gives one random target, so the intervals resample users and no heavy user decides them.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from bitrec.model.runtime.compiled import Array, largest
from bitrec.model.runtime.events import format_time
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import Options, Request
from bitrec.model.runtime.vocabulary import keys_of
from bitrec.model.training.baselines import RULES
from bitrec.model.training.metrics import DEPTH, MISSED, Estimate, summarize
from bitrec.model.training.progress import track
from bitrec.model.training.targets import Question, askable, sample, walk
from bitrec.model.training.timeline import Timeline

SERVED = "served"
ALL, REPEAT, NEW = "all", "repeat", "new"
MOST_TARGETS = 4_000
_ANY = Options(k=DEPTH, exclude_seen=())
_UNSEEN = Options(k=DEPTH, exclude_seen="all")
_LENGTHS = {1: "1", 4: "2-4", 19: "5-19", np.inf: "20+"}


class Slice(BaseModel):
    targets: int
    systems: dict[str, dict[str, Estimate]]


class Report(BaseModel):
    split: str = "time"
    start: str
    end: str
    items: int
    slices: dict[str, Slice]
    coverage: dict[str, float]  # by system: the share of items that reached any top 10
    epochs: list[dict[str, float]] = []


class Lists(NamedTuple):
    event: int
    request: Request
    by_system: dict[str, Array]  # item ids, best first


def evaluate(
    recommender: Recommender,
    timeline: Timeline,
    start: int,
    *,
    seed: int = 0,
    blended: bool = True,
) -> Report | None:
    """Score on the events from `start` on, or return None if none of them can be asked for."""
    rng = np.random.default_rng(seed)
    targets = sample(timeline, askable(timeline, start, len(timeline)), 1, MOST_TARGETS, rng)
    ids = recommender.tables.vocabulary.ids(timeline.item_keys)
    ranks: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    shown: dict[str, set[int]] = defaultdict(set)
    for event, request, by_system in lists(recommender, timeline, targets, blended):
        for system, items in by_system.items():
            (places,) = np.nonzero(items == ids[timeline.items[event]])
            for name in _slices(timeline, event, request):
                ranks[name][system].append(places[0] + 1 if len(places) else MISSED)
            if request.options == _ANY:
                shown[system].update(items[:10].tolist())
    if not ranks:
        return None
    first = [name for name in (ALL, REPEAT, NEW) if name in ranks]
    slices = {
        name: Slice(
            targets=len(next(iter(ranks[name].values()))),
            systems={system: summarize(np.array(own)) for system, own in ranks[name].items()},
        )
        for name in first + sorted(set(ranks) - set(first), key=_slice_order)
    }
    known = len(np.union1d(ids, np.arange(recommender.manifest.items)))
    return Report(
        start=format_time(int(timeline.times[start:].min())),
        end=format_time(int(timeline.times.max())),
        items=known,
        slices=slices,
        coverage={system: len(own) / known for system, own in shown.items()},
    )


def lists(
    recommender: Recommender, timeline: Timeline, targets: Array, blended: bool = True
) -> Iterator[Lists]:
    """Every system's lists before each target: for any item, for unseen ones, and aimed."""
    questions, length = [], recommender.manifest.history_length
    for event in targets.tolist():
        questions.append(Question(event, _ANY))
        if timeline.item_names[timeline.items[event]] not in timeline.history(event, length).items:
            questions.append(Question(event, _UNSEEN))
        behavior = recommender.behaviors.resolve(timeline.behavior_names[timeline.behaviors[event]])
        if behavior in recommender.behaviors.purchases:
            questions.append(Question(event, _ANY._replace(behavior=behavior)))
    lister, vocabulary = recommender.shortlister, recommender.tables.vocabulary
    steps = walk(recommender, timeline, questions)
    for event, request, reading in track(steps, "Evaluating", len(questions)):
        by_system = {}
        if blended:
            (answer,) = recommender.answer([request], reading)
            by_system[SERVED] = vocabulary.ids(keys_of(entry["item"] for entry in answer.items))
        items, _, _, features, _ = lister.shortlists([request], reading)
        for name, rule in RULES.items():
            by_system[name] = items[largest(rule(features).astype(float), DEPTH)]
        yield Lists(event, request, by_system)


def _slices(timeline: Timeline, event: int, request: Request) -> list[str]:
    history, options = request
    behavior = f"behavior: {timeline.behavior_names[timeline.behaviors[event]]}"
    if options == _UNSEEN:
        return [NEW]
    if options.behavior:
        return [f"{behavior}, aimed"]
    length = next(name for most, name in _LENGTHS.items() if len(history.items) <= most)
    repeat = timeline.item_names[timeline.items[event]] in history.items
    return [ALL, behavior, f"history: {length}"] + [REPEAT] * repeat


def _slice_order(name: str) -> tuple[int, str]:
    lengths = [f"history: {length}" for length in _LENGTHS.values()]
    return (lengths.index(name) if name in lengths else -1), name
