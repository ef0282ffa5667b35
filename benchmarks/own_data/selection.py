"""Model selection for `compare` and `forecast`: tune on the first seed, then repeat on all."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from adaprl.training import DivergedError
from benchmarks.catalog.index import BUILT_IN, Catalog
from benchmarks.catalog.plugin_files import LOSSES, blame, read_plugins
from benchmarks.catalog.plugins import catalog_with
from benchmarks.core.dataset import Backbone, TrainedDataset
from benchmarks.core.method import Method, Stage
from benchmarks.core.protocol import TrainingProtocol, Values
from benchmarks.errors import UserError
from benchmarks.harness.tuning import FIRST_SEED, Choice, tune

BASELINE, ADAPRL, CONSTANT = "l2", "l2+adaprl", "constant"
USUAL = {BASELINE: "L2", "l1": "L1", "huber": "Huber", "l2+prl": "PRL", ADAPRL: "AdaPRL"}

Progress = Callable[[str], None]


class Fit(NamedTuple):
    """A fitted model and its validation error."""

    model: Any
    validation: float
    found: Values = MappingProxyType({})  # settings that it chose itself, on validation rows
    cut_short: bool = False  # it was still improving when its budget ended


@dataclass(frozen=True)
class Candidate:
    """A method, and a function that fits it without seeing the test rows."""

    name: str
    title: str
    fit: Callable[[str, Values, int], Fit]  # from a stage's method, its settings and a seed
    stages: Sequence[Stage] = ()
    seeded: bool = True  # False if every seed gives the same model
    file: str | None = None  # of the plugin that it uses
    from_plugin: bool = False  # its loss is a plugin's
    is_network: bool = False


@dataclass(frozen=True)
class TunedCandidate:
    """A candidate after tuning, with its fit for each seed."""

    name: str
    title: str
    fits: list[Fit]
    choice: Choice = field(default_factory=Choice)
    from_plugin: bool = False
    is_network: bool = False

    @property
    def validation(self) -> float:
        return sum(fit.validation for fit in self.fits) / len(self.fits)

    @property
    def tuned(self) -> dict[str, Any]:
        """The chosen value of each setting that had several."""
        return {x: self.choice.values[x] for x in self.choice.tuned} | dict(self.fits[0].found)


@dataclass(frozen=True)
class Methods:
    """The methods that the user asked for. L2, AdaPRL and the constant are always among them."""

    catalog: Catalog = field(default_factory=lambda: BUILT_IN)
    named: Sequence[str] = ()  # by --method
    from_plugins: Sequence[str] = ()  # these join the usual ones if none is named
    backbone: Backbone | None = None

    @classmethod
    def read(cls, names: Sequence[str], plugins: Sequence[Path], backbone: str | None) -> Self:
        parts = read_plugins(plugins)
        catalog = catalog_with(parts)
        own = [p.name if "head" in p.needs else f"l2+{p.name}" for p in parts if p.kind == LOSSES]
        return cls(catalog, [name.lower() for name in names], own, catalog.backbone(backbone))

    def losses(self, baselines: Sequence[str], usual: Iterable[str] = USUAL) -> list[Method]:
        """Return the methods that train a network; `baselines` names those that do not."""
        names = [BASELINE, ADAPRL, *self.named] if self.named else [*usual, *self.from_plugins]
        found = [self.catalog.method(name) for name in names if name not in baselines]
        return list({method.name: method for method in found}.values())

    def candidates(
        self,
        domain: TrainedDataset,
        protocol: TrainingProtocol,
        fit: Callable[[str, Values, int], Fit],
        baselines: list[Candidate],
        usual: Iterable[str] = USUAL,
    ) -> list[Candidate]:
        """Return a network for each loss, trained by `fit`, and then the wanted baselines."""
        if self.backbone and not domain.takes_backbone(self.backbone):
            raise UserError(f"The backbone {self.backbone.name} does not apply to this data.")
        found = []
        for method in self.losses([each.name for each in baselines], usual):
            if domain.takes_method(method):
                files = [part.file for part in (*method.terms, self.backbone) if part]
                title, stages = USUAL.get(method.name, method.title), method.stages(protocol)
                file = next(filter(None, files), None)
                found.append(
                    Candidate(method.name, title, fit, stages, True, file, method.from_plugin, True)
                )
            elif self.named:
                raise UserError(f"The method {method.name} does not apply to this data.")
        return found + [x for x in baselines if not self.named or x.name in (*self.named, CONSTANT)]


def tune_and_repeat(
    candidates: list[Candidate], seeds: int, progress: Progress
) -> list[TunedCandidate]:
    """Tune each candidate on the first seed, and fit its best settings with every seed."""
    tuned = {}
    fits: dict[tuple[str, str, int], Fit] = {}  # shared: every network starts from L2's trials
    # A plugin's go first, so that a fault in one shows before anything has trained.
    for number, each in enumerate(sorted(candidates, key=lambda x: not x.from_plugin), start=1):
        progress(f"[{number}/{len(candidates)}] {each.title}")
        with blame(each.file, each.name) if each.file else nullcontext():
            tuned[each.name] = _tune_and_repeat(each, seeds, fits)
    return [tuned[each.name] for each in candidates]


def _tune_and_repeat(candidate: Candidate, seeds: int, tried: dict) -> TunedCandidate:
    def attempt(method: str, values: Values, seed: int = FIRST_SEED) -> Fit:
        key = (method, repr(values), seed)
        try:
            tried[key] = tried.get(key) or candidate.fit(method, values, seed)
        except DivergedError:
            tried[key] = Fit(None, math.inf)
        return tried[key]

    choice = tune(candidate.stages, lambda method, values: attempt(method, values).validation)
    count = 0 if choice.failed else seeds if candidate.seeded else 1
    fits = [attempt(candidate.name, choice.values, FIRST_SEED + seed) for seed in range(count)]
    if not fits or not all(math.isfinite(fit.validation) for fit in fits):
        causes = f"the file, and at {candidate.file}" if candidate.file else "the file"
        raise UserError(
            f"Training {candidate.title} diverged. Look for extreme values in {causes}."
        )
    return TunedCandidate(
        candidate.name, candidate.title, fits, choice, candidate.from_plugin, candidate.is_network
    )


def ranked(tuned: list[TunedCandidate]) -> list[TunedCandidate]:
    """Sort by mean validation error; the first of equals stays ahead."""
    return sorted(tuned, key=lambda each: each.validation)


def was_improving(history: Sequence[Values], epochs: int) -> bool:
    """Return whether training used all its epochs, and gained over 1% in the last tenth."""
    errors = [epoch["validation"] for epoch in history]
    earlier = errors[: -math.ceil(epochs / 10)]
    return len(errors) == epochs and (not earlier or min(errors) < 0.99 * min(earlier))


def budget_warnings(tuned: list[TunedCandidate]) -> list[str]:
    """Warn if more steps or a wider grid might have improved the winner, L2 or AdaPRL."""
    deciding = [x for x in tuned if x.name in (ranked(tuned)[0].name, BASELINE, ADAPRL)]
    warnings = [
        f"{each.title} was still improving at its last step"
        + (". Raise --steps." if each.is_network else ".")
        for each in deciding
        if 2 * sum(fit.cut_short for fit in each.fits) > len(each.fits)
    ]
    edges: dict[str, str] = {}
    for each in deciding:
        for key in each.choice.at_edge:
            edges.setdefault(f"{key}={each.choice.values[key]:g}", each.title)
    if edges:
        listed = ", ".join(f"{choice} for {title}" for choice, title in edges.items())
        warnings.append(f"On the edge of its grid, so a wider grid may do better: {listed}.")
    return warnings
