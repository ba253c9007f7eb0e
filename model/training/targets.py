"""Which events to predict, and a walk through them that shows the recommender only their past."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.draw import Readings
from bitrec.model.runtime.past import understood
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import Options, Request
from bitrec.model.training.timeline import Timeline, TrendClock

_FEW = 200
_BATCH = 1_024


class Question(NamedTuple):
    event: int
    options: Options


def askable(timeline: Timeline, start: int, end: int) -> Array:
    """Events that a list could have led to: a user's later ones, and of a basket only the first.

    Where that leaves next to nothing, as in a log of dates and one-day visitors, baskets count.
    """
    events = start + np.flatnonzero(timeline.depth[start:end] > 0)
    apart: Array = events[timeline.times[events] > timeline.times[timeline.previous(events)]]
    return apart if len(apart) >= min(_FEW, len(events) / 2) else events


def sample(
    timeline: Timeline, events: Array, per_user: int, limit: int, rng: np.random.Generator
) -> Array:
    """At most `per_user` random events of each user, and `limit` in all, in time order."""
    shuffled = rng.permutation(events)
    shuffled = shuffled[np.argsort(timeline.users[shuffled], kind="stable")]
    users = timeline.users[shuffled]
    kept = shuffled[np.arange(len(users)) - users.searchsorted(users) < per_user]
    return np.sort(rng.permutation(kept)[:limit])


def walk(
    recommender: Recommender, timeline: Timeline, questions: Sequence[Question]
) -> Iterator[tuple[int, Request, Readings]]:
    """Yield each question in time order, with the recommender's trends as they stood before it."""
    behaviors, length = recommender.behaviors, recommender.manifest.history_length
    clock = TrendClock(timeline, [behaviors.resolve(name) for name in timeline.behavior_names])
    questions = sorted(questions, key=lambda question: question.event)
    for first in range(0, len(questions), _BATCH):
        asked = [
            (event, Request(history, options))
            for event, options in questions[first : first + _BATCH]
            if (history := understood(timeline.history(event, length), behaviors, length)).items
        ]
        if asked:
            readings = recommender.read([request for _, request in asked])
        for n, (event, request) in enumerate(asked):
            recommender.trends = clock.advance(event)
            yield event, request, readings.one(n)
