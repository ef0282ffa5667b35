"""Figures 8 to 11: forecasts, and σ against the error."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.report import blocks, plotting, wording
from benchmarks.report.document import Table
from benchmarks.report.evidence import Evidence
from benchmarks.studies.study import ADAPRL, Block, Row

CORRELATION = "rank_correlation"
CALIBRATION = {
    "within_1_sigma": "Labels within ±1σ",
    "within_2_sigma": "Within ±2σ",
    CORRELATION: "Rank correlation of σ with the error",
}
NORMAL_COVERAGE = ("0.683", "0.954")


def forecasts(evidence: Evidence, shown: list[Block]) -> Figure:
    figure, axes = plotting.panels([block.title for block in shown], size=(6.0, 3.2))
    for axis, block in zip(axes, shown, strict=True):
        for row in (row for row in block.rows if evidence.runs(row)):
            lines = _stack(evidence, row, "example", "forecast")
            steps, shade = np.arange(lines.shape[1]), plotting.colour(row.method)
            _draw_truth(axis, evidence, row)
            width, label = plotting.line_width(row.method) * 0.7, evidence.title(row)
            axis.plot(lines.mean(axis=0), color=shade, linewidth=width, label=label)
            axis.fill_between(steps, lines.min(0), lines.max(0), color=shade, alpha=0.25, lw=0)
    plotting.legend(figure)
    return figure


def band(evidence: Evidence, shown: list[Block]) -> Figure:
    figure, (axis,) = plotting.panels([shown[0].title], size=(10.0, 3.8))
    row, shade = shown[0].rows[0], plotting.colour(ADAPRL)
    lines, sigmas = (_stack(evidence, row, "example", name) for name in ("forecast", "sigma"))
    mean, sigma = lines.mean(axis=0), sigmas.mean(axis=0)
    _draw_truth(axis, evidence, row)
    axis.fill_between(
        np.arange(len(mean)), mean - sigma, mean + sigma, color=shade, alpha=0.2, lw=0, label="±σ"
    )
    for line in lines:
        axis.plot(line, color=shade, linewidth=0.9, label="L2 + AdaPRL, one line per seed")
    plotting.legend(figure)
    return figure


def error_by_sigma(evidence: Evidence, shown: list[Block]) -> Figure:
    figure, axes = plotting.panels([block.title for block in shown], size=(7.0, 3.8))
    shade = plotting.colour(ADAPRL)
    for axis, block in zip(axes, shown, strict=True):
        sigmas = _stack(evidence, block.rows[0], "uncertainty", "sigma_by_bin").mean(axis=0)
        quantiles = _stack(evidence, block.rows[0], "uncertainty", "error_by_bin")
        names = ("whislo", "q1", "med", "q3", "whishi")
        axis.bxp(
            [dict(zip(names, box, strict=True)) for box in quantiles.mean(axis=0)],
            showfliers=False,
            patch_artist=True,
            boxprops={"facecolor": shade + "44", "edgecolor": shade},
            medianprops={"color": shade},
        )
        positions = np.arange(1, len(sigmas) + 1)
        for seed in quantiles:
            axis.scatter(positions, seed[:, 2], s=8, color=plotting.INK, zorder=3)
        axis.set_xticks(positions, [f"{sigma:.2f}" for sigma in sigmas])
        axis.set(xlabel="Mean predicted σ in each tenth of the test set", ylabel="Absolute error")
    return figure


def calibration_table(evidence: Evidence, block: Block) -> Table:
    row = Row(block.rows[0].cells, source=("uncertainty",))
    cells = []
    for key in CALIBRATION:
        values = evidence.values(row, key).values()
        cells.append(wording.mean_and_spread(values) if values else "undefined")
    headers = ["", *CALIBRATION.values()]
    ideal = ["A well-calibrated Gaussian", *NORMAL_COVERAGE, ""]
    return Table(f"σ: {blocks.caption(evidence, block)}", headers, [["Ours", *cells], ideal])


def bins_table(evidence: Evidence, block: Block) -> Table:
    sigmas = _stack(evidence, block.rows[0], "uncertainty", "sigma_by_bin").mean(axis=0)
    boxes = _stack(evidence, block.rows[0], "uncertainty", "error_by_bin").mean(axis=0)
    rows = [[f"{x:.3f}" for x in (sigma, *box)] for sigma, box in zip(sigmas, boxes, strict=True)]
    headers = ["Mean σ", "Error: 5%", "25%", "Median", "75%", "95%"]
    return Table(f"Error by σ: {blocks.caption(evidence, block)}", headers, rows)


def _stack(evidence: Evidence, row: Row, part: str, name: str) -> np.ndarray:
    """One entry per seed."""
    return np.array([records[0][part][name] for records in evidence.runs(row).values()])


def _draw_truth(axis: Axes, evidence: Evidence, row: Row) -> None:
    history, actual = (_stack(evidence, row, "example", name)[0] for name in ("history", "actual"))
    steps = np.arange(-len(history), len(actual))
    axis.plot(steps, [*history, *actual], color=plotting.INK, linewidth=0.8, label="Actual")
    axis.axvline(0, color="#999999", linewidth=0.8)
    axis.set(xlabel="Steps from the start of the forecast", ylabel="Standardised value")
