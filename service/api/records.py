"""Routes that manage what is held: users and the catalogue."""

from typing import Annotated, cast

from fastapi import APIRouter, Body, HTTPException

from bitrec.model.runtime.events import format_time
from bitrec.model.runtime.requests import ItemUpdate
from bitrec.service.api import replies
from bitrec.service.api.params import NO_QUERY, UserId, WarmEngine
from bitrec.service.api.replies import Json, described
from bitrec.service.api.schemas import CatalogItems, MergeRequest

router = APIRouter(dependencies=NO_QUERY)

_HELD = {"item": "sku-3", "behavior": "view", "timestamp": "2026-01-02T10:00:00Z"}
_ITEM = {"item": "sku-new", "category": "shoes", "title": "Trail runner", "available": True}


@router.get(
    "/users/{user:id}",
    tags=["Users"],
    responses={
        **described(replies.User, {"user": "u1", "events": [_HELD]}),
        404: {"model": replies.Error, "description": "Nothing is held on this user"},
    },
)
async def show_user(user: UserId, engine: WarmEngine) -> Json:
    """The user's stored history, oldest first. Needs the admin key."""
    _, [history] = await engine.store.exchange((), [user])
    if not history.items:
        raise HTTPException(404, "nothing is held on this user")
    details = engine.recommender.catalog.details
    events = [
        {"item": item, "behavior": behavior, "timestamp": format_time(time), **details(item)}
        for item, behavior, time in zip(*history, strict=True)
    ]
    return Json({"user": user, "events": events})


@router.delete(
    "/users/{user:id}", tags=["Users"], responses=described(replies.Erased, {"erased": "u1"})
)
async def erase_user(user: UserId, engine: WarmEngine) -> Json:
    """Erase a user and the visitors merged into them. Needs the admin key.

    Their histories go at once, and their archived events at the archiver's next round.
    """
    # First hand over the events that the trends have yet to count, or they would outlast this.
    await engine.replica.refresh(engine.settings.write_timeout)
    await engine.store.erase(user)
    return Json({"erased": user})


@router.post("/merge", tags=["Users"], responses=described(replies.Merged, {"moved": 4}))
async def merge(
    body: Annotated[MergeRequest, Body(examples=[{"from": "visitor-9", "into": "u1"}])],
    engine: WarmEngine,
) -> Json:
    """Move a visitor's events to the user they have logged in as. Safe to repeat."""
    return Json({"moved": await engine.store.merge(body.visitor, body.user)})


@router.put("/items", tags=["Catalogue"], responses=described(replies.Updated, {"updated": 1}))
async def put_items(
    body: Annotated[CatalogItems, Body(examples=[[_ITEM]])], engine: WarmEngine
) -> Json:
    """Add or change up to 10,000 catalogue items. Needs the admin key.

    An item with `"available": false` leaves every list within `--refresh-seconds`.
    """
    items: dict[str, ItemUpdate] = {}
    for entry in body:
        fields = {name: value for name, value in entry.items() if name != "item"}
        items.setdefault(entry["item"], {}).update(cast(ItemUpdate, fields))
    await engine.store.put_items(items)
    await engine.replica.refresh(engine.settings.write_timeout)  # this worker need not lag
    return Json({"updated": len(items)})
