"""Offer five times the capacity: full answers keep their rate, and memory stays flat.

Histories are full and lists long. That lowers the capacity to where one core can offer five
times as much, while the service has another core to itself.
"""

import asyncio
import random
import time
from collections import Counter

import psutil

from loadtest.drill.clients import Http, at_rate, view
from loadtest.processes import LOAD_CORE, SERVER_CORE, Server, words
from tests.support import redis
from tests.support.service import BITREC, serving

USERS, HISTORY, K = 500, 100, 100
FACTOR, KEPT_SHARE, GROWTH = 5, 0.8, 1.05
CONNECTIONS = 18_000  # the service may hold a refusal for 5 s, and each holds a connection
WARM_SECONDS = 10


async def run(options, folder):
    own = psutil.Process()
    cores = own.cpu_affinity()
    own.cpu_affinity([LOAD_CORE])
    try:
        with (
            redis.single(folder) as server,
            serving(options.model, server.url, program=words(BITREC, SERVER_CORE)) as service,
            Http(service.port) as http,
        ):
            tree = Server(service.url, service.port, psutil.Process(service.process.pid))
            return await _overload(http, tree, options.seconds)
    finally:
        own.cpu_affinity(cores)


async def _overload(http, tree, seconds):
    def post():
        return http.send(f"/events?k={K}", view(f"u{random.randrange(USERS)}"))

    async def watch_memory():
        samples = []
        for pause in (WARM_SECONDS, seconds / 2, seconds / 2):
            await asyncio.sleep(pause)
            samples.append(await asyncio.to_thread(tree.pss_mb))
        return samples

    for user in range(USERS):
        await http.send("/events", [view(f"u{user}") for _ in range(HISTORY)])
    await _closed_loop(post, 16, WARM_SECONDS)  # the archiver takes those events meanwhile
    peak = max([await _closed_loop(post, clients, seconds / 2) for clients in (32, 128)])

    start, memory = time.monotonic() + WARM_SECONDS, asyncio.create_task(watch_memory())
    replies = await at_rate(FACTOR * peak, post, memory, CONNECTIONS)
    offered = sum(start <= reply.sent < start + seconds for reply in replies) / seconds
    full = sum(r.full and start <= r.sent + r.seconds < start + seconds for r in replies) / seconds
    shed_well = all(r.status == 200 or (r.status == 503 and r.retry_after) for r in replies)
    first, *_, last = memory.result()
    return {
        "passed": offered >= 0.95 * FACTOR * peak
        and full >= KEPT_SHARE * peak
        and shed_well
        and last <= GROWTH * first,
        "peak_per_second": round(peak),
        "offered_times_peak": round(offered / peak, 2),
        "full_share_of_peak": round(full / peak, 3),
        "replies": Counter(reply.source or str(reply.status) for reply in replies),
        "memory_mb": memory.result(),
    }


async def _closed_loop(request, clients, seconds):
    """The rate of full answers when each client waits for its last one."""
    until = time.monotonic() + seconds

    async def client():
        full = 0
        while time.monotonic() < until:
            full += (await request()).full and time.monotonic() < until
        return full

    return sum(await asyncio.gather(*(client() for _ in range(clients)))) / seconds
