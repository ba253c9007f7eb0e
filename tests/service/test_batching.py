import asyncio
import time

import pytest

from bitrec.service.batching import Batcher, Unavailable


def test_a_batch_is_whatever_waits_up_to_the_size():
    batches = []

    async def double(jobs):
        batches.append(jobs)
        await asyncio.sleep(0)
        return [ValueError(job) if job == 3 else 2 * job for job in jobs]

    async def scenario():
        batcher = Batcher("test", double, size=4)
        assert await batcher.submit(0, 5) == 0
        futures = [batcher.submit(job, 5) for job in range(1, 7)]
        futures[0].cancel()
        return await asyncio.gather(*futures[1:], return_exceptions=True)

    results = asyncio.run(scenario())
    assert batches == [[0], [1, 2, 3, 4], [5, 6]]
    assert isinstance(results.pop(1), ValueError)
    assert results == [4, 8, 10, 12]


def test_each_job_has_its_own_deadline_and_an_expired_one_never_runs():
    seen = []

    async def scenario():
        released = asyncio.Event()

        async def stuck(jobs):
            seen.extend(jobs)
            await released.wait()
            return jobs

        batcher = Batcher("test", stuck, size=1)
        patient, hasty = batcher.submit("patient", 60), batcher.submit("hasty", 0.03)
        with pytest.raises(Unavailable):
            await hasty
        with pytest.raises(Unavailable):
            batcher.submit("refused at once", 0.03)
        released.set()
        return await patient, await batcher.submit("later", 0.03)

    assert asyncio.run(scenario()) == ("patient", "later")
    assert seen == ["patient", "later"]


def test_time_in_which_the_loop_was_held_up_does_not_count():
    async def answer(jobs):
        time.sleep(0.3)  # noqa: ASYNC251
        for _ in range(5):
            await asyncio.sleep(0)
        return jobs

    async def scenario():
        return await Batcher("test", answer, size=1).submit("in time", 0.1)

    assert asyncio.run(scenario()) == "in time"
