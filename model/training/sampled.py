"""The GNMR paper's protocol: each user's last purchase, ranked among 99 items they never met.

Its figures are far higher than those on the full catalogue, and cannot be compared with them.
"""

from collections.abc import Callable

import numpy as np
import polars as pl
import torch
from torch.nn.functional import embedding, softplus

from bitrec.model.runtime.behaviors import kind_of
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import format_time
from bitrec.model.runtime.past import Pasts
from bitrec.model.training.baselines import ENCODER
from bitrec.model.training.evaluation import ALL, Report, Slice
from bitrec.model.training.metrics import MISSED, summarize
from bitrec.model.training.model import Model
from bitrec.model.training.timeline import Timeline

SAMPLED = "sampled"
NEGATIVES = 99
_VALIDATING, _MOST_TARGETS = 8, 10_000  # one user in so many, and a number of users
_FACTORS, _FACTOR_STEPS, _FACTOR_L2 = 32, 400, 1e-4

# (events, their candidates as item codes) -> scores
Scorer = Callable[[Array, Array], Array]


def hold_out(events: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """The events, and each one's part: 0 to train on, 1 to validate, 2 to test.

    Earlier purchases of a held-out item go too, or they would be the very edge that is asked for.
    """
    bought = pl.col("behavior").is_in(_named(events["behavior"].unique().to_numpy(), "purchase"))
    row = pl.int_range(pl.len())
    target = bought & (pl.col("item") == pl.col("item").filter(bought).last().over("user"))
    marked = events.with_columns(target=target).with_columns(
        last=(row == row.filter("target").last()).over("user"),
        asked=(~pl.col("target")).any().over("user"),
    )
    held = pl.col("target") & pl.col("asked")
    marked = marked.filter(~held | pl.col("last"))
    validating = pl.col("user").rank("dense") % _VALIDATING == 0
    parts = marked.select(held * (2 - validating)).to_series().to_numpy()
    if not (parts == 2).any():
        raise UserError("--split sampled needs users with a purchase and some other event")
    return marked.select(events.columns), parts


def evaluate(model: Model, timeline: Timeline, validation: int, test: int) -> Report:
    rng = np.random.default_rng(0)
    if len(timeline.item_names) < 2 * NEGATIVES:
        raise UserError(f"--split sampled needs at least {2 * NEGATIVES} items")
    targets = np.sort(rng.permutation(np.arange(test, len(timeline)))[:_MOST_TARGETS])
    candidates = _candidates(timeline, targets, rng)
    counts = np.bincount(timeline.items[:validation], minlength=len(timeline.item_names))
    carts = _pairs(timeline, _of_kind(timeline, validation, "cart"))

    def carted_first(events: Array, items: Array) -> Array:
        scores: Array = np.isin(_pairs(timeline, events[:, None], items), carts) * counts.max()
        return scores + counts[items]

    scorers: dict[str, Scorer] = {
        ENCODER: lambda events, items: _logits(model, timeline, events, items),
        "popularity": lambda events, items: counts[items],
        "factorised purchases": _factorise(timeline, validation, test, rng),
        "carted items first": carted_first,
    }
    systems = {
        name: summarize(_ranks(score(targets, candidates))) for name, score in scorers.items()
    }
    return Report(
        split=SAMPLED,
        start=format_time(int(timeline.times[targets].min())),
        end=format_time(int(timeline.times[targets].max())),
        items=1 + NEGATIVES,
        slices={ALL: Slice(targets=len(targets), systems=systems)},
        coverage={},
    )


def _candidates(timeline: Timeline, targets: Array, rng: np.random.Generator) -> Array:
    """(targets, 100) item codes, the target first."""
    items, size = len(timeline.item_names), min(len(timeline.item_names), 4 * NEGATIVES)
    drawn = np.array([rng.choice(items, size, replace=False) for _ in targets], int).reshape(
        -1, size
    )
    met = np.isin(_pairs(timeline, targets[:, None], drawn), _pairs(timeline, slice(None)))
    unmet = np.take_along_axis(drawn, met.argsort(kind="stable")[:, :NEGATIVES], 1)
    return np.column_stack([timeline.items[targets], unmet])


def _ranks(scores: Array) -> Array:
    ties = np.random.default_rng(0).integers((scores == scores[:, :1]).sum(1))
    ranks: Array = (1 + (scores > scores[:, :1]).sum(1) + ties).clip(max=MISSED)
    return ranks


def _logits(model: Model, timeline: Timeline, events: Array, items: Array) -> Array:
    recommender, (vocabulary, known, _) = model.recommender(), model.tables
    behaviors = recommender.behaviors
    histories = [timeline.history(event, model.manifest.max_len) for event in events]
    pasts = Pasts.of(histories, vocabulary, behaviors, recommender.catalog.shelf)
    aims = [behaviors.codes[name] for name in timeline.behavior_names[timeline.behaviors[events]]]
    queries, _ = recommender.engines.encoder(pasts, np.array(aims))
    ids = vocabulary.ids(timeline.item_keys)[items]
    return np.where(ids >= 0, np.einsum("nd,nkd->nk", queries, known.vectors[ids.clip(0)]), -np.inf)


def _factorise(timeline: Timeline, validation: int, test: int, rng: np.random.Generator) -> Scorer:
    """BPR matrix factorisation with item biases, kept at its best step on the validation users."""
    torch.manual_seed(0)
    sizes = len(timeline.marks), len(timeline.item_names)
    weights = [torch.randn(size, _FACTORS).mul(0.01).requires_grad_() for size in sizes]
    weights.append(torch.zeros(sizes[1], 1, requires_grad=True))
    optimizer = torch.optim.Adam(weights, 0.02, weight_decay=_FACTOR_L2 / _FACTORS)
    purchases, held = _of_kind(timeline, validation, "purchase"), np.arange(validation, test)
    held_candidates, best, kept = _candidates(timeline, held, rng), np.inf, weights

    def scores(own: list[torch.Tensor], events: Array, items: Array) -> torch.Tensor:
        users = embedding(torch.from_numpy(timeline.users[events]), own[0])[:, None]
        vectors, biases = (embedding(torch.from_numpy(items), table) for table in own[1:])
        return (users * vectors).sum(-1) + biases[..., 0]

    for step in range(_FACTOR_STEPS if len(purchases) else 0):
        events = rng.choice(purchases, min(len(purchases), 1 << 15))
        items = np.column_stack([timeline.items[events], rng.integers(sizes[1], size=len(events))])
        optimizer.zero_grad()
        softplus(scores(weights, events, items).diff()).mean().backward()
        optimizer.step()
        if step % 20 == 19 and len(held):
            now = [weight.detach().clone() for weight in weights]
            if (rank := np.log(_ranks(scores(now, held, held_candidates).numpy())).mean()) < best:
                best, kept = rank, now
    return lambda events, items: scores(kept, events, items).detach().numpy()


def _pairs(timeline: Timeline, events: Array | slice, items: Array | None = None) -> Array:
    """A number for each event's user with these items, or with the event's own."""
    users = timeline.users[events].astype(np.int64)
    return users * len(timeline.item_names) + (timeline.items[events] if items is None else items)


def _named(names: Array, kind: str) -> list[str]:
    return [name for name in names if kind_of(name) == kind]


def _of_kind(timeline: Timeline, end: int, kind: str) -> Array:
    names = timeline.behavior_names
    return np.flatnonzero(np.isin(names, _named(names, kind))[timeline.behaviors[:end]])
