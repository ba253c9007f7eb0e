"""Fitting the blend, on events that the encoder has not seen."""

import os
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bitrec.model.nets.blend import Blend
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import Options
from bitrec.model.runtime.shortlist import NO_FILTER
from bitrec.model.training.progress import track
from bitrec.model.training.targets import Question, askable, sample, walk
from bitrec.model.training.timeline import Timeline

X = lambda k, d: float(os.getenv(k, d))
_PER_USER, _ANY, _AIMED = 30, 30_000, 6_000
_BATCH = 64
_FEWEST = 50


class Example(NamedTuple):
    event: int
    logs: Array  # (candidates, features), float16
    answer: int
    weight: float


def collect(
    recommender: Recommender, timeline: Timeline, start: int, rng: np.random.Generator
) -> list[Example]:
    """The shortlist that the service would have drawn up before each of a sample of events."""
    events = askable(timeline, start, len(timeline))
    chosen = sample(timeline, events, _PER_USER, _ANY, rng)
    questions = [Question(event, Options()) for event in chosen.tolist()]
    # Rare behaviours get as many aimed examples as common ones.
    for code, name in enumerate(timeline.behavior_names):
        limit = _AIMED // len(timeline.behavior_names)
        aimed = sample(timeline, events[timeline.behaviors[events] == code], _PER_USER, limit, rng)
        questions += [Question(event, Options(behavior=name)) for event in aimed.tolist()]
    # A heavy user weighs more than a light one, but not in proportion.
    load = np.bincount(timeline.users[chosen], minlength=len(timeline.marks)).clip(min=1)
    ids = recommender.tables.vocabulary.ids(timeline.item_keys)
    examples = []
    steps = walk(recommender, timeline, questions)
    for event, request, reading in track(steps, "Drawing up examples", len(questions)):
        shortlist = recommender.shortlister.shortlist(reading, NO_FILTER, request.options.k)
        (answers,) = np.nonzero(shortlist.items == ids[timeline.items[event]])
        if len(answers):
            logs = torch.from_numpy(shortlist.features).log().half().numpy()
            examples.append(Example(event, logs, answers[0], load[timeline.users[event]] ** -0.5))
    return examples


def fit(
    blend: Blend, examples: list[Example], steps: int, rate: float, rng: np.random.Generator
) -> None:
    if len(examples) < _FEWEST:
        return
    examples = sorted(examples, key=lambda example: len(example.logs))
    batches = [_stack(examples[n : n + _BATCH]) for n in range(0, len(examples), _BATCH)]
    order = np.concatenate([rng.permutation(len(batches)) for _ in range(int(X("BE", 8)))])[:steps]
    optimizer = torch.optim.AdamW(blend.parameters(), rate, weight_decay=X("BWD", 0.05), fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.02, len(order))
    blend.train()
    for n in track(order, "Fitting the blend", len(order)):
        optimizer.zero_grad()
        _loss(blend, *batches[n]).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        schedule.step()


def calibrate(blend: Blend, examples: list[Example]) -> None:
    if len(examples) >= _FEWEST:
        some = examples[:: len(examples) // 2_000 + 1]
        blend.calibrate(torch.from_numpy(np.concatenate([one.logs for one in some])).float())


def _stack(examples: list[Example]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    logs = [torch.from_numpy(example.logs) for example in examples]
    padded = torch.nn.utils.rnn.pad_sequence(logs, batch_first=True)
    padding = torch.arange(padded.shape[1]) >= torch.tensor([len(one) for one in logs])[:, None]
    answers = torch.tensor([example.answer for example in examples])
    return padded, padding, answers, torch.tensor([example.weight for example in examples])


def _loss(blend: Blend, logs: Tensor, padding: Tensor, answers: Tensor, weights: Tensor) -> Tensor:
    logits = blend.from_logs(logs.float()).masked_fill(padding, -torch.inf)
    losses = torch.nn.functional.cross_entropy(logits, answers, reduction="none")
    return (losses * weights).mean()
