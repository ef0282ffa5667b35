"""Losses ranked on a set of problems, as the pages that rank them show it: tables and a figure."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import pandas as pd

from adaprl.gains import HELPS, Interval, as_gain
from adaprl.metrics import HIGHER_IS_BETTER
from benchmarks.analysis import ranking, verdicts
from benchmarks.analysis.pairing import (
    gain_interval,
    in_percent,
    on_shared_cells,
    scored_results,
    scores_by_method,
)
from benchmarks.analysis.ranking import NOT_LOSSES, Pair
from benchmarks.core.dataset import SUITES
from benchmarks.harness.planning import Cell
from benchmarks.report import plotting
from benchmarks.report.document import METRICS, counted, listing, signed
from benchmarks.report.study import StudyResults
from benchmarks.studies.leaderboard import REFERENCES
from benchmarks.studies.study import L2

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CAPTION = (
    "Each loss's gain over L2, with its 95% interval; right is better. Grey dots are single data "
    "sets, and all are shown: an axis with uneven ticks is logarithmic beyond ±2%."
)
FEWEST_DATA_SETS = 6  # with fewer, Wilcoxon's test can reject nothing
_LINEAR_WITHIN, _MOST_NAMED = 2, 2


class Ranking(ABC):
    """The losses' results on the problems where they can be compared."""

    name: str
    metrics: Sequence[str] = ("mse", "mae")

    def __init__(self, study: StudyResults, results: pd.DataFrame) -> None:
        self.study, self.results = study, results
        self.standings = cache(self._standings)

    @property
    @abstractmethod
    def heading(self) -> str:
        """Names the problems, and says how many are in."""

    @abstractmethod
    def judge(self, pairs: Sequence[Pair], metric: str) -> pd.DataFrame:
        """Return a row per pair, with its `gain`, `low`, `high`, `p_value` and `verdict`."""

    @abstractmethod
    def on(self, datasets: Sequence[str]) -> Ranking:
        """Return the ranking on these data sets alone."""

    def _standings(self, metric: str) -> pd.DataFrame:
        table = self.judge([(x, L2) for x in self.results["method"].unique()], metric)
        table = table.sort_values("gain", ascending=False, kind="stable")
        return table.set_index("method", drop=False)

    @cached_property
    def datasets(self) -> list[str]:
        return list(self.results.loc[self.results["method"] == L2, "dataset"].unique())

    @property
    def losses(self) -> list[str]:
        """The losses by their gain in MSE, best first."""
        return [method for method in self.standings("mse").index if method not in NOT_LOSSES]

    def helping(self, metric: str) -> pd.DataFrame:
        """Return the standings of the losses that are shown to beat L2, best first."""
        table = self.standings(metric).drop(list(NOT_LOSSES), errors="ignore")
        return table[table["verdict"] == HELPS]

    def title(self, method: str) -> str:
        return REFERENCES.get(method) or self.study.options.catalog.method(method).title

    def named(self, judged: pd.DataFrame) -> str:
        """Name the first few of these methods, with their gains."""
        names = [f"{self.title(x.method)} ({x.gain:+.1f}%)" for x in judged.itertuples()]
        more = [f"{len(names) - _MOST_NAMED} more"] if names[_MOST_NAMED:] else []
        return listing(names[:_MOST_NAMED] + more)

    def cells(self, method: str) -> list[Cell]:
        """Return the method's cells that have results here."""
        own = self.results[self.results["method"] == method]
        ids, found = (
            set(own["id"]),
            (x for row in self.study.rows if row.method == method for x in row.cells),
        )
        return [
            x
            for x in dict.fromkeys(found)
            if any(y["id"] in ids for y in self.study.runs_of(x).results)
        ]

    def by_data_set(self, pairs: Sequence[Pair], metric: str) -> pd.DataFrame:
        return ranking.per_data_set(ranking.differences(self.results, pairs, metric))


class Suite(Ranking):
    """The leaderboard's tables, or its sets of series. The unit is the data set."""

    def __init__(self, study: StudyResults, name: str, runs: pd.DataFrame | None = None) -> None:
        self.name, self.runs = name, study.table if runs is None else runs
        super().__init__(study, ranking.leaderboard_results(self.runs, name))
        self.metrics = ranking.METRICS[name]
        self.planned = {
            x.name: x
            for block in study.blocks
            for x in block.datasets
            if SUITES[x.forecasts] == name
        }
        ended = study.table[study.table["complete"] & (study.table["method"] == L2)]
        self.ended = [x for x in ended["dataset"].unique() if x in self.planned]
        self.void = [x for x in ended.loc[ended["void"], "dataset"].unique() if x in self.planned]
        self.is_complete = len(self.ended) == len(self.planned)

    @property
    def heading(self) -> str:
        so_far = f" so far (of {len(self.planned)})" if not self.is_complete else ""
        count = len(self.datasets)
        things = (
            counted(count, "tables")
            if self.name == "tables"
            else f"{counted(count, 'sets')} of series"
        )
        return things + so_far

    def judge(self, pairs: Sequence[Pair], metric: str) -> pd.DataFrame:
        return ranking.judge(self.by_data_set(pairs, metric), metric)

    def on(self, datasets: Sequence[str]) -> Suite:
        return Suite(self.study, self.name, self.runs[self.runs["dataset"].isin(datasets)])

    def _standings(self, metric: str) -> pd.DataFrame:
        return ranking.leaderboard(self.runs, self.name, L2, metric).set_index("method", drop=False)


class Backbone(Ranking):
    """One backbone of `forecast-losses`. The unit is the seed, whose errors are first averaged."""

    def __init__(self, study: StudyResults, results: pd.DataFrame) -> None:
        super().__init__(study, results)
        self.name = study.options.catalog.backbones[results["backbone"].iloc[0]].title
        self.gain = cache(self._gain)

    @property
    def heading(self) -> str:
        datasets = list(map(self.study.options.catalog.trained, self.datasets))
        return f"{self.study.name_of(datasets)} with {self.name}"

    def judge(self, pairs: Sequence[Pair], metric: str, part: str = "test") -> pd.DataFrame:
        rows = []
        for method, baseline in pairs:
            if gain := self.gain(method, baseline, metric, part):
                verdict = "" if method == baseline else verdicts.does_it_help(gain)
                rows.append([method, baseline, metric, *in_percent(gain), gain.p_value, verdict])
        columns = ["method", "baseline", "metric", "gain", "low", "high", "p_value", "verdict"]
        table = pd.DataFrame(rows, columns=columns)
        tested = table["verdict"] != ""
        table.loc[tested, "p_value"] = verdicts.holm(table.loc[tested, "p_value"])
        return table

    def by_data_set(self, pairs: Sequence[Pair], metric: str) -> pd.DataFrame:
        logs = [ranking.differences(self._shared(*pair), [pair], metric) for pair in pairs]
        return pd.concat(logs, axis=1).groupby("dataset").mean()

    def title(self, method: str) -> str:
        horizons = self.results.groupby("method")["horizon"].unique()
        own = sorted(horizons.get(method, horizons[L2]))
        some = (
            f" (horizons {listing(f'{x:g}' for x in own)})" if len(own) < len(horizons[L2]) else ""
        )
        return super().title(method) + some

    def _gain(self, method: str, baseline: str, metric: str, part: str) -> Interval | None:
        if (both := self._shared(method, baseline)).empty:
            return None
        scores = scores_by_method(both, f"{part}_{metric}", "study")
        return gain_interval(scores[method], scores[baseline], metric)

    def _shared(self, method: str, baseline: str) -> pd.DataFrame:
        methods = self.results["method"]
        return on_shared_cells(self.results[methods == method], self.results[methods == baseline])

    def on(self, datasets: Sequence[str]) -> Backbone:
        return Backbone(self.study, self.results[self.results["dataset"].isin(datasets)])


@lru_cache(maxsize=1)  # several pages ask for them
def suites_of(study: StudyResults) -> dict[str, Suite]:
    """Return the leaderboard's suites by name, with results or without."""
    return {name: Suite(study, name) for name in SUITES.values()}


def suites_with_verdicts(study: StudyResults) -> list[Suite]:
    return [x for x in suites_of(study).values() if len(x.datasets) >= FEWEST_DATA_SETS]


@lru_cache(maxsize=2)
def rankings_of(study: StudyResults) -> list[Any]:
    """Return those of the leaderboard's suites, or of the study's backbones, that have results."""
    if study.name == "leaderboard":
        return [suite for suite in suites_of(study).values() if suite.datasets]
    results = scored_results(study.table[study.table["complete"]])
    found = (Backbone(study, own) for _, own in results.groupby("backbone", sort=False))
    return [each for each in found if each.datasets]


def gain_cells(row: Any, name: str = "Gain") -> dict[str, str]:
    """Return a row of `Ranking.judge` by its columns' headers."""
    digits, unit = (4, "") if row.metric in HIGHER_IS_BETTER else (2, " (%)")
    gain, low, high = (signed(x, digits) for x in (row.gain, row.low, row.high))
    p_value = "<0.001" if row.p_value < 0.001 else f"{row.p_value:.3f}"
    cells = {name + unit: gain, "Low": low, "High": high, "p": p_value, "Verdict": row.verdict}
    return cells if row.verdict else dict.fromkeys(cells, "")


def metric_cells(row: Any) -> dict[str, str]:
    """Return `gain_cells` for a table whose rows differ in their metric, and so in their unit."""
    unit = "" if row.metric in HIGHER_IS_BETTER else " (%)"
    cells = {name.removesuffix(" (%)"): text for name, text in gain_cells(row).items()}
    return {"Metric": METRICS[row.metric] + unit} | cells


def figure(rankings: Sequence[Ranking], highlighted: str = "") -> Figure:
    """Draw each ranking's gains in MSE and in MAE."""
    shown = [
        [x for x in each.standings("mse").index if x not in (L2, *REFERENCES)] for each in rankings
    ]
    heights = [len(methods) + 1 for methods in shown]
    drawn = plotting.new_figure(9.5, 0.25 * sum(heights) + 0.9 * len(rankings))
    rows = drawn.subplots(len(rankings), 2, squeeze=False, sharey="row", height_ratios=heights)
    for axes, each, methods in zip(rows, rankings, shown, strict=True):
        axes[0].set_title(each.heading, loc="left", fontsize=11)
        axes[0].set_yticks(range(len(methods)), list(map(each.title, methods)), fontsize=9)
        axes[0].set_ylim(len(methods) - 0.4, -0.6)
        for label, method in zip(axes[0].get_yticklabels(), methods, strict=True):
            label.set_fontweight("bold" if method == highlighted else "normal")
        for axis, metric in zip(axes, ("mse", "mae"), strict=True):
            _draw_gains(axis, each, methods, metric, highlighted)
    return drawn


def _draw_gains(
    axis: Axes, each: Ranking, methods: list[str], metric: str, highlighted: str
) -> None:
    logs = each.by_data_set([(method, L2) for method in methods], metric)
    gains = each.standings(metric).reindex(methods)
    for position, (method, row) in enumerate(gains.iterrows()):
        points = 100 * logs[method, L2].dropna().map(as_gain)
        shade = plotting.HIGHLIGHT if method == highlighted else plotting.INK
        below = position + 0.27  # or the interval would hide them
        axis.scatter(points, [below] * len(points), s=9, color=plotting.GREY, linewidths=0)
        axis.plot([row["low"], row["high"]], [position] * 2, color=shade, linewidth=1.8)
        axis.plot(row["gain"], position, "o", color=shade, markersize=5)
    plotting.tidy(axis)
    axis.axvline(0, color=plotting.INK, linewidth=0.8)
    spread_out(axis, "x", gains[["gain", "low", "high"]].astype(float))
    axis.set_xlabel(f"Gain over L2 in {METRICS[metric]} (%)")


def spread_out(axis: Axes, side: str, typical: pd.DataFrame) -> None:
    """Compress an axis's ends, if single data sets would squeeze the `typical` gains together."""
    from matplotlib.ticker import SymmetricalLogLocator

    own = getattr(axis, f"{side}axis")
    reach = max(map(abs, own.get_data_interval()))
    if 4 * max(_LINEAR_WITHIN, typical.abs().max(axis=1).median()) < reach < math.inf:
        getattr(axis, f"set_{side}scale")("symlog", linthresh=_LINEAR_WITHIN)
        subs = (1,) if reach > 45 else (1, 3)  # closer ticks' labels would overlap
        own.set_major_locator(SymmetricalLogLocator(linthresh=1, base=10, subs=subs))
        own.set_major_formatter("{x:g}")
        axis.autoscale(axis=side)  # type: ignore[arg-type]
