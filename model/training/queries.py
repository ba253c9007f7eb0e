"""A sample of the queries that a model will be asked, for export to tune its search index on."""

import numpy as np

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.past import Pasts
from bitrec.model.training.model import Model
from bitrec.model.training.targets import sample
from bitrec.model.training.timeline import Timeline

_QUERIES, _PER_USER = 3_072, 4
_RECENT = 0.5  # of the log
_AIMED_SHARE = 0.25


def sample_queries(model: Model, timeline: Timeline, rng: np.random.Generator) -> Array:
    """The encoder's output just after some recent events, a user's queries side by side."""
    recent = np.arange(timeline.cut(1 - _RECENT), len(timeline))
    events = sample(timeline, recent, _PER_USER, _QUERIES, rng)
    events = events[np.argsort(timeline.marks[timeline.users[events]], kind="stable")]
    histories = [timeline.history(e, model.manifest.max_len, inclusive=True) for e in events]
    recommender = model.recommender()
    behaviors, shelf = recommender.behaviors, recommender.catalog.shelf
    pasts = Pasts.of(histories, model.tables.vocabulary, behaviors, shelf)
    aims = rng.integers(len(behaviors.names), size=len(events))
    aims[rng.random(len(events)) >= _AIMED_SHARE] = -1
    return recommender.engines.encoder(pasts, aims)[0]
