"""The blend: a small network that scores a candidate from its features."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from bitrec.model.runtime.features import WIDTH, F
from bitrec.model.runtime.trends import HOURLY, LATELY, TODAY

_HIDDEN = 32, 16
# Where fitting starts, and on a log too small for it the whole blend: the power of each feature.
_RULE: dict[int, float] = {
    F.CHANCE: 0.08,
    F.FADED_VISITS: 0.7,
    F.ITEMS_SINCE: -0.3,
    F.CATEGORY_SHARE: 0.2,
    F.FOLLOWS: 0.25,
    F.LIVE: 0.15,
    **{F.TREND + channel: 0.2 for channel in (HOURLY, TODAY, LATELY)},
}
_SURGING = slice(F.TREND.value, F.TREND + LATELY)  # the trends of hours, not days


class Blend(nn.Module):
    low: Tensor
    high: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, value in (("low", -30.0), ("high", 30.0), ("mean", 0.0), ("scale", 1.0)):
            self.register_buffer(name, torch.full((WIDTH,), value))
        first, second = _HIDDEN
        out = nn.Linear(second, 1, bias=False)
        self.first = nn.Linear(WIDTH, first)
        self.rest = nn.Sequential(nn.ReLU(), nn.Linear(first, second), nn.ReLU(), out)
        nn.init.zeros_(out.weight)
        self.rule = nn.Parameter(torch.tensor([_RULE.get(n, 0.0) for n in range(WIDTH)]))

    def calibrate(self, logs: Tensor) -> None:
        """Standardise inputs, and hold them to the range of these examples from now on."""
        self.low, self.high = logs.amin(0), logs.amax(0)
        self.mean, self.scale = logs.mean(0), 1 / logs.std(0).clamp(min=0.1)

    def forward(self, logs: Tensor) -> Tensor:
        """The features' logarithms, (..., WIDTH) -> (...) logits."""
        # The network knows no surge beyond its examples, so there each doubling doubles the odds.
        surge = (logs[..., _SURGING] - self.high[_SURGING]).relu().sum(-1)
        return self.learned(logs) + surge

    def learned(self, logs: Tensor) -> Tensor:
        # Standardising the weights, not the inputs, leaves export a constant.
        weight = self.first.weight * self.scale
        hidden = linear(
            logs.clamp(self.low, self.high), weight, self.first.bias - weight @ self.mean
        )
        logits: Tensor = self.rest(hidden) + linear(logs, self.rule[None])
        return logits.squeeze(-1)
