"""From scored candidates to a list: the cut to k, and each item's reason."""

import math

import numpy as np

from bitrec.model.runtime.compiled import Array, compiled, largest, new_table, probe
from bitrec.model.runtime.features import F
from bitrec.model.runtime.links import STRONGEST, Links
from bitrec.model.runtime.requests import Reason
from bitrec.model.runtime.tables import NO_CATEGORY
from bitrec.model.runtime.trends import LATELY, TODAY

REASONS: tuple[Reason, ...] = ("recent", "related", "predicted", "trending", "popular", "catalog")
RECENT, RELATED, PREDICTED, TRENDING, POPULAR, CATALOG = range(len(REASONS))
NO_EVENT = -1


@compiled
def softmax(logits: Array) -> Array:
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
def explain(picked: Array, items: Array, features: Array, links: Links) -> tuple[Array, Array]:
    """For each pick, the source that speaks most for it, and the event that led to it, if any."""
    reasons, events = np.empty(len(picked), np.int64), np.full(len(picked), NO_EVENT)
    for place, n in enumerate(picked):
        link = links.numbers[probe(links.table, items[n])]
        trend = max(features[n, F.TREND.value + TODAY], features[n, F.TREND.value + LATELY])
        live = features[n, F.USERS_LATELY.value] > 1
        if features[n, F.VISITS.value] > 1:
            reasons[place] = RECENT
        elif links.evidence[link, STRONGEST] >= trend:
            reasons[place], events[place] = RELATED, links.because[link]
        elif items[n] >= 0 and features[n, F.CHANCE.value] >= trend:
            reasons[place] = PREDICTED
        else:
            reasons[place] = TRENDING if live else POPULAR if items[n] >= 0 else CATALOG
    return reasons, events
