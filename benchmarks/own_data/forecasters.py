"""The methods that `forecast` tries: networks, statistical models, and their average."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from adaprl.metrics import Metrics
from adaprl.rows import auto_batch_size
from adaprl.schedule import Schedule
from adaprl.training import Member, Objective, predict, train_together
from benchmarks.core.protocol import Values
from benchmarks.own_data import smoothing
from benchmarks.own_data.selection import (
    CONSTANT,
    USUAL,
    Candidate,
    Fit,
    Methods,
    Trial,
    TunedCandidate,
    in_order,
    one_by_one,
    was_improving,
)
from benchmarks.own_data.series import SeriesProblem, part_ends
from benchmarks.own_data.windows import TEST, TRAINING, VALIDATION, Origins, ScaledSeries
from benchmarks.timeseries.backbone import builder
from benchmarks.timeseries.datasets import own_series
from benchmarks.timeseries.networks import ITRANSFORMER, WINDOW_MLP

AVERAGE = "average"
MOST_CHANNELS_FOR_ATTENTION = 10  # with more, iTransformer takes minutes
_MOST_VALUES_A_STEP, _SMALLEST_BATCH = 2**14, 8  # the pairwise losses sort every target value
_MOST_EPOCHS = 100
_MOST_VALUES_SCORED = 2**23  # a method's forecasts for a part are held at once


class Budget(NamedTuple):
    steps: int
    batch_size: int  # at most
    windows: tuple[int, int, int]  # at most, for training, validation and test


WIDE, LONG = Budget(300, 32, (3200, 800, 3200)), Budget(1500, 256, (50_000, 10_000, 10_000))


class Model(NamedTuple):
    predict: Callable[[Origins], np.ndarray]  # (origins, horizon, channels), in the series' units
    refit: Callable[[], "Model"]  # on every step of every series


class Forecasters:
    """Fits each method to a problem's training part, and scores it on the validation part."""

    def __init__(self, problem: SeriesProblem, metric: str, steps: int | None) -> None:
        self.problem, self.monitor = problem, "mse" if metric == "mse" else "mae"
        self.budget, self.data = LONG if problem.ids else WIDE, ScaledSeries(problem, metric)
        self.steps = steps or self.budget.steps
        self._training = cache(partial(self.data.for_training, most=self.budget.windows[TRAINING]))
        self.training = self._training(TRAINING)
        fitting = _MOST_VALUES_SCORED // (problem.horizon * len(problem.channels))
        self.validation, self.test = (
            self.data.for_scoring(part, min(self.budget.windows[part], fitting))
            for part in (VALIDATION, TEST)
        )
        self.statistical = cache(self._fit_statistical)

    def candidates(self, asked: Methods, losses: Iterable[str] = USUAL) -> list[Candidate]:
        """List the methods to try. The average, if among them, is a placeholder for `average`."""
        problem = self.problem
        dataset = own_series("file", lambda _: None, problem.lookback, problem.horizon)
        has_few = not problem.ids and len(problem.channels) <= MOST_CHANNELS_FOR_ATTENTION
        backbone = asked.backbone or (ITRANSFORMER if has_few else WINDOW_MLP)
        build = builder(backbone, dataset.vary({}, backbone).settings)
        train = partial(train_together, build, stack=not asked.backbone)

        def fit_networks(trials: Sequence[Trial], seed: int) -> Iterator[Fit | Exception]:
            objectives = [asked.catalog.method(name).objective(values) for name, values in trials]
            return self._fit_networks(partial(train, seed=seed), objectives, TRAINING, self.steps)

        def fit_statistical(method: str, settings: Values, seed: int) -> Fit:
            return self._validated(self.statistical(method, TRAINING))

        titles = {"ets": "ETS", "theta": "Theta", "last-value": "Last value"}
        if 1 < problem.season <= problem.lookback:
            titles["last-season"] = f"Last {problem.season} steps again"
        titles |= {CONSTANT: "Constant", AVERAGE: ""}
        others = [Candidate(*x, one_by_one(fit_statistical), seeded=False) for x in titles.items()]
        return asked.candidates(dataset, dataset.full, fit_networks, others, losses)

    def average(self, network: TunedCandidate) -> Candidate:
        def fit(method: str, settings: Values, seed: int) -> Fit:
            models = [self.statistical(name, TRAINING) for name in ("ets", "theta")]
            return self._validated(mean_of([*models, network.fits[seed].model]))

        return Candidate(AVERAGE, f"Mean of ETS, Theta and {network.title}", one_by_one(fit))

    def _validated(self, model: Model) -> Fit:
        actual, weight = self.validation.targets()
        unit, metrics = self.data.unit[self.validation.series], Metrics(ranks=False)
        metrics.add(
            *map(torch.tensor, (model.predict(self.validation) / unit, actual / unit, weight))
        )
        return Fit(model, metrics.result()[self.monitor] or 0.0)

    def _fit_networks(
        self, train: Callable, objectives: list[Objective], part: int, steps: int
    ) -> Iterator[Fit | Exception]:
        """Train a network for each objective, together, on everything up to the end of `part`."""
        windows = self._training(part).windows
        batch_size = min(self.budget.batch_size, auto_batch_size(len(windows)))
        if not self.problem.ids:
            per_window = windows.horizon * len(self.problem.channels)
            batch_size = min(batch_size, max(_SMALLEST_BATCH, _MOST_VALUES_A_STEP // per_window))
        epochs = min(_MOST_EPOCHS, max(1, steps // math.ceil(len(windows) / batch_size)))
        schedule = Schedule(
            epochs=epochs,
            patience=max(3, epochs // 6) if part == TRAINING else epochs,
            batch_size=batch_size,
            learning_rate=2e-3,
            decay="cosine",
            monitor=self.monitor,
            evaluation_batch_size=8 * batch_size,
        )

        def forecast(network: nn.Module, origins: Origins) -> np.ndarray:
            outputs = [x.prediction for _, x in predict(network, origins.windows, schedule)]
            unit, mean = self.data.unit[origins.series], self.data.mean[origins.series]
            return torch.cat(outputs).numpy() * unit + mean

        def refit(objective: Objective, epochs: int) -> Model:
            steps = epochs * math.ceil(len(self._training(TEST).windows) / batch_size)
            (fit,) = self._fit_networks(train, [objective], TEST, steps)
            if isinstance(fit, Exception):
                raise fit
            return fit.model

        # A refit holds nothing out: it keeps the epoch that best fits the latest steps.
        checked = self.validation if part == TRAINING else self.test
        outcomes = train([Member(x, schedule) for x in objectives], windows, checked.windows)
        for objective, trained in zip(objectives, in_order(outcomes), strict=True):
            if isinstance(trained, Exception):
                yield trained
                continue
            model = Model(
                partial(forecast, trained.main), partial(refit, objective, trained.best_epoch)
            )
            yield self._validated(model)._replace(cut_short=was_improving(trained.history, epochs))

    def _fit_statistical(self, method: str, part: int) -> Model:
        """Fit each channel of each series alone, up to the end of `part`."""
        problem = self.problem
        fits = [
            [smoothing.fit(method, x, part_ends(each)[part], problem.season) for x in each.filled.T]
            for each in problem.learnt
        ]

        def forecast(origins: Origins) -> np.ndarray:
            by_series = zip(fits, origins.by_series(origins.steps), strict=True)
            return np.concatenate(
                [np.dstack([x.forecast(at, problem.horizon) for x in own]) for own, at in by_series]
            )

        return Model(forecast, partial(self.statistical, method, TEST))


def mean_of(models: Sequence[Model]) -> Model:
    return Model(
        lambda origins: np.mean([model.predict(origins) for model in models], axis=0),
        lambda: mean_of([model.refit() for model in models]),
    )
