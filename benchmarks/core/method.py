"""A method, such as `l2+ranksim+adaprl`, is a leading term and others joined to it by `+`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from adaprl.training import Objective, Step
from benchmarks.core.protocol import Grid, TrainingProtocol, Values


class Stage(NamedTuple):
    """One round of tuning."""

    method: str
    grid: Grid
    widens: bool = False


@dataclass(frozen=True)
class Term:
    title: str
    loss: Callable[[Step, Values], Tensor]
    grid: Callable[[TrainingProtocol], Grid] = lambda _: {}
    widens: bool = False  # its weight can be any number above 0
    auxiliary: bool = False  # reads Step.variance
    on_features: bool = False  # which then comes from a head on the main network
    gaussian: bool = False  # reads Step.own_variance
    features: bool = False  # reads Step.features
    forecasts_only: bool = False
    # From the settings and the training labels: what the loss finds in Step.modules.
    module: Callable[[Values, Tensor], nn.Module] | None = None
    head: bool = False  # that module replaces the network's last layer
    file: str | None = None  # a plugin's


@dataclass(frozen=True)
class Method:
    names: tuple[str, ...]
    terms: tuple[Term, ...]

    @property
    def name(self) -> str:
        return "+".join(self.names)

    @property
    def title(self) -> str:
        return " + ".join(term.title for term in self.terms)

    @property
    def auxiliary(self) -> bool:
        return any(term.auxiliary for term in self.terms)

    @property
    def on_features(self) -> bool:
        return any(term.on_features for term in self.terms)

    @property
    def second_network(self) -> bool:
        return self.auxiliary and not self.on_features

    @property
    def from_plugin(self) -> bool:
        return any(term.file for term in self.terms)

    def stages(self, protocol: TrainingProtocol) -> list[Stage]:
        """The schedule on L2, then each term's grid with the method as far as that term."""
        own = [
            Stage("+".join(self.names[:count]), term.grid(protocol), protocol.widens & term.widens)
            for count, term in enumerate(self.terms, start=1)
        ]
        if protocol.streams and all(len(x) == 1 for stage in own for x in stage.grid.values()):
            own.append(Stage(self.name, {"stream": protocol.streams}))
        return [Stage("l2", protocol.schedules, protocol.widens), *own]

    def usual_values(self, protocol: TrainingProtocol) -> dict[str, Any]:
        """Without tuning: each term's middle weight, and the first of its other settings."""
        return {
            key: values[0 if position else len(values) // 2]
            for term in self.terms
            for position, (key, values) in enumerate(term.grid(protocol).items())
        }

    def objective(self, values: Values) -> Objective:
        named = dict(zip(self.names, self.terms, strict=True))

        def terms(step: Step) -> dict[str, Tensor]:
            return {name: term.loss(step, values) for name, term in named.items()}

        return Objective(
            terms,
            self.auxiliary,
            any(term.gaussian for term in self.terms),
            {name: partial(term.module, values) for name, term in named.items() if term.module},
            self.on_features,
        )
