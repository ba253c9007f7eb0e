"""A lean HTTP load generator for loopback. Each function posts to /events for a set time."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import httptools
import numpy as np
import orjson

HEAD = (
    b"POST /events HTTP/1.1\r\nHost: 127.0.0.1:%d\r\n"
    b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
)
REPLY_SECONDS = 60


@dataclass
class Job:
    port: int
    bodies: Iterator[bytes]
    fault: Callable[[dict], str | None]  # what is wrong with a reply of status 200, if anything


@dataclass
class Tally:
    latencies: list[float] = field(default_factory=list)  # of good answers only
    failures: Counter = field(default_factory=Counter)
    seconds: float = 0.0  # from the first request to the last reply

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def percentile_ms(self, percent: float) -> float | None:
        """None where failures, which count as slower than any answer, reach that percentile."""
        times = self.latencies + [np.inf] * self.failures.total()
        value = np.percentile(times, percent, method="inverted_cdf")
        return round(1000 * float(value), 2) if np.isfinite(value) else None


class Connection(asyncio.Protocol):
    """One kept-alive connection with one request at a time."""

    def __init__(self, job: Job, tally: Tally):
        self.job, self.tally, self.reply = job, tally, None
        self.parser = httptools.HttpResponseParser(self)

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        if self.reply and not self.reply.done():
            self.reply.set_exception(ConnectionError("the server closed a connection"))

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, chunk):
        self.body += chunk

    def on_message_complete(self):
        self.reply.set_result(self.parser.get_status_code())

    async def post(self, body: bytes, since: float) -> None:
        self.body, self.reply = b"", asyncio.get_running_loop().create_future()
        self.transport.write(HEAD % (self.job.port, len(body)) + body)
        status = await self.reply
        latency = time.perf_counter() - since
        if fault := self.job.fault(orjson.loads(self.body)) if status == 200 else str(status):
            self.tally.failures[fault] += 1
        else:
            self.tally.latencies.append(latency)


@asynccontextmanager
async def connected(job: Job, count: int, seconds: float):
    tally, loop = Tally(), asyncio.get_running_loop()
    connections = [Connection(job, tally) for _ in range(count)]
    for connection in connections:
        await loop.create_connection(lambda c=connection: c, "127.0.0.1", job.port)
    started = time.perf_counter()
    async with asyncio.timeout(seconds + REPLY_SECONDS):
        yield connections, tally
    tally.seconds = time.perf_counter() - started
    for connection in connections:
        connection.transport.close()


async def closed_loop(job: Job, clients: int, seconds: float) -> Tally:
    """Each client sends its next request as soon as it has an answer, while bodies last."""

    async def keep_posting(connection, until):
        while time.perf_counter() < until and (body := next(job.bodies, None)):
            await connection.post(body, time.perf_counter())

    async with connected(job, clients, seconds) as (connections, tally):
        until = time.perf_counter() + seconds
        await asyncio.gather(*(keep_posting(connection, until) for connection in connections))
    return tally


async def open_loop(job: Job, rate: float, clients: int, seconds: float) -> Tally:
    """Poisson arrivals, whatever the server does. Waiting for a free connection is latency too."""
    rng, idle = random.Random(0), asyncio.Queue()

    async def arrive(moment):
        connection = await idle.get()
        await connection.post(next(job.bodies), moment)
        idle.put_nowait(connection)

    async with (
        connected(job, clients, seconds) as (connections, tally),
        asyncio.TaskGroup() as arrivals,
    ):
        for connection in connections:
            idle.put_nowait(connection)
        due = time.perf_counter()
        for _ in range(round(rate * seconds)):
            due += rng.expovariate(rate)
            await asyncio.sleep(due - time.perf_counter())
            arrivals.create_task(arrive(time.perf_counter()))
    return tally
