"""What requests may hold. Validation and the OpenAPI page both come from these types."""

from functools import cached_property
from typing import Annotated, Any, Literal, NotRequired, Self

from fastapi.exceptions import RequestValidationError
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    WithJsonSchema,
    model_validator,
    with_config,
)
from typing_extensions import TypedDict

from bitrec.model.runtime.behaviors import Behaviors, normalize
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import MAX_ID_BYTES, History, parse_time
from bitrec.model.runtime.requests import MAX_K, MAX_TEXT, Options

MAX_ARRAY = 1_000
MAX_CATALOG_ARRAY = 10_000
MAX_STEPS = 20

_CLOSED = ConfigDict(extra="forbid")


def check_id(value: object) -> str:
    text = str(value) if type(value) is int else value
    if not isinstance(text, str):
        raise UserError("must be text or an integer")
    if not 0 < len(text.encode()) <= MAX_ID_BYTES:
        raise UserError(f"must be 1 to {MAX_ID_BYTES} bytes long")
    return text


def _check_behavior(value: object) -> str:
    return check_id(normalize(value) if isinstance(value, str) else value)


def _check_time(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise UserError("must be ISO 8601 text or an epoch number")
    return parse_time(value)


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [] if value is None else [value]


_TEXT = {"type": "string", "minLength": 1, "maxLength": MAX_ID_BYTES}
Id = Annotated[
    str, PlainValidator(check_id), WithJsonSchema({"anyOf": [_TEXT, {"type": "integer"}]})
]
UrlId = Annotated[str, PlainValidator(check_id), WithJsonSchema(_TEXT)]
Behavior = Annotated[str, PlainValidator(_check_behavior), WithJsonSchema(_TEXT)]
Names = Annotated[
    list[UrlId], Field(max_length=MAX_ARRAY, fail_fast=True), BeforeValidator(_as_list)
]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Time = Annotated[
    int,
    PlainValidator(_check_time),
    WithJsonSchema(
        {
            "anyOf": [{"type": "string"}, {"type": "number"}],
            "description": "ISO 8601, or epoch seconds, milliseconds or microseconds. UTC unless "
            "it names a zone. From 1990 to 5 minutes ahead. Default: now.",
        }
    ),
]


@with_config(ConfigDict(extra="ignore"))
class PastEvent(TypedDict):
    """An event of a given history. Other fields, as in `GET /users/{user}`, are passed over."""

    item: Id
    behavior: Behavior
    timestamp: NotRequired[Time | None]


@with_config(_CLOSED)
class NewEvent(PastEvent):
    """One thing that a user did."""

    user: Id
    id: NotRequired[Annotated[Id | None, Field(description="Makes a retry safe for 24 hours.")]]
    recommendation_id: NotRequired[
        Annotated[Id | None, Field(description="The list that led to this event.")]
    ]
    category: NotRequired[
        Annotated[Any, Field(description="Not used: lets a log's rows be posted as they are.")]
    ]


NewEvents = Annotated[list[NewEvent], Field(max_length=MAX_ARRAY, fail_fast=True)]


@with_config(_CLOSED)
class CatalogItem(TypedDict):
    """An omitted field keeps its value, and null clears it."""

    item: Id
    category: NotRequired[Id | None]
    title: NotRequired[Text | None]
    url: NotRequired[Text | None]
    image: NotRequired[Text | None]
    available: NotRequired[StrictBool]


CatalogItems = Annotated[list[CatalogItem], Field(max_length=MAX_CATALOG_ARRAY, fail_fast=True)]

Place = Literal["query", "body"]


def invalid(message: str, *loc: str | int) -> RequestValidationError:
    return RequestValidationError([{"loc": loc, "msg": message, "type": "value_error"}])


def own_name(behaviors: Behaviors, name: str, *loc: str | int) -> str:
    """The model's name for a behaviour, or a 422 that points at `loc`."""
    try:
        return behaviors.require(name)
    except UserError as error:
        raise invalid(str(error), *loc) from None


class _Filters(BaseModel):
    model_config = _CLOSED

    category: Names = Field([], description="Only items of these categories.")
    exclude: Names = Field([], description="Never these items. Also the way to a next page.")


class SimilarOptions(_Filters):
    k: int = Field(10, ge=1, le=MAX_K, description="The length of the list.")
    max_per_category: int | None = Field(
        None, ge=1, le=MAX_ARRAY, description="At most this many items of one category."
    )


class _UserFilters(_Filters):
    behavior: UrlId | None = Field(None, description="Aim at this next behaviour. Default: any.")
    exclude_seen: Names = Field(
        [],
        description="Leave out the history's items: `none`, `all`, or those with these "
        "behaviours (repeated or comma-separated). Default: the purchases.",
    )

    def _options(self, behaviors: Behaviors, place: Place, k: int, cap: int | None) -> Options:
        aim = self.behavior and own_name(behaviors, self.behavior, place, "behavior")
        seen = [name for value in self.exclude_seen for name in value.split(",")] or None
        try:
            return Options.of(behaviors, k or 1, aim, seen, self.category, self.exclude, cap)
        except UserError as error:  # the other options have been checked
            raise invalid(f"{error}, or none or all", place, "exclude_seen") from None


class ListOptions(_UserFilters, SimilarOptions):
    def options(self, behaviors: Behaviors, place: Place) -> Options:
        """These options in the behaviour names of one model."""
        if (options := self._resolved.get(behaviors)) is None:
            options = self._options(behaviors, place, self.k, self.max_per_category)
            self._resolved.clear()  # or it would keep an entry for every model ever served
            self._resolved[behaviors] = options
        return options

    @cached_property
    def _resolved(self) -> dict[Behaviors, Options]:
        return {}  # requests with the same query string share one object


class EventOptions(ListOptions):
    k: int = Field(10, ge=0, le=MAX_K, description="The length of the list; 0 leaves it out.")


class JourneyOptions(_UserFilters):
    steps: int = Field(3, ge=1, le=MAX_STEPS, description="How many steps to generate.")

    def options(self, behaviors: Behaviors, place: Place) -> Options:
        """The options of each step, in the behaviour names of one model."""
        return self._options(behaviors, place, 1, None)


class Subject(BaseModel):
    """Whom an answer is for: a stored user, or a history given here."""

    model_config = _CLOSED

    user: Id | None = None
    history: Annotated[list[PastEvent], Field(max_length=MAX_ARRAY, fail_fast=True)] | None = None

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if (self.user is None) == (self.history is None):
            raise UserError("give either user or history")
        return self

    def subject(self, behaviors: Behaviors) -> str | History:
        return self.user or History.of(
            {**event, "behavior": behaviors.resolve(event["behavior"]) or event["behavior"]}
            for event in self.history or ()
        )


class ListRequest(ListOptions, Subject):
    """A user or a history, and the options of a list."""


class JourneyRequest(JourneyOptions, Subject):
    """A user or a history, and the options of a journey."""


class RankRequest(Subject):
    """A user or a history, and the items to order."""

    items: Annotated[list[Id], Field(max_length=MAX_ARRAY, fail_fast=True)]
    behavior: UrlId | None = Field(None, description="Aim at this next behaviour. Default: any.")


class MergeRequest(BaseModel):
    model_config = _CLOSED

    visitor: Id = Field(alias="from")
    user: Id = Field(alias="into")
