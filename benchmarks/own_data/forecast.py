"""Compare the methods on a user's series, and forecast their next steps."""

from typing import Any

import numpy as np

from benchmarks.common.threads import one_thread
from benchmarks.own_data import bands
from benchmarks.own_data.answer import judge
from benchmarks.own_data.contest import Lineup, Progress, budget_warnings, ranked, run_contest
from benchmarks.own_data.forecasters import AVERAGE, Forecasters, Model, mean_of
from benchmarks.own_data.history import History
from benchmarks.own_data.series import SeriesProblem
from benchmarks.own_data.windows import Windows
from benchmarks.stats.bootstrap import PairedBootstrap, blocks

_FEWEST_SERIES_TO_RESAMPLE = 10
_METRICS = ("mse", "mae", "mase")


def compare_series(
    problem: SeriesProblem,
    metric: str,
    seeds: int,
    steps: int | None,
    level: float | None,
    lineup: Lineup,
    progress: Progress,
) -> dict[str, Any]:
    """The result as plain values."""
    field = Forecasters(problem, metric, steps)
    entrants, test = field.entrants(lineup), field.test
    units, unit = _resampled_units(test)
    with one_thread():
        finalists = run_contest([x for x in entrants if x.name != AVERAGE], seeds, progress)
        if len(finalists) < len(entrants):
            network = next(each for each in ranked(finalists) if each.is_network)
            finalists += run_contest([field.with_network(network)], seeds, lambda _: None)
        scores, losses = {}, {}
        for finalist in finalists:
            by_seed = [_sums(fit.model, test) for fit in finalist.fits]
            sums = {key: np.stack([each[key] for each in by_seed]) for key in by_seed[0]}
            scores[finalist.name] = _scores(sums, test, problem)
            by_window = sums[metric].sum(axis=2)
            losses[finalist.name] = np.stack([np.bincount(units, each) for each in by_window])
        bootstrap = PairedBootstrap(losses, np.bincount(units, sums["count"][0].sum(axis=1)))
        verdicts = judge(finalists, scores, bootstrap, metric)
        best = ranked(finalists)[0]
        progress(f"Refitting {best.title} on all the data")
        ahead, cautions = _forecast(mean_of([fit.model for fit in best.fits]), field, level)

    parts, notes = (field.training, field.validation, test), problem.account["notes"]
    if (used := sum(map(len, parts))) < (possible := sum(part.possible for part in parts)):
        note = f"To bound the time, a random {used:,} of the {possible:,} windows were used."
        notes = [*notes, note]
    split = problem.account["split"] | {"unit": unit, "units": int(units.max()) + 1}
    warnings = budget_warnings(finalists) + cautions
    own = {"split": split, "seeds": seeds, "notes": notes, "warnings": warnings}
    return problem.account | own | verdicts | ahead


def _resampled_units(test: Windows) -> tuple[np.ndarray, str]:
    histories = test.joined.histories
    if len(histories) >= _FEWEST_SERIES_TO_RESAMPLE:
        return test.series, "series"
    from_end = test.stops - test.origins
    # Windows that start less than a horizon apart forecast some of the same values.
    return blocks(from_end.max() - from_end, 2 * test.joined.horizon), "stretches of time"


def _sums(model: Model, windows: Windows) -> dict[str, np.ndarray]:
    """Weighted sums over the horizon's observed values, each shaped (windows, channels)."""
    histories, batches = windows.joined.histories, []
    deviation = np.stack([each.deviation for each in histories])[:, None]
    naive = np.stack([each.naive_error for each in histories])[:, None]
    for chunk in windows.chunks():
        _, target, weight = chunk.whole()
        predicted, actual = map(chunk.in_own_units, (model.predict(chunk), target.numpy()))
        error = np.abs(predicted - actual)
        standard = error / deviation[chunk.series]
        terms = [standard**2, standard, error / naive[chunk.series], predicted, actual, 1.0]
        batches.append([(term * np.asarray(weight, float)).sum(axis=1) for term in terms])
    keys = (*_METRICS, "predicted", "actual", "count")
    return dict(zip(keys, np.concatenate(batches, axis=1), strict=True))


def _scores(sums: dict[str, np.ndarray], test: Windows, problem: SeriesProblem) -> dict[str, Any]:
    """From sums shaped (seeds, windows, channels)."""
    starts = np.unique(test.series, return_index=True)[1]
    totals = {key: np.add.reduceat(each.sum(axis=0), starts) for key, each in sums.items()}
    count = np.where(totals["count"] > 0, totals["count"], 1)
    means = {key: each / count for key, each in totals.items()}
    by_series = {}
    for number, history in enumerate(problem.learnt):
        for at, name in enumerate(problem.names(history)):
            own = {key: float(each[number, at]) for key, each in means.items()}
            by_series[name] = {
                "rmse": own["mse"] ** 0.5 * float(history.deviation[at]),
                "mae": own["mae"] * float(history.deviation[at]),
                "total_ratio": own["predicted"] / own["actual"] if own["actual"] else None,
                "mase": own["mase"],
            }
    overall = {key: float(sums[key].sum() / sums["count"].sum()) for key in _METRICS}
    return overall | {"series": by_series}


def _forecast(model: Model, field: Forecasters, level: float | None) -> tuple[dict, list[str]]:
    """The test checks bands from validation alone; those of the forecast come from both."""
    problem, latest = field.problem, field.joined.latest()
    validation, test = (bands.error_sizes(model, part) for part in (field.validation, field.test))
    sigma = bands.reach(validation, bands.ONE_SIGMA)
    within = {f"within_{k}_sigma": bands.share_within(test, k * sigma) for k in (1, 2)}
    if level:
        held = bands.share_within(test, bands.reach(validation, level))
        within |= {"level": level, "within_interval": held}
    sizes = np.concatenate([validation, test])
    reaches = [bands.reach(sizes, each) for each in (bands.ONE_SIGMA, level) if each]

    final = model.refit()
    values = np.concatenate([x.in_own_units(final.predict(x)) for x in latest.chunks()])
    learnt = dict(zip(problem.learnt, values, strict=True))
    entries = [_entry(each, learnt.get(each), reaches, problem) for each in problem.histories]
    forecast = {"series": entries} if problem.ids else entries[0]
    cautions = bands.cautions(sizes, level or bands.ONE_SIGMA)
    return {"uncertainty": within, "forecast": forecast}, cautions


def _entry(
    history: History, values: np.ndarray | None, reaches: list[np.ndarray], problem: SeriesProblem
) -> dict[str, Any]:
    if values is None:
        period = history.season if len(history) >= history.season else 1
        values = history.values[np.arange(problem.horizon) % period - period]
    least = np.where(history.values.min(axis=0) >= 0, 0, -np.inf)
    scale = history.recent_error(np.array([len(history)])) if len(history) > 1 else np.nan
    sigma, *bounds = (each[:, None] * scale * np.ones_like(values) for each in reaches)
    columns = {"values": (values := np.maximum(values, least)), "sigma": sigma}
    for reach in bounds:
        columns |= {"lower": np.maximum(values - reach, least), "upper": values + reach}
    entry: dict[str, Any] = {"times": history.future.astype(str).tolist()}
    for key, table in columns.items():
        plain = np.ma.masked_invalid(table).T.tolist()
        entry[key] = dict(zip(problem.channels, plain, strict=True))
    return ({"id": dict(zip(problem.ids, history.key, strict=True))} if problem.ids else {}) | entry
