"""List quality on one log: the running service beside RecTools' SASRec.

Both train on the log up to a cut in time, and are asked for the same targets (see targets.py)
with the user's history up to that moment. The service is driven from outside, as a shop would.
"""

import argparse
import json
import shlex
import tempfile
from pathlib import Path
from urllib.parse import quote

from loadtest.processes import RECTOOLS, bitrec, client, output, redis_server, service, show
from loadtest.targets import K, Split, score, split_log

MAX_ARRAY = 1000


def replay(split: Split, http) -> dict:
    """Post the events after the cut in order, asking for a list just before each target."""
    events = split.events.select("user", "item", "behavior", "timestamp")
    posted = split.cut

    def recommend(target, exclude):
        nonlocal posted
        for array in events[posted : target.row].iter_slices(MAX_ARRAY):
            http.post("/events", json=array.to_dicts())
        posted = target.row
        user = quote(str(events["user"][target.row]), safe="")
        query = {"k": K, "exclude_seen": "none", "exclude": exclude}
        answer = http.get(f"/recommend/{user}", params=query).json()
        if answer["source"] == "degraded":
            raise RuntimeError("the service gave a degraded answer")
        return [entry["item"] for entry in answer["items"]]

    return score(split.targets, recommend)


def score_bitrec(args: argparse.Namespace) -> dict:
    split = split_log(args.log, args.cut, args.seed)
    with tempfile.TemporaryDirectory() as folder, redis_server() as redis:
        past, model = Path(folder, "past.parquet"), Path(folder, "model")
        split.events[: split.cut].write_parquet(past)
        training = bitrec("train", past, "--out", model, *args.train_options)
        bitrec("import", past, "--model", model, *redis.options)
        with service(model, redis, "--refresh-seconds", 0) as server, client(server) as http:
            return {**replay(split, http), "train_seconds": round(training.seconds)}


def score_rectools(args: argparse.Namespace) -> dict:
    command = [args.rectools_python, "-m", "loadtest.peers.sasrec", "quality", args.log]
    return json.loads(
        output(*command, "--cut", args.cut, "--seed", args.seed, *args.rectools_options)
    )


def main() -> None:
    systems = {"bitrec": score_bitrec, "rectools": score_rectools}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log", type=Path, help="Parquet: user, item, behavior, timestamp (seconds)")
    parser.add_argument("--systems", nargs="+", choices=systems, default=list(systems))
    parser.add_argument("--cut", type=float, default=0.9, help="share of the log to train on")
    parser.add_argument("--seed", type=int, default=0, help="draws the targets")
    parser.add_argument("--train-options", type=shlex.split, default=[], help="of bitrec train")
    parser.add_argument("--rectools-options", type=shlex.split, default=[], help="of sasrec.py")
    parser.add_argument("--rectools-python", type=Path, default=RECTOOLS)
    args = parser.parse_args()
    for name in args.systems:
        show({"log": args.log.name, "system": name, **systems[name](args)})


if __name__ == "__main__":
    main()
