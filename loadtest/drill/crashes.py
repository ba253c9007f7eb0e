"""kill -9 workers, Redis and the archiver: every acknowledged event is archived exactly once."""

import asyncio
import itertools
import random
import subprocess
from collections import Counter
from contextlib import suppress

import psutil
import redis

from bitrec.service.store.private import redis_url
from loadtest.drill.clients import Http, Writers
from tests.support.service import BITREC, environment, serving

RATE = 1_500


async def run(options, folder):
    archive, kills = folder / "archive", Counter()

    def start_archiver():
        # Rounds run back to back, so that a kill is likely to land inside one.
        command = [*BITREC, "archive", "--redis", url, "--archive", archive, "--interval", "0.01"]
        return subprocess.Popen(command, env=environment(), stderr=subprocess.DEVNULL)

    def kill_worker():
        children = psutil.Process(service.process.pid).children()
        workers = [child for child in children if "--multiprocessing-fork" in child.cmdline()]
        min(workers, key=psutil.Process.create_time).kill()  # the other may still be warming up

    def kill_redis():
        with redis.Redis.from_url(url) as client:
            psutil.Process(client.info()["process_id"]).kill()

    def kill_archiver():
        nonlocal archiver
        archiver.kill()
        archiver.wait()
        archiver = start_archiver()

    async def keep_killing():
        victims = {"worker": kill_worker, "redis": kill_redis, "archiver": kill_archiver}
        for name, kill in itertools.cycle(victims.items()):
            await asyncio.sleep(random.uniform(1, 4))
            with suppress(redis.ConnectionError, psutil.ZombieProcess):  # not back yet
                kill()
                kills[name] += 1

    with (
        redis_url(None, folder) as url,
        serving(options.model, url, "--workers", 2, "--no-auto-archive") as service,
        Http(service.port) as http,
    ):
        archiver, writers = start_archiver(), Writers(http, options.events, RATE)
        try:
            async with asyncio.TaskGroup() as group:
                killing = group.create_task(keep_killing())
                await writers.run()
                killing.cancel()
        finally:
            archiver.kill()
            archiver.wait()
        lost, repeated = writers.audit(archive, "--data", folder)
    return {
        "passed": not lost and not repeated and len(kills) == 3,
        "acknowledged": len(writers.acknowledged),
        "lost": len(lost),
        "repeated": repeated,
        "retries": writers.retries,
        "kills": kills,
    }
