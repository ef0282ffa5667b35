"""The methods that `forecast` tries on a series."""

import math

import pandas as pd
import torch
from torch import Tensor, nn

from adaprl.network import Output
from adaprl.schedule import Schedule
from adaprl.training import Trained, check_converged, train
from benchmarks.common.evaluation import score
from benchmarks.core.protocol import Values
from benchmarks.own_data.contest import CONSTANT, Entrant, Fit, Lineup
from benchmarks.own_data.series import SeriesProblem
from benchmarks.timeseries.backbone import builder
from benchmarks.timeseries.datasets import own_series
from benchmarks.timeseries.itransformer import ITRANSFORMER

_BATCH_SIZE, _MOST_EPOCHS = 32, 100
# A step's usual length in days, and the steps in its season; shorter steps have a daily one.
_SEASONS = {7: 52, 30: 12, 91: 4}


class Repeat(nn.Module):
    """Repeats the last `period` steps; with a period of 0, the training mean."""

    def __init__(self, period: int, horizon: int) -> None:
        super().__init__()
        self.period, self.horizon = period, horizon
        # The harness finds a network's device from its parameters.
        self.mean = nn.Parameter(torch.zeros(()), requires_grad=False)

    def forward(self, values: Tensor, calendar: Tensor) -> Output:
        if not self.period:
            return Output(self.mean.expand(len(values), self.horizon, values.shape[1]))
        steps = torch.arange(self.horizon) % self.period - self.period
        return Output(values[:, :, steps].transpose(1, 2))


def schedule_for(windows: int, steps: int, metric: str) -> Schedule:
    epochs = min(_MOST_EPOCHS, max(1, steps // math.ceil(windows / _BATCH_SIZE)))
    return Schedule(
        epochs=epochs,
        patience=max(3, epochs // 6),
        batch_size=_BATCH_SIZE,
        learning_rate=2e-3,
        decay="cosine",
        monitor=metric,
        evaluation_batch_size=256,
    )


def entrants(problem: SeriesProblem, schedule: Schedule, lineup: Lineup) -> list[Entrant]:
    training, validation, horizon = problem.training, problem.validation, len(problem.future)
    dataset = own_series("file", lambda _: problem.frame, problem.lookback, horizon)
    backbone = lineup.backbone or ITRANSFORMER
    build = builder(backbone, dataset.vary({}, backbone).settings)

    def scored(trained: Trained) -> Fit:
        check_converged(trained.history)
        error = score(trained.main, validation, schedule, ranks=False)[schedule.monitor]
        assert error is not None
        return Fit(trained, error)

    def fit(method: str, settings: Values, seed: int) -> Fit:
        objective = lineup.catalog.method(method).objective(settings)
        return scored(train(build, objective, training, validation, schedule, seed=seed))

    def reference(name: str, title: str, period: int) -> Entrant:
        trained = Trained(Repeat(period, horizon), None, 0, [])
        return Entrant(name, title, lambda *_: scored(trained), seeded=False)

    others = [reference("last-value", "Last value", 1)]
    if 1 < (period := season(problem.step)) <= problem.lookback:
        others.append(reference("last-season", f"Last {period} steps again", period))
    return lineup.entrants(dataset, fit, [*others, reference(CONSTANT, "Constant", 0)])


def season(step: pd.offsets.BaseOffset) -> int:
    """The steps in a day, a week or a year, whichever is the series' shortest cycle; else 1."""
    if isinstance(step, pd.offsets.CustomBusinessDay):
        return int(step.calendar.weekmask.sum())
    if isinstance(step, pd.offsets.BusinessDay):
        return 5
    start = pd.Timestamp("2001-03-31")
    days = (start + step - start) / pd.Timedelta(days=1)
    if days < 1:
        return round(1 / days)
    return 7 if days == 1 else _SEASONS.get(round(days), 1)
