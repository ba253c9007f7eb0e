"""Break the service under load, on loopback, and check what it promises. Exits 1 on a failure."""

import argparse
import json
import resource
import signal
import sys
import tempfile
from pathlib import Path

import uvloop

from loadtest.drill import crashes, failover, outage, overload, soak
from loadtest.processes import bitrec

SCENARIOS = {
    "crashes": crashes.run,
    "outage": outage.run,
    "sentinel": failover.run_sentinel,
    "cluster": failover.run_cluster,
    "overload": overload.run,
    "soak": soak.run,
}


def small_model(folder: Path) -> Path:
    log, model = folder / "log.parquet", folder / "model"
    bitrec("simulate", "--users", 2_000, "--items", 500, "--events", 30_000, "--out", log)
    bitrec("train", log, "--out", model, "--epochs", 1)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m loadtest.drill",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("scenarios", nargs="*", default=list(SCENARIOS), help="which to run")
    add("--model", type=Path, help="one trained on `bitrec simulate`; else a small one is trained")
    add("--events", type=int, default=120_000, help="events to post in `crashes`")
    add("--seconds", type=float, default=20, help="length of each outage, failover and overload")
    add("--minutes", type=float, default=20, help="length of the soak")
    add("--swaps", type=int, default=30, help="model swaps in the soak")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"no scenario {unknown.pop()!r}; choose from {', '.join(SCENARIOS)}")
    if options.swaps < 4:
        parser.error("--swaps must be at least 4, to compare early memory with late")

    # The overload opens thousands of connections, in this process and in the service.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 2 * overload.CONNECTIONS), most))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    verdicts = []
    with tempfile.TemporaryDirectory(prefix="drill-") as scratch:
        options.model = options.model or small_model(Path(scratch))
        for name in options.scenarios:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            result = uvloop.run(SCENARIOS[name](options, folder))
            print(json.dumps({"scenario": name, **result}), flush=True)
            verdicts.append(result["passed"])
    sys.exit(0 if all(verdicts) else 1)


main()
