"""What is asked of a recommender, and what it answers."""

from collections.abc import Sequence
from itertools import compress
from typing import Literal, NamedTuple, NotRequired, TypedDict

from bitrec.model.runtime.behaviors import Behaviors, normalize
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import History

MAX_K = 500
MAX_TEXT = 2_048  # characters of an item's title or link

Source = Literal["model", "cold_start", "degraded"]
Reason = Literal["recent", "related", "predicted", "trending", "popular", "catalog"]


class Options(NamedTuple):
    """The options of a list. Behaviours are the model's own names: see `Behaviors.require`."""

    k: int = 10
    behavior: str | None = None
    exclude_seen: tuple[str, ...] | Literal["all"] | None = None  # None: the purchases
    category: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    max_per_category: int | None = None

    @classmethod
    def of(
        cls,
        behaviors: Behaviors,
        k: int = 10,
        behavior: str | None = None,
        exclude_seen: str | Sequence[str] | None = None,
        category: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
        max_per_category: int | None = None,
    ) -> "Options":
        """Check options as users spell them, and resolve their behaviours."""
        if not 1 <= k <= MAX_K:
            raise UserError(f"k must be from 1 to {MAX_K}")
        if max_per_category is not None and max_per_category < 1:
            raise UserError("max_per_category must be at least 1")
        seen: tuple[str, ...] | Literal["all"] | None = None
        if exclude_seen is not None:
            names = [normalize(name) for name in _many(exclude_seen)]
            named = (behaviors.require(name) for name in names if name != "none")
            seen = "all" if "all" in names else tuple(named)
        aim = None if behavior is None else behaviors.require(behavior)
        return cls(k, aim, seen, _many(category), _many(exclude), max_per_category)


def _many(values: str | Sequence[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(map(str, values))


class Request(NamedTuple):
    history: History
    options: Options = Options()

    def excluded(self, behaviors: Behaviors) -> list[str]:
        """The items that `exclude` and `exclude_seen` rule out."""
        (items, names, _), options = self
        seen = behaviors.purchases if options.exclude_seen is None else options.exclude_seen
        if seen == "all":
            return [*options.exclude, *items]
        if set(seen).isdisjoint(names):
            return list(options.exclude)
        return [*options.exclude, *compress(items, map(seen.__contains__, names))]


class Details(TypedDict, total=False):
    """What a list shows of an item, where the catalogue knows it."""

    category: str
    title: str
    url: str
    image: str


class Entry(Details):
    item: str
    score: float
    reason: Reason
    because: NotRequired[str]  # the past item that explains this one


class Step(Details):
    behavior: str
    item: str
    score: float


class Answer(NamedTuple):
    source: Source
    items: list[Entry]
    next_behavior: dict[str, float]


class ItemUpdate(TypedDict, total=False):
    """Catalogue fields of one item. An absent field keeps its value, and None clears it."""

    category: str | None
    title: str | None
    url: str | None
    image: str | None
    available: bool
