"""What a network is trained on: a loss, what it may read, and any modules that train with it."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from adaprl.network import Output
from adaprl.samples import Samples

# Builds a loss's module from the flat training labels and the training samples. With an integer
# `outputs` and a method `predict(outputs)`, the module replaces the network's last layer. With
# `no_weight_decay = True`, its parameters are exempt from weight decay.
ModuleBuilder = Callable[[Tensor, Samples], nn.Module]
_MOST_LABELS = 1_000_000


class Step(NamedTuple):
    """Everything that a loss may read in one training step."""

    prediction: Tensor
    target: Tensor
    weight: Tensor | None
    features: Tensor | None  # the input of the main network's last layer
    variance: Tensor | None  # the auxiliary network's, detached
    own_variance: Tensor | None  # the main network's, if it is Gaussian
    generator: torch.Generator  # for any sampling, apart from the networks' streams
    inputs: tuple[Tensor, ...] = ()
    modules: Mapping[str, nn.Module] = {}  # as built from Objective.modules
    outputs: Tensor | None = None  # of the head that a module asked for: (*target.shape, outputs)
    head_target: Tensor | None = None  # the target in that head's units
    last_weight: Tensor | None = None  # the last layer's weight matrix, if the objective asks


class StackedTerms(NamedTuple):
    """An objective's terms for K networks in one call.

    Objectives with equal keys differ only in their `weights`. `terms` gets each weight as a (K,)
    tensor, and a step whose networks' outputs have a leading axis of K. Each term is (K,).
    """

    key: Hashable
    terms: Callable[[Step, Mapping[str, Tensor]], dict[str, Tensor]]
    weights: Mapping[str, float]


@dataclass(frozen=True)
class Objective:
    """The main network's loss, as named terms that are summed."""

    terms: Callable[[Step], dict[str, Tensor]]
    auxiliary: bool = False  # train a second network for Step.variance
    gaussian: bool = False  # the main network predicts a variance too
    modules: Mapping[str, ModuleBuilder] = field(default_factory=dict)  # trained with it
    on_features: bool = False  # the second network is only the main one's `variance_head()`
    last_weight: bool = False  # fill Step.last_weight from the network's `last_weight()`
    stacked: StackedTerms | None = None  # the same terms, faster for many networks

    @property
    def needs_own_stack(self) -> bool:
        """Whether it is built into the network, so that no other loss can share its stack."""
        return bool(self.modules or self.last_weight)

    @property
    def has_variance_head(self) -> bool:
        return self.auxiliary and self.on_features

    @property
    def has_second_network(self) -> bool:
        return self.auxiliary and not self.on_features


class Headed(Protocol):
    """What a network offers to a loss that replaces its last layer."""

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
    units: tuple[Any, Any]  # as `Headed.units` gives them


class WithLosses(nn.Module):
    """A network and its losses' modules, which are then optimised, saved and restored as one."""

    def __init__(
        self, network: Any, builders: Mapping[str, ModuleBuilder], training: Samples
    ) -> None:
        super().__init__()
        labels = _labels(network, training)
        self.network = network
        self.losses = nn.ModuleList(build(labels, training) for build in builders.values())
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

    def last_weight(self) -> Tensor:
        return self.network.last_weight()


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
