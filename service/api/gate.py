"""The one layer around the routes: access, size limits, load shedding and request metrics.

The two busiest routes are called from here directly (see `shortcuts`); the rest go on to FastAPI.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import cache
from time import perf_counter
from urllib.parse import unquote_to_bytes

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bitrec.service import metrics
from bitrec.service.api import shortcuts
from bitrec.service.api.access import Access
from bitrec.service.api.protocol import send_at_once
from bitrec.service.api.replies import EXPECTED_ERRORS, error_reply
from bitrec.service.api.schemas import invalid
from bitrec.service.batching import Unavailable
from bitrec.service.engine import Engine
from bitrec.service.settings import Settings

MAX_BODY = 4 << 20

# The first parts of the paths that do work. Each has its own queue limit and its own metrics.
_SECTIONS = ("events", "recommend", "journey", "rank", "similar", "items", "users", "merge")
_BYTES_PER_PLACE = 16 << 10  # a large body takes several places in the queue
_REFUSALS_PER_SECOND = 500
_PACE, _LONGEST_HOLD = 0.05, 2.0  # seconds
_OVERLOADED = error_reply(Unavailable("overloaded; nothing was stored"))


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings, engine: asyncio.Future[Engine]) -> None:
        self._app, self._engine, self._access = app, engine, Access(settings)
        self._limit = settings.max_pending
        self._pending = dict.fromkeys(_SECTIONS, 0)
        self._held: deque[tuple[float, Callable[[Response], None]]] = deque()  # and until when

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = perf_counter(), 500
        section = scope["path"][1:].partition("/")[0]
        try:
            headers = dict(scope["headers"])
            self._access.check(scope["path"], section, headers)
            if scope["query_string"] or not scope["path"].isascii():
                _check_url(scope)
            if section in self._pending:
                status = await self._admit(section, scope, headers, receive, send)
            else:
                await self._app(scope, receive, send)
        except EXPECTED_ERRORS as error:
            status = await _send(error_reply(error), scope, receive, send)
        except ClientDisconnect:
            status = 499
        finally:
            if section in self._pending:
                _timer(section, status).note(perf_counter() - started)

    def turns_away(self, scope: Scope, answer: Callable[[Response], None]) -> bool:
        """Refuse a request whose queue is full, by calling `answer` when its turn comes."""
        if self._pending.get(scope["path"][1:].partition("/")[0], 0) < self._limit:
            return False
        self._refuse(answer)
        return True

    async def _admit(
        self, section: str, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send
    ) -> int:
        """Answer the request if its queue has room, and return the status."""
        body = b""
        if scope["method"] != "GET" and self._pending[section] < self._limit:
            body = await _read_body(headers, receive)  # holds no place: a sender may be slow
        if self._pending[section] >= self._limit:
            turn: asyncio.Queue[Response] = asyncio.Queue()
            self._refuse(turn.put_nowait)
            return await _send(await turn.get(), scope, receive, send)
        places = 1 + (len(body) + len(scope["query_string"])) // _BYTES_PER_PLACE
        self._pending[section] += places
        try:
            if shortcut := shortcuts.find(scope):
                reply = await shortcut(await self._engine, scope, body)
                return await _send(reply, scope, receive, send)
            return await self._through_fastapi(scope, body, send)
        finally:
            self._pending[section] -= places

    def _refuse(self, answer: Callable[[Response], None]) -> None:
        if not self._held:
            self._pacer = asyncio.create_task(self._pace())
        self._held.append((perf_counter() + _LONGEST_HOLD, answer))

    async def _pace(self) -> None:
        """Answer refusals slowly: refused clients come back, and would crowd out the others."""
        held = self._held
        while held:
            await asyncio.sleep(_PACE)
            now, count = perf_counter(), 0
            while held and (count < _PACE * _REFUSALS_PER_SECOND or held[0][0] < now):
                held.popleft()[1](_OVERLOADED)
                count += 1
            metrics.SHED.inc(count)

    async def _through_fastapi(self, scope: Scope, body: bytes, send: Send) -> int:
        status = 500

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        # Bodies are JSON whatever they are labelled: `curl -d` calls them a form.
        others = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [(b"content-type", b"application/json"), *others]
        await self._app(scope, replay, watch)
        return status


async def _send(reply: Response, scope: Scope, receive: Receive, send: Send) -> int:
    if not send_at_once(send, reply):
        await reply(scope, receive, send)
    return reply.status_code


def _check_url(scope: Scope) -> None:
    """Refuse what decoding would mangle: two broken ids must not become the same id."""
    for place, raw in (("path", scope["raw_path"]), ("query", scope["query_string"])):
        try:
            unquote_to_bytes(raw.decode("ascii")).decode()
        except UnicodeDecodeError:
            raise invalid("must be percent-encoded UTF-8", place) from None


async def _read_body(headers: dict[bytes, bytes], receive: Receive) -> bytes:
    body, stated = bytearray(), int(headers.get(b"content-length", 0))
    while stated <= MAX_BODY:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message["body"]
        if len(body) > MAX_BODY:
            break
        if not message["more_body"]:
            return bytes(body)
    raise HTTPException(413, f"the body is over {MAX_BODY:,} bytes; send it in parts")


@cache
def _timer(section: str, status: int) -> metrics.BufferedHistogram:
    return metrics.REQUEST_SECONDS.labels(section, status)
