"""Figures of scores against a level: α, sparsity, noise, corruption and the share of data."""

from statistics import fmean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaprl.gains import LEAST_UNITS
from benchmarks.core.protocol import ONE_SPLIT
from benchmarks.report import plotting
from benchmarks.report.evidence import Evidence
from benchmarks.stats.verdicts import MARGIN
from benchmarks.studies.study import ADAPRL, Block, Row


def scores_and_gains(evidence: Evidence, shown: list[Block]) -> Figure:
    """The curves lie too close to compare by eye, so their paired difference is drawn too."""
    titles = [title for block in shown for title in (block.title, "Paired gain")]
    figure, axes = plotting.panels(titles)
    for left, right, block in zip(axes[::2], axes[1::2], shown, strict=True):
        _draw_scores(left, evidence, block)
        _draw_gains(right, evidence, block)
    plotting.legend(figure)
    return figure


def seeds_by_method(evidence: Evidence, shown: list[Block]) -> Figure:
    """Each seed as a line across the methods, since the runs are paired."""
    block = shown[0]
    figure, axes = plotting.panels([block.title] * 2)
    for axis, metric in zip(axes, ("mse", "mae"), strict=True):
        values = [evidence.values(row, metric) for row in block.rows]
        values = [{s: 100 * (x[s] / y - 1) for s, y in values[0].items() if s in x} for x in values]
        for seed in values[0]:
            line = [by_seed.get(seed, float("nan")) for by_seed in values]
            axis.plot(line, color="#BBBBBB", linewidth=1, zorder=1)
        for position, (row, by_seed) in enumerate(zip(block.rows, values, strict=True)):
            points = list(by_seed.values())
            axis.scatter([position] * len(points), points, color=plotting.colour(row.method))
        names = [evidence.title(row) for row in block.rows]
        axis.set_xticks(range(len(names)), names)
        axis.set(ylabel=f"Test {metric.upper()} against L2's (%)", xlim=(-0.4, len(names) - 0.6))
    return figure


def paired_means(levels: list[dict[int, float]]) -> list[float]:
    """Over the seeds that every level has, if any: a missing seed would look like an effect."""
    shared = set().union(*levels).intersection(*levels)
    return [fmean(level[seed] for seed in shared or level) for level in levels]


def _draw_scores(axis: Axes, evidence: Evidence, block: Block) -> None:
    rows = [row for row in block.rows if evidence.values(row, "mse")]
    # Paired across methods as well, or the gap between two lines would not be a gain.
    means = paired_means([evidence.values(row, "mse") for row in rows])
    for method in dict.fromkeys(row.method for row in rows):
        own = [i for i, row in enumerate(rows) if row.method == method]
        _draw_method(axis, evidence, [rows[i] for i in own], [means[i] for i in own])
    _label_levels(axis, block)
    axis.set_ylabel("Test MSE")
    axis.ticklabel_format(axis="y", useOffset=False)


def _draw_method(axis: Axes, evidence: Evidence, rows: list[Row], means: list[float]) -> None:
    shade, label = plotting.colour(rows[0].method), evidence.title(rows[0])
    values = [list(evidence.values(row, "mse").values()) for row in rows]
    # Scores on different splits lie far apart, and would flatten the curves.
    spread = rows[0].dataset.splitting == ONE_SPLIT
    style = _style(shade, label, min(map(len, values)))
    if rows[0].level is None:
        axis.axhline(means[0], markersize=0, **style)
        if spread:
            axis.axhspan(min(values[0]), max(values[0]), color=shade, alpha=0.12, linewidth=0)
        return
    levels, width = [row.level or 0.0 for row in rows], plotting.line_width(rows[0].method)
    axis.plot(levels, means, lw=width, markersize=3 + width, **style)
    for level, seeds in zip(levels, values, strict=True) if spread else ():
        axis.scatter([level] * len(seeds), seeds, s=10, color=shade, alpha=0.45, linewidths=0)


def _style(shade: str, label: str, seeds: int) -> dict[str, Any]:
    if seeds >= LEAST_UNITS:
        return {"color": shade, "marker": "o", "label": label}
    few = {"linestyle": ":", "markerfacecolor": "white", "label": f"{label}, under three seeds"}
    return {"color": shade, "marker": "o", **few}


def _draw_gains(axis: Axes, evidence: Evidence, block: Block) -> None:
    axis.axhline(0, color=plotting.INK, linewidth=0.8)
    axis.axhspan(-100 * MARGIN, 100 * MARGIN, color=plotting.MARGIN_SHADE, linewidth=0, zorder=0)
    for ours, baseline in (pair for pair in block.gains if pair[0].method == ADAPRL):
        if gain := evidence.gain(ours, baseline, "mse"):
            style = _style(plotting.colour(ADAPRL), "_hidden", gain.units)
            half = 100 * (gain.high - gain.mean) if gain.units >= LEAST_UNITS else None
            axis.errorbar(ours.level or 0.0, 100 * gain.mean, half, capsize=3, **style)
    _label_levels(axis, block)
    over = "all pairs" if block.rows[0].method == ADAPRL else "L2"
    axis.set_ylabel(f"Gain in MSE over {over} (%)")


def _label_levels(axis: Axes, block: Block) -> None:
    levels = sorted({row.level for row in block.rows if row.level is not None})
    if block.level_name == "α" and levels[0] > 0:
        axis.set_xscale("log")
        axis.minorticks_off()
    axis.set_xticks(levels, [f"{level:g}" for level in levels])
    axis.set_xlabel(block.level_name)
