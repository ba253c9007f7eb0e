"""Prometheus metrics. Workers keep them in files of one folder, so any worker reports for all.

prometheus_client picks that mode from PROMETHEUS_MULTIPROC_DIR when it is first imported: only
workers import this module, after `server.serve` has set the variable.
"""

import asyncio
import time
from bisect import bisect_right
from collections import Counter as Tally
from itertools import pairwise
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
_FLUSH_SECONDS = 0.25


class BufferedHistogram(Histogram):
    """Writes its observations a few times a second: one at a time they cost microseconds each."""

    def _metric_init(self) -> None:
        super()._metric_init()
        self._unwritten: list[float] = []

    def note(self, value: float) -> None:
        if not self._unwritten:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self._flush)
        self._unwritten.append(value)

    def _flush(self) -> None:
        values, self._unwritten = sorted(self._unwritten), []
        self._sum.inc(sum(values))
        ends = [0, *(bisect_right(values, bound) for bound in self._upper_bounds)]
        for bucket, (start, end) in zip(self._buckets, pairwise(ends), strict=True):
            if end > start:
                bucket.inc(end - start)


REQUEST_SECONDS = BufferedHistogram(
    "bitrec_request_seconds", "Time to answer a request", ["route", "status"], buckets=_SECONDS
)
STAGE_SECONDS = BufferedHistogram(
    "bitrec_stage_seconds", "Time that a batch spends in a stage", ["stage"], buckets=_SECONDS
)
BATCH_SIZE = BufferedHistogram(
    "bitrec_batch_size", "Requests in a batch", ["stage"], buckets=[2**n for n in range(9)]
)
QUEUE_DEPTH = Gauge(
    "bitrec_queue_depth", "Requests waiting for a stage", ["stage"], multiprocess_mode="livesum"
)
EVENTS = Counter("bitrec_events", "Events posted, by what became of them", ["outcome"])
LISTS = Counter("bitrec_lists", "Recommendations answered, by source", ["source"])
SHED = Counter("bitrec_shed", "Requests refused because too many were waiting")
UNKNOWN_ITEMS = Gauge(
    "bitrec_unknown_item_ratio",
    "Share of the latest events whose item the model was not trained on",
    multiprocess_mode="livemostrecent",
)
MODEL_AGE = Gauge(
    "bitrec_model_age_seconds", "Age of the oldest model being served", multiprocess_mode="livemax"
)
MODEL_SWAPS = Counter("bitrec_model_swaps", "New model folders seen by workers", ["outcome"])
ARCHIVE_BACKLOG = Gauge(
    "bitrec_archive_backlog_events",
    "Accepted events that are not archived yet",
    multiprocess_mode="livemostrecent",
)
ARCHIVE_LAG = Gauge(
    "bitrec_archive_lag_seconds",
    "Age of the oldest event that is not archived yet",
    multiprocess_mode="livemostrecent",
)


def exposition() -> bytes:
    return generate_latest(_all_workers())


def traffic() -> dict[str, Any]:
    """Totals since the service started, for the console to turn into rates."""
    totals: Tally[str] = Tally()
    lists: Tally[str] = Tally(model=0, cold_start=0, degraded=0)
    latency: Tally[float] = Tally()
    for metric in _all_workers().collect():
        for name, labels, value, *_ in metric.samples:
            if name == "bitrec_request_seconds_count":
                totals["requests"] += int(value)
                totals["errors"] += int(value) * (int(labels["status"]) >= 500)
            elif name == "bitrec_request_seconds_bucket":
                latency[float(labels["le"])] += int(value)
            elif name == "bitrec_events_total":
                totals[labels["outcome"]] += int(value)
            elif name == "bitrec_lists_total":
                lists[labels["source"]] += int(value)
    return {
        "time": time.time(),
        "requests": totals["requests"],
        "errors": totals["errors"],
        "events": totals["accepted"],
        "lists": dict(lists),
        "latency": [[1000 * bound, latency[bound]] for bound in _SECONDS],
    }


def _all_workers() -> CollectorRegistry:
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return registry
