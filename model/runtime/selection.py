"""From scored candidates to a list: the cut to k, and each item's reason."""

import math

import numpy as np

from bitrec.model.runtime.compiled import Array, compiled, largest, new_table, probe
from bitrec.model.runtime.draw import Shortlists
from bitrec.model.runtime.features import NO_LINK, F
from bitrec.model.runtime.requests import Reason
from bitrec.model.runtime.tables import NO_CATEGORY
from bitrec.model.runtime.trends import LATELY, TODAY

REASONS: tuple[Reason, ...] = ("recent", "related", "predicted", "trending", "popular", "catalog")
RECENT, RELATED, PREDICTED, TRENDING, POPULAR, CATALOG = range(len(REASONS))
NO_EVENT = -1

Pick = tuple[int, int, float, int, int]  # item, category, score, reason, and the event behind it


@compiled
def _softmax(logits: Array) -> Array:
    chances, best, total = np.empty(len(logits)), -np.inf, 0.0
    for logit in logits:
        best = max(best, logit)
    for n, logit in enumerate(logits):
        chances[n] = math.exp(logit - best)
        total += chances[n]
    for n in range(len(chances)):
        chances[n] /= total
    return chances


@compiled
def pick(scores: Array, categories: Array, k: int, per_category: int) -> Array:
    """The indices of the best k, with at most `per_category` of any one category."""
    if per_category >= k:
        return largest(scores, k)
    order = largest(scores, len(scores))
    table = new_table(len(scores))
    counts, size = np.zeros(len(table), np.int64), 0
    for n in order:
        place = probe(table, categories[n])
        table[place] = categories[n]
        counts[place] += 1
        if size < k and (counts[place] <= per_category or categories[n] == NO_CATEGORY):
            order[size] = n
            size += 1
    return order[:size]


@compiled
def choose(
    logits: Array, shortlists: Shortlists, ks: Array, caps: Array
) -> tuple[Array, Array, Array]:
    """Each request's picks: their scores, their other four fields as rows, and their bounds."""
    items, categories, because, features, starts = shortlists
    scores, fields = np.empty(ks.sum()), np.empty((4, ks.sum()), np.int64)
    bounds, size = np.zeros(len(ks) + 1, np.int64), 0
    for n in range(len(ks)):
        start, end = starts[n], starts[n + 1]
        chances = _softmax(logits[start:end])
        for place in pick(chances, categories[start:end], ks[n], caps[n]):
            row = start + place
            scores[size], reason = chances[place], _reason(items[row], features, row)
            fields[0, size], fields[1, size], fields[2, size] = items[row], categories[row], reason
            fields[3, size] = because[row] if reason == RELATED else NO_EVENT
            size += 1
        bounds[n + 1] = size
    return scores[:size], fields[:, :size], bounds


@compiled
def _reason(item: int, features: Array, row: int) -> int:
    """The source that speaks most for an item."""
    trend = max(features[row, F.TREND.value + TODAY], features[row, F.TREND.value + LATELY])
    if features[row, F.VISITS.value] > 1:
        return RECENT
    if features[row, F.STRONGEST_LINK.value] - NO_LINK >= trend:
        return RELATED
    if item >= 0 and features[row, F.CHANCE.value] >= trend:
        return PREDICTED
    return (
        TRENDING if features[row, F.USERS_LATELY.value] > 1 else POPULAR if item >= 0 else CATALOG
    )
