"""LitServe with dynamic batching."""

import litserve
import uvloop

from loadtest.peers.work import PATIENCE_SECONDS, Work, options

ARGS = options(batch=128, wait_ms=1, workers=1)


class Recommend(litserve.LitAPI):
    def setup(self, device):
        self.work, self.event_loop = Work(ARGS), uvloop.new_event_loop()

    def predict(self, events):
        return self.event_loop.run_until_complete(self.work.answer(events))


def main() -> None:
    api = Recommend(
        max_batch_size=ARGS.batch, batch_timeout=ARGS.wait_ms / 1000, api_path="/events"
    )
    server = litserve.LitServer(
        api,
        accelerator="cpu",
        workers_per_device=ARGS.workers,
        fast_queue=True,
        timeout=False,
    )
    server.run(
        host="127.0.0.1",
        port=ARGS.port,
        num_api_servers=1,
        log_level="warning",
        generate_client_file=False,
        timeout_keep_alive=PATIENCE_SECONDS,
    )


if __name__ == "__main__":
    main()
