"""The harness's protocol for any problem: tune on the first seed, then repeat on all."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from adaprl.training import DivergedError
from benchmarks.errors import UserError
from benchmarks.harness.domain import Protocol, Settings
from benchmarks.harness.methods import parse_method
from benchmarks.harness.planning import FIRST_SEED, candidates, select
from benchmarks.harness.terms import Grid

BASELINE, ADAPRL, CONSTANT = "l2", "l2+adaprl", "constant"
LOSSES = {BASELINE: "L2", "l1": "L1", "huber": "Huber", "l2+prl": "PRL", ADAPRL: "AdaPRL"}

Progress = Callable[[str], None]


class Fit(NamedTuple):
    model: Any
    validation: float


@dataclass(frozen=True)
class Entrant:
    """A method, with a way to fit it that never sees the test rows."""

    name: str
    title: str
    fit: Callable[[Settings, int], Fit]  # from settings and a seed
    grid: Grid = field(default_factory=dict)
    seeded: bool = True


@dataclass(frozen=True)
class Finalist:
    name: str
    title: str
    tuned: dict[str, Any]  # the choice for each setting that had several values
    fits: list[Fit]  # one per seed, or one in all if the seed cannot matter

    @property
    def validation(self) -> float:
        return sum(fit.validation for fit in self.fits) / len(self.fits)


def loss_grid(method: str, protocol: Protocol) -> Grid:
    terms = parse_method(method).terms
    return {key: values for term in terms for key, values in term.grid(protocol).items()}


def run_contest(entrants: list[Entrant], seeds: int, progress: Progress) -> list[Finalist]:
    finalists = []
    for number, entrant in enumerate(entrants, start=1):
        progress(f"[{number}/{len(entrants)}] {entrant.title}")
        finalists.append(_tune_and_repeat(entrant, seeds))
    return finalists


def ranked(finalists: list[Finalist]) -> list[Finalist]:
    """By mean validation error over the seeds, the first of equals ahead."""
    return sorted(finalists, key=lambda finalist: finalist.validation)


def _tune_and_repeat(entrant: Entrant, seeds: int) -> Finalist:
    options = candidates(entrant.grid)
    trials = [_attempt(entrant, settings, FIRST_SEED) for settings in options]
    best = select([trial.validation for trial in trials]) or 0
    later = range(FIRST_SEED + 1, FIRST_SEED + seeds) if entrant.seeded else ()
    fits = [trials[best], *(_attempt(entrant, options[best], seed) for seed in later)]
    if not all(math.isfinite(fit.validation) for fit in fits):
        raise UserError(f"Training {entrant.title} diverged. Look for extreme values in the file.")
    tuned = {key: value for key, value in options[best].items() if len(entrant.grid[key]) > 1}
    return Finalist(entrant.name, entrant.title, tuned, fits)


def _attempt(entrant: Entrant, settings: Settings, seed: int) -> Fit:
    try:
        return entrant.fit(settings, seed)
    except DivergedError:
        return Fit(None, math.inf)
