"""The methods that `forecast` tries. Each gives (windows, horizon, targets), in joined units."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch

from adaprl.estimator import auto_batch_size
from adaprl.network import NetworkBuilder
from adaprl.schedule import Schedule
from adaprl.training import Objective, check_converged, train
from benchmarks.core.protocol import Values
from benchmarks.own_data import smoothing
from benchmarks.own_data.contest import (
    CONSTANT,
    Candidate,
    Fit,
    Lineup,
    TunedCandidate,
    was_improving,
)
from benchmarks.own_data.series import SeriesProblem
from benchmarks.own_data.windows import Joined, Windows
from benchmarks.timeseries.backbone import builder
from benchmarks.timeseries.contest import WINDOW_MLP
from benchmarks.timeseries.datasets import own_series
from benchmarks.timeseries.itransformer import ITRANSFORMER

AVERAGE = "average"
_SMOOTHERS = {"ets": "ETS", "theta": "Theta"}
_MOST_EPOCHS = 100


class Budget(NamedTuple):
    steps: int
    batch_size: int  # at most
    windows: tuple[int, int, int]  # at most, for training, validation and test


WIDE, LONG = Budget(300, 32, (3200, 800, 3200)), Budget(1500, 256, (50_000, 10_000, 10_000))


class Model(NamedTuple):
    predict: Callable[[Windows], np.ndarray]
    refit: Callable[[], "Model"]  # on every step of every series


class Forecasters:
    def __init__(self, problem: SeriesProblem, metric: str, steps: int | None) -> None:
        self.problem, self.monitor = problem, "mse" if metric == "mse" else "mae"
        self.budget = LONG if problem.ids else WIDE
        self.steps = steps or self.budget.steps
        units = [x.naive_error if metric == "mase" else x.deviation for x in problem.learnt]
        self.joined = Joined(problem.learnt, np.stack(units), problem.lookback, problem.horizon)
        self.season = problem.learnt[0].season
        self.training = self._for_training(part=0)
        self.validation, self.test = (
            self.joined.for_scoring(part, self.budget.windows[part]) for part in (1, 2)
        )
        self._smoother = cache(self._fit_smoother)

    def entrants(self, lineup: Lineup) -> list[Candidate]:
        """The average is last, and `with_network` gives it its fit."""
        problem = self.problem
        dataset = own_series("file", lambda _: None, problem.lookback, problem.horizon)
        backbone = lineup.backbone or (WINDOW_MLP if problem.ids else ITRANSFORMER)
        build = builder(backbone, dataset.vary({}, backbone).settings)

        def fit(method: str, settings: Values, seed: int) -> Fit:
            objective = lineup.catalog.method(method).objective(settings)
            return self._fit_network(build, objective, seed, self.training, self.steps)

        def reference(name: str, title: str, make: Callable[[], Model]) -> Candidate:
            return Candidate(name, title, lambda *_: self._scored(make()), seeded=False)

        others = [reference(x, _SMOOTHERS[x], partial(self._smoother, x, 0)) for x in _SMOOTHERS]
        others.append(reference("last-value", "Last value", partial(_repeat, 1)))
        if 1 < self.season <= problem.lookback:
            title = f"Last {self.season} steps again"
            others.append(reference("last-season", title, partial(_repeat, self.season)))
        others.append(reference(CONSTANT, "Constant", partial(self._constant, 0)))
        return lineup.entrants(dataset, fit, [*others, Candidate(AVERAGE, "", fit)])

    def with_network(self, network: TunedCandidate) -> Candidate:
        def fit(_: str, settings: Values, seed: int) -> Fit:
            smoothers = [self._smoother(method, 0) for method in _SMOOTHERS]
            return self._scored(mean_of([*smoothers, network.fits[seed].model]))

        return Candidate(AVERAGE, f"Mean of ETS, Theta and {network.title}", fit)

    def _for_training(self, part: int) -> Windows:
        earliest = self.season if self.problem.ids else self.problem.lookback
        return self.joined.for_training(part, earliest, self.budget.windows[0])

    def _scored(self, model: Model) -> Fit:
        total = weights = 0.0
        for chunk in self.validation.chunks():
            _, target, weight = chunk.whole()
            assert weight is not None
            error = (torch.from_numpy(model.predict(chunk)) - target).double().abs()
            total += float((error ** (2 if self.monitor == "mse" else 1) * weight).sum())
            weights += float(weight.sum())
        return Fit(model, total / weights)

    def _fit_network(
        self, build: NetworkBuilder, objective: Objective, seed: int, windows: Windows, steps: int
    ) -> Fit:
        batch_size = min(self.budget.batch_size, auto_batch_size(len(windows)))
        per_epoch = math.ceil(len(windows) / batch_size)
        epochs = min(_MOST_EPOCHS, max(1, steps // per_epoch))
        is_refit = windows is not self.training
        schedule = Schedule(
            epochs=epochs,
            patience=epochs if is_refit else max(3, epochs // 6),
            batch_size=batch_size,
            learning_rate=2e-3,
            decay="cosine",
            monitor=self.monitor,
            evaluation_batch_size=8 * batch_size,
        )
        # A refit holds nothing out: it keeps the epoch that best fits the latest stretch.
        checked = self.test if is_refit else self.validation
        trained = train(build, objective, windows, checked, schedule, seed=seed)
        check_converged(trained.history)

        @torch.no_grad()
        def predict(asked: Windows) -> np.ndarray:
            return trained.main(*asked.whole().inputs).prediction.numpy()

        def refit() -> Model:
            every = self._for_training(part=2)
            steps = trained.best_epoch * math.ceil(len(every) / batch_size)
            return self._fit_network(build, objective, seed, every, steps).model

        scored = self._scored(Model(predict, refit))
        return scored._replace(cut_short=was_improving(trained.history, epochs))

    def _fit_smoother(self, method: str, part: int) -> Model:
        joined = self.joined
        states = [
            [
                smoothing.fit(method, values, each.ends[part], self.season)
                for values in each.values.T
            ]
            for each in joined.histories
        ]

        def predict(windows: Windows) -> np.ndarray:
            forecasts = [
                np.stack([each.forecast(origins, joined.horizon) for each in states[series]], 2)
                for series, origins in windows.by_series()
            ]
            mean, unit = joined.means[windows.series, None], joined.units[windows.series, None]
            return (np.concatenate(forecasts) - mean) / unit

        return Model(predict, partial(self._smoother, method, 2))

    def _constant(self, part: int) -> Model:
        joined = self.joined
        means = np.stack([x.values[: x.ends[part]].mean(axis=0) for x in joined.histories])
        level = ((means - joined.means) / joined.units)[:, None]
        return Model(
            lambda windows: level[windows.series].repeat(joined.horizon, axis=1),
            partial(self._constant, 2),
        )


def mean_of(models: Sequence[Model]) -> Model:
    return Model(
        lambda windows: np.mean([model.predict(windows) for model in models], axis=0),
        lambda: mean_of([model.refit() for model in models]),
    )


def _repeat(period: int) -> Model:
    def predict(windows: Windows) -> np.ndarray:
        steps = np.arange(windows.joined.horizon) % period - period
        return windows.whole().inputs[0].mT.numpy()[:, steps]

    return Model(predict, partial(_repeat, period))
