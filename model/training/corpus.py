"""The start of a timeline as one model numbers it, and its batches for training."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bitrec.model.runtime.behaviors import Behaviors
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.past import BEHAVIOR, CATEGORY, ITEM, TIME, padded
from bitrec.model.runtime.tables import NO_CATEGORY, Items, Tables
from bitrec.model.runtime.vocabulary import Vocabulary
from bitrec.model.training import statistics
from bitrec.model.training.timeline import Timeline

_PAIRS_PER_EVENT = 64  # long histories cost by the pair, so they go in smaller batches


class Batch(NamedTuple):
    events: Array  # (B, L + 1, 4): position n predicts position n + 1
    scored: Array  # (B, L): whether it is scored on that


class Corpus:
    """Its vocabulary is the items of the events before `end`; later ones may be unknown."""

    def __init__(
        self, timeline: Timeline, end: int, behaviors: Behaviors, categories: Sequence[str]
    ) -> None:
        self.timeline, self.end = timeline, end
        counts = np.bincount(timeline.items[:end], minlength=len(timeline.item_names))
        codes = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        self.counts = counts[codes]
        self.vocabulary = Vocabulary.of(timeline.item_names[codes])
        numbers = range(1, len(categories) + 1)
        category = (
            timeline.item_categories.replace_strict(
                list(categories), list(numbers), default=NO_CATEGORY
            )
            .to_numpy()
            .astype(np.int32)
        )
        self.category = category[codes]

        order, behavior = (
            timeline.by_user,
            [behaviors.codes[name] for name in timeline.behavior_names],
        )
        self.events = np.empty((len(timeline), 4), np.int64)  # in the order of `by_user`
        self.events[:, ITEM] = self.vocabulary.ids(timeline.item_keys)[timeline.items[order]]
        self.events[:, BEHAVIOR] = np.array(behavior)[timeline.behaviors[order]]
        self.events[:, CATEGORY] = category[timeline.items[order]]
        self.events[:, TIME] = timeline.times[order]

    def tables(self, vectors: Array) -> Tables:
        order = self.timeline.by_user
        within = order < self.end
        order = order[within]
        recency = np.exp(2.0 * order / self.end)
        popularity, repeat_rate, neighbours = statistics.count(
            self.timeline.users[order], self.events[within, ITEM], recency, len(self.counts)
        )
        return Tables(
            self.vocabulary, Items(vectors, self.category, popularity, repeat_rate), neighbours
        )

    def batches(
        self, start: int, end: int, max_len: int, size: int, rng: np.random.Generator
    ) -> "Batches":
        """Batches of about `size` events that predict, once each, the events from start to end."""
        line = self.timeline
        wanted = (line.by_user >= start) & (line.by_user < end) & (line.depth[line.by_user] > 0)
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False))
        firsts, stops = edges[::2], edges[1::2]  # each user's run of targets

        # A long run is cut into windows, at another place in each epoch.
        runs = stops - firsts
        shift = np.where(runs > max_len, rng.integers(max_len, size=len(runs)), 0)
        counts = -(-(runs + shift) // max_len)
        run = np.repeat(np.arange(len(runs)), counts)
        nth = np.arange(len(run)) - np.repeat(counts.cumsum() - counts, counts)
        ends = (stops + shift)[run] - nth * max_len
        targets = np.minimum(ends, stops[run]) - np.maximum(ends - max_len, firsts[run])
        ends = np.minimum(ends, stops[run])
        lengths = np.minimum(line.depth[line.by_user[ends - 1]], max_len)

        # Neighbours in length share a batch, so next to nothing is padding.
        order = np.lexsort((rng.random(len(ends)), lengths))
        cost = (lengths * (1 + lengths / _PAIRS_PER_EVENT))[order].cumsum()
        groups = np.split(order, np.flatnonzero(np.diff(cost // size)) + 1) if len(order) else []
        return Batches(
            self.events, ends, lengths, targets, [groups[n] for n in rng.permutation(len(groups))]
        )


class Batches(NamedTuple):
    events: Array
    ends: Array
    lengths: Array
    targets: Array
    groups: list[Array]

    def each(self) -> Iterator[Batch]:
        for group in self.groups:
            lengths = self.lengths[group]
            width = int(lengths.max())
            window = padded(self.events, self.ends[group], lengths + 1, width + 1)
            scored = np.arange(-width, 0) >= -self.targets[group, None]
            yield Batch(window, scored & (window[:, 1:, ITEM] >= 0))
