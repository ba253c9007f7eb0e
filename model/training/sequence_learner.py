"""BITRec in training: each event of a history predicts the next."""

from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding

from bitrec.model.nets.bitrec import BITRec
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.past import BEHAVIOR, ITEM, TIME
from bitrec.model.runtime.tables import Tables
from bitrec.model.training.corpus import Batch, Batches, Corpus
from bitrec.model.training.learner import CHUNK, Learner
from bitrec.model.training.progress import track
from bitrec.model.training.softmax import softmax_loss
from bitrec.model.training.team import Team

FULL_SOFTMAX_ITEMS = 3_000
_NEGATIVES = 1_024
_NETWORK_RATE, _TABLE_RATE = 5e-3, 0.25
_PRIOR_STEPS = 32  # keeps a rare item from leaping to the few users who met it
_AVERAGED, _AVERAGED_SHARE = 16, 2 / 3  # checkpoints, over this last share of a pass
_UNKNOWN_SHARE = 0.05  # of inputs shown as unknown, which trains the unknown embedding
_AIMED_SHARE = 0.3  # of targets predicted given their behaviour; one query each halves the cost
_BEHAVIOR_WEIGHT = 0.5
_STEPS_PER_EPOCH = 150  # aimed for, within the batch sizes below
_SMALLEST_BATCH, _LARGEST_BATCH = 128, {"cpu": 2_048, "cuda": 16_384}
_VALIDATION_BATCHES = 48


class SequenceLearner(Learner):
    """An item's vector is its own row of `table` plus its category's embedding.

    A step touches only the rows in its batch, by Adagrad with one number of state per row.
    """

    net: BITRec

    def __init__(self, net: BITRec, corpus: Corpus, team: Team) -> None:
        super().__init__(net, corpus, team)
        self.squares = torch.zeros(len(self.table), device=team.device)
        self._category = self._tensor(corpus.category)
        self._optimizer = torch.optim.AdamW(
            net.parameters(), betas=(0.9, 0.98), fused=True, weight_decay=0.01
        )
        self._frequency = corpus.counts / corpus.counts.sum()
        self._noise = np.sqrt(corpus.counts) / np.sqrt(corpus.counts).sum()
        self._noise_bounds = self._noise.cumsum()[:-1]

    @torch.no_grad()
    def inherit(self, old: Tables, teacher: Self | None) -> None:
        counts = self._tensor(self.corpus.counts).float()
        for here, there, vectors in self._known_to(old):
            self.table[here] = vectors - self.net.category(self._category[here])
            self.squares[here] = teacher.squares[there] if teacher else counts[here]

    def train(self, start: int, rate: float, rng: np.random.Generator, label: str) -> list[Tensor]:
        """The mean of the late weights is as good as a pass at a falling rate."""
        team, batches = self.team, self._batches(start, self.corpus.end, rng)
        rng = rng.spawn(team.size)[team.rank]
        # Every member takes as many steps, so the last few batches may be taken twice.
        groups = batches.groups * team.size
        steps = -(-len(batches.groups) // team.size)
        own = batches._replace(groups=groups[team.rank :: team.size][:steps])
        if not steps:
            return [weight.detach().clone() for weight in self.weights()]
        self.net.train()
        self._optimizer.param_groups[0]["lr"] = rate * _NETWORK_RATE
        last = steps - 1
        marks = np.unique(np.linspace(last, last * (1 - _AVERAGED_SHARE), _AVERAGED).astype(int))
        mean = [torch.zeros_like(weight) for weight in self.weights()]
        for step, batch in enumerate(track(own.each(), label, steps)):
            self._step(batch, rate, rng)
            if step in marks:
                for total, weight in zip(mean, self.weights(), strict=True):
                    total.add_(weight.detach(), alpha=1 / len(marks))
        return mean

    @torch.no_grad()
    def loss(self, end: int) -> float:
        self.net.eval()
        rng, total, targets = np.random.default_rng(0), torch.zeros(1, device=self.team.device), 0
        batches = self._batches(self.corpus.end, end, rng)
        batches = batches._replace(groups=batches.groups[:_VALIDATION_BATCHES])
        for batch in batches.each():
            total += self._losses(batch, rng)[2]
            targets += int(batch.scored.sum())
        self.team.average([total])  # so that every member stops at the same epoch
        return float(total) / max(targets, 1)

    @torch.no_grad()
    def vectors(self) -> Array:
        """This spends the table, so that there is no second copy."""
        for rows, categories in zip(
            self.table.split(CHUNK), self._category.split(CHUNK), strict=True
        ):
            rows += self.net.category(categories)
        return self.table.cpu().numpy()

    def _batches(self, start: int, end: int, rng: np.random.Generator) -> Batches:
        largest = _LARGEST_BATCH[self.team.device.type]
        size = np.clip(self.corpus.end // _STEPS_PER_EPOCH, _SMALLEST_BATCH, largest)
        return self.corpus.batches(start, end, self.net.config.max_len, int(size), rng)

    def _step(self, batch: Batch, rate: float, rng: np.random.Generator) -> None:
        rows, looked_up, item_loss, behavior_loss = self._losses(batch, rng)
        self._optimizer.zero_grad()
        (item_loss + _BEHAVIOR_WEIGHT * behavior_loss).backward()
        self.team.average([p.grad for p in self.net.parameters() if p.grad is not None])
        self._optimizer.step()
        assert looked_up.grad is not None
        rows, gradients = self.team.average_rows(rows, looked_up.grad)
        self.squares[rows] += gradients.square().mean(1)
        step = rate * _TABLE_RATE / (self.squares[rows] + _PRIOR_STEPS).sqrt()
        self.table.index_add_(0, rows, gradients * -step[:, None])

    def _losses(
        self, batch: Batch, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The table rows used, their copy that takes gradients, and the two summed losses."""
        inputs, targets = batch.events[:, :-1].copy(), batch.events[:, 1:][batch.scored]
        items = inputs[..., ITEM]
        columns, correction = self._columns(targets[:, ITEM], rng)
        rows = np.concatenate([columns, np.setdiff1d(items[items >= 0], columns)])
        by_row = np.argsort(rows)
        places = by_row[rows.searchsorted(items.clip(0), sorter=by_row).clip(max=len(rows) - 1)]
        aims = np.full(len(targets), -1)
        if self.net.training:
            # Item ids stay distinct and negative, as those of real unknown items are.
            hidden = (rng.random(items.shape) < _UNKNOWN_SHARE) & (items >= 0)
            items[hidden] = -1 - items[hidden]
            aims = np.where(rng.random(len(targets)) < _AIMED_SHARE, targets[:, BEHAVIOR], aims)
        same_basket = inputs[batch.scored, TIME] == targets[:, TIME]

        put, net, used = self._tensor, self.net, self._tensor(rows)
        looked_up = self.table[used].requires_grad_(net.training)
        with torch.autocast("cuda", torch.bfloat16, enabled=self._mixed_precision):
            vectors = looked_up + net.category(self._category[used])
            states = net.states(embedding(put(places), vectors), put(inputs))
            states = states.flatten(0, 1).index_select(0, put(np.flatnonzero(batch.scored)))
            queries = net.query(states, put(aims), put(same_basket))
            answers = put(columns.searchsorted(targets[:, ITEM]))
            item_loss = softmax_loss(queries, vectors[: len(columns)], put(correction), answers)
            behaviors = put(targets[:, BEHAVIOR])
            behavior_loss = cross_entropy(net.next_behavior(states), behaviors, reduction="sum")
        return used, looked_up, item_loss, behavior_loss

    def _columns(self, targets: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The softmax's rows, ascending, and each one's logQ correction."""
        if len(self.table) <= FULL_SOFTMAX_ITEMS:
            return np.arange(len(self.table)), np.zeros(len(self.table), np.float32)
        columns = np.union1d(targets, self._noise_bounds.searchsorted(rng.random(_NEGATIVES)))
        draws = len(targets) * self._frequency[columns] + _NEGATIVES * self._noise[columns]
        return columns, -np.log(-np.expm1(-draws)).astype(np.float32)

    @property
    def _mixed_precision(self) -> bool:
        return self.team.device.type == "cuda" and torch.cuda.is_bf16_supported(False)
