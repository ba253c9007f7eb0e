"""Fitting the blend, on events that the encoder has not seen."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from bitrec.model.nets.blend import Blend
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.events import MINUTE
from bitrec.model.runtime.features import F
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import Options
from bitrec.model.training.progress import track
from bitrec.model.training.targets import Question, askable, sample, walk
from bitrec.model.training.timeline import Timeline

_PER_USER, _AIMED, _FEWEST_TIED = 30, 6_000, 2_000
# Each question scans the catalogue, so a large one is asked fewer.
_QUESTIONS, _SCANNED = (15_000, 70_000), 2e10
_MOST_EXAMPLES = 40_000
_UNFILTERED = Options(exclude_seen=())
_BATCH = 64
_FEWEST = 50
_MOST_EPOCHS = 16
_NOISE, _NOISE_SCALE = (0.25, 1.0), 25  # in standard deviations; fewer examples get more
_DECAY = 0.3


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
    count = int(np.clip(_SCANNED / recommender.manifest.items, *_QUESTIONS))
    chosen = sample(timeline, events, _PER_USER, count, rng)
    if not (timeline.times % MINUTE).any():
        # Such coarse times hide whole sessions, in the middle of which the service will be asked.
        tied = np.setdiff1d(start + np.flatnonzero(timeline.depth[start:]), events)
        more = sample(timeline, tied, _PER_USER, max(len(chosen), _FEWEST_TIED), rng)
        chosen = np.union1d(chosen, more)
    questions = [Question(event, _UNFILTERED) for event in chosen.tolist()]
    # Rare behaviours get as many aimed examples as common ones.
    for code, name in enumerate(timeline.behavior_names):
        limit = _AIMED // len(timeline.behavior_names)
        aimed = sample(timeline, events[timeline.behaviors[events] == code], _PER_USER, limit, rng)
        questions += [
            Question(event, _UNFILTERED._replace(behavior=name)) for event in aimed.tolist()
        ]
    # A heavy user weighs more than a light one, but not in proportion.
    load = np.bincount(timeline.users[chosen], minlength=len(timeline.marks)).clip(min=1)
    ids = recommender.tables.vocabulary.ids(timeline.item_keys)
    examples, share = [], 1.0
    steps = walk(recommender, timeline, questions)
    for event, request, reading in track(steps, "Drawing up examples", len(questions)):
        shortlist = recommender.shortlister.shortlists([request], reading)
        (answers,) = np.nonzero(shortlist.items == ids[timeline.items[event]])
        if len(answers) and rng.random() < share:
            logs = torch.from_numpy(np.log(shortlist.features)).half().numpy()
            examples.append(Example(event, logs, answers[0], load[timeline.users[event]] ** -0.5))
        if len(examples) > _MOST_EXAMPLES:  # thin out the past and the future alike
            examples, share = [one for one in examples if rng.random() < 0.8], 0.8 * share
    return examples


def fit(
    blend: Blend, examples: list[Example], steps: int, rate: float, rng: np.random.Generator
) -> None:
    if len(examples) < _FEWEST:
        return
    examples = sorted(examples, key=lambda example: len(example.logs))
    batches = [_stack(examples[n : n + _BATCH]) for n in range(0, len(examples), _BATCH)]
    order = np.concatenate([rng.permutation(len(batches)) for _ in range(_MOST_EPOCHS)])[:steps]
    optimizer = torch.optim.AdamW(blend.parameters(), rate, weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.02, len(order))
    noise = float(np.clip(_NOISE_SCALE / len(examples) ** 0.5, *_NOISE))
    blend.train()
    for n in track(order, "Fitting the blend", len(order)):
        optimizer.zero_grad()
        _loss(blend, noise, *batches[n]).backward()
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


def _loss(
    blend: Blend, noise: float, logs: Tensor, padding: Tensor, answers: Tensor, weights: Tensor
) -> Tensor:
    """A softmax loss over the whole list and, for an answer new to the user, over the new ones."""
    seen = logs[..., F.VISITS] > 0
    # A shift that a whole list shares keeps the blend from learning the hours of its examples.
    shift = noise * torch.randn(len(logs), 1, logs.shape[-1]) / blend.scale
    logits = blend.learned(logs + shift).masked_fill(padding, -torch.inf)
    repeat = seen.gather(1, answers[:, None])
    among_new = logits.masked_fill(seen & ~repeat, -torch.inf)
    losses = cross_entropy(logits, answers, reduction="none")
    losses = losses + cross_entropy(among_new, answers, reduction="none") * ~repeat[:, 0]
    return (losses * weights).mean()
