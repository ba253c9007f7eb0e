"""Changes to uvicorn's HTTP/1.1: a limit on a request's head, cheap refusals, replies in one write.

This is the only module that knows uvicorn's insides; pyproject.toml bounds its version for that.
"""

from functools import partial
from typing import Any

import orjson
from starlette.responses import Response
from starlette.types import Send
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

MAX_HEAD = 1 << 20  # holds 1,000 `exclude` values of the longest ids, fully percent-encoded

_BODY = orjson.dumps({"detail": f"the URL and headers are over {MAX_HEAD:,} bytes"})
_REFUSAL = (
    b"HTTP/1.1 414 URI Too Long\r\nconnection: close\r\ncontent-type: application/json\r\n"
    b"content-length: %d\r\n\r\n%s" % (len(_BODY), _BODY)
)


class BoundedProtocol(HttpToolsProtocol):
    """uvicorn alone buffers a head of any size, and then cannot parse a URL over 64 KB."""

    _head = 0  # bytes of an unfinished head, not counting the read in which it began

    def data_received(self, data: bytes) -> None:
        if self.scope is not None and "method" not in self.scope:
            self._head += len(data)
            if self._head > MAX_HEAD:
                self.transport.write(_REFUSAL)
                self.transport.close()
                return
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._head = 0
        self.url, _, query = self.url.partition(b"?")
        super().on_headers_complete()
        self.scope["query_string"] = query  # the request's task has not started yet

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        # Under overload most requests are refused, and a task for each would starve the rest.
        if not (_is_plain(cycle) and app.turns_away(cycle.scope, partial(_write, cycle))):
            super()._start_asgi_task(cycle, app)


def send_at_once(send: Send, reply: Response) -> bool:
    """Send a reply in one system call where ASGI takes two. False if ASGI must do it after all."""
    cycle: RequestResponseCycle = send.__self__  # type: ignore[attr-defined]
    if possible := _is_plain(cycle):
        _write(cycle, reply)
    return possible


def _is_plain(cycle: RequestResponseCycle) -> bool:
    simple = cycle.keep_alive and not cycle.access_log and cycle.scope["method"] != "HEAD"
    return simple and not cycle.flow.write_paused


def _write(cycle: RequestResponseCycle, reply: Response) -> None:
    if cycle.disconnected or cycle.transport.is_closing():
        return
    headers = [b"%s: %s\r\n" % header for header in cycle.default_headers + reply.raw_headers]
    cycle.response_started = cycle.response_complete = True
    cycle.transport.write(b"".join([STATUS_LINE[reply.status_code], *headers, b"\r\n", reply.body]))
    cycle.on_response()
    if not cycle.keep_alive:  # the server began to shut down meanwhile
        cycle.transport.close()
