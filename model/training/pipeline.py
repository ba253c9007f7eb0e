"""Training from end to end. By time, the log falls into three periods:

    |------------- encoder -------------|-- validation, blend --|- report -|

The blend learns how far to trust the encoder from events that the encoder has not seen, and the
report scores both on events that neither has seen. Then both learn from what was held back.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from bitrec.model.nets.config import Settings
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.requests import ItemUpdate
from bitrec.model.training import blending
from bitrec.model.training.evaluation import Report, evaluate
from bitrec.model.training.fitting import Fitter
from bitrec.model.training.model import Model
from bitrec.model.training.progress import console
from bitrec.model.training.queries import sample_queries
from bitrec.model.training.team import Team
from bitrec.model.training.timeline import Timeline, TrendClock

FEWEST_SEQUELS = 100
_HELD_BACK, _MOST_HELD_BACK = 0.15, 500_000  # a share of the log, and a number of events
_REPORTED = 1 / 3  # of what is held back


def train(
    events: pl.DataFrame,
    catalog: Mapping[str, ItemUpdate],
    settings: Settings,
    team: Team,
    start: Model | None = None,
) -> tuple[Model, Report | None] | None:
    """Train on `Log.events`, afresh or on from `start`. A team's first member gets the model."""
    timeline = Timeline.of(events, catalog)
    check_learnable(timeline)
    fitter = Fitter(timeline, settings, team, start)
    manifest, rng = fitter.manifest, np.random.default_rng(settings.seed)
    low = [name for name in manifest.behaviors if name not in manifest.high]
    console.print(f"Training {settings.arch} on {team.device.type}.")
    if settings.arch == "bitrec":
        console.print(
            f"Low intensity: {', '.join(low) or 'none'}. "
            f"High: {', '.join(manifest.high) or 'none'} (--high changes this)."
        )
    held = timeline.cut(1 - min(_HELD_BACK, _MOST_HELD_BACK / len(timeline)))
    if start:  # it has seen everything up to its cut-off
        held = max(held, timeline.cut(0.5, timeline.after(start.manifest.cutoff)))
    reported = timeline.cut(1 - _REPORTED, held)

    early = fitter.fit(held, reported)
    final = fitter.catch_up(early, held)
    team.disband()
    if team.rank:
        return None

    recommender = early.recommender()
    examples = blending.collect(recommender, timeline, held, rng)
    before = [example for example in examples if example.event < reported]
    if not start:
        blending.calibrate(early.blend, before)
    blending.fit(early.blend, before, 2_000, 5e-3, rng)
    report = evaluate(recommender, timeline, reported, seed=settings.seed)
    if report:
        report.epochs = fitter.epochs
    blending.fit(early.blend, examples, 600, 2e-3, rng)
    trends = TrendClock(timeline, timeline.behavior_names.tolist()).advance(len(timeline))
    final.queries = sample_queries(final, timeline, rng)
    return replace(final, blend=early.blend, trends=trends, catalog=catalog), report


def check_learnable(timeline: Timeline) -> None:
    sequels = int(np.count_nonzero(timeline.depth))
    if sequels < FEWEST_SEQUELS or len(timeline.item_names) < 2:
        raise UserError(
            f"the log is too small to learn from: it has {len(timeline.item_names):,} items and "
            f"{sequels:,} events that follow another of the same user, and training needs 2 and "
            f"{FEWEST_SEQUELS}. Give it a longer period, or check the user column with "
            "`bitrec inspect`"
        )
