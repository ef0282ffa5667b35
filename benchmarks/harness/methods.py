"""Methods such as `l2+ranksim+adaprl`, and the objective that each trains on."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor

from adaprl.training import Objective, Step
from benchmarks.errors import UserError
from benchmarks.harness.datasets import Dataset, unknown
from benchmarks.harness.domain import Settings
from benchmarks.harness.terms import ADDED_TERMS, LEADING_TERMS, Term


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

    def applies_to(self, dataset: Dataset) -> bool:
        return all(
            (dataset.has_features or not term.features)
            and (dataset.forecasts or not term.forecasts_only)
            for term in self.terms
        )

    def objective(self, settings: Settings) -> Objective:
        def terms(step: Step) -> dict[str, Tensor]:
            named = zip(self.names, self.terms, strict=True)
            return {name: term.loss(step, settings) for name, term in named}

        return Objective(terms, self.auxiliary, any(term.gaussian for term in self.terms))


def parse_method(text: str, plugin_terms: Mapping[str, Term] | None = None) -> Method:
    names = tuple(name.strip() for name in text.lower().split("+"))
    if len(set(names)) < len(names):
        raise UserError(f"The method {text!r} names a term twice.")
    terms = []
    for position, name in enumerate(names):
        table = {**(ADDED_TERMS if position else LEADING_TERMS), **(plugin_terms or {})}
        if name in table:
            terms.append(table[name])
        elif name in ADDED_TERMS:
            raise UserError(f"{name} is added to a pointwise loss: try l2+{name}.")
        else:
            raise unknown("added term" if position else "loss", name, list(table))
    return Method(names, tuple(terms))
