"""The typical gain of one loss over another across many data sets, and the ranking by it."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from adaprl.gains import CONFIDENCE, HELPS, HURTS, NO_EFFECT, UNDECIDED, as_gain, t_interval
from adaprl.metrics import HIGHER_IS_BETTER
from benchmarks.analysis.pairing import log_of, require, scored_results, scores_by_method
from benchmarks.analysis.verdicts import holm, signed_rank
from benchmarks.core.dataset import SUITES
from benchmarks.studies.leaderboard import REFERENCES
from benchmarks.studies.study import L2, L2_PAIR, PLACEBO

Pair = tuple[str, str]  # a method, and the baseline that it is compared with
METRICS = {"tables": ("mse", "mae", "kendall_tau"), "series": ("mse", "mae")}
NOT_LOSSES = (PLACEBO, L2_PAIR, *REFERENCES)  # these enter no correction, and get no rank
_MARGIN, _TAU_MARGIN = 1.0, 0.005  # in percent, and as a difference
_COLUMNS = ["method", "datasets", "gain", "low", "high", "median_gain", "wins", "mean_rank"]
_COLUMNS += ["relative_time", "metric", "baseline", "mean_gain", "mean_low", "mean_high"]
_COLUMNS += ["p_value", "verdict"]


def leaderboard(
    runs: pd.DataFrame, suite: str = "tables", baseline: str = L2, metric: str = "mse"
) -> pd.DataFrame:
    """Return each method's typical gain over `baseline` on "tables" or "series", best first.

    The unit is a data set that is complete and not void. Gains in MSE and MAE are in percent, and
    those in τ are differences. Where a loss failed, it has no gain and ranks last.
    """
    results = leaderboard_results(runs, suite)
    require("metric", metric, METRICS[suite])
    if results.empty:
        return pd.DataFrame(columns=["suite", *_COLUMNS])
    require("method", baseline, methods := results["method"].unique())
    gains = per_data_set(differences(results, [(x, baseline) for x in methods], metric))
    table = judge(gains, metric)
    # A loss that has not run on every data set would rank last on the others.
    has_run = leaderboard_results(runs, suite, failed=True).groupby("method")["dataset"].nunique()
    ranked = [x for x in methods if x not in NOT_LOSSES and has_run[x] == has_run.max()]
    ranks = gains.droplevel(1, axis=1)[ranked].rank(axis=1, ascending=False, na_option="bottom")
    times = relative_times(runs, suite)
    table["mean_rank"] = table["method"].map(ranks.mean())
    table["relative_time"] = table["method"].map(times) / times.get(baseline, math.nan)
    table.insert(0, "suite", suite)
    return table.sort_values("gain", ascending=False, kind="stable", ignore_index=True)


def leaderboard_results(runs: pd.DataFrame, suite: str, failed: bool = False) -> pd.DataFrame:
    """Return the results that count in a suite's verdicts, with any `failed` ones."""
    require("suite", suite, SUITES.values())
    wanted = (runs["study"] == "leaderboard") & (runs["suite"] == suite)
    runs = runs[wanted & runs["complete"] & ~runs["void"]]
    return runs if failed else scored_results(runs)


def relative_times(runs: pd.DataFrame, suite: str) -> dict[str, float]:
    """Return each loss's time per epoch as a multiple of L2's: the median over data sets."""
    timed = runs[(runs["study"] == "leaderboard") & (runs["suite"] == suite)]
    return {L2: 1.0} | timed.groupby("method")["relative_time"].median().dropna().to_dict()


def differences(
    results: pd.DataFrame, pairs: Sequence[Pair], metric: str, group: str = "dataset"
) -> pd.DataFrame:
    """Return log(baseline's error / method's), or the difference in τ, averaged over seeds.

    There is a column per pair, and a row per `group` and repeat.
    """
    scores = scores_by_method(results, f"test_{metric}", group)
    scores = scores if metric in HIGHER_IS_BETTER else -log_of(scores)
    ours, theirs = (scores.reindex(columns=list(side)) for side in zip(*pairs, strict=True))
    columns = pd.MultiIndex.from_tuples(pairs, names=["method", "baseline"])
    found = pd.DataFrame(ours.to_numpy() - theirs.to_numpy(), scores.index, columns)
    return found.groupby([group, "unit"]).mean()


def per_data_set(by_repeat: pd.DataFrame) -> pd.DataFrame:
    """Average over each data set's repeats; the mean is NaN if one of them is."""
    return by_repeat.groupby("dataset").mean().mask(by_repeat.isna().groupby("dataset").any())


def judge(gains: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return a verdict for each column of `differences`, whose rows are the units.

    Holm's correction covers the columns that compare two methods, neither in `NOT_LOSSES`.
    """
    of_logs, rows = metric not in HIGHER_IS_BETTER, []
    for (method, baseline), column in gains.dropna(axis=1, how="all").items():
        values = column.dropna().to_numpy()
        *typical, p_value = signed_rank(values)
        mean = t_interval(values)
        row = {"method": method, "baseline": baseline, "metric": metric, "p_value": p_value}
        row |= {"datasets": len(values), "wins": int((values > 0).sum())}
        names = ("gain", "low", "high", "median_gain", "mean_gain", "mean_low", "mean_high")
        numbers = (*typical, np.median(values), mean.mean, mean.low, mean.high)
        for name, x in zip(names, numbers, strict=True):
            row[name] = math.nan if math.isinf(x) else 100 * as_gain(x) if of_logs else x
        rows.append(row)
    table = pd.DataFrame(rows, columns=_COLUMNS)
    itself = table["method"] == table["baseline"]
    tested = ~(itself | table["method"].isin(NOT_LOSSES) | table["baseline"].isin(NOT_LOSSES))
    table.loc[tested, "p_value"] = holm(table.loc[tested, "p_value"])
    margin, differs = _MARGIN if of_logs else _TAU_MARGIN, table["p_value"] < 1 - CONFIDENCE
    is_small = (table["low"] > -margin) & (table["high"] < margin)
    cases = [itself, differs & (table["gain"] > 0), differs, is_small]
    return table.assign(verdict=np.select(cases, ["", HELPS, HURTS, NO_EFFECT], UNDECIDED))
