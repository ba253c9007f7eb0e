"""How replies and errors are written, and their shapes for the OpenAPI page.

Routes answer plain dicts through orjson. The models here describe them; tests hold the two
together, so that no request pays for validating its own reply.
"""

import json
from collections.abc import Mapping
from typing import Any

import orjson
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.requests import Reason, Source
from bitrec.service.batching import Unavailable
from bitrec.service.store.connection import StoreError

EXPECTED_ERRORS = (HTTPException, RequestValidationError, UserError, Unavailable, StoreError)

_JSON = (b"content-type", b"application/json")
_MOST_PROBLEMS = 10


class Json(Response):
    """A 200 reply that skips the general `Response`'s header building."""

    media_type = "application/json"
    background = None

    def __init__(self, content: object, status_code: int = 200) -> None:
        self.status_code = status_code
        self.body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
        self.raw_headers = [_JSON, (b"content-length", b"%d" % len(self.body))]


def error_reply(error: Exception) -> Response:
    """The reply to one of `EXPECTED_ERRORS`."""
    if isinstance(error, HTTPException):
        return _error(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return _error(422, [_problem(problem) for problem in error.errors()[:_MOST_PROBLEMS]])
    if isinstance(error, UserError):
        return _error(422, [{"loc": [], "msg": str(error), "type": "value_error"}])
    return _error(503, str(error), {"Retry-After": "1"})


def _problem(problem: Mapping[str, Any]) -> dict[str, Any]:
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = "unknown name; /docs lists the ones that this route takes"
    return {"loc": problem["loc"], "msg": message, "type": problem["type"]}


def _error(status: int, detail: object, headers: Mapping[str, str] | None = None) -> Response:
    # Unlike orjson, json can write the broken text that a bad request may be refused for.
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


def described(model: object, example: Mapping[str, Any]) -> dict[int | str, Any]:
    """A route's `responses`."""
    return {200: {"model": model, "content": {"application/json": {"example": example}}}}


class Error(BaseModel):
    detail: str


class Described(BaseModel):
    """An item, with what the catalogue knows of it."""

    item: str
    category: str | None = None
    title: str | None = None
    url: str | None = None
    image: str | None = None


class Entry(Described):
    score: float
    reason: Reason
    because: str | None = Field(None, description="The past item that explains this one.")


class Answered(BaseModel):
    model: str
    source: Source = Field(
        description="`cold_start`: no history. `degraded`: Redis or the model did not answer."
    )


class Recommendation(Answered):
    user: str | None
    recommendation_id: str | None = Field(
        description="Send it with the events that this list leads to. Null for a given history."
    )
    items: list[Entry]
    next_behavior: dict[str, float]


class Stored(BaseModel):
    accepted: int
    duplicates: int
    unknown_behaviors: list[str] = Field(
        description="Names that were stored for the next training but do not steer lists yet."
    )


class StoredWithList(Recommendation, Stored):
    pass


class Similar(Answered):
    item: str
    items: list[Entry]


class Step(Described):
    behavior: str
    score: float


class Journey(Answered):
    user: str | None
    steps: list[Step]


class HeldEvent(Described):
    behavior: str
    timestamp: str


class User(BaseModel):
    user: str
    events: list[HeldEvent]


class Erased(BaseModel):
    erased: str


class Merged(BaseModel):
    moved: int = Field(description="Events that went from the visitor to the user.")


class Updated(BaseModel):
    updated: int


class Live(BaseModel):
    status: str


class Ready(BaseModel):
    model: str
    device: str
    items: int
