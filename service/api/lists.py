"""Routes that answer with items and store nothing."""

import random
from functools import partial
from typing import Annotated, Any, cast

from fastapi import APIRouter, Body, Query

from bitrec.model.runtime.events import History
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import Answer, Entry, Options, Request
from bitrec.service.api import replies
from bitrec.service.api.params import NO_QUERY, ItemId, UserId, WarmEngine
from bitrec.service.api.replies import Json, described
from bitrec.service.api.schemas import (
    JourneyOptions,
    JourneyRequest,
    ListOptions,
    ListRequest,
    Place,
    RankRequest,
    SimilarOptions,
    own_name,
)
from bitrec.service.batching import Unavailable
from bitrec.service.engine import Engine

router = APIRouter(tags=["Recommendations"])

_ANSWERED = {"model": "20270102-ab12cd", "source": "model"}
_ITEMS = [{"item": "sku-7", "score": 0.21, "reason": "related", "because": "sku-3"}]
_HISTORY = [{"item": "sku-3", "behavior": "view"}]
EXAMPLE_LIST = {
    "user": "u1",
    **_ANSWERED,
    "recommendation_id": "5f0c1e9a7b3d42c8a1e6f4d0",
    "items": _ITEMS,
    "next_behavior": {"view": 0.8, "cart": 0.15, "purchase": 0.05},
}
_LIST = described(replies.Recommendation, EXAMPLE_LIST)
_JOURNEY = described(
    replies.Journey,
    {"user": "u1", **_ANSWERED, "steps": [{"behavior": "cart", "item": "sku-3", "score": 0.3}]},
)


def list_reply(
    engine: Engine, recommender: Recommender, subject: str | History, answer: Answer
) -> dict[str, Any]:
    """A list as it is sent. One for a stored user gets an id and counts as served."""
    user = identifier = None
    if isinstance(subject, str):
        user, identifier = subject, f"{random.getrandbits(96):024x}"
        engine.feed.count("served")
    return {
        "user": user,
        "model": recommender.manifest.name,
        "source": answer.source,
        "recommendation_id": identifier,
        "items": answer.items,
        "next_behavior": answer.next_behavior,
    }


@router.get("/recommend/{user:id}", responses=_LIST)
async def recommend_for_user(
    user: UserId, query: Annotated[ListOptions, Query()], engine: WarmEngine
) -> Json:
    """The top k next items. A user with no history gets what is trending."""
    return await _recommend(engine, user, query, "query")


@router.post("/recommend", responses=_LIST, dependencies=NO_QUERY)
async def recommend(
    body: Annotated[ListRequest, Body(examples=[{"history": _HISTORY, "k": 5}, {"user": "u1"}])],
    engine: WarmEngine,
) -> Json:
    """The top k next items for a `user` or a given `history`, with the options in the body."""
    return await _recommend(engine, body.subject(engine.recommender.behaviors), body, "body")


async def _recommend(
    engine: Engine, subject: str | History, given: ListOptions, place: Place
) -> Json:
    recommender = engine.recommender
    options = given.options(recommender.behaviors, place)
    answer = await engine.recommend(recommender, await engine.look_up(subject), options)
    return Json(list_reply(engine, recommender, subject, answer))


@router.get("/journey/{user:id}", responses=_JOURNEY)
async def journey_for_user(
    user: UserId, query: Annotated[JourneyOptions, Query()], engine: WarmEngine
) -> Json:
    """The user's likeliest next steps, each generated from the ones before it."""
    return await _journey(engine, user, query, "query")


@router.post("/journey", responses=_JOURNEY, dependencies=NO_QUERY)
async def journey(
    body: Annotated[JourneyRequest, Body(examples=[{"history": _HISTORY, "steps": 3}])],
    engine: WarmEngine,
) -> Json:
    """The likeliest next steps for a `user` or a given `history`."""
    return await _journey(engine, body.subject(engine.recommender.behaviors), body, "body")


async def _journey(
    engine: Engine, subject: str | History, given: JourneyOptions, place: Place
) -> Json:
    recommender = engine.recommender
    options = given.options(recommender.behaviors, place)
    history, complete = await engine.look_up(subject)
    try:
        steps = await engine.call(partial(recommender.journey, history, given.steps, options))
    except Unavailable:
        steps, complete = [], False
    return Json(
        {
            "user": subject if isinstance(subject, str) else None,
            "model": recommender.manifest.name,
            "source": "degraded" if not complete else "model" if history.items else "cold_start",
            "steps": steps,
        }
    )


@router.post("/rank", responses=_LIST, dependencies=NO_QUERY)
async def rank(
    body: Annotated[RankRequest, Body(examples=[{"user": "u1", "items": ["sku-3", "sku-7"]}])],
    engine: WarmEngine,
) -> Json:
    """Order the given items for a user. Every one comes back; if degraded, in the order given."""
    recommender = engine.recommender
    subject = body.subject(recommender.behaviors)
    aim = body.behavior and own_name(recommender.behaviors, body.behavior, "body", "behavior")
    history, complete = await engine.look_up(subject)
    try:
        if not complete:
            raise Unavailable
        answer = await engine.call(partial(recommender.rank, history, body.items, aim))
    except Unavailable:
        unranked = [_unranked(recommender, item) for item in dict.fromkeys(body.items)]
        answer = Answer("degraded", unranked, {})
    return Json(list_reply(engine, recommender, subject, answer))


def _unranked(recommender: Recommender, item: str) -> Entry:
    details = recommender.catalog.details(item)
    return cast(Entry, {"item": item, "score": 0.0, "reason": "catalog", **details})


@router.get(
    "/similar/{item:id}",
    responses=described(replies.Similar, {"item": "sku-3", **_ANSWERED, "items": _ITEMS}),
)
async def similar(
    item: ItemId, query: Annotated[SimilarOptions, Query()], engine: WarmEngine
) -> Json:
    """Items related to this one, for a product page."""
    recommender = engine.recommender
    options = Options(
        query.k,
        category=tuple(query.category),
        exclude=(*query.exclude, item),
        max_per_category=query.max_per_category,
    )
    _, complete = await engine.look_up(History.empty())
    try:
        items = await engine.call(partial(recommender.similar, item, options))
    except Unavailable:
        items, complete = recommender.fallback(Request(History.empty(), options)).items, False
    source = "model" if complete else "degraded"
    return Json(
        {"item": item, "model": recommender.manifest.name, "source": source, "items": items}
    )
