"""What the training loop expects of a network, and the pieces that backbones share."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from adaprl.uncertainty import GaussianHead


class Output(NamedTuple):
    prediction: Tensor
    variance: Tensor | None = None
    features: Tensor | None = None  # the input of the last layer


# Builds a new network that returns an Output; with a variance if the argument is true.
NetworkBuilder = Callable[[bool], nn.Module]


class Regressor(nn.Module):
    """A trunk that gives ``width`` features, and a last layer.

    The layer works in standard units and the output is in the labels' own, so that training
    starts near their mean however large they are.
    """

    def __init__(
        self,
        trunk: nn.Module,
        width: int,
        gaussian: bool,
        *,
        targets: int | None = None,
        offset: float = 0.0,
        scale: float = 1.0,
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = GaussianHead(width, targets) if gaussian else nn.Linear(width, targets or 1)
        self.width, self.targets, self.offset, self.scale = width, targets, offset, scale

    def forward(self, *inputs: Tensor) -> Output:
        features = self.trunk(*inputs)
        if isinstance(self.head, GaussianHead):
            mean, variance = self.head(features)
            variance = variance * self.scale**2
        else:
            mean, variance = self.head(features), None
            mean = mean if self.targets else mean.squeeze(-1)
        return Output(mean.float() * self.scale + self.offset, variance, features)

    def units(self, *inputs: Tensor) -> tuple[float, float]:
        return self.offset, self.scale

    def widen(self, outputs: int) -> None:
        self.head = nn.Linear(self.width, (self.targets or 1) * outputs)

    def last_layer(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(*inputs)
        outputs = self.head(features).float()
        return outputs.unflatten(-1, (self.targets, -1)) if self.targets else outputs, features


class Dropout(nn.Module):
    """Dropout that cuts four decisions from each random number; ``rate`` is rounded to 2⁻¹⁶.

    On a CPU, torch's own spends a third of a small transformer's step on drawing its masks.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = round(rate * 2**16)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.dropped:
            return values
        rate = self.dropped / 2**16
        if values.device.type != "cpu":
            return nn.functional.dropout(values, rate)
        size = values.numel()
        bits = torch.empty((size + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[:size].view(values.shape).float()
        keep = draws.sub_(self.dropped - 2**15 - 1).clamp_(0, 1).div_(1 - rate)
        return values * keep.to(values.dtype)
