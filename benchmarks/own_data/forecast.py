"""Compare the losses on a user's series, and forecast its next steps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from adaprl.schedule import Schedule
from adaprl.training import predict
from benchmarks.common.threads import one_thread
from benchmarks.own_data import forecasters
from benchmarks.own_data.answer import judge
from benchmarks.own_data.contest import ADAPRL, Finalist, Lineup, Progress, ranked, run_contest
from benchmarks.own_data.series import SeriesProblem, Windows
from benchmarks.stats.bootstrap import PairedBootstrap, blocks


def compare_series(
    problem: SeriesProblem, metric: str, seeds: int, steps: int, lineup: Lineup, progress: Progress
) -> dict[str, Any]:
    """The result as plain values. Errors over all series are in standard units."""
    test = problem.test
    schedule = forecasters.schedule_for(len(problem.training), steps, metric)
    # Windows that start less than a horizon apart forecast some of the same values.
    units = blocks(test.starts.numpy(), shortest=2 * len(problem.future))
    with one_thread():
        finalists = run_contest(forecasters.entrants(problem, schedule, lineup), seeds, progress)
        scores, losses = {}, {}
        for finalist in finalists:
            by_seed = [_sums(fit.model.main, test, schedule) for fit in finalist.fits]
            sums = {key: np.stack([each[key] for each in by_seed]) for key in by_seed[0]}
            scores[finalist.name] = _scores(sums, problem)
            by_window = sums[metric].sum(axis=2)
            losses[finalist.name] = np.stack([np.bincount(units, each) for each in by_window])
        bootstrap = PairedBootstrap(losses, np.bincount(units, sums["count"][0].sum(axis=1)))
        verdicts = judge(finalists, scores, bootstrap, metric)
        ahead = _forecast(finalists, problem, schedule)
    split = problem.account["split"] | {"unit": "stretches of time", "units": int(units.max()) + 1}
    return problem.account | {"split": split, "seeds": seeds, "warnings": []} | verdicts | ahead


def _sums(network: nn.Module, windows: Windows, schedule: Schedule) -> dict[str, np.ndarray]:
    """Sums over the horizon's observed values, each shaped (windows, channels)."""
    batches = []
    for batch, output in predict(network, windows, schedule):
        assert batch.weight is not None
        error = (output.prediction - batch.target).double()
        terms = [error.square(), error.abs(), output.prediction, batch.target, error.new_ones(())]
        batches.append(torch.stack([(term * batch.weight.double()).sum(dim=1) for term in terms]))
    keys = ("mse", "mae", "predicted", "actual", "count")
    return dict(zip(keys, torch.cat(batches, dim=1).numpy(), strict=True))


def _scores(sums: dict[str, np.ndarray], problem: SeriesProblem) -> dict[str, Any]:
    """From sums shaped (seeds, windows, channels)."""
    count = np.maximum(sums["count"].sum(axis=(0, 1)), 1)
    means = {key: values.sum(axis=(0, 1)) / count for key, values in sums.items()}
    predicted, actual = (
        means[key] * problem.deviation + problem.mean for key in ("predicted", "actual")
    )
    by_series = {
        name: {
            "rmse": float(np.sqrt(means["mse"][at]) * problem.deviation[at]),
            "mae": float(means["mae"][at] * problem.deviation[at]),
            "total_ratio": float(predicted[at] / actual[at]) if actual[at] else None,
        }
        for at, name in enumerate(problem.channels)
    }
    overall = {key: float(sums[key].sum() / sums["count"].sum()) for key in ("mse", "mae")}
    return overall | {"series": by_series}


def _forecast(finalists: list[Finalist], problem: SeriesProblem, schedule: Schedule) -> dict:
    """The winner's forecast, with AdaPRL's σ scaled to the winner's validation errors."""
    best = ranked(finalists)[0].fits[0].model.main
    auxiliary = next(each for each in finalists if each.name == ADAPRL).fits[0].model.auxiliary

    def standardised_errors(windows: Windows) -> Iterator[tuple[Tensor, Tensor]]:
        outputs = (predict(network, windows, schedule) for network in (best, auxiliary))
        for (batch, mean), (_, spread) in zip(*outputs, strict=True):
            assert spread.variance is not None and batch.weight is not None
            yield (mean.prediction - batch.target) / spread.variance.sqrt(), batch.weight

    def calibration(windows: Windows) -> Tensor:
        squares, count = torch.zeros(2, len(problem.channels), dtype=torch.float64)
        for error, weight in standardised_errors(windows):
            squares += (error.double().square() * weight).sum(dim=(0, 1))
            count += weight.sum(dim=(0, 1))
        return torch.where(count > 0, squares / count, 1.0).sqrt()

    factor = calibration(problem.validation)
    within, tested = np.zeros(2), 0.0
    for error, weight in standardised_errors(problem.test):
        within += [float(((error.abs() <= width * factor) * weight).sum()) for width in (1, 2)]
        tested += float(weight.sum())

    # A late launch says nothing of the errors after it, so the latest windows set that series' σ.
    latest = replace(problem.test, starts=problem.test.starts[len(problem.test) // 2 :])
    factor = torch.where(torch.tensor(problem.starts_flat), calibration(latest), factor)
    with torch.no_grad():
        values = best(*problem.latest).prediction[0].numpy() * problem.deviation + problem.mean
        sigma = (auxiliary(*problem.latest).variance[0].sqrt() * factor).numpy() * problem.deviation
    values = np.where(problem.frame.min().to_numpy() >= 0, values.clip(min=0), values)
    return {
        "uncertainty": {"within_1_sigma": within[0] / tested, "within_2_sigma": within[1] / tested},
        "forecast": {
            "times": problem.future.astype(str).tolist(),
            "values": dict(zip(problem.channels, values.T.tolist(), strict=True)),
            "sigma": dict(zip(problem.channels, sigma.T.tolist(), strict=True)),
        },
    }
