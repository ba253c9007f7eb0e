"""Share one slow call between all the requests that are waiting for it.

A batcher runs one batch at a time. Whatever arrives meanwhile forms the next batch, so a lone
request waits for nobody and batches grow with the load.
"""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from bitrec.service import metrics

Job = TypeVar("Job")
Result = TypeVar("Result")

log = logging.getLogger(__name__)

_TICK = 0.01


class Unavailable(Exception):
    """Something that a request needs failed or did not answer in time. Trying again may work."""


class Batcher(Generic[Job, Result]):
    """Calls `run` with up to `size` jobs. It returns a result or an exception for each."""

    def __init__(
        self,
        stage: str,
        run: Callable[[list[Job]], Awaitable[Sequence[Result | Exception]]],
        size: int,
    ) -> None:
        self._stage, self._run, self._size = stage, run, size
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[Job, asyncio.Future[Result], float]] = deque()
        self._running: list[tuple[Job, asyncio.Future[Result], float]] = []
        self._task: asyncio.Task[None] | None = None
        self._clock = self._began = self._next_deadline = 0.0
        self._ticking = self._failing = False
        self._seconds = metrics.STAGE_SECONDS.labels(stage)
        self._sizes = metrics.BATCH_SIZE.labels(stage)
        self._depth = metrics.QUEUE_DEPTH.labels(stage)

    def submit(self, job: Job, patience: float) -> asyncio.Future[Result]:
        """The job's result, or `Unavailable` after `patience` seconds without one."""
        if self._running and self._clock - self._began >= patience:
            raise self._late()  # the batch ahead has already taken longer than this job would wait
        future, deadline = self._loop.create_future(), self._clock + patience
        self._waiting.append((job, future, deadline))
        self._next_deadline = min(self._next_deadline, deadline)
        if self._task is None:
            self._task = self._loop.create_task(self._drain())
        if not self._ticking:
            self._wind()
        return future

    async def _drain(self) -> None:
        while self._waiting:
            count = min(len(self._waiting), self._size)
            self._running = [self._waiting.popleft() for _ in range(count)]
            self._began, started = self._clock, time.perf_counter()
            results = await self._attempt([job for job, _, _ in self._running])
            for (_, future, _), result in zip(self._running, results, strict=True):
                if future.done():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
            self._running = []
            self._seconds.note(time.perf_counter() - started)
            self._sizes.note(count)
        self._task = None

    async def _attempt(self, jobs: list[Job]) -> Sequence[Result | Exception]:
        """Run a batch, logging when an outage starts and ends rather than every failure."""
        try:
            results = await self._run(jobs)
        except Exception as error:
            if not self._failing:
                fields = {"stage": self._stage, "error": str(error)}
                log.error("stage failing", extra=fields, exc_info=not isinstance(error, OSError))
            self._failing = True
            return [Unavailable(f"the {self._stage} stage failed") for _ in jobs]
        if self._failing:
            log.info("stage recovered", extra={"stage": self._stage})
            self._failing = False
        return results

    def _wind(self) -> None:
        self._ticking = True
        self._loop.call_later(_TICK, self._tick, time.perf_counter(), time.process_time())

    def _tick(self, wall: float, cpu: float) -> None:
        """Advance the clock of the deadlines: one timer serves every job.

        A delay of our own making must not pass for a fault. So the clock skips time in which
        this process was not scheduled, and runs at a quarter speed while it computes or lags.
        """
        elapsed = time.perf_counter() - wall
        busy = elapsed > 2 * _TICK or time.process_time() - cpu > elapsed / 2
        self._clock += min(elapsed, 2 * _TICK) / (4 if busy else 1)
        if self._clock >= self._next_deadline:
            self._expire()
        self._depth.set(len(self._waiting))
        self._ticking = False
        if self._running or self._waiting:
            self._wind()

    def _expire(self) -> None:
        self._next_deadline = math.inf
        for _, future, deadline in (*self._running, *self._waiting):
            if deadline > self._clock:
                self._next_deadline = min(self._next_deadline, deadline)
            elif not future.done():
                future.set_exception(self._late())
        self._waiting = deque(entry for entry in self._waiting if not entry[1].done())

    def _late(self) -> Unavailable:
        return Unavailable(f"the {self._stage} stage did not answer in time")
