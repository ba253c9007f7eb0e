"""Short ways into the two busiest routes.

FastAPI's routing and dependency solving cost more than the rest of such a request. These
functions validate the same types straight from bytes and call the same route functions.
"""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, TypeVar, cast
from urllib.parse import parse_qsl

from fastapi.exceptions import RequestValidationError
from pydantic import TypeAdapter, ValidationError
from starlette.types import Scope

from bitrec.model.runtime.errors import UserError
from bitrec.service.api.events import post_events
from bitrec.service.api.lists import recommend_for_user
from bitrec.service.api.replies import Json
from bitrec.service.api.schemas import (
    MAX_ARRAY,
    EventOptions,
    ListOptions,
    NewEvent,
    NewEvents,
    check_id,
    invalid,
)
from bitrec.service.engine import Engine

Query = TypeVar("Query", bound=ListOptions)

_ONE_EVENT = TypeAdapter(NewEvent).validator
_MANY_EVENTS = TypeAdapter(NewEvents).validator
_REPEATABLE = ("exclude", "category", "exclude_seen")
_MAX_FIELDS = (len(_REPEATABLE) + 1) * MAX_ARRAY
_LONGEST_CACHED = 256
_RECOMMEND = "/recommend/"


def find(scope: Scope) -> Callable[[Engine, Scope, bytes], Awaitable[Json]] | None:
    if scope["method"] == "POST" and scope["path"] == "/events":
        return _post_events
    if scope["method"] == "GET" and scope["path"].startswith(_RECOMMEND):
        return _recommend_for_user
    return None


def _post_events(engine: Engine, scope: Scope, body: bytes) -> Awaitable[Json]:
    options = _options(EventOptions, scope["query_string"])
    validator = _MANY_EVENTS if body.lstrip().startswith(b"[") else _ONE_EVENT
    try:
        return post_events(validator.validate_json(body), options, engine)
    except ValidationError as error:
        raise _located(error, "body") from None


def _recommend_for_user(engine: Engine, scope: Scope, body: bytes) -> Awaitable[Json]:
    try:
        user = check_id(scope["path"].removeprefix(_RECOMMEND))
    except UserError as error:
        raise invalid(str(error), "path", "user") from None
    return recommend_for_user(user, _options(ListOptions, scope["query_string"]), engine)


def _options(model: type[Query], query: bytes) -> Query:
    parse = _parse_cached if len(query) <= _LONGEST_CACHED else _parse
    return cast(Query, parse(model, query))


def _parse(model: type[ListOptions], query: bytes) -> ListOptions:
    if query.count(b"&") > _MAX_FIELDS:
        raise invalid(f"an option can be repeated at most {MAX_ARRAY:,} times", "query")
    values: dict[str, Any] = {}
    for name, value in parse_qsl(query.decode(), keep_blank_values=True):
        if name in _REPEATABLE:
            values.setdefault(name, []).append(value)
        else:
            values[name] = value
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise _located(error, "query") from None


_parse_cached = lru_cache(maxsize=1024)(_parse)


def _located(error: ValidationError, place: str) -> RequestValidationError:
    problems = error.errors(include_url=False, include_input=False)
    return RequestValidationError([{**one, "loc": (place, *one["loc"])} for one in problems])
