"""Model selection for `compare` and `forecast`: tune on the first seed, then repeat on all."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from adaprl.training import DivergedError, Trained, check_converged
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


class Trial(NamedTuple):
    method: str
    values: Values


# Fits trials with one seed, and gives each one's fit, or the error that it raised, in order.
FitTrials = Callable[[Sequence[Trial], int], Iterable[Fit | Exception]]


@dataclass(frozen=True)
class Candidate:
    """A method, and a function that fits it without seeing the test rows.

    Candidates that have the same function are fitted together.
    """

    name: str
    title: str
    fit: FitTrials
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
        domain: TrainedDataset | type[TrainedDataset],
        protocol: TrainingProtocol,
        fit: FitTrials,
        baselines: list[Candidate],
        usual: Iterable[str] = USUAL,
    ) -> list[Candidate]:
        """Return a network for each loss, trained by `fit`, and then the wanted baselines."""
        if self.backbone and not domain.takes_backbone(self.backbone):
            raise UserError(f"The backbone {self.backbone.name} does not apply to this data.")
        found = []
        for method in self.losses([each.name for each in baselines], usual):
            if method.networks > 1:
                raise UserError(f"{method.name} is a control for `run` and `reproduce` only.")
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
    functions = list(dict.fromkeys(each.fit for each in candidates))
    tuned: dict[str, TunedCandidate] = {}
    for number, fit in enumerate(functions, start=1):
        together = [each for each in candidates if each.fit == fit]
        progress(f"[{number}/{len(functions)}] {', '.join(each.title for each in together)}")
        tuned |= {each.name: each for each in _tune_together(together, seeds)}
    return [tuned[each.name] for each in candidates]


def _tune_together(candidates: list[Candidate], seeds: int) -> Iterator[TunedCandidate]:
    """Tune candidates that share a fit function, fitting each round's trials in one call."""
    fits: dict[tuple[str, int], Fit] = {}  # by trial and seed; every network starts from L2's

    def fit_new(wanted: list[tuple[Candidate, Trial]], seed: int) -> None:
        new = {repr(x): (each, x) for each, x in wanted if (repr(x), seed) not in fits}
        outcomes = candidates[0].fit([x for _, x in new.values()], seed) if new else ()
        for (key, (each, _)), outcome in zip(new.items(), outcomes, strict=True):
            if isinstance(outcome, DivergedError):
                outcome = Fit(None, math.inf)
            if isinstance(outcome, Exception):
                with blame(each.file, each.name) if each.file else nullcontext():
                    raise outcome
            fits[key, seed] = outcome

    def tune_so_far(candidate: Candidate) -> tuple[Choice, list[Trial]]:
        asked = []

        def error(method: str, values: Values) -> float | None:
            asked.append(Trial(method, values))
            fit = fits.get((repr(asked[-1]), FIRST_SEED))
            return None if fit is None else fit.validation

        choice = tune(candidate.stages, error)
        return choice, asked[: choice.due]

    while True:
        choices = [(each, *tune_so_far(each)) for each in candidates]
        if not any(choice.is_open for _, choice, _ in choices):
            break
        fit_new([(each, trial) for each, _, due in choices for trial in due], FIRST_SEED)

    best = [(each, Trial(each.name, x.values)) for each, x, _ in choices if not x.failed]
    numbers = range(FIRST_SEED, FIRST_SEED + seeds)
    for seed in numbers:
        fit_new([(each, x) for each, x in best if each.seeded or seed == FIRST_SEED], seed)
    for each, choice, _ in choices:
        key = repr(Trial(each.name, choice.values))
        own = [] if choice.failed else [fits[key, seed] for seed in numbers if (key, seed) in fits]
        if not own or not all(math.isfinite(fit.validation) for fit in own):
            causes = f"the file, and at {each.file}" if each.file else "the file"
            raise UserError(f"Training {each.title} diverged. Look for extreme values in {causes}.")
        yield TunedCandidate(each.name, each.title, own, choice, each.from_plugin, each.is_network)


def one_by_one(fit: Callable[[str, Values, int], Fit]) -> FitTrials:
    """Adapt a function of a method, its settings and a seed, for trials that share no work."""
    return lambda trials, seed: (fit(*trial, seed) for trial in trials)


def in_order(outcomes: Iterable[tuple[int, Trained | Exception]]) -> Iterator[Trained | Exception]:
    """Sort the outcomes of `train_together`. A run that diverged in any epoch has failed."""
    for _, outcome in sorted(outcomes, key=lambda each: each[0]):
        try:
            check_converged(getattr(outcome, "history", []))
        except DivergedError as error:
            outcome = error
        yield outcome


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
