"""Compare the losses and the baselines on a user's table, and make the model to save."""

from typing import Any

import numpy as np
import pandas as pd

from adaprl.blend import Blend
from adaprl.rows import Rows
from adaprl.saved import SavedModel, summarise_errors
from benchmarks.common.baselines import score
from benchmarks.common.runtime import one_thread
from benchmarks.own_data.bootstrap import PairedBootstrap
from benchmarks.own_data.models import BOOSTING, PDL, TableModels, row_losses
from benchmarks.own_data.problem import TableProblem, leak_warnings
from benchmarks.own_data.report import Result, judge
from benchmarks.own_data.selection import (
    Methods,
    Progress,
    TunedCandidate,
    budget_warnings,
    ranked,
    tune_and_repeat,
)

_TOTAL_TOLERANCE = 0.2
_MOST_SEEDS_SAVED = 3
_TILTS = (0.0, 0.5, 1.0)  # from even shares to the winner alone


@one_thread()
def compare_table(
    problem: TableProblem,
    metric: str,
    seeds: int,
    steps: int,
    methods: Methods,
    progress: Progress,
    save: bool = False,
) -> tuple[Result, SavedModel | None]:
    """Tune and test each method. Return the result as plain values, and the model if `save`."""
    training, test, units = problem.training, problem.test, problem.split.units
    warnings = leak_warnings(training.X, pd.Series(training.y, training.X.index))
    for warning in warnings:
        progress(f"Warning: {warning}")
    models = TableModels(training, problem.validation, metric, steps, methods)
    tuned = tune_and_repeat(models.candidates(), seeds, progress)

    weight = np.ones(len(test.y)) if test.weight is None else test.weight
    scores, losses = {}, {}
    for candidate in tuned:
        predictions = np.stack([fit.model.predict(test.X) for fit in candidate.fits])
        scores[candidate.name] = _mean_scores(predictions, test)
        by_row = weight * row_losses(predictions, test.y, metric)
        losses[candidate.name] = np.stack([np.bincount(units, each) for each in by_row])
    verdicts = judge(tuned, scores, PairedBootstrap(losses, np.bincount(units, weight)), metric)

    best = ranked(tuned)[0]
    total = scores[best.name]["total_ratio"]
    if total is not None and abs(total - 1) > _TOTAL_TOLERANCE:
        warnings.append(
            f"{best.title} predicts {total:.0%} of the test rows' actual total."
            + (" MAE rewards the median: if totals matter, use --metric mse." * (metric == "mae"))
        )
    warnings += budget_warnings(tuned)
    extras = {"seeds": seeds, "warnings": warnings, "constructor": models.constructor(best)}
    result = problem.summary | verdicts | extras
    if not save:
        return result, None
    progress(f"Refitting on all {len(problem.everything.y):,} rows")
    saved, model = final_model(tuned, models, problem)
    return result | {"saved": saved}, model


def final_model(
    tuned: list[TunedCandidate], models: TableModels, problem: TableProblem
) -> tuple[Result, SavedModel]:
    """Blend the winner, the best network and boosting; test the blend, and refit it on every row.

    Return what the report says of it, and the model.
    """
    seeds = 1 if problem.is_sampled else min(_MOST_SEEDS_SAVED, len(tuned[0].fits))
    # PDL scores each row against a hundred anchors, which is too slow to be saved unasked.
    order = [each for each in ranked(tuned) if each.name != PDL or PDL in models.methods.named]
    names = {order[0].name, next(each.name for each in order if each.is_network), BOOSTING}
    mixed, held_out = [x for x in order if x.name in names], [problem.validation, problem.test]
    if problem.split.in_time:
        # One drift in the validation period can stop training before a model has learnt the
        # latest level. So these are tuned again on a random split of all rows before the test.
        earlier = problem.everything.take(np.concatenate(problem.split.parts[:2]))
        models = TableModels(*earlier.split(0.25, 0), models.metric, models.steps, models.methods)
        again = [each for each in models.candidates() if each.name in names]
        mixed, held_out = ranked(tune_and_repeat(again, seeds, lambda _: None)), [problem.test]
    chosen = choose_shares(mixed, seeds, models.validation, models.metric)
    members = [(each, fit.model) for each, _ in chosen for fit in each.fits[:seeds]]
    shares = [share / len(each.fits[:seeds]) for each, share in chosen for _ in each.fits[:seeds]]
    non_negative = bool(problem.everything.y.min() >= 0)
    tested = Blend.of_fitted([model for _, model in members], shares, non_negative)
    errors = [_error_sizes(tested, rows) for rows in held_out]

    refitted = [models.refit(*member, problem.everything) for member in members]
    # σ stays that of the tested models: the held-out errors would not calibrate a refitted one.
    blend = Blend.of_fitted(refitted, shares, non_negative, tested.sigma_members_)
    target, sizes = problem.summary["target"], summarise_errors(np.concatenate(errors))
    parts = [
        {"name": each.name, "title": each.title, "share": share, "seeds": len(each.fits[:seeds])}
        | {"constructor": models.constructor(each)}
        for each, share in chosen
    ]
    saved = {"parts": parts, "test": _mean_scores([tested.predict(problem.test.X)], problem.test)}
    reading = problem.formats, bool(problem.everything.X.isna().all(axis=1).any())
    return saved, SavedModel(blend, target, problem.kinds, problem.units, sizes, *reading)


def choose_shares(
    mixed: list[TunedCandidate], seeds: int, validation: Rows, metric: str
) -> list[tuple[TunedCandidate, float]]:
    """Return the blend's weights, as even as validation allows. The best candidate comes first.

    An even mix is hard to beat, and a small validation part often picks the wrong winner. So a mix
    gives way only if it trails the best one by over a standard error.
    """
    X, y, weight = validation
    means = [np.mean([fit.model.predict(X) for fit in x.fits[:seeds]], axis=0) for x in mixed]
    mixes = np.array([(1 - tilt) / len(mixed) + tilt * np.eye(len(mixed))[0] for tilt in _TILTS])
    losses = row_losses(mixes @ means, y, metric) * (1 if weight is None else weight)
    behind = losses - losses[losses.mean(axis=1).argmin()]
    shares = mixes[np.argmax(behind.mean(axis=1) <= behind.std(axis=1) / np.sqrt(len(y)))]
    return [(each, share) for each, share in zip(mixed, shares.tolist(), strict=True) if share]


def _error_sizes(blend: Blend, rows: Rows) -> pd.Series:
    scores = SavedModel(blend, "", {}).score(rows.X)
    return (scores["prediction"] - rows.y).abs() / scores.get("sigma", 1.0)


def _mean_scores(predictions: Any, test: Rows) -> dict[str, float | None]:
    """Score each seed's predictions, and average the scores."""
    by_seed = pd.DataFrame([score(each, test.y, test.weight) for each in predictions], dtype=float)
    means = by_seed.drop(columns="weighted_r2").mean(skipna=False)
    totals = [np.mean(predictions, axis=0), test.y, abs(test.y)]
    predicted, actual, size = np.average(totals, axis=1, weights=test.weight)
    # Where gains and losses nearly cancel, a ratio of totals is noise.
    means["total_ratio"] = predicted / actual if abs(actual) > size / 2 else np.nan
    return {str(key): None if np.isnan(value) else float(value) for key, value in means.items()}
