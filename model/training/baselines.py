"""Rules that a shop could write in an afternoon, as scores over a shortlist's features.

A shortlist holds the best items of each rule's own source, so ranking it ranks the catalogue.
"""

from collections.abc import Callable

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.features import F
from bitrec.model.runtime.trends import HOURLY, LATELY, TODAY

ENCODER = "encoder alone"


def _trending(features: Array) -> Array:
    shares: Array = features[:, [F.TREND + TODAY, F.TREND + LATELY]].mean(1)
    return shares


def _recent(features: Array) -> Array:
    """The user's own items, newest first, and then what is trending."""
    return (features[:, F.VISITS] > 1) * (1 + 1 / features[:, F.ITEMS_SINCE]) + _trending(features)


def _covisited(features: Array) -> Array:
    chances: Array = features[:, [F.FOLLOWS, F.LIVE]].mean(1) + 0.3 * _trending(features)
    return chances


RULES: dict[str, Callable[[Array], Array]] = {
    ENCODER: lambda features: features[:, F.CHANCE],
    "trending": _trending,
    "trending this hour": lambda features: features[:, F.TREND + HOURLY],
    "recently viewed": _recent,
    "co-visitation": _covisited,
    "all three rules": lambda features: features[:, F.FADED_VISITS] + _covisited(features),
}
