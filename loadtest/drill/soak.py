"""Swap models again and again under steady load: no request fails, and memory levels off."""

import asyncio
import random
import shutil
import statistics
import time

import psutil

from bitrec.model.runtime.folder import read_manifest, seal
from loadtest.drill.clients import Http, at_rate, view
from loadtest.processes import Server
from tests.support import redis
from tests.support.service import bitrec, serving

RATE, USERS, GROWTH = 100, 2_000, 1.05


async def run(options, folder):
    live, draft = (shutil.copytree(options.model, folder / name) for name in ("live", "draft"))
    published = []

    def request():
        user = f"u{random.randrange(USERS)}"
        if random.random() < 0.5:
            return http.send("/events", view(user))
        return http.send(f"/recommend/{user}")

    def publish():
        """The same weights under a new name, which workers load as they would any model."""
        manifest = read_manifest(draft)
        manifest.created += 1
        published.append(seal(draft, manifest).name)
        bitrec("publish", draft, "--model", live).check_returncode()

    async def swap():
        memory, started, period = [], time.monotonic(), 60 * options.minutes / options.swaps
        for turn in range(1, options.swaps + 1):
            await asyncio.to_thread(publish)
            await asyncio.sleep(max(3, started + turn * period - time.monotonic()))
            memory.append(tree.heaps_mb())
        return memory

    with (
        redis.single(folder) as server,
        serving(live, server.url, "--workers", 2) as service,
        Http(service.port) as http,
    ):
        tree = Server(service.url, service.port, psutil.Process(service.process.pid))
        swapping = asyncio.create_task(swap())
        replies = await at_rate(RATE, request, swapping)
    memory = list(map(sum, swapping.result()))
    quarter = len(memory) // 4
    early, late = map(statistics.median, (memory[quarter : 2 * quarter], memory[-quarter:]))
    failed = sum(reply.status != 200 for reply in replies)
    degraded = sum(reply.source == "degraded" for reply in replies)
    served = len(set(published) & {reply.model for reply in replies})
    return {
        "passed": not failed
        and not degraded
        and served == options.swaps
        and late <= GROWTH * early,
        "requests": len(replies),
        "failed": failed,
        "degraded": degraded,
        "models_served": served,
        "slowest_ms": round(1_000 * max(reply.seconds for reply in replies)),
        "memory_mb_second_quarter": early,
        "memory_mb_last_quarter": late,
        "memory_mb_by_process": swapping.result(),
    }
