"""Clients that outlive faults: they reconnect, and keep every outcome for the verdict."""

import asyncio
import itertools
import random
import time
from collections import Counter
from typing import NamedTuple

import orjson

from bitrec.model.data.archive import Archive
from tests.support.redis import HOST
from tests.support.service import bitrec

ITEMS = 500
REPLY_SECONDS = 15
GIVE_UP_SECONDS = 120


class Reply(NamedTuple):
    sent: float
    seconds: float
    status: int  # 0 where the connection broke
    source: str | None = None
    model: str | None = None
    retry_after: bool = False

    @property
    def full(self) -> bool:
        return self.status == 200 and self.source != "degraded"


class Http:
    """A pool of kept-alive connections, with far less work per request than httpx."""

    def __init__(self, port: int):
        self.port, self.idle = port, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for _, writer in self.idle:
            writer.close()

    async def send(self, path: str, body=None) -> Reply:
        content = b"" if body is None else orjson.dumps(body)
        request = (
            f"{'POST' if content else 'GET'} {path} HTTP/1.1\r\nHost: {HOST}:{self.port}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
        )
        sent, writer = time.monotonic(), None
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                reader, writer = await self._connection()
                writer.write(request.encode() + content)
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(head.partition(b"content-length:")[2].split()[0])
                answer = await reader.readexactly(length)
        except (OSError, EOFError):
            if writer:
                writer.close()
            return Reply(sent, time.monotonic() - sent, 0)
        self.idle.append((reader, writer))
        status = int(head.split()[1])
        fields = orjson.loads(answer) if status == 200 else {}
        details = fields.get("source"), fields.get("model"), b"retry-after:" in head
        return Reply(sent, time.monotonic() - sent, status, *details)

    async def _connection(self):
        while self.idle:
            reader, writer = self.idle.pop()
            if not (reader.at_eof() or writer.is_closing()):
                return reader, writer
            writer.close()
        return await asyncio.open_connection(HOST, self.port)


def view(user: str) -> dict:
    return {"user": user, "item": f"sku-{random.randint(1, ITEMS)}", "behavior": "view"}


async def at_rate(rate: float, request, until: asyncio.Future, most: int = 2_000) -> list[Reply]:
    """Start `request()` on a fixed schedule, with up to `most` in flight, while `until` runs."""
    replies, started, begun = [], 0, time.monotonic()

    async def one():
        replies.append(await request())

    async with asyncio.TaskGroup() as group:
        while not until.done():
            due = int((time.monotonic() - begun) * rate) - started
            for _ in range(min(due, most - started + len(replies))):
                group.create_task(one())
                started += 1
            await asyncio.sleep(0.005)
    await until
    return replies


class Writers:
    """Post numbered events, singly and in arrays, and retry each until it is acknowledged."""

    CLIENTS = 16

    def __init__(self, http: Http, count: int, rate: float):
        self.http, self.count, self.rate = http, count, rate
        self.acknowledged: dict[int, float] = {}  # number -> when
        self.retries = 0
        self._numbers = iter(range(count))
        self._epoch = time.time_ns() // 1_000

    async def run(self) -> None:
        await asyncio.gather(*(self._client() for _ in range(self.CLIENTS)))

    async def _client(self) -> None:
        while numbers := list(itertools.islice(self._numbers, random.choice([1, 1, 1, 20]))):
            events = [self._event(number) for number in numbers]
            body = events if len(events) > 1 else events[0]
            async with asyncio.timeout(GIVE_UP_SECONDS):
                while (reply := await self.http.send("/events", body)).status != 200:
                    assert reply.status in (0, 503), reply
                    self.retries += 1
                    await asyncio.sleep(0.1)
            self.acknowledged.update(dict.fromkeys(numbers, time.monotonic()))
            await asyncio.sleep(self.CLIENTS * len(events) / self.rate - reply.seconds)

    def _event(self, number: int) -> dict:
        # Either an id or a timestamp makes a retry safe.
        mark = {"id": str(number)} if number % 2 else {"timestamp": self._epoch + number}
        user = f"u{random.randrange(1 + self.count // 10)}"
        return {**view(user), **mark, "recommendation_id": str(number)}

    def audit(self, archive, *redis_options) -> tuple[list[int], int]:
        """Finish archiving. Returns the acknowledged events it lacks, and how many it repeats."""
        bitrec("archive", "--once", "--archive", archive, *redis_options).check_returncode()
        copies = Counter(map(int, Archive(archive).events()["recommendation_id"]))
        lost = [number for number in self.acknowledged if number not in copies]
        return lost, copies.total() - len(copies)
