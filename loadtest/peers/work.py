"""What every peer does with a batch of events: BITRec's Redis script and encoder, then a full scan.

The peers run no blend, no trends and no filters, and write no archive.
"""

import argparse
from pathlib import Path

import numba
import numpy as np

from bitrec.model.runtime.events import Event, now
from bitrec.model.runtime.past import Pasts
from bitrec.model.runtime.recommender import Recommender
from bitrec.service.store.store import Store

K = 10
BLOCK = 2048  # items whose scores stay in the cache between the product and the selection
PATIENCE_SECONDS = 60  # a peer is never failed for being slow


def options(**settings) -> argparse.Namespace:
    """The command line of a peer, with a flag for each of its own settings."""
    parser = argparse.ArgumentParser()
    parser.add_argument("model", type=Path)
    parser.add_argument("--redis", required=True)
    parser.add_argument("--port", type=int, required=True)
    for name, default in settings.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    return parser.parse_args()


class Work:
    def __init__(self, args: argparse.Namespace):
        self.model = Recommender.load(args.model, "cpu", threads=1)
        self.store = Store(args.redis, timeout=PATIENCE_SECONDS)
        scan(self.model.tables.items.vectors, self.model.tables.items.vectors[:1])

    async def answer(self, events: list[dict]) -> list[dict]:
        model, moment, users = self.model, now(), [event["user"] for event in events]
        writes = [Event(e["user"], e["item"], e["behavior"], moment, timed=False) for e in events]
        _, histories = await self.store.exchange(writes, users)
        vocabulary = model.tables.vocabulary
        pasts = Pasts.of(histories, vocabulary, model.behaviors, model.catalog.shelf)
        queries, _ = model.engines.encoder(pasts, np.full(len(events), -1))
        rows, scores = scan(model.tables.items.vectors, queries)
        lists = (
            [{"item": vocabulary.name(row), "score": s} for row, s in zip(*best, strict=True)]
            for best in zip(rows.tolist(), scores.tolist(), strict=True)
        )
        return [
            {"accepted": 1, "user": user, "source": "model", "items": items}
            for user, items in zip(users, lists, strict=True)
        ]


def scan(vectors: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The exact top K of each query, best first, for little more than the matrix product's cost."""
    rows = np.zeros((len(queries), K), np.int64)
    scores = np.full((len(queries), K), -np.inf, np.float32)
    for start in range(0, len(vectors), BLOCK):
        keep_best(vectors[start : start + BLOCK] @ queries.T, start, rows, scores)
    return rows, scores


@numba.njit(cache=True)
def keep_best(block, start, rows, scores):
    floors = scores[:, -1].copy()
    for n in range(len(block)):
        # Counting vectorises, and almost every item beats no query's K-th score.
        above = 0
        for query in range(len(floors)):
            above += block[n, query] > floors[query]
        if above == 0:
            continue
        for query in range(len(floors)):
            score, place = block[n, query], K - 1
            if score > floors[query]:
                while place > 0 and scores[query, place - 1] < score:
                    scores[query, place] = scores[query, place - 1]
                    rows[query, place] = rows[query, place - 1]
                    place -= 1
                scores[query, place], rows[query, place] = score, start + n
                floors[query] = scores[query, -1]
