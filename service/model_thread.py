"""The one thread on which a worker uses its recommender, so that the event loop stays free."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")


class ModelThread:
    """Unlike an executor, it hands over in microseconds and cannot hold up the exit when stuck."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._calls: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = SimpleQueue()
        threading.Thread(target=self._work, name="model", daemon=True).start()

    def run(self, call: Callable[[], Result]) -> asyncio.Future[Result]:
        future = self._loop.create_future()
        self._calls.put((call, future))
        return future

    def _work(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            while True:
                self._answer(*self._calls.get())

    def _answer(self, call: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        try:
            self._loop.call_soon_threadsafe(_settle, future, future.set_result, call())
        except Exception as error:
            self._loop.call_soon_threadsafe(_settle, future, future.set_exception, error)


def _settle(future: asyncio.Future[Any], setter: Callable[[Any], None], value: object) -> None:
    if not future.cancelled():
        setter(value)
