"""What the training loop expects of a network, and the layers that backbones share."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from adaprl.uncertainty import GaussianHead, LastLayer, VarianceHead


class Output(NamedTuple):
    prediction: Tensor
    variance: Tensor | None = None
    features: Tensor | None = None  # the input of the last layer


# Builds a new network that returns an Output; with a variance if the argument is true.
NetworkBuilder = Callable[[bool], nn.Module]


class OnFeatures(nn.Module):
    """The main network and its variance head, which then answer as an auxiliary network does."""

    def __init__(self, main: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.main, self.head = main, head

    def forward(self, *inputs: Tensor) -> Output:
        output = self.main(*inputs)
        return Output(output.prediction, self.head(output.features, *inputs))


class ScaledVariance(nn.Module):
    """A variance head in the labels' units, which may depend on the network's inputs."""

    def __init__(self, head: VarianceHead, scale: Callable[..., Tensor]) -> None:
        super().__init__()
        self.head, self.scale = head, scale

    def forward(self, features: Tensor, *inputs: Tensor) -> Tensor:
        return self.scale(self.head(features), *inputs)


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
        self.head = GaussianHead(width, targets) if gaussian else LastLayer(width, targets or 1)
        self.width, self.targets, self.offset, self.scale = width, targets, offset, scale

    def forward(self, *inputs: Tensor) -> Output:
        features = self.trunk(*inputs)
        if isinstance(self.head, GaussianHead):
            mean, variance = self.head(features)
            variance = self._in_label_units(variance)
        else:
            mean, variance = self.head(features), None
            mean = mean if self.targets else mean.squeeze(-1)
        if (self.offset, self.scale) == (0, 1):  # each operation counts in a small network's step
            return Output(mean.float(), variance, features)
        return Output(mean.float() * self.scale + self.offset, variance, features)

    def units(self, *inputs: Tensor) -> tuple[float, float]:
        return self.offset, self.scale

    def variance_head(self) -> nn.Module:
        return ScaledVariance(VarianceHead(self.width, self.targets), self._in_label_units)

    def _in_label_units(self, variance: Tensor, *inputs: Tensor) -> Tensor:
        return variance if self.scale == 1 else variance * self.scale**2

    def last_weight(self) -> Tensor:
        return (self.head.mean if isinstance(self.head, GaussianHead) else self.head).weight

    def widen(self, outputs: int) -> None:
        self.head = LastLayer(self.width, (self.targets or 1) * outputs)

    def last_layer(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(*inputs)
        outputs = self.head(features).float()
        return outputs.unflatten(-1, (self.targets, -1)) if self.targets else outputs, features


class Scalar(nn.Module):
    """One learnt number, which starts at 0. In a stack of K networks, its output is (K,)."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(()))

    def forward(self) -> Tensor:
        return self.weight


class Embedding(nn.Embedding):
    """An embedding table whose backward pass on a CPU is three times faster than torch's."""

    def forward(self, rows: Tensor) -> Tensor:
        return look_up(self.weight, rows)


def look_up(table: Tensor, rows: Tensor) -> Tensor:
    if rows.device.type != "cpu":
        return nn.functional.embedding(rows, table)
    return table.index_select(0, rows.flatten()).view(*rows.shape, table.shape[1])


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
