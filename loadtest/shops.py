"""Simulated logs and briefly trained models, made once and kept in the work folder."""

from pathlib import Path

from loadtest.processes import bitrec

WIDTH = 128
MIN_EVENTS = 100_000
EVENTS_PER_USER = 10
EVENTS_PER_ITEM = 40  # where a benchmark sets only the number of events


def simulation(items: int, events: int) -> list:
    return ["simulate", "--users", events // EVENTS_PER_USER, "--items", items, "--events", events]


def simulated_log(work: Path, items: int, events: int) -> Path:
    log = work / f"shop-{items}-{events}.parquet"
    if not log.exists():
        work.mkdir(parents=True, exist_ok=True)
        bitrec(*simulation(items, events), "--out", log)
    return log


def shop(work: Path, items: int) -> tuple[Path, Path]:
    """A log that names every one of `items`, and a model trained on it for one epoch."""
    log = simulated_log(work, items, max(MIN_EVENTS, 2 * items))
    model = work / f"model-{items}"
    if not model.exists():
        bitrec("train", log, "--out", model, "--dim", WIDTH, "--epochs", 1)
    return log, model
