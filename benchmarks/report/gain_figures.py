"""Forest plots: gains with their intervals, and the paper's gains beside them."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.report import blocks, plotting
from benchmarks.report.evidence import Evidence
from benchmarks.report.judging import PROVISIONAL, Judged, judge
from benchmarks.report.wording import METRICS
from benchmarks.stats.verdicts import MARGIN
from benchmarks.studies.study import L2, Block


class Mark(NamedTuple):
    place: str
    metric: str
    method: str
    title: str
    judged: Judged
    word: str = ""  # written beside it


def all_methods(evidence: Evidence, shown: list[Block]) -> Figure:
    marks = [
        Mark(block.title, metric, row.method, evidence.title(row), judged)
        for block in shown
        for row in block.rows[1:]
        for metric in blocks.metrics(evidence, block)[:2]
        if (judged := judge(evidence, block, row, block.row(L2), metric)) and not judged.void
    ]
    return forest(marks, row_height=0.6)


def forest(marks: Sequence[Mark], row_height: float = 0.36) -> Figure:
    """MSE beside MAE. R² is near zero, so its relative gains are large and get their own scale."""
    present = {mark.metric for mark in marks}
    rows = [["mse", "mae"], ["weighted_r2", "."]]
    columns = 2 if "mae" in present else 1
    layout: list[Any] = [row[:columns] for row in rows if row[0] in present] or [["mse"]]
    places = [list(dict.fromkeys(m.place for m in marks if m.metric == row[0])) for row in layout]
    heights = [len(names) + 0.4 for names in places]
    height = row_height * sum(heights) + 0.6 * len(layout) + 0.6
    figure = Figure(figsize=(6 + 2 * columns, height), layout="constrained")
    axes = figure.subplot_mosaic(layout, height_ratios=heights)
    for row, names in zip(layout, places, strict=True):
        for metric in (metric for metric in row if metric in axes):
            _draw(axes[metric], [mark for mark in marks if mark.metric == metric], names)
            axes[metric].set_xlabel(f"Gain over L2 in {METRICS[metric]} (%); right is better")
            axes[metric].tick_params(labelleft=metric == row[0])
    plotting.legend(figure, columns=4)
    return figure


def _draw(axis: Axes, marks: Sequence[Mark], places: list[str]) -> None:
    plotting.tidy(axis)
    axis.axvline(0, color=plotting.INK, linewidth=0.8)
    axis.axvspan(-100 * MARGIN, 100 * MARGIN, color=plotting.MARGIN_SHADE, linewidth=0, zorder=0)
    methods = list(dict.fromkeys(mark.method for mark in marks))
    for mark in marks:
        shift = (methods.index(mark.method) - (len(methods) - 1) / 2) * 0.7 / len(methods)
        position, judged = places.index(mark.place) + shift, mark.judged
        plotting.draw_gain(axis, position, judged.gain, mark.method, mark.title)
        if judged.paper_gain is not None:
            axis.plot(100 * judged.paper_gain, position, "x", color=plotting.INK, label="The paper")
        if judged.on_validation:
            style: dict[str, Any] = {"color": "#777777", "markersize": 5, "fillstyle": "none"}
            axis.plot(
                100 * judged.on_validation.mean, position, "D", label="Validation months", **style
            )
        if mark.word:
            remarks = ["slight"] * judged.is_slight + [PROVISIONAL] * judged.provisional
            word = ", ".join([mark.word, *remarks])
            axis.text(
                1.02, position, word, transform=axis.get_yaxis_transform(), va="center", size=9
            )
    axis.set_yticks(range(len(places)), [textwrap.fill(name, 32) for name in places], fontsize=9)
    axis.set_ylim(len(places) - 0.4, -0.6)
