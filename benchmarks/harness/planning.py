"""Selection on validation: from the scores so far to the runs needed next.

Nothing here is ever handed a test metric.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from benchmarks.harness.datasets import DATASETS
from benchmarks.harness.domain import Protocol, Settings
from benchmarks.harness.request import Request
from benchmarks.harness.settings import SCHEDULE_SETTINGS
from benchmarks.harness.spec import RunSpec
from benchmarks.harness.terms import Grid

# A run's validation error: None if it is not stored, and infinity if it failed.
Scores = Callable[[RunSpec], float | None]
FIRST_SEED = 0


@dataclass(frozen=True)
class Cell:
    """One method on one problem: tuned on the first seed, then repeated on all."""

    dataset: str
    method: str
    variant: Settings = field(default_factory=dict)  # such as a backbone and a horizon
    fixed: Settings = field(default_factory=dict)  # loss settings that are not tuned
    change: Settings = field(default_factory=dict)  # applied after tuning, such as label noise
    seeds: int | None = None  # if not the protocol's


@dataclass
class Plan:
    trials: list[RunSpec] = field(default_factory=list)
    runs: list[RunSpec] = field(default_factory=list)  # one per seed, once the choice is made
    later: list[RunSpec] = field(default_factory=list)  # their like, while a choice is open
    chosen: dict[str, Any] = field(default_factory=dict)
    tuned: list[str] = field(default_factory=list)  # the settings that had several values
    at_edge: list[str] = field(default_factory=list)

    @property
    def needed(self) -> list[RunSpec]:
        return self.trials + self.runs


def candidates(grid: Grid) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def select(errors: Sequence[float]) -> int | None:
    """The position of the least error, the first of equals; None if every trial failed."""
    finite = [(error, position) for position, error in enumerate(errors) if math.isfinite(error)]
    return min(finite)[1] if finite else None


def plan(cell: Cell, request: Request, scores: Scores) -> Plan:
    """Tune each term in turn, on top of the terms before it."""
    protocol = protocol_of(cell, request)
    method, result = request.method(cell.method), Plan()
    where = {**cell.variant, **protocol.tune_at}
    open_choice = False
    for count, term in enumerate(method.terms, start=1):
        grid = _resolve(term.grid(protocol), cell, request)
        options = candidates(grid)
        best: int | None = 0
        if len(options) > 1:
            so_far = "+".join(method.names[:count])
            trials = [
                build_spec(cell.dataset, so_far, FIRST_SEED, where, result.chosen | option, request)
                for option in options
            ]
            (result.later if open_choice else result.trials).extend(trials)
            errors = [error for error in map(scores, trials) if error is not None]
            open_choice = open_choice or len(errors) < len(trials)
            best = 0 if open_choice else select(errors)
            if best is None:
                return result
        result.chosen |= options[best or 0]
        result.tuned += [key for key, values in grid.items() if len(values) > 1]
        result.at_edge += _at_edge(grid, result.chosen)

    variant = {**cell.variant, **cell.change}
    (result.later if open_choice else result.runs).extend(
        build_spec(cell.dataset, method.name, seed, variant, result.chosen, request)
        for seed in range(FIRST_SEED, FIRST_SEED + seed_count(cell, request))
    )
    return result


def protocol_of(cell: Cell, request: Request) -> Protocol:
    return DATASETS[cell.dataset].protocol(request.profile, cell.variant)


def seed_count(cell: Cell, request: Request) -> int:
    return request.seeds or cell.seeds or protocol_of(cell, request).seeds


def build_spec(
    dataset: str, method: str, seed: int, variant: Settings, loss: Settings, request: Request
) -> RunSpec:
    settings = dict(DATASETS[dataset].protocol(request.profile, variant).settings)
    # Any schedule can be changed; a setting of another domain's model does not enter the id.
    known = settings.keys() | SCHEDULE_SETTINGS
    settings |= {key: value for key, value in request.overrides.items() if key in known}
    settings |= loss
    settings |= {key: value for key, value in variant.items() if key in settings}
    return RunSpec(dataset, DATASETS[dataset].version, method=method, seed=seed, settings=settings)


def _resolve(grid: Grid, cell: Cell, request: Request) -> Grid:
    pinned = {key: (value,) for key, value in {**cell.fixed, **cell.variant}.items()}
    return {key: pinned.get(key) or request.overrides.get(key, grid[key]) for key in grid}


def _at_edge(grid: Grid, chosen: Settings) -> list[str]:
    """The term's weight, if a wider grid might have had a better one."""
    return [
        key
        for key, values in list(grid.items())[:1]
        if len(values) > 1 and chosen[key] in (values[0], values[-1])
    ]
