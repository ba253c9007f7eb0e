"""One encoder and its item table, and a pass of training over them."""

import os

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding

from bitrec.model.nets.bitrec import BITRec
from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.past import BEHAVIOR, ITEM, TIME
from bitrec.model.runtime.tables import Tables
from bitrec.model.training.corpus import Batch, Batches, Corpus
from bitrec.model.training.progress import track
from bitrec.model.training.team import Team

X = lambda k, d: float(os.getenv(k, d))
FULL_SOFTMAX_ITEMS = 3_000
_NEGATIVES = 1_024
_NETWORK_RATE, _TABLE_RATE = X("NR", 5e-3), X("TR", 0.25)
_PRIOR_STEPS = X("PRIOR", 32)  # keeps a rare item from leaping to the few users who met it
_AVERAGED, _AVERAGED_SHARE = 16, 2 / 3  # checkpoints, over this last share of a pass
_UNKNOWN_SHARE = X("UNK", 0.05)  # of inputs shown as unknown, which trains the unknown embedding
_AIMED_SHARE = 0.3  # of targets predicted given their behaviour; one query each halves the cost
_BEHAVIOR_WEIGHT = 0.5
_CHUNK = 1 << 16  # rows


class Learner:
    """An item's vector is its own row of `table` plus its category's embedding.

    A step touches only the rows in its batch, by Adagrad with one number of state per row.
    """

    def __init__(self, net: BITRec, table: Tensor, corpus: Corpus, team: Team) -> None:
        self.net, self.table = net.to(team.device), table.to(team.device)
        self.corpus, self.team = corpus, team
        self.squares = torch.zeros(len(table), device=team.device)
        self._category = self._tensor(corpus.category)
        self._optimizer = torch.optim.AdamW(
            net.parameters(), betas=(0.9, 0.98), fused=True, weight_decay=X("WD", 0.01)
        )
        self._frequency = corpus.counts / corpus.counts.sum()
        self._noise = np.sqrt(corpus.counts) / np.sqrt(corpus.counts).sum()
        self._noise_bounds = self._noise.cumsum()[:-1]

    @torch.no_grad()
    def inherit(self, old: Tables, squares: Tensor | None) -> None:
        """Start each item that an earlier model knew from its vector there."""
        ids = old.vocabulary.ids(self.corpus.vocabulary.keys)
        for rows in np.array_split(np.flatnonzero(ids >= 0), len(ids) // _CHUNK + 1):
            here, vectors = self._tensor(rows), self._tensor(old.items.vectors[ids[rows]])
            self.table[here] = vectors - self.net.category(self._category[here])
            self.squares[here] = (
                self._tensor(self.corpus.counts[rows]).float()
                if squares is None
                else squares[self._tensor(ids[rows])]
            )

    def train(
        self, batches: Batches, rate: float, seed: int, label: str = "Training"
    ) -> list[Tensor]:
        """One pass, at `rate` times the usual learning rates. Returns its mean late `weights`.

        The mean is as good as a pass at a falling rate, and training can go on at the full one.
        """
        team = self.team
        rng = np.random.default_rng([seed, team.rank])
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

    def weights(self) -> list[Tensor]:
        return [self.table, *self.net.parameters()]

    def swap(self, others: list[Tensor]) -> None:
        for own, other in zip(self.weights(), others, strict=True):
            own.data, other.data = other.data, own.data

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

    @torch.no_grad()
    def loss(self, batches: Batches) -> float:
        """The item loss per target, with the same negatives every time."""
        self.net.eval()
        rng, total, targets = np.random.default_rng(0), torch.zeros(1, device=self.team.device), 0
        for batch in batches.each():
            total += self._losses(batch, rng)[2]
            targets += int(batch.scored.sum())
        self.team.average([total])  # so that every member stops at the same epoch
        return float(total) / max(targets, 1)

    @torch.no_grad()
    def vectors(self) -> Array:
        """The finished item vectors. This spends the table, so that there is no second copy."""
        for rows, categories in zip(
            self.table.split(_CHUNK), self._category.split(_CHUNK), strict=True
        ):
            rows += self.net.category(categories)
        return self.table.cpu().numpy()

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
            logits = torch.addmm(put(correction), queries, vectors[: len(columns)].T)
            answers = put(columns.searchsorted(targets[:, ITEM]))
            item_loss = cross_entropy(logits, answers, reduction="sum")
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

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.team.device, non_blocking=True)
