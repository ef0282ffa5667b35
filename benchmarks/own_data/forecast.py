"""Compare the methods on a user's series, and forecast their next steps with σ and bounds."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from adaprl.saved import conformal_rank
from benchmarks.common.runtime import one_thread
from benchmarks.own_data import smoothing
from benchmarks.own_data.bootstrap import PairedBootstrap, blocks
from benchmarks.own_data.forecasters import AVERAGE, Forecasters, Model, mean_of
from benchmarks.own_data.report import judge
from benchmarks.own_data.selection import (
    USUAL,
    Methods,
    Progress,
    budget_warnings,
    ranked,
    tune_and_repeat,
)
from benchmarks.own_data.series import SeriesProblem, is_intermittent
from benchmarks.own_data.windows import Origins, ScaledSeries, recent_change
from data_prep.user_files import TimeSeries

ONE_SIGMA = 0.6827
_AIM_BELOW_THE_MEAN = ("l1", "huber")  # on a skewed series
_METRICS = ("mse", "mae", "mase")
_FEWEST_SERIES_TO_RESAMPLE = 10
_ERRORS_ABOVE = 5  # a quantile is read from enough errors to have this many above it
# For bounds of its own, a series needs many errors, and from more than a few separate horizons.
_FEWEST_ORIGINS, _FEWEST_HORIZONS = 50, 10


def compare_series(
    problem: SeriesProblem,
    metric: str | None,
    seeds: int,
    steps: int | None,
    level: float | None,
    asked: Methods,
    progress: Progress,
) -> dict[str, Any]:
    """Run the comparison and the forecast, and return the result as plain values."""
    # MAE and MASE reward the median, which for slow sellers is 0.
    needs_means = metric in (None, "mse") and any(is_intermittent(x).any() for x in problem.learnt)
    metric = metric or ("mase" if problem.ids and not needs_means else "mse")
    methods, notes = Forecasters(problem, metric, steps), list(problem.summary["notes"])
    networks = [name for name in USUAL if not (needs_means and name in _AIM_BELOW_THE_MEAN)]
    candidates, test = methods.candidates(asked, networks), methods.test
    if needs_means and not asked.named:
        notes.append(
            "Some series are often 0, where a forecast of the median would sum to far too little. "
            "So MSE judges, and L1 and Huber are left out."
        )
    units, unit = _bootstrap_units(test, problem)
    with one_thread():
        tuned = tune_and_repeat([x for x in candidates if x.name != AVERAGE], seeds, progress)
        if len(tuned) < len(candidates):
            network = next(each for each in ranked(tuned) if each.is_network)
            tuned += tune_and_repeat([methods.average(network)], seeds, lambda _: None)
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

    parts = (methods.training, methods.validation, test)
    if (used := sum(len(x.steps) for x in parts)) < (possible := sum(x.possible for x in parts)):
        notes.append(f"To bound the time, a random {used:,} of {possible:,} windows were used.")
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
    by_series, deviations = {}, data.deviation.ravel().tolist()
    for at, (name, deviation) in enumerate(zip(names, deviations, strict=True)):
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
    problem, parts = methods.problem, (methods.validation, methods.test)
    validation, test = (_error_sizes(model, part, problem) for part in parts)
    both = list(map(np.concatenate, zip(validation, test, strict=True)))
    levels = [ONE_SIGMA, level] if level else [ONE_SIGMA]
    alone = [
        _has_enough(x, len(each), max(levels)) for x, each in zip(both, problem.learnt, strict=True)
    ]

    def share_within(widths: Iterable[np.ndarray]) -> float:
        held = sum(int((x <= width).sum()) for x, width in zip(test, widths, strict=True))
        return held / max(1, sum(int(np.isfinite(x).sum()) for x in test))

    checked = [_widths(validation, alone, each) for each in levels]
    within = {f"within_{k}_sigma": share_within(k * x for x in checked[0]) for k in (1, 2)}
    if level:
        within |= {"level": level, "within_interval": share_within(checked[1])}

    pooled = np.concatenate(both).reshape(-1, problem.horizon)
    widths = zip(*(_widths(both, alone, each) for each in levels), strict=True)
    values = model.refit().predict(methods.data.latest())
    learnt = dict(zip(problem.learnt, zip(values, widths, strict=True), strict=True))
    rough = [error_quantiles(pooled, each)[None] for each in levels]
    entries = []
    for series in problem.series:
        ahead, own = learnt.get(series) or (_simple_forecast(series, problem.horizon), rough)
        entries.append(_entry(series, ahead, own, problem))
    forecast = {"series": entries} if problem.ids else entries[0]
    return {"uncertainty": within, "forecast": forecast}, bound_warnings(pooled, levels[-1])


def _has_enough(sizes: np.ndarray, steps: int, level: float) -> np.ndarray:
    """Mark the channels of a series that have enough errors for bounds of their own."""
    counts = np.isfinite(sizes).sum(axis=0)  # (channels, horizon)
    enough = (counts[:, 0] >= _FEWEST_ORIGINS) & (counts.sum(axis=1) >= _ERRORS_ABOVE / (1 - level))
    return enough & (steps >= _FEWEST_HORIZONS * sizes.shape[2])


def _widths(sizes: list[np.ndarray], alone: list[np.ndarray], level: float) -> np.ndarray:
    """Return (series, channels, horizon) quantiles: of a channel's own errors, or else of all."""
    joined = np.concatenate(sizes)
    widths = np.empty((len(sizes), *joined.shape[1:]))
    widths[:] = error_quantiles(joined.reshape(-1, joined.shape[2]), level)
    for series, channel in np.argwhere(alone):
        widths[series, channel] = error_quantiles(sizes[series][:, channel], level)
    return widths


def _simple_forecast(series: TimeSeries, horizon: int) -> np.ndarray:
    """Forecast with the last season or value, or with an estimated mean if often zero."""
    season, end = series.step.season, len(series)
    usual = "last-season" if end >= season else "last-value"
    mean = "ets" if end >= smoothing.FEWEST_STEPS else "constant"
    fits = [
        smoothing.fit(mean if often_zero else usual, values, end, season)
        for values, often_zero in zip(series.filled.T, is_intermittent(series), strict=True)
    ]
    return np.vstack([each.forecast(np.array([end]), horizon) for each in fits]).T


def _entry(
    series: TimeSeries, values: np.ndarray, widths: Sequence[np.ndarray], problem: SeriesProblem
) -> dict[str, Any]:
    """Return one series' forecast as plain values; `widths` are those of σ and of any bounds."""
    least = np.where(series.filled.min(axis=0) >= 0, 0, -np.inf)
    scale = np.full(len(least), np.nan)
    if len(series) > 1:
        scale = recent_change(series, np.array([len(series)]), problem.horizon)
    values = np.maximum(values, least)
    columns = {"values": values, "sigma": widths[0].T * scale}
    for width in widths[1:]:
        columns["lower"] = np.maximum(values - width.T * scale, least)
        columns["upper"] = values + width.T * scale
    entry: dict[str, Any] = {"times": series.next_times(problem.horizon).astype(str).tolist()}
    for key, table in columns.items():
        by_channel = np.ma.masked_invalid(table).T.tolist()
        entry[key] = dict(zip(problem.channels, by_channel, strict=True))
    return ({"id": dict(zip(problem.ids, series.key, strict=True))} if problem.ids else {}) | entry


def _error_sizes(model: Model, origins: Origins, problem: SeriesProblem) -> list[np.ndarray]:
    """Return each series' (origins, channels, horizon) errors over its recent change, or NaN."""
    actual, weight = origins.targets()
    by_series = zip(problem.learnt, origins.by_series(origins.steps), strict=True)
    scale = np.concatenate([recent_change(x, at, problem.horizon) for x, at in by_series])[:, None]
    # A series that has been flat so far says nothing of the size of its errors.
    sizes = np.abs(model.predict(origins) - actual) / np.where(weight * scale > 0, scale, np.nan)
    return origins.by_series(sizes.transpose(0, 2, 1))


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
        found.append(pooled[np.clip(conformal_rank(len(pooled), level), 1, len(pooled)) - 1])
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
