"""The encoder's schedule: learn until validation stops improving, then catch up on the rest."""

import copy
import time
from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import torch

from bitrec.model.nets.bitrec import BITRec
from bitrec.model.nets.blend import Blend
from bitrec.model.nets.config import Settings
from bitrec.model.runtime.behaviors import Behaviors
from bitrec.model.runtime.events import now
from bitrec.model.runtime.folder import Manifest
from bitrec.model.runtime.requests import ItemUpdate
from bitrec.model.runtime.trends import Trends
from bitrec.model.training.corpus import Corpus
from bitrec.model.training.graph_learner import GraphLearner
from bitrec.model.training.learner import Learner
from bitrec.model.training.model import Model, Network, network_of
from bitrec.model.training.progress import console
from bitrec.model.training.sequence_learner import SequenceLearner
from bitrec.model.training.team import Team
from bitrec.model.training.timeline import Timeline

_PROGRESS = 0.005  # a smaller fall in the validation loss is a plateau
_LATER_RATE = 0.7  # of the learning rates, for a model that has been trained before
_CATCHING_UP = "Learning the newest events"


class Fitter:
    def __init__(
        self, timeline: Timeline, settings: Settings, team: Team, start: Model | None = None
    ) -> None:
        """With `start`, training goes on from that model, and keeps its numbering."""
        self.timeline, self.settings, self.team, self.start = timeline, settings, team, start
        self.manifest = _manifest(timeline, settings, start.manifest if start else None)
        self.epochs: list[dict[str, float]] = []
        self._rng = np.random.default_rng(settings.seed)
        self._last: Learner | None = None
        torch.manual_seed(settings.seed)

    def fit(self, end: int, validation_end: int) -> Model:
        """Learn from the events before `end`, and stop by those from there to `validation_end`."""
        learner = self._learner(end, self.start)
        lowest, best, rate = np.inf, None, _LATER_RATE if self.start else 1.0
        for epoch in range(1, self.settings.epochs + 1):
            started = time.perf_counter()
            weights = learner.train(0, rate, self._rng, f"Epoch {epoch}")
            seconds = time.perf_counter() - started
            learner.swap(weights)
            loss = learner.loss(validation_end)
            learner.swap(weights)
            self.epochs.append({"loss": loss, "seconds": seconds})
            console.print(f"Epoch {epoch}: validation loss {loss:.4f}, {seconds:.2f} s")
            if best is None or loss <= lowest:
                best = weights
            # With nothing to validate on, the loss is 0 and every epoch runs.
            if loss and loss > lowest - _PROGRESS:
                break
            lowest = loss
        assert best is not None
        learner.swap(best)
        return self._model(learner)

    def catch_up(self, early: Model, start: int) -> Model:
        """A copy of `early` that has also learned from `start` on, its new items included."""
        learner = self._learner(len(self.timeline), early)
        # New items need more than one look, and older events between keep the rest from fading.
        older = max(0, 3 * start - 2 * len(self.timeline))
        learner.train(older, _LATER_RATE, self._rng, _CATCHING_UP)
        learner.swap(learner.train(start, _LATER_RATE, self._rng, _CATCHING_UP))
        return self._model(learner)

    def _learner(self, end: int, start: Model | None) -> Learner:
        manifest, team = self.manifest, self.team
        corpus = Corpus(self.timeline, end, manifest.behavior_set(), manifest.categories)
        net = network_of(manifest)
        learner: Learner = (
            SequenceLearner(net, corpus, team)
            if isinstance(net, BITRec)
            else GraphLearner(net, corpus, team)
        )
        if start:
            _inherit(net, start.net)
            learner.inherit(start.tables, self._last)
        self._last = learner
        return learner

    def _model(self, learner: Learner) -> Model:
        corpus = learner.corpus
        tables = corpus.tables(learner.vectors())
        cutoff = max(int(self.timeline.times[: corpus.end].max()), self.manifest.cutoff)
        manifest = self.manifest.model_copy(update={"items": len(corpus.counts), "cutoff": cutoff})
        blend = copy.deepcopy(self.start.blend) if self.start else Blend()
        catalog: Mapping[str, ItemUpdate] = {}
        return Model(manifest, learner.net.cpu().eval(), blend, tables, Trends(), catalog)


@torch.no_grad()
def _inherit(net: Network, old: Network) -> None:
    """Copy weights over. New behaviours and categories come last, and keep their fresh ones."""
    for weights, inherited in zip(net.parameters(), old.parameters(), strict=True):
        weights[tuple(map(slice, inherited.shape))] = inherited


def _manifest(timeline: Timeline, settings: Settings, old: Manifest | None) -> Manifest:
    names = timeline.behavior_names.tolist()
    counts = dict(zip(names, np.bincount(timeline.behaviors).tolist(), strict=True))
    behaviors = Behaviors.infer(counts, settings.high)
    categories = timeline.item_categories.drop_nulls().unique().sort().to_list()
    if old:
        new = [name for name in behaviors.names if name not in old.behaviors]
        high = old.high + [name for name in new if name in behaviors.high]
        behaviors = Behaviors(old.behaviors + new, high)
        categories = list(dict.fromkeys(old.categories + categories))

    later = np.flatnonzero(timeline.depth > 0)
    gaps = timeline.times[later] - timeline.times[timeline.previous(later)]
    firsts = timeline.behaviors[timeline.depth == 0]
    median_gaps, first_behavior = [], {}
    for name in behaviors.names:
        code = names.index(name) if name in names else -1
        own = gaps[timeline.behaviors[later] == code]
        median_gaps.append(int(np.median(own)) if len(own) else 0)
        first_behavior[name] = round(float(np.mean(firsts == code)), 5)
    return Manifest(
        arch=settings.arch,
        created=now(),
        cutoff=old.cutoff if old else 0,
        max_len=settings.config.max_len,
        items=0,
        behaviors=behaviors.names,
        high=behaviors.high,
        median_gaps=median_gaps,
        first_behavior=first_behavior,
        categories=categories,
        network=asdict(settings.config),
    )
