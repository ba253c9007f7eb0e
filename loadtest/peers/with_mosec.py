"""mosec with dynamic batching, in one stage, since on one core a second only adds a hop."""

import os

import mosec
import orjson
import uvloop

from loadtest.peers.work import PATIENCE_SECONDS, Work, options

ARGS = options(batch=128, wait_ms=1, workers=1)


class Recommend(mosec.Worker):
    def __init__(self):
        super().__init__()
        self.work, self.loop = Work(ARGS), uvloop.new_event_loop()

    def deserialize(self, data):
        return orjson.loads(data)

    def forward(self, events):
        return self.loop.run_until_complete(self.work.answer(events))

    def serialize(self, data):
        return orjson.dumps(data)


def main() -> None:
    # mosec reads `--port` from the command line itself, and the rest from here.
    os.environ.update(
        MOSEC_ADDRESS="127.0.0.1",
        MOSEC_LOG_LEVEL="error",
        MOSEC_TIMEOUT=str(1000 * PATIENCE_SECONDS),
    )
    server = mosec.Server()
    server.append_worker(
        Recommend,
        num=ARGS.workers,
        max_batch_size=ARGS.batch,
        max_wait_time=ARGS.wait_ms,
        route="/events",
    )
    server.run()


if __name__ == "__main__":
    main()
