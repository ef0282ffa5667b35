"""A method, such as `l2+ranksim+adaprl`, is a leading term and others joined to it by `+`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from adaprl.training import Objective, Step
from benchmarks.core.protocol import Grid, TrainingProtocol, Values


class Stage(NamedTuple):
    """One round of tuning: a method, and the grid that it is tried on."""

    method: str
    grid: Grid
    widens: bool = False  # a best weight at the grid's edge is tried one step further out


@dataclass(frozen=True)
class Term:
    """One loss, with its grid and what it needs from the training loop."""

    title: str
    loss: Callable[[Step, Values], Tensor]
    grid: Callable[[TrainingProtocol], Grid] = lambda _: {}
    widens: bool = False  # its weight can be any number above 0, so its grid may be widened
    auxiliary: bool = False  # reads Step.variance
    on_features: bool = False  # that variance comes from a head on the main network
    gaussian: bool = False  # reads Step.own_variance
    features: bool = False  # reads Step.features
    forecasts_only: bool = False
    # Builds the loss's entry in Step.modules, from the settings and the training labels.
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
        """Return the tuning stages: the schedule on L2, then each term on top of those before."""
        own = [
            Stage("+".join(self.names[:count]), term.grid(protocol), protocol.widens & term.widens)
            for count, term in enumerate(self.terms, start=1)
        ]
        if protocol.streams and all(len(x) == 1 for stage in own for x in stage.grid.values()):
            own.append(Stage(self.name, {"stream": protocol.streams}))
        return [Stage("l2", protocol.schedules, protocol.widens), *own]

    def usual_values(self, protocol: TrainingProtocol) -> dict[str, Any]:
        """Return untuned settings: each term's middle weight, and its other keys' first values."""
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
