"""The HTTP application: the routes in FastAPI, behind the gate."""

import asyncio
from importlib.metadata import version
from typing import Any

from fastapi import Request, Response, Security
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from bitrec.service.api import events, lists, records, status
from bitrec.service.api.gate import Gate
from bitrec.service.api.replies import EXPECTED_ERRORS, Error, error_reply
from bitrec.service.engine import Engine
from bitrec.service.settings import Settings

_DESCRIPTION = """Real-time next-item recommendations. Post what users do; get their next items.

Ids are text of 1 to 256 bytes, percent-encoded in a path. Bodies are JSON of up to 4 MiB.
Where the service has keys, send one as `Authorization: Bearer KEY`."""
_REFUSALS: dict[int | str, dict[str, Any]] = {
    code: {"model": Error, "description": text}
    for code, text in {
        400: "The body cannot be read",
        401: "The key is missing or wrong",
        403: "The route needs the admin key, or a keyless service was called from another site",
        413: "The body is too large",
        503: "Overloaded, or Redis did not confirm; retry after `Retry-After` seconds",
    }.items()
}


def create_app(settings: Settings, engine: asyncio.Future[Engine]) -> ASGIApp:
    """The application. Requests that need the engine wait until it is warm."""
    app = FastAPIOffline(
        title="BITRec",
        version=version("bitrec"),
        description=_DESCRIPTION,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(EXPECTED_ERRORS, _handle),
    )
    app.state.engine = engine
    # The gate checks the keys; this gives the OpenAPI page its Authorize button.
    bearer = [Security(HTTPBearer(auto_error=False))] if settings.keys else []
    for router in (events.router, lists.router, records.router, status.router):
        app.include_router(router, dependencies=bearer, responses=_REFUSALS)
    app.include_router(status.open_router)
    app.mount("/console/static", StaticFiles(directory=status.CONSOLE))
    return Gate(app, settings, engine)


async def _handle(request: Request, error: Exception) -> Response:
    return error_reply(error)
