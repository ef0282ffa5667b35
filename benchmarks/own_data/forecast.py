"""Compare the methods on a user's series, and forecast their next steps with σ and bounds."""

from typing import Any

import numpy as np

from adaprl import conformal
from benchmarks.common.threads import one_thread
from benchmarks.own_data import smoothing
from benchmarks.own_data.answer import judge
from benchmarks.own_data.contest import Lineup, Progress, budget_warnings, ranked, run_contest
from benchmarks.own_data.forecasters import AVERAGE, Forecasters, Model, mean_of
from benchmarks.own_data.series import SeriesProblem
from benchmarks.own_data.windows import Origins, ScaledSeries, mean_change
from benchmarks.stats.bootstrap import PairedBootstrap, blocks
from data_prep.user_files import TimeSeries

ONE_SIGMA = 0.6827
_METRICS = ("mse", "mae", "mase")
_FEWEST_SERIES_TO_RESAMPLE = 10
_ERRORS_ABOVE = 5  # a quantile is read from enough errors to have this many above it
_RECENT_SEASONS, _FEWEST_RECENT_STEPS = 3, 12


def compare_series(
    problem: SeriesProblem,
    metric: str,
    seeds: int,
    steps: int | None,
    level: float | None,
    lineup: Lineup,
    progress: Progress,
) -> dict[str, Any]:
    """Run the comparison and the forecast, and return the result as plain values."""
    methods = Forecasters(problem, metric, steps)
    candidates, test = methods.candidates(lineup), methods.test
    units, unit = _bootstrap_units(test, problem)
    with one_thread():
        tuned = run_contest([x for x in candidates if x.name != AVERAGE], seeds, progress)
        if len(tuned) < len(candidates):
            network = next(each for each in ranked(tuned) if each.is_network)
            tuned += run_contest([methods.average(network)], seeds, lambda _: None)
        scores, losses = {}, {}
        for each in tuned:
            by_seed = [_error_sums(fit.model, test, methods.data) for fit in each.fits]
            sums = {key: np.stack([one[key] for one in by_seed]) for key in by_seed[0]}
            scores[each.name] = _scores(sums, test, methods.data)
            losses[each.name] = np.stack([np.bincount(units, x) for x in sums[metric].sum(axis=2)])
        bootstrap = PairedBootstrap(losses, np.bincount(units, sums["weight"][0].sum(axis=1)))
        verdicts = judge(tuned, scores, bootstrap, metric)
        best = ranked(tuned)[0]
        progress(f"Refitting {best.title} on all the data")
        ahead, warnings = _forecast(mean_of([fit.model for fit in best.fits]), methods, level)

    parts, notes = (methods.training, methods.validation, test), problem.summary["notes"]
    if (used := sum(len(x.steps) for x in parts)) < (possible := sum(x.possible for x in parts)):
        notes = [
            *notes,
            f"To bound the time, a random {used:,} of the {possible:,} windows were used.",
        ]
    split = problem.summary["split"] | {"unit": unit, "units": int(units.max()) + 1}
    warnings = budget_warnings(tuned) + warnings
    own = {"split": split, "seeds": seeds, "notes": notes, "warnings": warnings}
    return problem.summary | own | verdicts | ahead


def _bootstrap_units(test: Origins, problem: SeriesProblem) -> tuple[np.ndarray, str]:
    """Return the unit that each test origin is resampled with, and what the units are."""
    if len(problem.learnt) >= _FEWEST_SERIES_TO_RESAMPLE:
        return test.series, "series"
    from_end = np.array([len(each) for each in problem.learnt])[test.series] - test.steps
    # Windows that start less than a horizon apart forecast some of the same values.
    return blocks(from_end.max() - from_end, 2 * problem.horizon), "stretches of time"


def _error_sums(model: Model, test: Origins, data: ScaledSeries) -> dict[str, np.ndarray]:
    """Return weighted sums over the horizon, each shaped (origins, channels)."""
    predicted, (actual, weight) = model.predict(test), test.targets()
    error = np.abs(predicted - actual)
    standard, scaled = (error / x[test.series] for x in (data.deviation, data.naive_error))
    terms = {"mse": standard**2, "mae": standard, "mase": scaled}
    terms |= {"predicted": predicted, "actual": actual, "weight": 1.0}
    return {key: (term * weight).sum(axis=1) for key, term in terms.items()}


def _scores(sums: dict[str, np.ndarray], test: Origins, data: ScaledSeries) -> dict[str, Any]:
    """Turn sums of (seeds, origins, channels) into scores, overall and for each series."""
    starts = np.unique(test.series, return_index=True)[1]
    totals = {key: np.add.reduceat(each.sum(axis=0), starts).ravel() for key, each in sums.items()}
    names = [name for each in data.problem.learnt for name in data.problem.names(each)]
    by_series = {}
    for at, (name, deviation) in enumerate(
        zip(names, data.deviation.ravel().tolist(), strict=True)
    ):
        own = {key: float(each[at] / (totals["weight"][at] or 1)) for key, each in totals.items()}
        by_series[name] = {
            "rmse": own["mse"] ** 0.5 * deviation,
            "mae": own["mae"] * deviation,
            "total_ratio": own["predicted"] / own["actual"] if own["actual"] else None,
            "mase": own["mase"],
        }
    overall = {key: float(sums[key].sum() / sums["weight"].sum()) for key in _METRICS}
    return overall | {"series": by_series}


def _forecast(model: Model, methods: Forecasters, level: float | None) -> tuple[dict, list[str]]:
    """Return the forecast with its checks, and any warnings on its bounds.

    The test part checks bounds made from validation errors alone; the forecast's come from both.
    """
    problem = methods.problem
    validation, test = (_error_sizes(model, x, problem) for x in (methods.validation, methods.test))

    def share_within(limit: np.ndarray) -> float:
        return float((test <= limit).sum() / max(1, np.isfinite(test).sum()))

    sigma = error_quantiles(validation, ONE_SIGMA)
    within = {f"within_{k}_sigma": share_within(k * sigma) for k in (1, 2)}
    if level:
        within |= {
            "level": level,
            "within_interval": share_within(error_quantiles(validation, level)),
        }
    sizes = np.concatenate([validation, test])
    widths = [error_quantiles(sizes, each)[:, None] for each in (ONE_SIGMA, level) if each]
    learnt = dict(zip(problem.learnt, model.refit().predict(methods.data.latest()), strict=True))
    entries = [_entry(each, learnt.get(each), widths, problem) for each in problem.series]
    forecast = {"series": entries} if problem.ids else entries[0]
    return {"uncertainty": within, "forecast": forecast}, bound_warnings(sizes, level or ONE_SIGMA)


def _entry(
    series: TimeSeries, values: np.ndarray | None, widths: list[np.ndarray], problem: SeriesProblem
) -> dict[str, Any]:
    """Lay out one series' forecast. Without `values`, it repeats its last season or value."""
    end = np.array([len(series)])
    if values is None:
        method = "last-season" if len(series) >= problem.season else "last-value"
        fits = [smoothing.fit(method, x, len(series), problem.season) for x in series.filled.T]
        values = np.vstack([each.forecast(end, problem.horizon) for each in fits]).T
    least = np.where(series.filled.min(axis=0) >= 0, 0, -np.inf)
    scale = _recent_change(series, end) if len(series) > 1 else np.full(len(least), np.nan)
    columns = {"values": (values := np.maximum(values, least)), "sigma": widths[0] * scale}
    for width in widths[1:]:
        columns["lower"] = np.maximum(values - width * scale, least)
        columns["upper"] = values + width * scale
    entry: dict[str, Any] = {"times": series.next_times(problem.horizon).astype(str).tolist()}
    for key, table in columns.items():
        entry[key] = dict(
            zip(problem.channels, np.ma.masked_invalid(table).T.tolist(), strict=True)
        )
    return ({"id": dict(zip(problem.ids, series.key, strict=True))} if problem.ids else {}) | entry


def _recent_change(series: TimeSeries, origins: np.ndarray) -> np.ndarray:
    """Return the scale of the errors at each origin, so that bounds follow a growing series."""
    recent = max(_RECENT_SEASONS * series.step.season, _FEWEST_RECENT_STEPS)
    lately, ever = (mean_change(series, start, origins) for start in (origins - recent, 0))
    return np.maximum(lately, 0.1 * ever)


def _error_sizes(model: Model, origins: Origins, problem: SeriesProblem) -> np.ndarray:
    """Return absolute errors over recent changes, as (origins × channels, horizon), or NaN."""
    actual, weight = origins.targets()
    scale = np.concatenate(list(map(_recent_change, problem.learnt, origins.by_series())))[:, None]
    # A series that has been flat so far says nothing of the size of its errors.
    sizes = np.abs(model.predict(origins) - actual) / np.where(weight * scale > 0, scale, np.nan)
    return sizes.transpose(0, 2, 1).reshape(-1, problem.horizon)


def error_quantiles(sizes: np.ndarray, level: float) -> np.ndarray:
    """Return, for each step ahead, the size that holds `level` of the errors.

    A step with few errors borrows its neighbours'. Past the last that has any, the size grows as
    a random walk's does.
    """
    counts, steps = np.isfinite(sizes).sum(axis=0), np.arange(sizes.shape[1])
    if not (measured := _measured_steps(sizes)):
        return np.sqrt(steps + 1.0)
    found = []
    for step in steps[:measured]:
        nearest = np.argsort(np.abs(steps - step - 0.1))
        enough = np.searchsorted(counts[nearest].cumsum(), _ERRORS_ABOVE / (1 - level)) + 1
        pooled = sizes[:, nearest[:enough]]
        pooled = np.sort(pooled[np.isfinite(pooled)])
        found.append(pooled[np.clip(conformal.rank(len(pooled), level), 1, len(pooled)) - 1])
    return np.concatenate([found, found[-1] * np.sqrt((steps[measured:] + 1) / measured)])


def bound_warnings(sizes: np.ndarray, level: float) -> list[str]:
    warnings, count = [], int(np.isfinite(sizes).sum())
    if count < _ERRORS_ABOVE / (1 - level):
        warnings.append(f"σ and any bounds rest on only {count:,} past errors, so they are rough.")
    if (steps := _measured_steps(sizes)) < sizes.shape[1]:
        warnings.append(
            f"The series are too short to measure errors past step {steps}. Later steps were "
            "never scored, and their σ and bounds are extrapolated."
        )
    return warnings


def _measured_steps(sizes: np.ndarray) -> int:
    return int(np.flatnonzero(np.isfinite(sizes).any(axis=0)).max(initial=-1)) + 1
