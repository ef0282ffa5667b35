"""Pair two methods' runs by seed, and take the interval of the gain on one data set."""

import math
from typing import Any

import numpy as np
import pandas as pd

from adaprl.gains import Interval, t_interval
from adaprl.metrics import HIGHER_IS_BETTER
from benchmarks.analysis.runs import RESULT
from benchmarks.analysis.verdicts import VOID, does_it_help
from benchmarks.core.spec import TRAIN
from benchmarks.errors import UserError, unknown

_PROBLEM = ["study", "dataset", "backbone", "condition"]
_LABELS = ["task", "method", "fixed", "horizon", "unit", "seed", "hardware", "void", "complete"]
_GAIN = ["gain", "low", "high"]


def compare(
    runs: pd.DataFrame, method: str, baseline: str = "l2", metric: str = "mse", part: str = "test"
) -> pd.DataFrame:
    """Return the gain of `method` over `baseline`, with a row per study and data set.

    Each backbone, condition and fixed setting has its own row, and horizons are averaged.
    `gain`, `low` and `high` are in percent. `part` is "test" or "validation".
    """
    results, column = scored_results(runs), f"{part}_{metric}"
    require("score", column, [name for name in runs if name.startswith(("test_", "validation_"))])
    for name in (method, baseline):
        require("method", name, results["method"].unique())
    if method == baseline:
        raise UserError(f"Name a baseline other than {method} itself.")
    needed = [*_PROBLEM, *_LABELS, column]
    results, rows = results.loc[results["method"].isin([method, baseline]), needed], []
    for key, problem in results.groupby(_PROBLEM, sort=False):
        baselines = dict(list(problem[problem["method"] == baseline].groupby("fixed")))
        for fixed, ours in problem[problem["method"] == method].groupby("fixed", sort=False):
            # A baseline without the same fixed settings is the tuned one.
            theirs = baselines.get(fixed, baselines.get("", problem[:0]))
            if (both := on_shared_cells(ours, theirs)).empty:
                continue
            scores = scores_by_method(both, column, "dataset")
            if gain := gain_interval(scores[method], scores[baseline], metric):
                verdict = VOID if theirs["void"].any() else does_it_help(gain)
                complete = ours["complete"].all()
                rows.append([*key, fixed, *in_percent(gain), gain.units, verdict, complete])
    return pd.DataFrame(rows, columns=[*_PROBLEM, "fixed", *_GAIN, "units", "verdict", "complete"])


def scored_results(runs: pd.DataFrame) -> pd.DataFrame:
    return runs[(runs["role"] == RESULT) & runs["test_mse"].notna()]


def by_seed(results: pd.DataFrame, *groups: str) -> pd.DataFrame:
    """Average each seed's runs, such as its horizons.

    The index holds `groups`, the unit, the seed and the hardware. So when pandas aligns two
    methods' scores, it pairs only the same seed on the same type of device and precision.
    """
    seeds = results.groupby([*groups, "unit", "seed"], sort=False)
    return seeds.mean(numeric_only=True).set_index(seeds["hardware"].sum(), append=True)


def scores_by_method(results: pd.DataFrame, column: str, group: str) -> pd.DataFrame:
    """Return one score with a column per method, and a row per `group` and seed."""
    trained = results["task"] == TRAIN
    needed = results.loc[trained, [group, "method", "unit", "seed", "hardware", column]]
    scores = by_seed(needed, group, "method")[column].unstack("method")
    # A reference model has no seeds, so its score stands beside each seed's.
    references = results[~trained].pivot(index=[group, "unit"], columns="method", values=column)
    return scores.join(references)[results["method"].unique()]


def unit_gains(ours: pd.Series, baseline: pd.Series, metric: str) -> pd.Series:
    """Return each unit's log(baseline / ours), from two methods' errors by seed.

    τ and R² can be negative, so for them it is the difference, as a share of the baseline's mean.
    """
    if metric in HIGHER_IS_BETTER:
        changes = (ours - baseline).dropna()
        gains = changes / (baseline.reindex(changes.index).abs().mean() or 1.0)
    else:
        gains = log_of(baseline / ours).dropna()
    return gains.groupby("unit").mean()


def gain_interval(ours: pd.Series, baseline: pd.Series, metric: str) -> Interval | None:
    """Return the mean gain over units, or None if no seed is paired."""
    gains = unit_gains(ours, baseline, metric)
    return t_interval(gains, of_logs=metric not in HIGHER_IS_BETTER) if len(gains) else None


def shared_means(scores: list[pd.Series]) -> list[float | None]:
    """Average several methods' scores over the seeds that all have, if there are any."""
    seeds = [x.index.get_level_values("seed") if len(x) else x.index for x in scores]
    shared = set().union(*seeds).intersection(*filter(len, seeds))
    kept = [x[own.isin(shared)] if shared else x for x, own in zip(scores, seeds, strict=True)]
    return [x.mean() if len(x) else None for x in kept]


def in_percent(gain: Interval) -> list[float]:
    """Return the mean and the bounds in percent, with NaN where there is no bound."""
    return [100 * x if math.isfinite(x) else math.nan for x in (gain.mean, gain.low, gain.high)]


def log_of(ratios: Any) -> Any:
    """Take the log of a Series or frame of ratios, with NaN where an error was exactly 0."""
    return np.log(ratios.where((ratios > 0) & (ratios < math.inf)))


def on_shared_cells(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Join two methods' runs on the data sets and horizons that both have.

    Only the seeds that have all of those are kept. It is empty if a method has no such seed.
    """
    both = pd.concat([ours.assign(side=0), theirs.assign(side=1)], ignore_index=True)
    both = both.sort_values("horizon", kind="stable")
    cell = ["dataset", "horizon"]
    both = both[both.groupby(cell, dropna=False)["side"].transform("nunique") == 2]
    count = both.groupby(["side", "unit", "seed"])["seed"].transform("size")
    both = both[count == both.groupby(cell, dropna=False).ngroups]
    return both if both["side"].nunique() == 2 else both[:0]


def require(what: str, name: str, known: Any) -> None:
    if name not in list(known):
        raise unknown(what, name, list(known))
