"""Seconds for one training epoch on one core: BITRec beside RecTools' SASRec at the same sizes."""

import argparse
import json
import os
from pathlib import Path

import torch

from bitrec.model.data.log import read_log
from bitrec.model.nets.config import Config, Settings
from bitrec.model.training.fitting import Fitter
from bitrec.model.training.team import Team
from bitrec.model.training.timeline import Timeline
from loadtest.processes import RECTOOLS, SERVER_CORE, output, show


def time_bitrec(args: argparse.Namespace, config: Config) -> float:
    torch.set_num_threads(1)
    timeline = Timeline.of(read_log([args.log]).events, {})
    fitter = Fitter(timeline, Settings(config=config, epochs=args.epochs), Team("cpu"))
    fitter.fit(len(timeline), len(timeline))  # the whole log, where `bitrec train` holds some back
    return min(epoch["seconds"] for epoch in fitter.epochs)


def time_rectools(args: argparse.Namespace, config: Config) -> float:
    command = [args.rectools_python, "-m", "loadtest.peers.sasrec", "epoch", args.log]
    command += ["--dim", config.dim, "--max-len", config.max_len, "--epochs", args.epochs]
    command += ["--layers", config.layers, "--heads", config.heads]
    return min(json.loads(output(*command))["epoch_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="Parquet: user, item, behavior, timestamp")
    parser.add_argument("--dim", type=int, default=Config.dim)
    parser.add_argument("--max-len", type=int, default=Config.max_len)
    parser.add_argument("--epochs", type=int, default=2, help="of each; the fastest counts")
    parser.add_argument("--rectools-python", type=Path, default=RECTOOLS)
    args = parser.parse_args()
    os.sched_setaffinity(0, {SERVER_CORE})
    config = Config(dim=args.dim, max_len=args.max_len)
    ours, theirs = time_bitrec(args, config), time_rectools(args, config)
    seconds = {"bitrec_seconds": round(ours, 2), "rectools_seconds": theirs}
    show({"log": args.log.name, **seconds, "times_faster": round(theirs / ours, 1)})


if __name__ == "__main__":
    main()
