"""Forest plots: gains with their intervals, and the paper's gains beside them."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.report import blocks, plotting
from benchmarks.report.evidence import Evidence
from benchmarks.report.wording import METRICS
from benchmarks.stats.seeds import Interval
from benchmarks.studies.study import L2, Block


class Mark(NamedTuple):
    place: str
    metric: str
    method: str
    title: str
    gain: Interval
    paper_gain: float | None


def all_methods(evidence: Evidence, shown: list[Block]) -> Figure:
    marks = [
        Mark(
            block.title,
            metric,
            row.method,
            blocks.title(evidence, row),
            gain,
            evidence.paper_gain(block, row, block.row(L2), metric),
        )
        for block in shown
        for row in block.rows[1:]
        for metric in blocks.metrics(evidence, block)[:2]
        if (gain := evidence.gain(row, block.row(L2), metric))
    ]
    return forest(marks, row_height=0.6)


def forest(marks: Sequence[Mark], row_height: float = 0.42) -> Figure:
    """MSE beside MAE. R² is near zero, so its relative gains are large and get their own scale."""
    layout: list[Any] = [
        row
        for row in (["mse", "mae"], ["weighted_r2", "."])
        if any(mark.metric == row[0] for mark in marks)
    ] or [["mse", "mae"]]
    places = [list(dict.fromkeys(m.place for m in marks if m.metric == row[0])) for row in layout]
    heights = [len(names) + 0.4 for names in places]
    height = row_height * sum(heights) + 0.6 * len(layout) + 0.6
    figure = Figure(figsize=(10, height), layout="constrained")
    axes = figure.subplot_mosaic(layout, height_ratios=heights)
    for row, names in zip(layout, places, strict=True):
        for metric in (metric for metric in row if metric in axes):
            _draw(axes[metric], [mark for mark in marks if mark.metric == metric], names)
            axes[metric].set_xlabel(f"Gain over L2 in {METRICS[metric]} (%); right is better")
            axes[metric].tick_params(labelleft=metric == row[0])
    plotting.legend(figure, columns=3)
    return figure


def _draw(axis: Axes, marks: Sequence[Mark], places: list[str]) -> None:
    plotting.tidy(axis)
    axis.axvline(0, color=plotting.INK, linewidth=0.8)
    methods = list(dict.fromkeys(mark.method for mark in marks))
    for mark in marks:
        shift = (methods.index(mark.method) - (len(methods) - 1) / 2) * 0.7 / len(methods)
        position = places.index(mark.place) + shift
        plotting.draw_gain(axis, position, mark.gain, mark.method, mark.title)
        if mark.paper_gain is not None:
            axis.plot(100 * mark.paper_gain, position, "x", color=plotting.INK, label="The paper")
    axis.set_yticks(range(len(places)), [textwrap.fill(name, 34) for name in places], fontsize=9)
    axis.set_ylim(len(places) - 0.4, -0.6)
