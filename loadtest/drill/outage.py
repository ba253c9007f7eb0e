"""Stop Redis, then freeze it: lists still come quickly, and all is normal soon after it returns."""

import asyncio
import random
import time

from loadtest.drill.clients import Http, at_rate, view
from tests.support import redis
from tests.support.service import serving

USERS = 200
READS, WRITES = 200, 20  # a second
QUICK, QUICK_SHARE, RECOVERY_SECONDS = 0.25, 0.999, 5


async def run(options, folder):
    with (
        redis.single(folder) as server,
        serving(options.model, server.url) as service,
        Http(service.port) as http,
    ):
        await http.send("/events", [view(f"u{n % USERS}") for n in range(5 * USERS)])
        faults = {"stopped": (server.kill, server.start), "frozen": (server.freeze, server.thaw)}
        results = {name: await _outage(http, options.seconds, *f) for name, f in faults.items()}
    return {"passed": all(result["passed"] for result in results.values()), **results}


async def _outage(http, seconds, fault, mend):
    async def timeline():
        await asyncio.sleep(2)
        fault()
        down = time.monotonic()
        await asyncio.sleep(seconds)
        back = time.monotonic()
        await asyncio.to_thread(mend)
        await asyncio.sleep(RECOVERY_SECONDS + 2)
        return down, back

    def user():
        return f"u{random.randrange(USERS)}"

    script = asyncio.create_task(timeline())
    reads, writes = await asyncio.gather(
        at_rate(READS, lambda: http.send(f"/recommend/{user()}"), script),
        at_rate(WRITES, lambda: http.send("/events", view(user())), script),
    )
    down, back = script.result()
    during = [reply for reply in reads if down <= reply.sent < back]
    quick = sum(reply.status == 200 and reply.seconds <= QUICK for reply in during) / len(during)
    false_acks = sum(w.status == 200 and down <= w.sent < back - w.seconds for w in writes)
    abnormal = [reply.sent + reply.seconds for reply in reads + writes if not reply.full]
    recovery = max([back, *abnormal]) - back
    return {
        "passed": quick >= QUICK_SHARE and recovery <= RECOVERY_SECONDS and not false_acks,
        "reads": len(during),
        "within_250_ms": round(quick, 5),
        "slowest_ms": round(1_000 * max(reply.seconds for reply in during)),
        "writes_acknowledged": false_acks,
        "recovery_seconds": round(recovery, 2),
    }
