"""The leaderboard's figure, and the mechanism's."""

from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.report import plotting, ratios
from benchmarks.report.evidence import Evidence
from benchmarks.report.noise_effects import noise_of
from benchmarks.report.ranking import Standing, Suite, critical_difference
from benchmarks.studies.study import L2, Block

_MARKERS = "osD^"


def leaderboard(suites: list[Suite]) -> Figure:
    losses = [suite.losses for suite in suites]
    heights = [len(each) + 2 for each in losses]
    figure = Figure(figsize=(9, 0.27 * sum(heights) + 0.6 * len(suites)), layout="constrained")
    axes = figure.subplots(
        len(suites), 2, squeeze=False, height_ratios=heights, width_ratios=(3, 2)
    )
    for (left, right), suite, standings in zip(axes, suites, losses, strict=True):
        left.set_title(
            f"{suite.name.capitalize()}: {len(suite.blocks)} of {len(suite.planned)}", loc="left"
        )
        _draw_gains(left, standings)
        _draw_ranks(right, standings, len(suite.blocks))
        for axis in (left, right):
            plotting.tidy(axis)
            axis.set_yticks(range(len(standings)), [each.title for each in standings], fontsize=9)
            axis.set_ylim(len(standings) - 0.4, -1.4)
        right.tick_params(labelleft=False)
    return figure


def _draw_gains(axis: Axes, standings: list[Standing]) -> None:
    axis.axvline(0, color=plotting.INK, linewidth=0.8)
    for position, each in enumerate(standings):
        plotting.draw_gain(axis, position, each.gain, each.method, each.title)
    # One bad data set must not squeeze the intervals into a line.
    axis.set_xlim(axis.get_xlim())
    for position, each in enumerate(standings):
        gains = [100 * ratios.as_gain(log) for log in each.by_data_set.values()]
        axis.scatter(gains, [position] * len(gains), s=6, color="#BBBBBB", zorder=1)
    axis.set_xlabel("Gain over L2 in MSE (%); right is better")


def _draw_ranks(axis: Axes, standings: list[Standing], data_sets: int) -> None:
    ranks = [each.mean_rank or 0.0 for each in standings]
    axis.scatter(ranks, range(len(ranks)), color=[plotting.colour(x.method) for x in standings])
    reach = min(ranks) + critical_difference(len(ranks), data_sets)
    axis.plot([min(ranks), reach], [-0.9] * 2, color=plotting.INK, marker="|")
    axis.set_xlabel("Mean rank, and the critical difference")


def mechanism(evidence: Evidence, shown: list[Block]) -> Figure:
    kinds = list(dict.fromkeys(map(noise_of, shown)))
    figure, axes = plotting.panels([f"Noise: {kind}" for kind in kinds], size=(5.0, 3.0))
    for axis, kind in zip(axes, kinds, strict=True):
        own = [block for block in shown if noise_of(block) == kind]
        for number, block in enumerate(own):
            logs = [ratios.against(evidence, row, block.row(L2)) for row in block.rows[1:]]
            errors = [np.exp(fmean(each)) if each else np.nan for each in logs]
            places = np.arange(len(errors)) + 0.15 * (number - (len(own) - 1) / 2)
            label = block.title.partition(", ")[2]
            axis.plot(errors, places, _MARKERS[number % len(_MARKERS)], markersize=4, label=label)
        axis.axvline(1, color=plotting.INK, linewidth=0.8)
        axis.set_yticks(range(len(errors)), list(map(evidence.title, own[0].rows[1:])), fontsize=9)
        axis.invert_yaxis()
        axis.set_xlabel("Error over L2's")
    plotting.legend(figure, columns=4)
    return figure
