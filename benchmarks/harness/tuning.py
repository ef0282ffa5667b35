"""Selection on validation. Nothing here is ever handed a test metric."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from benchmarks.core.method import Stage
from benchmarks.core.protocol import Grid, Values

FIRST_SEED = 0


@dataclass
class Choice:
    values: dict[str, Any] = field(default_factory=dict)
    tuned: list[str] = field(default_factory=list)  # the settings that had several values
    at_edge: list[str] = field(default_factory=list)  # a wider grid might have had a better one
    due: int = 0  # how many of the trials depend on no error that is still unknown
    is_open: bool = False  # then `values` only has the look of the choice
    failed: bool = False  # every trial of a stage did


def tune(stages: Iterable[Stage], error: Callable[[str, Values], float | None]) -> Choice:
    """Tune each stage in turn, on top of the choices before it.

    ``error`` gives a trial's validation error: None if it is unknown, and infinity if it failed.
    """
    choice = Choice()

    def best_of(method: str, trials: list[dict[str, Any]]) -> dict[str, Any] | None:
        if len(trials) == 1:
            return trials[0]
        errors = [x for values in trials if (x := error(method, values)) is not None]
        choice.due += 0 if choice.is_open else len(trials)
        choice.is_open |= len(errors) < len(trials)
        position = 0 if choice.is_open else select(errors)
        return None if position is None else trials[position]

    for method, grid, widens in (stage for stage in stages if stage.grid):
        best = best_of(method, [choice.values | values for values in candidates(grid)])
        if best is None:
            choice.failed = True
            break
        weight, values = next(iter(grid.items()))
        if widens and not choice.is_open and (further := _beyond(best[weight], values)):
            values = sorted([*values, further])
            best = best_of(method, [best, best | {weight: further}]) or best
        choice.values = best
        choice.tuned += [key for key, each in grid.items() if len(each) > 1]
        ordered = len(values) > 1 and not isinstance(values[0], str)
        if ordered and best[weight] in (values[0], values[-1]):
            choice.at_edge.append(weight)
    return choice


def _beyond(chosen: float, values: Sequence[float]) -> float | None:
    """The next value out from an edge, by the ratio of the grid's last step."""
    if len(values) < 2 or chosen not in (values[0], values[-1]):
        return None
    neighbour = values[1] if chosen == values[0] else values[-2]
    return float(f"{chosen**2 / neighbour:.3g}")


def candidates(grid: Grid) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def select(errors: Sequence[float]) -> int | None:
    """The position of the least error, the first of equals; None if every trial failed."""
    finite = [(error, position) for position, error in enumerate(errors) if math.isfinite(error)]
    return min(finite)[1] if finite else None
