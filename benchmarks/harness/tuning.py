"""Choose settings by validation error. Nothing here is ever given a test metric."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from benchmarks.core.method import Stage
from benchmarks.core.protocol import Grid, Values

FIRST_SEED = 0


@dataclass
class Choice:
    """The outcome of tuning, as far as the known errors decide it."""

    values: dict[str, Any] = field(default_factory=dict)
    tuned: list[str] = field(default_factory=list)  # the settings that had several values
    at_edge: list[str] = field(default_factory=list)  # a wider grid might have had a better one
    due: int = 0  # how many of the trials can run now; the others wait for their results
    is_open: bool = False  # true while trials are missing; `values` is then a placeholder
    failed: bool = False  # every trial of some stage failed


def tune(
    stages: Iterable[Stage],
    error: Callable[[str, Values], float | None],
    start: Choice | None = None,
) -> Choice:
    """Tune each stage in turn, on top of the choices before it, beginning with `start`.

    ``error`` gives a trial's validation error: None if it is unknown, and infinity if it failed.
    """
    choice = replace(start) if start else Choice()

    def best_of(method: str, trials: list[dict[str, Any]]) -> dict[str, Any] | None:
        if len(trials) == 1:
            return trials[0]
        errors = [x for values in trials if (x := error(method, values)) is not None]
        choice.due += 0 if choice.is_open else len(trials)
        choice.is_open |= len(errors) < len(trials)
        position = 0 if choice.is_open else select(errors)
        return None if position is None else trials[position]

    for method, grid, widens in (stage for stage in stages if stage.grid and not choice.failed):
        best = best_of(method, [choice.values | values for values in candidates(grid)])
        if best is None:
            choice.failed = True
            break
        weight, values = next(iter(grid.items()))
        if widens and not choice.is_open and (outer := _next_outwards(best[weight], values)):
            values = sorted([*values, outer])
            best = best_of(method, [best, best | {weight: outer}]) or best
        choice.values = best
        choice.tuned = choice.tuned + [key for key, each in grid.items() if len(each) > 1]
        ordered = len(values) > 1 and not isinstance(values[0], str)
        if ordered and best[weight] in (values[0], values[-1]):
            choice.at_edge = [*choice.at_edge, weight]
    return choice


def _next_outwards(chosen: float, values: Sequence[float]) -> float | None:
    """Extend the grid by one step, at its last ratio, if `chosen` lies on an edge."""
    if len(values) < 2 or chosen not in (values[0], values[-1]):
        return None
    neighbour = values[1] if chosen == values[0] else values[-2]
    return float(f"{chosen**2 / neighbour:.3g}")


def candidates(grid: Grid) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def select(errors: Sequence[float]) -> int | None:
    """Return the position of the first least error, or None if every trial failed."""
    finite = [(error, position) for position, error in enumerate(errors) if math.isfinite(error)]
    return min(finite)[1] if finite else None
