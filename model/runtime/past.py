"""Histories as numbers."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from bitrec.model.runtime.behaviors import Behaviors
from bitrec.model.runtime.catalog import Shelf, categories_of
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.events import History
from bitrec.model.runtime.vocabulary import Vocabulary, keys_of

# The rows of a *past*: an int64 array of shape (events, 4), oldest event first.
ITEM, BEHAVIOR, CATEGORY, TIME = range(4)
PADDING = -1  # as a behaviour


class Pasts(NamedTuple):
    """A batch of pasts, end to end."""

    events: Array
    bounds: list[int]

    @classmethod
    def of(
        cls,
        histories: Sequence[History],
        vocabulary: Vocabulary,
        behaviors: Behaviors,
        shelf: Shelf,
    ) -> "Pasts":
        """Number histories that hold only the model's own behaviours."""
        bounds = list(accumulate((len(history.items) for history in histories), initial=0))
        items, names, times = (
            chain.from_iterable(column) for column in zip(*histories, strict=True)
        )
        ids = vocabulary.ids(keys_of(items))
        events = np.empty((bounds[-1], 4), np.int64)
        events[:, ITEM] = ids
        events[:, BEHAVIOR] = np.fromiter(map(behaviors.codes.__getitem__, names), np.int64)
        events[:, CATEGORY] = categories_of(ids, shelf)
        events[:, TIME] = np.fromiter(times, np.int64)
        return cls(events, bounds)


def understood(history: History, behaviors: Behaviors, length: int) -> History:
    """The last `length` events, less those of behaviours that the model does not know."""
    if len(history.items) > length:
        history = History(
            history.items[-length:], history.behaviors[-length:], history.times[-length:]
        )
    if behaviors.codes.keys() >= set(history.behaviors):
        return history
    kept = History.empty()
    for item, name, time in zip(*history, strict=True):
        if own := behaviors.resolve(name):
            kept.items.append(item)
            kept.behaviors.append(own)
            kept.times.append(time)
    return kept


def padded(events: Array, ends: Array, lengths: Array, width: int) -> Array:
    """The `lengths` events before each of `ends`, padded on the left: (batch, width, 4)."""
    offsets = np.arange(-width, 0)
    # Padding repeats the first event, which keeps its times and ids in range.
    window: Array = events[ends[:, None] + np.maximum(offsets, -lengths[:, None])]
    window[offsets < -lengths[:, None], BEHAVIOR] = PADDING
    return window
