"""kill -9 a primary: the service finds its successor, and loses only what was not replicated."""

import asyncio
import itertools
import time

from loadtest.drill.clients import Http, Writers
from tests.support import redis
from tests.support.service import serving

RATE = 1_000
LOSS_SECONDS = 1  # a healthy replica is far less than this behind


async def run_sentinel(options, folder):
    with redis.sentinel(folder, sentinels=3, down_ms=2_000) as group:
        return await _fail_over(options, folder, group)


async def run_cluster(options, folder):
    with redis.cluster(folder, replicas=True, down_ms=2_000) as group:
        return await _fail_over(options, folder, group)


async def _fail_over(options, folder, group):
    archive = folder / "archive"
    with (
        serving(options.model, group.url, "--archive", archive) as service,
        Http(service.port) as http,
    ):
        writers = Writers(http, round(RATE * options.seconds), RATE)
        writing = asyncio.create_task(writers.run())
        await asyncio.sleep(options.seconds / 3)
        group.primaries()[0].kill()
        killed = time.monotonic()
        await writing
        normal = (await http.send("/recommend/u0")).full
    lost, repeated = writers.audit(archive, "--redis", group.url)
    unexplained = [n for n in lost if abs(writers.acknowledged[n] - killed) > LOSS_SECONDS]
    moments = sorted(writers.acknowledged.values())
    return {
        # A client has at most one array in flight, which the failover may make it store twice.
        "passed": normal and not unexplained and repeated <= 20 * Writers.CLIENTS,
        "acknowledged": len(moments),
        "lost": len(lost),
        "repeated": repeated,
        "retries": writers.retries,
        "write_pause_seconds": round(max(b - a for a, b in itertools.pairwise(moments)), 1),
    }
