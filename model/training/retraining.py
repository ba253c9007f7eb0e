"""The next model, and whether it deserves to replace the live one."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from bitrec.model.nets.config import Settings, config_of
from bitrec.model.runtime.requests import ItemUpdate
from bitrec.model.training import pipeline
from bitrec.model.training.evaluation import ALL, SERVED, Report, evaluate
from bitrec.model.training.model import Model
from bitrec.model.training.team import Team
from bitrec.model.training.timeline import Timeline

FEWEST_NEW_EVENTS, FEWEST_TARGETS = 500, 30
_JUDGED, _MOST_JUDGED = 0.2, 100_000  # a share of the new events, and a number


class Verdict(NamedTuple):
    passed: bool
    reason: str
    candidate: tuple[Model, Report] | None = None


def retrain(
    live: Model,
    events: pl.DataFrame,
    catalog: Mapping[str, ItemUpdate],
    epochs: int,
    seed: int,
    team: Team,
) -> Verdict | None:
    """Train on from `live`, and judge both on the newest events, which neither learns from.

    Only a team's first member gets the verdict.
    """
    behaviors, config = (
        live.manifest.behavior_set(),
        config_of(live.manifest.arch, **live.manifest.network),
    )
    own = {name: behaviors.resolve(name) or name for name in events["behavior"].unique()}
    events = events.with_columns(pl.col("behavior").replace(own))
    items = live.catalog.keys() | catalog.keys()
    merged: dict[str, ItemUpdate] = {
        item: live.catalog.get(item, {}) | catalog.get(item, {}) for item in items
    }
    timeline = Timeline.of(events, merged)
    first_new = timeline.after(live.manifest.cutoff)
    if (new := len(timeline) - first_new) < FEWEST_NEW_EVENTS:
        reason = f"{new:,} events are newer than the live model; it takes {FEWEST_NEW_EVENTS}"
        return Verdict(False, reason)

    judged = timeline.cut(1 - min(_JUDGED, _MOST_JUDGED / new), first_new)
    before = events.filter(pl.col("time") < timeline.times[judged])
    judged = len(before)
    old = _score(live, timeline, judged, seed)
    if old is None or old.slices[ALL].targets < FEWEST_TARGETS or judged <= first_new:
        return Verdict(False, f"the newest events hold under {FEWEST_TARGETS} targets to judge by")
    settings = Settings(live.manifest.arch, config, epochs, seed)
    if (trained := pipeline.train(before, merged, settings, team, live)) is None:
        return None
    model = trained[0]
    report = _score(model, timeline, judged, seed)
    assert report is not None
    # A history of new behaviours alone is a target that the live model cannot read, and so misses.
    targets, scored = report.slices[ALL].targets, (old.slices[ALL], report.slices[ALL])
    was, now = (one.systems[SERVED]["NDCG@10"].mean * one.targets / targets for one in scored)
    reason = f"NDCG@10 is {now:.4f} against the live model's {was:.4f}, on {targets:,} targets"
    return Verdict(now >= was, reason, (model, report))


def _score(model: Model, timeline: Timeline, start: int, seed: int) -> Report | None:
    return evaluate(model.recommender(), timeline, start, seed=seed)
