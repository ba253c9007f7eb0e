"""POST /events."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query

from bitrec.model.runtime.behaviors import Behaviors
from bitrec.model.runtime.events import Event, now
from bitrec.service.api import replies
from bitrec.service.api.lists import EXAMPLE_LIST, list_reply
from bitrec.service.api.params import WarmEngine
from bitrec.service.api.replies import Json, described
from bitrec.service.api.schemas import EventOptions, NewEvent, NewEvents

router = APIRouter(tags=["Events"])

_VIEW = {"user": "u1", "item": "sku-3", "behavior": "view"}
_CART = {**_VIEW, "behavior": "cart", "timestamp": "2026-01-02T10:00:00Z", "id": "e-42"}
_BODIES: dict[str, Any] = {"one event": {"value": _VIEW}, "an array": {"value": [_VIEW, _CART]}}
_REPLY = {"accepted": 1, "duplicates": 0, "unknown_behaviors": [], **EXAMPLE_LIST}


@router.post("/events", responses=described(replies.StoredWithList | replies.Stored, _REPLY))
async def post_events(
    body: Annotated[NewEvent | NewEvents, Body(openapi_examples=_BODIES)],
    query: Annotated[EventOptions, Query()],
    engine: WarmEngine,
) -> Json:
    """Store one event and get the user's new list, or store an array of up to 1,000.

    200 always means stored. After a 503, send the same events again: those with an `id` or a
    `timestamp` count once. One invalid event gives 422 with its index, and nothing is stored.
    """
    recommender = engine.recommender
    options = query.options(recommender.behaviors, "query")
    events, unknown = _resolve(body if isinstance(body, list) else [body], recommender.behaviors)
    user = None if isinstance(body, list) or not query.k else body["user"]
    receipt, context = await engine.record(events, read=user)
    reply: dict[str, Any] = {
        "accepted": receipt.accepted,
        "duplicates": receipt.duplicates,
        "unknown_behaviors": unknown,
    }
    if user is not None:
        answer = await engine.recommend(recommender, context, options)
        reply |= list_reply(engine, recommender, user, answer)
    return Json(reply)


def _resolve(posted: list[NewEvent], behaviors: Behaviors) -> tuple[list[Event], list[str]]:
    """Events as they are stored, and the behaviour names that the model does not know."""
    events, arrival = [], now()
    other_names: dict[str, str | None] = {}
    for event in posted:
        behavior, time = event["behavior"], event.get("timestamp")
        if behavior not in behaviors.codes:
            if behavior not in other_names:
                other_names[behavior] = behaviors.resolve(behavior)
            behavior = other_names[behavior] or behavior
        marks = time is not None, event.get("id"), event.get("recommendation_id")
        events.append(Event(event["user"], event["item"], behavior, time or arrival, *marks))
    return events, [name for name, own in other_names.items() if own is None]
