"""Losses that are modules: their parameters train with the network, and one may own its head."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from adaprl.network import Output
from adaprl.samples import Samples

# Builds a loss's module from the training labels. With an integer `outputs` and a method
# `predict(outputs)`, the module replaces the network's last layer.
ModuleBuilder = Callable[[Tensor], nn.Module]
_MOST_LABELS = 1_000_000


class Headed(Protocol):
    """What a network offers to such a module."""

    def units(self, *inputs: Tensor) -> tuple[Any, Any]:
        """The offset and scale that turn the last layer's units into the labels'."""

    def widen(self, outputs: int) -> None:
        """Give the last layer this many outputs for each predicted value."""

    def last_layer(self, *inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """Those outputs, shaped (*target.shape, outputs), and the layer's input."""


class HeadOutput(NamedTuple):
    prediction: Tensor
    variance: None
    features: Tensor | None
    outputs: Tensor
    units: tuple[Any, Any]


class WithLosses(nn.Module):
    """One module, so that the optimiser, the checkpoints and the best epoch cover the losses."""

    def __init__(
        self, network: Any, builders: Mapping[str, ModuleBuilder], training: Samples
    ) -> None:
        super().__init__()
        labels = _labels(network, training)
        self.network = network
        self.losses = nn.ModuleList(build(labels) for build in builders.values())
        # Not a ModuleDict, which refuses names such as "train" and "keys".
        self.by_name: dict[str, Any] = dict(zip(builders, self.losses, strict=True))
        self.owner = next((name for name, x in self.by_name.items() if owns_head(x)), None)
        if self.owner:
            network.widen(self.by_name[self.owner].outputs)

    def forward(self, *inputs: Tensor) -> Output | HeadOutput:
        if self.owner is None:
            return self.network(*inputs)
        outputs, features = self.network.last_layer(*inputs)
        offset, scale = self.network.units(*inputs)
        prediction = self.by_name[self.owner].predict(outputs) * scale + offset
        return HeadOutput(prediction, None, features, outputs, (offset, scale))

    def variance_head(self) -> nn.Module:
        return self.network.variance_head()


def owns_head(loss: object) -> bool:
    return isinstance(loss, nn.Module | type) and hasattr(loss, "predict")


def _labels(network: Headed, training: Samples) -> Tensor:
    """The training labels, flat and in the last layer's units; thinned evenly past a million."""
    per_sample = training.batch(torch.tensor([0])).target.numel()
    count = min(len(training), max(1, _MOST_LABELS // per_sample))
    labels = []
    for rows in (torch.arange(count) * len(training) // count).split(1024):
        batch = training.batch(rows)
        offset, scale = network.units(*batch.inputs)
        labels.append(((batch.target - offset) / scale).flatten())
    return torch.cat(labels)
