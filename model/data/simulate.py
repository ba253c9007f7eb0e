"""A simulated shop, for demos, tests and benchmarks.

Items come in small series within a category. A user likes two series. A session is a walk that
mostly follows an item's usual successors, and sometimes goes down the funnel or looks back.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import DAY, EARLIEST, SECOND

END = 1_767_225_600 * SECOND  # 2026-01-01: fixed, so that a seed always gives the same log
_DAYS = 60
_SERIES = 12  # items in a series
_SESSION = 5  # mean events in a session
_NEW_SHARE = 0.15  # of items, released while the log runs
_VIEW, _CART, _PURCHASE = range(3)
_FUNNEL = np.array([0.12, 0.5, 0.0])  # the chance that each behaviour leads to the next

_GOODS = {
    "Kitchen": ("Kettle", "Skillet", "Chef's Knife", "Cutting Board", "Mixing Bowl", "Teapot"),
    "Outdoor": ("Tent", "Backpack", "Sleeping Bag", "Lantern", "Camp Stove", "Hammock"),
    "Audio": ("Headphones", "Speaker", "Turntable", "Earbuds", "Microphone", "Amplifier"),
    "Clothing": ("Jacket", "Sweater", "T-Shirt", "Jeans", "Scarf", "Hoodie"),
    "Home": ("Lamp", "Rug", "Cushion", "Vase", "Mirror", "Throw"),
    "Office": ("Desk", "Chair", "Notebook", "Fountain Pen", "Monitor Stand", "Keyboard"),
    "Fitness": ("Yoga Mat", "Kettlebell", "Jump Rope", "Bottle", "Foam Roller", "Gym Bag"),
    "Garden": ("Planter", "Trowel", "Watering Can", "Pruner", "Hose", "Bird Feeder"),
}
_BRANDS = ("Alder", "Brisa", "Cobalt", "Dune", "Ember", "Fjord", "Grove", "Halo", "Isle", "Juno",
           "Kite", "Lumen", "Mesa")  # fmt: skip
_STYLES = ("Classic", "Compact", "Pro", "Everyday", "Deluxe", "Travel", "Studio")

Ints = NDArray[np.int64]


class Shop(NamedTuple):
    events: pl.DataFrame  # user, item, behavior, timestamp (epoch seconds), category; by time
    items: pl.DataFrame  # item, category, title


def simulate(users: int, items: int, events: int, seed: int = 0, *, end: int = END) -> Shop:
    """Sixty days of a shop, up to `end` (microseconds).

    There are exactly `events` events, and they name every user and item if they are enough.
    """
    if min(users, items, events) < 1 or seed < 0:
        raise UserError("users, items and events must be at least 1, and the seed at least 0")
    start = end - _DAYS * DAY
    if start < EARLIEST:
        raise UserError("the simulation would start before 1990; give a later end")
    rng = np.random.default_rng(seed)
    user, item, behavior, seconds = _walk(rng, _Stock(rng, items), users, events)
    _show_unseen(rng, item, behavior, items)
    order = np.argsort(seconds, kind="stable")
    catalog = _catalog(items)
    log = pl.DataFrame({"user": user[order], "timestamp": start // SECOND + seconds[order]})
    item = item[order]
    return Shop(
        log.select(
            pl.format("u{}", pl.col("user") + 1).alias("user"),
            catalog["item"].gather(item),
            pl.Series("behavior", ["view", "cart", "purchase"]).gather(behavior[order]),
            "timestamp",
            catalog["category"].gather(item),
        ),
        catalog,
    )


class _Stock:
    """How popular each item is, when it is released, and what is seen after it."""

    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self.rng, self.count = rng, count
        index = np.arange(count)
        fame = rng.lognormal(0, 1.0, count // _SERIES + 1)[index // _SERIES]
        self.edges = np.append(0, np.cumsum(fame * rng.lognormal(0, 1.0, count)))
        # The first of a series is always there, to stand in for an item not yet released.
        new = (rng.random(count) < _NEW_SHARE) & (index % _SERIES > 0)
        self.release = new * rng.integers(0, _DAYS * DAY // SECOND, count)
        first, last = self._series(index)
        self.sibling = first + (index - first + 1) % (last - first)
        self.accessory = self.popular(count)

    def popular(self, size: int) -> Ints:
        return self._draw(np.zeros(size, np.int64), np.full(size, self.count))

    def near(self, item: Ints) -> Ints:
        return self._draw(*self._series(item))

    def released(self, item: Ints, seconds: Ints) -> Ints:
        return np.where(self.release[item] <= seconds, item, item - item % _SERIES)

    def _series(self, item: Ints) -> tuple[Ints, Ints]:
        first = item - item % _SERIES
        return first, np.minimum(first + _SERIES, self.count)

    def _draw(self, first: Ints, last: Ints) -> Ints:
        """One item of each range, by popularity."""
        points = self.rng.uniform(self.edges[first], self.edges[last])
        # Looking points up in order is several times faster in a large catalogue.
        order, drawn = np.argsort(points), np.empty_like(first)
        drawn[order] = np.searchsorted(self.edges, points[order], "right") - 1
        return np.minimum(drawn, last - 1)


def _walk(
    rng: np.random.Generator, stock: _Stock, users: int, events: int
) -> tuple[Ints, Ints, Ints, Ints]:
    """The user, item, behaviour and second of each event, session after session."""
    users = min(users, events)
    sessions = max(users, events // _SESSION)
    returns = 1 + _spread(rng, sessions - users, rng.lognormal(0, 1.5, users))
    owner = np.repeat(np.arange(users), returns)
    length = 1 + _spread(rng, events - sessions, rng.exponential(1, sessions))
    user, first = np.repeat(owner, length), np.cumsum(length) - length

    clock = np.cumsum(1 + rng.lognormal(3.3, 0.9, events).astype(np.int64))
    clock -= np.repeat(clock[first], length)
    day = DAY // SECOND
    opened = day * rng.integers(0, _DAYS, sessions) + rng.triangular(0, 0.8 * day, day, sessions)
    opened = np.minimum(opened.astype(np.int64), _DAYS * day - clock[first + length - 1])
    seconds = clock + np.repeat(opened, length)

    item, behavior = np.empty(events, np.int64), np.full(events, _VIEW)
    tastes = stock.popular(2 * users)[2 * owner + (rng.random(sessions) < 0.3)]
    entry = np.where(rng.random(sessions) < 0.75, stock.near(tastes), stock.popular(sessions))
    item[first] = stock.released(entry, opened)
    for step in range(1, length.max()):
        first, length = first[length > step], length[length > step]
        at = first + step
        last, did = item[at - 1], behavior[at - 1]
        moves = [
            stock.sibling[last],
            stock.accessory[last],
            stock.near(last),
            item[first + rng.integers(0, step, len(at))],
            stock.popular(len(at)),
        ]
        move = rng.choice(len(moves), len(at), p=[0.35, 0.15, 0.25, 0.15, 0.1])
        # Buyers go on to the accessory, so the behaviour says something about the next item.
        move[(did == _PURCHASE) & (rng.random(len(at)) < 0.6)] = 1
        deeper = rng.random(len(at)) < _FUNNEL[did]
        item[at] = np.where(deeper, last, stock.released(np.choose(move, moves), seconds[at]))
        behavior[at] = np.where(deeper, did + 1, _VIEW)
    return user, item, behavior, seconds


def _spread(rng: np.random.Generator, total: int, weights: NDArray[np.float64]) -> Ints:
    return rng.multinomial(total, weights / weights.sum())


def _show_unseen(rng: np.random.Generator, item: Ints, behavior: Ints, items: int) -> None:
    """Give each item that no walk reached an event of an item that has several."""
    keeper = np.full(items, -1)
    keeper[item] = np.arange(len(item))
    unseen = np.flatnonzero(keeper < 0)
    # Plain views go first, so that funnels stay whole.
    cost = rng.random(len(item)) + ((behavior > _VIEW) | (np.roll(behavior, -1) > _VIEW))
    cost[keeper[keeper >= 0]] = np.inf
    count = min(len(unseen), len(item) - (items - len(unseen)))
    taken = np.argpartition(cost, count)[:count]
    item[taken[np.argsort(item[taken], kind="stable")]] = unseen[:count]


def _catalog(items: int) -> pl.DataFrame:
    def pick(words: list[str] | tuple[str, ...], index: pl.Expr) -> pl.Expr:
        return pl.lit(pl.Series(words)).gather(index % len(words))

    index = pl.int_range(items)
    series = index // _SERIES
    goods = [good for row in _GOODS.values() for good in row]
    kinds = len(goods) // len(_GOODS)
    return pl.select(
        item=pl.format("sku-{}", index + 1),
        category=pick(list(_GOODS), series),
        title=pl.format(
            "{} {} {}",
            pick(_BRANDS, series),
            pick(_STYLES, index),
            pick(goods, series % len(_GOODS) * kinds + index % kinds),
        ),
    )
