"""Time and peak memory of `bitrec train` as a simulated log grows, with its users and items."""

import argparse
import tempfile
from pathlib import Path

from loadtest.processes import WORK, bitrec, show
from loadtest.shops import EVENTS_PER_ITEM, simulated_log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", nargs="+", type=int, default=[1_000_000, 10_000_000])
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--work", type=Path, default=WORK, help="keeps the logs")
    args = parser.parse_args()
    for events in args.events:
        log = simulated_log(args.work, events // EVENTS_PER_ITEM, events)
        with tempfile.TemporaryDirectory() as folder:
            usage = bitrec("train", log, "--out", Path(folder, "model"), "--epochs", args.epochs)
        per_million = round(usage.seconds / events * 1e6, 1)
        show({"events": events, **usage._asdict(), "seconds_per_million": per_million})


if __name__ == "__main__":
    main()
