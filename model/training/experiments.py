"""Encoders trained and scored as papers do it: alone, with no blend, several times over."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from bitrec.model.nets.config import SASREC, GraphConfig, Settings
from bitrec.model.runtime.behaviors import Behaviors
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.errors import UserError
from bitrec.model.training import sampled
from bitrec.model.training.baselines import ENCODER
from bitrec.model.training.evaluation import ALL, Report, evaluate
from bitrec.model.training.fitting import Fitter
from bitrec.model.training.model import Model
from bitrec.model.training.pipeline import check_learnable
from bitrec.model.training.team import Team
from bitrec.model.training.timeline import Timeline

LEAVE_ONE_OUT = "leave-one-out"
_LENGTHS = 25, 50, 75, 100
_GRAPH_SWITCHES = {"gnmr-be": {"type_embedding": False}, "gnmr-ma": {"attention": False}}
_SWITCHES = {
    "no-hba": {"hba": False},
    "no-intensity-split": {"intensity_split": False},
    "no-tre": {"tre": False},
    "no-tre-context": {"tre_context": False},
    "no-tre-item": {"tre_item": False},
    "no-tre-transition": {"tre_transition": False},
    "no-tre-time": {"tre_time": False},
    "sasrec": SASREC,
}


class Split(NamedTuple):
    name: str
    timeline: Timeline
    validation: int  # the first event of each held-out part
    test: int

    @classmethod
    def of(cls, events: pl.DataFrame, name: str) -> "Split":
        if name in (LEAVE_ONE_OUT, sampled.SAMPLED):
            events, parts = (_last_events if name == LEAVE_ONE_OUT else sampled.hold_out)(events)
            timeline = Timeline.of(events, parts=parts)
            validation, test = (int(np.count_nonzero(parts < n)) for n in (1, 2))
        else:
            timeline = Timeline.of(events)
            validation, test = timeline.cut(0.85), timeline.cut(0.9)
        check_learnable(timeline)
        return cls(name, timeline, validation, test)

    def run(self, settings: Settings, team: Team) -> tuple[Model, Report]:
        fitter = Fitter(self.timeline, settings, team)
        model = fitter.fit(self.validation, self.test)
        report = (
            sampled.evaluate(model, self.timeline, self.validation, self.test)
            if self.name == sampled.SAMPLED
            else evaluate(model.recommender(), self.timeline, self.test, blended=False)
        )
        if report is None:
            raise UserError("the held-out events hold no target; give a longer log")
        report.split, report.epochs = self.name, fitter.epochs
        return model, report


def _last_events(events: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """Of a user with three events or more, the last is tested and the one before validates."""
    left = pl.len() - pl.int_range(pl.len())
    part = pl.when(pl.len() >= 3).then((3 - left).clip(0)).otherwise(0).over("user")
    return events, events.select(part).to_series().to_numpy()


def variants(base: Settings, timeline: Timeline) -> dict[str, Settings]:
    """The papers' ablations and history lengths."""
    config, found = base.config, {base.arch: base}
    graph = isinstance(config, GraphConfig)
    for name, switches in (_GRAPH_SWITCHES if graph else _SWITCHES).items():
        found[name] = replace(base, config=replace(config, **switches))  # type: ignore[arg-type]
    if graph:
        return found
    if purchases := Behaviors(timeline.behavior_names.tolist(), ()).purchases:
        found["purchase-only-high"] = replace(base, high=tuple(purchases))
    for length in _LENGTHS:
        if length != config.max_len:
            found[f"length-{length}"] = replace(base, config=replace(config, max_len=length))
    return found


def ablate(
    split: Split, base: Settings, seeds: int, only: Sequence[str], team: Team
) -> Iterator[dict[str, str | float]]:
    """One row of metrics per variant and seed, all on the same targets."""
    chosen = variants(base, split.timeline)
    if unknown := set(only) - chosen.keys():
        raise UserError(f"--only {min(unknown)}: use one of {', '.join(chosen)}")
    for seed in range(seeds):
        for name in only or chosen:
            _, report = split.run(replace(chosen[name], seed=seed), team)
            metrics = report.slices[ALL].systems[ENCODER]
            loss = min(epoch["loss"] for epoch in report.epochs)
            means = {metric: estimate.mean for metric, estimate in metrics.items()}
            yield {"variant": name, "seed": seed, **means, "validation loss": loss}
