"""The tables' protocol on a user's data: tune on the first seed, then repeat on all."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from adaprl.training import DivergedError
from benchmarks.catalog.index import BUILT_IN, Catalog
from benchmarks.catalog.plugin_files import LOSSES, blame, read_plugins
from benchmarks.catalog.plugins import catalog_with
from benchmarks.core.dataset import Backbone, TrainedDataset
from benchmarks.core.method import Method, Stage
from benchmarks.core.protocol import Values
from benchmarks.errors import UserError
from benchmarks.harness.tuning import FIRST_SEED, tune

BASELINE, ADAPRL, CONSTANT = "l2", "l2+adaprl", "constant"
USUAL = {BASELINE: "L2", "l1": "L1", "huber": "Huber", "l2+prl": "PRL", ADAPRL: "AdaPRL"}

Progress = Callable[[str], None]


class Fit(NamedTuple):
    model: Any
    validation: float
    found: Values = MappingProxyType({})  # settings that it chose itself, on validation rows
    cut_short: bool = False  # it was still improving when its budget ended


_Trials = dict[tuple[str, str, int], Fit]


@dataclass(frozen=True)
class Candidate:
    """A method, with a way to fit it that never sees the test rows."""

    name: str
    title: str
    fit: Callable[[str, Values, int], Fit]  # from a stage's method, its settings and a seed
    stages: Sequence[Stage] = ()
    seeded: bool = True
    file: str | None = None  # of the plugin that it uses
    is_own: bool = False  # its loss is a plugin's
    is_network: bool = False


@dataclass(frozen=True)
class TunedCandidate:
    name: str
    title: str
    tuned: dict[str, Any]  # the choice for each setting that had several values
    fits: list[Fit]  # one per seed, or one in all if the seed cannot matter
    is_own: bool = False
    is_network: bool = False
    values: Values = field(default_factory=dict)  # every setting, tuned or not
    at_edge: Sequence[str] = ()

    @property
    def validation(self) -> float:
        return sum(fit.validation for fit in self.fits) / len(self.fits)


@dataclass(frozen=True)
class Lineup:
    """Who takes part. L2, AdaPRL and the constant always do, since the answer is about them."""

    catalog: Catalog = field(default_factory=lambda: BUILT_IN)
    named: Sequence[str] = ()  # none for the usual entrants
    own: Sequence[str] = ()  # then these join them
    backbone: Backbone | None = None

    @classmethod
    def read(
        cls, methods: Sequence[str], plugins: Sequence[Path], backbone: str | None
    ) -> "Lineup":
        parts = read_plugins(plugins)
        catalog = catalog_with(parts)
        own = [p.name if "head" in p.needs else f"l2+{p.name}" for p in parts if p.kind == LOSSES]
        return cls(catalog, [name.lower() for name in methods], own, catalog.backbone(backbone))

    def methods(self, others: Sequence[str]) -> list[Method]:
        """The networks' methods; `others` names the entrants that are no networks."""
        names = [BASELINE, ADAPRL, *self.named] if self.named else [*USUAL, *self.own]
        found = [self.catalog.method(name) for name in names if name not in others]
        return list({method.name: method for method in found}.values())

    def entrants(
        self,
        dataset: TrainedDataset,
        fit: Callable[[str, Values, int], Fit],
        others: list[Candidate],
    ) -> list[Candidate]:
        if self.backbone and not dataset.takes_backbone(self.backbone):
            raise UserError(f"The backbone {self.backbone.name} does not apply to this data.")
        found = []
        for method in self.methods([other.name for other in others]):
            if dataset.takes_method(method):
                files = [part.file for part in (*method.terms, self.backbone) if part]
                title, stages = USUAL.get(method.name, method.title), method.stages(dataset.full)
                file = next(filter(None, files), None)
                found.append(
                    Candidate(method.name, title, fit, stages, True, file, method.from_plugin, True)
                )
            elif self.named:
                raise UserError(f"The method {method.name} does not apply to this data.")
        return found + [x for x in others if not self.named or x.name in (*self.named, CONSTANT)]


def run_contest(entrants: list[Candidate], seeds: int, progress: Progress) -> list[TunedCandidate]:
    finalists = {}
    tried: _Trials = {}  # shared, since every network starts from L2's trials
    # A plugin's go first, so that a fault in one shows before anything has trained.
    for number, entrant in enumerate(sorted(entrants, key=lambda x: not x.is_own), start=1):
        progress(f"[{number}/{len(entrants)}] {entrant.title}")
        with blame(entrant.file, entrant.name) if entrant.file else nullcontext():
            finalists[entrant.name] = _tune_and_repeat(entrant, seeds, tried)
    return [finalists[entrant.name] for entrant in entrants]


def ranked(finalists: list[TunedCandidate]) -> list[TunedCandidate]:
    """By mean validation error over the seeds, the first of equals ahead."""
    return sorted(finalists, key=lambda finalist: finalist.validation)


def _tune_and_repeat(entrant: Candidate, seeds: int, tried: _Trials) -> TunedCandidate:
    def attempt(method: str, values: Values, seed: int = FIRST_SEED) -> Fit:
        key = (method, repr(values), seed)
        try:
            tried[key] = tried.get(key) or entrant.fit(method, values, seed)
        except DivergedError:
            tried[key] = Fit(None, math.inf)
        return tried[key]

    choice = tune(entrant.stages, lambda method, values: attempt(method, values).validation)
    count = 0 if choice.failed else seeds if entrant.seeded else 1
    fits = [attempt(entrant.name, choice.values, FIRST_SEED + seed) for seed in range(count)]
    if not fits or not all(math.isfinite(fit.validation) for fit in fits):
        causes = f"the file, and at {entrant.file}" if entrant.file else "the file"
        raise UserError(f"Training {entrant.title} diverged. Look for extreme values in {causes}.")
    tuned = {key: choice.values[key] for key in choice.tuned} | dict(fits[0].found)
    kind = entrant.is_own, entrant.is_network
    return TunedCandidate(
        entrant.name, entrant.title, tuned, fits, *kind, choice.values, choice.at_edge
    )


def was_improving(history: Sequence[Values], epochs: int) -> bool:
    """Whether the budget ended training, with its last tenth still gaining over a percent."""
    errors = [epoch["validation"] for epoch in history]
    earlier = errors[: -math.ceil(epochs / 10)]
    return len(errors) == epochs and (not earlier or min(errors) < 0.99 * min(earlier))


def budget_warnings(finalists: list[TunedCandidate]) -> list[str]:
    """Where the search may have sold short a method that the answer rests on."""
    named = (ranked(finalists)[0].name, BASELINE, ADAPRL)
    deciding = [each for each in finalists if each.name in named]
    warnings = [
        f"{each.title} was still improving at its last step"
        + (". Raise --steps." if each.is_network else ".")
        for each in deciding
        if 2 * sum(fit.cut_short for fit in each.fits) > len(each.fits)
    ]
    edges: dict[str, str] = {}
    for each in deciding:
        for key in each.at_edge:
            edges.setdefault(f"{key}={each.values[key]:g}", each.title)
    if edges:
        listed = ", ".join(f"{choice} for {title}" for choice, title in edges.items())
        warnings.append(f"On the edge of its grid, so a value beyond may do better: {listed}.")
    return warnings
