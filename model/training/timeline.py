"""A log as arrays in time order, with each user's events at hand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.events import History
from bitrec.model.runtime.requests import ItemUpdate
from bitrec.model.runtime.trends import Sightings, Trends, tier_of, user_marks
from bitrec.model.runtime.vocabulary import keys_of

_CHUNK = 1_000_000


@dataclass(frozen=True)
class Timeline:
    """An *event* is an index into the first four arrays, which hold codes into the next three."""

    users: Array
    items: Array
    behaviors: Array
    times: Array
    user_names: pl.Series
    item_names: Array
    behavior_names: Array
    item_categories: pl.Series  # by item code: a name, or null
    item_keys: Array
    marks: Array  # by user code: how the trends know the user
    by_user: Array  # events by user, then by time
    place: Array  # by event: its place in `by_user`
    depth: Array  # by event: how many of its user's events come before it

    @classmethod
    def of(
        cls,
        events: pl.DataFrame,
        catalog: Mapping[str, ItemUpdate] = {},
        parts: Array | None = None,
    ) -> "Timeline":
        """Take `Log.events`. Where times tie, users take turns in an order of no meaning.

        A file sorted by item within each date would otherwise give its targets away to the trends.
        Events sort by `parts` before time, for a split that is not by time.
        """
        (users, user_names), (items, item_names), (behaviors, behavior_names) = (
            _codes(events[column]) for column in ("user", "item", "behavior")
        )
        marks, times = user_marks(user_names.to_list()), events["time"].to_numpy()
        order = np.lexsort((marks[users], times, *([] if parts is None else [parts])))
        users = users[order]
        by_user = np.argsort(users, kind="stable")
        place = np.empty_like(by_user)
        place[by_user] = np.arange(len(users))
        firsts = np.concatenate([[0], np.bincount(users).cumsum()])
        names = item_names.to_numpy()
        return cls(
            users=users,
            items=items[order],
            behaviors=behaviors[order],
            times=times[order],
            user_names=user_names,
            item_names=names,
            behavior_names=behavior_names.to_numpy(),
            item_categories=_categories(events, item_names, catalog),
            item_keys=keys_of(names),
            marks=marks,
            by_user=by_user,
            place=place,
            depth=(place - firsts[users]).astype(np.int32),
        )

    def __len__(self) -> int:
        return len(self.times)

    def cut(self, share: float, start: int = 0) -> int:
        """The event that lies `share` of the way from `start`, moved back to its timestamp's first.

        Where one timestamp covers much of the log, as a date can, the cut falls inside it.
        """
        event = start + int((len(self) - start) * share)
        if event >= len(self):
            return len(self)
        first = int(self.times.searchsorted(self.times[event]))
        return first if event - first <= 0.02 * (len(self) - start) else event

    def after(self, time: int) -> int:
        return int(self.times.searchsorted(time, side="right"))

    def previous(self, events: Array) -> Array:
        """The same user's event before each of these, which must have one."""
        earlier: Array = self.by_user[self.place[events] - 1]
        return earlier

    def history(self, event: int, length: int, *, inclusive: bool = False) -> History:
        """What the store would hold of the event's user, just before it or just after."""
        end = self.place[event] + inclusive
        rows = self.by_user[end - min(self.depth[event] + inclusive, length) : end]
        return History(
            self.item_names[self.items[rows]].tolist(),
            self.behavior_names[self.behaviors[rows]].tolist(),
            self.times[rows].tolist(),
        )


class TrendClock:
    """Feeds a timeline's events to the trends as the service would, up to a given event."""

    def __init__(self, timeline: Timeline, behaviors: Sequence[str | None]) -> None:
        """`behaviors` is a model's name for each of the timeline's, or None where it has none."""
        self.trends, self._timeline, self._next = Trends(), timeline, 0
        self._tiers = np.array([tier_of(name) if name else -1 for name in behaviors], np.int8)

    def advance(self, event: int) -> Trends:
        line = self._timeline
        for start in range(self._next, event, _CHUNK):
            rows = np.arange(start, min(start + _CHUNK, event))
            rows = rows[self._tiers[line.behaviors[rows]] >= 0]
            items, tiers = line.items[rows], self._tiers[line.behaviors[rows]]
            seen = Sightings(
                line.item_keys[items], line.marks[line.users[rows]], tiers, line.times[rows]
            )
            self.trends.count(seen, line.item_names[items])
        self._next = event
        return self.trends


def _codes(column: pl.Series) -> tuple[Array, pl.Series]:
    names = column.unique(maintain_order=True)
    codes = column.replace_strict(names, pl.int_range(len(names), dtype=pl.Int32, eager=True))
    return codes.to_numpy(), names


def _categories(
    events: pl.DataFrame, items: pl.Series, catalog: Mapping[str, ItemUpdate]
) -> pl.Series:
    """The catalogue's category for each item, or else the log's latest."""
    listed = {item: fields["category"] for item, fields in catalog.items() if "category" in fields}
    columns = {"item": list(listed), "category": list(listed.values())}
    logged = events.select("item", "category").drop_nulls().unique("item", keep="last")
    both = pl.concat([logged, pl.DataFrame(columns, logged.schema)]).unique("item", keep="last")
    return items.to_frame("item").join(both, on="item", how="left", maintain_order="left")[
        "category"
    ]
