"""Routes that show how the service is doing: health, metrics and the console."""

import asyncio
from collections import Counter
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from bitrec.model.runtime.events import format_time
from bitrec.service import metrics
from bitrec.service.api import replies
from bitrec.service.api.params import WarmEngine
from bitrec.service.api.replies import Json, described
from bitrec.service.batching import Unavailable
from bitrec.service.engine import Engine
from bitrec.service.store.connection import StoreError

CONSOLE = str(files("bitrec.service.console"))

open_router = APIRouter(tags=["Health"])
router = APIRouter(tags=["Health"])

_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: http: https:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_READY = {"model": "20270102-ab12cd", "device": "cpu", "items": 425}
_METRICS = 'bitrec_lists_total{source="model"} 1024.0\n'
_SHOWN_USERS = 8


@open_router.get("/health/live", responses=described(replies.Live, {"status": "live"}))
async def live() -> Json:
    """Answers whenever the process does."""
    return Json({"status": "live"})


@open_router.get(
    "/health/ready",
    responses={
        **described(replies.Ready, _READY),
        503: {"model": replies.Error, "description": "The model is warming up"},
    },
)
async def ready(request: Request) -> Json:
    """Answers 200 once the model is warm and has the catalogue, and then even without Redis."""
    starting: asyncio.Future[Engine] = request.app.state.engine
    if not starting.done() or starting.exception():
        raise Unavailable("the model is warming up")
    recommender = starting.result().recommender
    manifest = recommender.manifest
    return Json({"model": manifest.name, "device": recommender.device, "items": manifest.items})


@router.get(
    "/metrics",
    response_class=PlainTextResponse,
    responses={200: {"content": {"text/plain": {"example": _METRICS}}}},
)
async def prometheus_metrics() -> Response:
    """Prometheus metrics, summed over this service's workers."""
    text = await asyncio.to_thread(metrics.exposition)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/", include_in_schema=False)
async def console() -> Response:
    return FileResponse(f"{CONSOLE}/index.html", headers=_PAGE_HEADERS)


@router.get("/console/report", include_in_schema=False)
async def console_report(engine: WarmEngine) -> Response:
    report = engine.settings.model / "report.html"
    if not report.is_file():
        raise HTTPException(404, "this model has no report")
    return FileResponse(report, headers=_PAGE_HEADERS)


@router.get("/console/status", include_in_schema=False)
async def console_status(engine: WarmEngine) -> Json:
    recommender = engine.recommender
    manifest = recommender.manifest
    try:
        outcomes, users = await _outcomes(engine), await _recent_users(engine)
    except StoreError:
        outcomes, users = None, []
    return Json(
        {
            "model": {
                **manifest.model_dump(include={"name", "arch", "items", "max_len"}),
                "device": recommender.device,
                "behaviors": recommender.behaviors.names,
                "high": recommender.behaviors.high,
                "purchases": recommender.behaviors.purchases,
                "created": format_time(manifest.created),
                "cutoff": format_time(manifest.cutoff),
            },
            "report": (engine.settings.model / "report.html").is_file(),
            "traffic": await asyncio.to_thread(metrics.traffic),
            "outcomes": outcomes,
            "users": users,
        }
    )


async def _outcomes(engine: Engine) -> dict[str, Any]:
    """The lists served in the last hour, and how many of them led to an event or a purchase."""
    totals: Counter[str] = Counter()
    for counts in (await engine.store.counters(minutes=60)).values():
        totals.update(counts)
    return {name: totals[name] for name in ("served", "clicked", "purchased")}


async def _recent_users(engine: Engine) -> list[str]:
    """Users whose events this worker took last, unless erased or merged away since."""
    newest_first = dict.fromkeys(event.user for event in reversed(engine.histories.recent))
    users = list(newest_first)[:_SHOWN_USERS]
    _, histories = await engine.store.exchange((), users)
    return [user for user, history in zip(users, histories, strict=True) if history.items]
