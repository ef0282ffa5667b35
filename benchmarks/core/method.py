"""A method, such as `l2+ranksim+adaprl`, is a leading term and others joined to it by `+`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from adaprl.objective import Objective, StackedTerms, Step
from adaprl.samples import Samples
from benchmarks.core.protocol import Grid, TrainingProtocol, Values

Loss = Callable[[Step, Values], Tensor]


class Stage(NamedTuple):
    """One round of tuning: a method, and the grid that it is tried on."""

    method: str
    grid: Grid
    widens: bool = False  # a best weight at the grid's edge is tried one step further out


class Stacking(NamedTuple):
    """The settings of a term that can score a stack of K networks at once, giving K losses."""

    weight: str | None = None  # the setting that may differ between them, as a (K,) tensor
    shared: tuple[str, ...] = ()  # the term's other settings


@dataclass(frozen=True)
class Term:
    """One loss, with its grid and what it needs from the training loop."""

    title: str
    loss: Loss
    grid: Callable[[TrainingProtocol], Grid] = lambda _: {}
    widens: bool = False  # its weight can be any number above 0, so its grid may be widened
    auxiliary: bool = False  # reads Step.variance
    on_features: bool = False  # that variance comes from a head on the main network
    gaussian: bool = False  # reads Step.own_variance
    features: bool = False  # reads Step.features
    last_weight: bool = False  # reads Step.last_weight
    only: str | None = None  # "tables" or "series", if it does not suit both
    # Builds the loss's entry in Step.modules, from the settings, flat labels and training samples.
    module: Callable[[Values, Tensor, Samples], nn.Module] | None = None
    head: bool = False  # that module replaces the network's last layer
    networks: int = 1  # this many are trained apart, and their predictions are averaged
    file: str | None = None  # a plugin's
    stacking: Stacking | None = None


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
    def networks(self) -> int:
        return max(term.networks for term in self.terms)

    @property
    def from_plugin(self) -> bool:
        return any(term.file for term in self.terms)

    def stages(self, protocol: TrainingProtocol, own_schedule: bool = False) -> list[Stage]:
        """Return the tuning stages: the schedule on L2, then each term on top of those before.

        With `own_schedule`, the schedule is instead tuned jointly with the last term's grid. Under
        equal trials, a part of it is tuned again with that grid.
        """
        own = [
            Stage("+".join(self.names[:count]), term.grid(protocol), protocol.widens & term.widens)
            for count, term in enumerate(self.terms, start=1)
        ]
        *earlier, last = own
        if own_schedule:
            return [*earlier, last._replace(grid=last.grid | protocol.schedules)]
        if protocol.equal_trials and self.networks == 1:
            has_setting = any(len(values) > 1 for values in last.grid.values())
            again = ["learning_rate"] if has_setting else ["learning_rate", "weight_decay"]
            last = last._replace(grid=last.grid | {key: protocol.schedules[key] for key in again})
        return [Stage("l2", protocol.schedules, protocol.widens), *earlier, last]

    def usual_values(self, protocol: TrainingProtocol) -> dict[str, Any]:
        """Return untuned settings: each term's middle weight, and its other keys' first values."""
        return {
            key: values[0 if position else len(values) // 2]
            for term in self.terms
            for position, (key, values) in enumerate(term.grid(protocol).items())
        }

    def objective(self, values: Values) -> Objective:
        """Return the loss that the training loop minimises, at these settings."""
        named = dict(zip(self.names, self.terms, strict=True))

        def terms(step: Step, weights: Mapping[str, Tensor] | None = None) -> dict[str, Tensor]:
            settings = {**values, **weights} if weights else values
            return {name: term.loss(step, settings) for name, term in named.items()}

        stacked, stackings = None, [term.stacking for term in self.terms if term.stacking]
        if len(stackings) == len(self.terms):
            # A weight of 0 stays a plain number, so that its term can be skipped.
            weights = {
                x.weight: values[x.weight] for x in stackings if x.weight and values.get(x.weight)
            }
            shared = [values.get(key) for each in stackings for key in each.shared]
            stacked = StackedTerms((self.name, *weights, *shared), terms, weights)
        return Objective(
            terms,
            self.auxiliary,
            any(term.gaussian for term in self.terms),
            {name: partial(term.module, values) for name, term in named.items() if term.module},
            self.on_features,
            any(term.last_weight for term in self.terms),
            stacked,
        )
