"""The leaderboard's page, which ranks equally tuned losses over many real data sets."""

from __future__ import annotations

import math
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.stats import studentized_range

from adaprl.gains import CONFIDENCE, MIN_UNITS, Interval, as_gain, t_interval
from benchmarks import analysis
from benchmarks.analysis.runs import SUITES
from benchmarks.analysis.verdicts import does_it_help
from benchmarks.harness.tuning import candidates
from benchmarks.report import blocks, document, plotting
from benchmarks.report.document import Image, Page, Table, bullets, gain_text, heading, percent
from benchmarks.report.study import StudyResults
from benchmarks.studies.study import L2

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_REFERENCES = {"boosting": "Gradient boosting", "constant": "A constant"}
_REFERENCES |= {"seasonal-naive": "Seasonal naive"}
_METHOD = (
    "In each repeat, the learning rate and weight decay are tuned on L2 and frozen. Every loss "
    "then gets as many trials, over its own settings or, if it has none, over random streams, and "
    "validation MSE chooses. A gain is the geometric mean gain in test MSE over L2, "
    "with a 95% t-interval over data sets. The placebo is L2 again, so its row shows what chance "
    "does. Time is per epoch, as a multiple of L2's, from turns in one process on one data set."
)
_CAPTION = (
    "Left: each loss's gain over L2 with its interval; grey dots are the data sets, as far as the "
    "axis reaches. Right: mean ranks. Those within the bar's length of each other cannot be told "
    "apart by Nemenyi's test."
)


class Suite:
    """The leaderboard's results on one kind of data: tables, or time series."""

    def __init__(self, study: StudyResults, forecasts: bool) -> None:
        self.study, self.forecasts, self.name = study, forecasts, SUITES[forecasts]
        self.planned = [x for x in study.blocks if x.rows[0].dataset.forecasts == forecasts]
        self.results = analysis.leaderboard_results(study.table, self.name)
        standings = analysis.leaderboard(study.table, self.name)
        self.standings = standings.set_index("method", drop=False)
        self.losses = list(self.standings["mean_rank"].dropna().index)
        scored = set(self.results.loc[self.results["method"] == L2, "dataset"])
        self.ranked = [block for block in self.planned if block.rows[0].dataset.name in scored]
        self.is_complete = len(self.ranked) == len(self.planned) >= MIN_UNITS

    @cached_property
    def by_repeat(self) -> pd.DataFrame:
        return analysis.log_ratios(self.results, L2, "mse", "dataset")

    @cached_property
    def logs(self) -> pd.DataFrame:
        """log(L2's MSE / a method's), with a row per data set and a column per method."""
        return analysis.mean_per_data_set(self.by_repeat)

    def gain(self, method: str, baseline: str = L2) -> Interval:
        return t_interval((self.logs[method] - self.logs[baseline]).dropna(), of_logs=True)

    def title(self, method: str) -> str:
        if method in self.losses:
            return self.study.options.catalog.method(method).title
        return _REFERENCES.get(method, method)


@lru_cache(maxsize=1)  # three pages ask for them
def suites_of(study: StudyResults) -> tuple[Suite, Suite]:
    return Suite(study, forecasts=False), Suite(study, forecasts=True)


def leaderboard(page: Page, study: StudyResults) -> None:
    suites = [suite for suite in suites_of(study) if suite.ranked]
    page.parts += [_METHOD, blocks.FROZEN_DECAY]
    if suites:
        page.parts.append(Image(study.name, _CAPTION, partial(_figure, suites)))
    for suite in suites:
        title = f"{suite.name.capitalize()}: {len(suite.ranked)} of {len(suite.planned)} data sets"
        page.parts += [heading(title), _ranking(suite, title), _by_data_set(suite)]
        page.parts += bullets(_other_budgets(suite))
        page.data += suite.standings.to_dict("records")
    notes = blocks.failure_notes(study.failures(*study.rows))
    if study.is_generated(*{row.dataset for row in study.rows}):
        notes.append(blocks.GENERATED)
    in_order = sorted(study.blocks, key=lambda block: block.rows[0].dataset.forecasts)
    if waiting := [block.title for block in in_order if not study.is_finished(*block.rows)]:
        text = f"Left out until all their runs are stored: {', '.join(waiting)}. To run them:"
        notes.append(document.with_code(text, study.command()))
    page.parts += bullets(notes)


def _ranking(suite: Suite, title: str) -> Table:
    titles = {block.rows[0].dataset.name: block.title for block in suite.ranked}
    others = {"Gain in MAE": _gains_in_mae(suite)}
    others |= {} if suite.forecasts else {"Change in τ": _changes_in_tau(suite)}
    rows = []
    for each in suite.standings.itertuples():
        logs, gain = suite.logs[each.method], suite.gain(each.method)
        is_loss = each.method in suite.losses
        compared = [
            f"{gain_text(gain)}: {does_it_help(gain)}",
            percent(each.median_gain / 100),
            f"{each.wins} of {each.datasets}",
            f"{percent(as_gain(logs.min()))} on {titles[logs.idxmin()]}",
            *(cells.get(each.method, "") for cells in others.values()),
        ]
        rows.append(
            [
                suite.title(each.method) + ("" if is_loss else " (for reference)"),
                *([""] * len(compared) if each.method == L2 else compared),
                f"{each.mean_rank:.1f}" if is_loss else "",
                "" if math.isnan(each.relative_time) else f"{each.relative_time:.2f}×",
            ]
        )
    headers = ["Loss", "Gain in MSE", "Median", "Wins", "Worst", *others, "Mean rank", "Time"]
    return Table(title, headers, rows)


def _gains_in_mae(suite: Suite) -> dict[str, str]:
    by_repeat = analysis.log_ratios(suite.results, L2, "mae", "dataset")
    logs = analysis.mean_per_data_set(by_repeat)
    return {x: gain_text(t_interval(logs[x].dropna(), of_logs=True)) for x in suite.losses}


def _changes_in_tau(suite: Suite) -> dict[str, str]:
    scores = analysis.scores_by_method(suite.results, "test_kendall_tau", "dataset")
    by_repeat = scores.sub(scores[L2], axis=0).groupby(["dataset", "unit"]).mean()
    changes = analysis.mean_per_data_set(by_repeat)[suite.losses].mean().dropna()
    return {method: f"{change:+.4f}" for method, change in changes.items()}


def _by_data_set(suite: Suite) -> Table:
    shown, rows = [method for method in suite.standings.index if method != L2], []
    for block in suite.ranked:
        name = block.rows[0].dataset.name
        lines = {block.title: suite.logs.loc[name]}
        # A series' gain is shown at each origin, since it may belong to the months, not the loss.
        if suite.forecasts:
            origins = suite.by_repeat.loc[name].iterrows()
            lines = {f"{block.title}, origin {int(repeat) + 1}": logs for repeat, logs in origins}
        for title, logs in lines.items():
            gains = ["failed" if math.isnan(x) else percent(as_gain(x)) for x in logs[shown]]
            rows.append([title, *gains])
    return Table(f"Gain in MSE: {suite.name}", ["Data", *map(suite.title, shown)], rows)


def _other_budgets(suite: Suite) -> list[str]:
    study, rows, counts = suite.study, suite.ranked[0].rows, {}
    for row in rows:
        stages = study.options.catalog.method(row.method).stages(study.protocol(row))[1:]
        counts[study.title(row)] = sum(n for x in stages if (n := len(candidates(x.grid))) > 1)
    usual = len(study.protocol(rows[0]).streams)
    return [f"{name} had {n} trials, not {usual}." for name, n in counts.items() if n != usual]


def critical_difference(methods: int, data_sets: int) -> float:
    """Return how far apart two mean ranks must be to differ, by Nemenyi's test."""
    spread = studentized_range.ppf(CONFIDENCE, methods, np.inf) / math.sqrt(2)
    return float(spread * math.sqrt(methods * (methods + 1) / (6 * data_sets)))


def _figure(suites: list[Suite]) -> Figure:
    heights = [len(suite.losses) + 2 for suite in suites]
    figure = plotting.new_figure(9, 0.27 * sum(heights) + 0.6 * len(suites))
    shape: dict[str, Any] = {"squeeze": False, "height_ratios": heights, "width_ratios": (3, 2)}
    for (left, right), suite in zip(figure.subplots(len(suites), 2, **shape), suites, strict=True):
        title = f"{suite.name.capitalize()}: {len(suite.ranked)} of {len(suite.planned)}"
        left.set_title(title, loc="left")
        _draw_gains(left, suite)
        _draw_ranks(right, suite)
        for axis in (left, right):
            plotting.tidy(axis)
            axis.set_yticks(range(len(suite.losses)), [*map(suite.title, suite.losses)], fontsize=9)
            axis.set_ylim(len(suite.losses) - 0.4, -1.4)
        right.tick_params(labelleft=False)
    return figure


def _draw_gains(axis: Axes, suite: Suite) -> None:
    axis.axvline(0, color=plotting.INK, linewidth=0.8)
    for position, method in enumerate(suite.losses):
        plotting.draw_gain(axis, position, suite.gain(method), method, suite.title(method))
    # One bad data set must not squeeze the intervals into a line.
    axis.set_xlim(axis.get_xlim())
    for position, method in enumerate(suite.losses):
        gains = 100 * suite.logs[method].dropna().map(as_gain)
        axis.scatter(gains, [position] * len(gains), s=6, color=plotting.GREY, zorder=1)
    axis.set_xlabel("Gain over L2 in MSE (%); right is better")


def _draw_ranks(axis: Axes, suite: Suite) -> None:
    ranks = suite.standings["mean_rank"].dropna()
    axis.scatter(ranks, range(len(ranks)), color=list(map(plotting.colour, suite.losses)))
    reach = ranks.min() + critical_difference(len(ranks), len(suite.ranked))
    axis.plot([ranks.min(), reach], [-0.9] * 2, color=plotting.INK, marker="|")
    axis.set_xlabel("Mean rank, and the critical difference")
