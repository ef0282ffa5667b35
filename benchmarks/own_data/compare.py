"""Compare the losses and the reference models on a user's table."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from adaprl.metrics import Metrics
from adaprl.rows import Rows
from adaprl.saved import SavedModel, constructor
from benchmarks.common.threads import one_thread
from benchmarks.own_data import models, shipping
from benchmarks.own_data.answer import judge
from benchmarks.own_data.contest import Lineup, Progress, budget_warnings, ranked, run_contest
from benchmarks.own_data.leaks import leak_warnings
from benchmarks.own_data.problem import TableProblem
from benchmarks.stats.bootstrap import PairedBootstrap

_TOTAL_TOLERANCE = 0.2


def compare_table(
    problem: TableProblem,
    metric: str,
    seeds: int,
    steps: int,
    lineup: Lineup,
    progress: Progress,
    save: bool = False,
) -> tuple[dict[str, Any], SavedModel | None]:
    """The result as plain values, and the model to save if that is asked for."""
    training, test, units = problem.training, problem.test, problem.split.units
    with one_thread():
        warnings = leak_warnings(training.X, pd.Series(training.y, training.X.index))
        for warning in warnings:
            progress(f"Warning: {warning}")
        entrants = models.entrants(training, problem.validation, metric, steps, lineup)
        finalists = run_contest(entrants, seeds, progress)

        weight = np.ones(len(test.y)) if test.weight is None else test.weight
        scores, losses = {}, {}
        for finalist in finalists:
            predictions = np.stack([fit.model.predict(test.X) for fit in finalist.fits])
            scores[finalist.name] = _mean_scores([_score(each, test) for each in predictions])
            by_row = weight * models.losses(predictions, test.y, metric)
            losses[finalist.name] = np.stack([np.bincount(units, each) for each in by_row])
        bootstrap = PairedBootstrap(losses, np.bincount(units, weight))
        verdicts = judge(finalists, scores, bootstrap, metric)

    best = ranked(finalists)[0]
    model, total = best.fits[0].model, scores[best.name]["total_ratio"]
    if total is not None and abs(total - 1) > _TOTAL_TOLERANCE:
        warnings.append(
            f"{best.title} predicts {total:.0%} of the test rows' actual total."
            + (" MAE rewards the median: if totals matter, use --metric mse." * (metric == "mae"))
        )
    warnings += budget_warnings(finalists)
    extras = {"seeds": seeds, "warnings": warnings, "constructor": constructor(model)}
    result = problem.account | verdicts | extras
    if not save:
        return result, None
    progress(f"Refitting on all {len(problem.everything.y):,} rows")
    with one_thread():
        parts = shipping.choose(finalists, problem, metric)
        tested = shipping.as_tested(parts, problem)
        saved = {"parts": shipping.describe(parts), "test": _score(tested.predict(test.X), test)}
        return result | {"saved": saved}, shipping.refitted(tested, problem)


def _score(prediction: np.ndarray, test: Rows) -> dict[str, float | None]:
    metrics = Metrics()
    weight = None if test.weight is None else torch.tensor(test.weight)
    metrics.add(torch.tensor(prediction), torch.tensor(test.y), weight)
    scores = {key: value for key, value in metrics.result().items() if key != "weighted_r2"}
    predicted, actual, size = np.average([prediction, test.y, abs(test.y)], 1, test.weight)
    # Where gains and losses nearly cancel, a ratio of totals is noise.
    return scores | {"total_ratio": float(predicted / actual) if abs(actual) > size / 2 else None}


def _mean_scores(by_seed: list[dict[str, Any]]) -> dict[str, float | None]:
    columns = {key: [scores[key] for scores in by_seed] for key in by_seed[0]}
    return {key: None if None in each else float(np.mean(each)) for key, each in columns.items()}
