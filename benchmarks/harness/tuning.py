"""Selection on validation. Nothing here is ever handed a test metric."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from benchmarks.core.method import Grid
from benchmarks.core.protocol import Values

FIRST_SEED = 0


@dataclass
class Choice:
    values: dict[str, Any] = field(default_factory=dict)
    tuned: list[str] = field(default_factory=list)  # the settings that had several values
    at_edge: list[str] = field(default_factory=list)  # a wider grid might have had a better one
    due: int = 0  # how many of the trials depend on no error that is still unknown
    is_open: bool = False  # then `values` only has the look of the choice
    failed: bool = False  # every trial of a stage did


def tune(
    stages: Iterable[tuple[str, Grid]], error: Callable[[str, Values], float | None]
) -> Choice:
    """Tune each term in turn, on top of the terms before it.

    ``error`` gives a trial's validation error: None if it is unknown, and infinity if it failed.
    """
    choice = Choice()
    for method, grid in stages:
        trials = [choice.values | values for values in candidates(grid)]
        best: int | None = 0
        if len(trials) > 1:
            errors = [x for values in trials if (x := error(method, values)) is not None]
            choice.due += 0 if choice.is_open else len(trials)
            choice.is_open |= len(errors) < len(trials)
            best = 0 if choice.is_open else select(errors)
        if best is None:
            choice.failed = True
            break
        choice.values = trials[best]
        choice.tuned += [key for key, values in grid.items() if len(values) > 1]
        for weight, values in list(grid.items())[:1]:
            if len(values) > 1 and choice.values[weight] in (values[0], values[-1]):
                choice.at_edge.append(weight)
    return choice


def candidates(grid: Grid) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def select(errors: Sequence[float]) -> int | None:
    """The position of the least error, the first of equals; None if every trial failed."""
    finite = [(error, position) for position, error in enumerate(errors) if math.isfinite(error)]
    return min(finite)[1] if finite else None
