"""What is asked of a recommender, and what it answers."""

from typing import Literal, NamedTuple, NotRequired, TypedDict

from bitrec.model.runtime.events import History

MAX_K = 500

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


class Request(NamedTuple):
    history: History
    options: Options = Options()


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
