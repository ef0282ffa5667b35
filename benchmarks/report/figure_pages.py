"""The pages of Figures 1 to 11 and of the demo: each picture, its caption and its numbers."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from adaprl.gains import HELPS, HURTS, MARGIN, MIN_UNITS, NO_EFFECT, UNDECIDED
from benchmarks.analysis.pairing import shared_means
from benchmarks.core.protocol import ONE_SPLIT
from benchmarks.report import blocks, plotting, table_pages
from benchmarks.report.claims import CLAIMS, Claim
from benchmarks.report.document import (
    METRICS,
    Image,
    Markdown,
    Page,
    Table,
    counted,
    listing,
    mean_and_std,
    signed,
)
from benchmarks.report.study import Finding, StudyResults, verdict_sentence
from benchmarks.studies.study import ADAPRL, L2, Block, Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CALIBRATION = {
    "within_1_sigma": "Labels within ±1σ",
    "within_2_sigma": "Within ±2σ",
    "rank_correlation": "Rank correlation of σ with the error",
}
NORMAL_COVERAGE = ("0.683", "0.954")


@dataclass(frozen=True)
class FigurePage:
    draw: Callable[[StudyResults, list[Block]], Figure]
    caption: str
    conclusion: Callable[[StudyResults], Sequence[str]]
    tables: tuple[blocks.BlockTable, ...] = (blocks.gains, blocks.scores)

    def __call__(self, page: Page, study: StudyResults) -> None:
        # A sweep's first level comes with other studies, and one point is no curve.
        shown = [
            block
            for block in study.blocks
            if len({row.level for row in block.rows if study.runs(row)}) > bool(block.level_name)
        ]
        page.conclude(*self.conclusion(study))
        if shown:
            page.parts.append(Image(study.name, self.caption, partial(self.draw, study, shown)))
        for claim in (claim for claim in CLAIMS.values() if study.name in claim.studies):
            if found := [each for each in claim.find(study) if each.is_main]:
                page.parts += [claim.statistic, claim_table(claim, found)]
        if self.tables:
            blocks.add_blocks(page, study, *self.tables)
        else:
            page.parts.append(Markdown("[Table 1](table1.md) has the numbers."))
            blocks.add_data(page, study, study.blocks)


def claim_table(claim: Claim, found: Sequence[Finding], marked: Sequence[Finding] = ()) -> Table:
    """Return a claim's findings, with a tick after the verdicts of the `marked` ones."""
    rows = []
    for each in found:
        cells = each.cells(claim.measure)
        cells["Verdict"] += " ✓" if each in marked else ""
        units = counted(each.gain.units, each.unit_name)
        rows.append({"Data": each.place, "Scope": each.scope, "Repeats": units} | cells)
    return Table.of(claim.text, rows)


def _on_claim(name: str, subject: str, measured: str) -> Callable[[StudyResults], list[str]]:
    """Return a function that gives a claim's verdicts, and then the numbers in `measured`."""

    def conclusion(study: StudyResults) -> list[str]:
        found = [each for each in CLAIMS[name].find(study) if each.is_main]
        values = listing(f"{signed(100 * x.gain.mean)}{x.unit} on {x.where()}" for x in found)
        return [verdict_sentence(subject, found), measured.format(values)] if found else []

    return conclusion


def _on_corruption(study: StudyResults) -> list[str]:
    def verdicts_at(level: int, subject: str) -> str:
        found = [study.compare(block, *block.gains[level]) for block in study.blocks]
        return verdict_sentence(subject, list(filter(None, found)))

    return [
        verdicts_at(-1, "With the test rows at their most corrupted, AdaPRL"),
        verdicts_at(0, "On the clean rows, it"),
    ]


def _on_examples(study: StudyResults) -> list[str]:
    found = [study.compare(x, x.row(ADAPRL), x.row(L2)) for x in study.blocks]
    subject = "Over all test windows at this horizon, AdaPRL"
    anecdote = "These forecasts of one window are an anecdote, and test no claim."
    return [anecdote, verdict_sentence(subject, list(filter(None, found)))]


def _on_the_demo(study: StudyResults) -> list[str]:
    block = study.blocks[0]
    if (found := study.compare(block, block.row(ADAPRL), block.row(L2))) is None:
        return []
    gain, meaning = found.gain, _MEANINGS.get(found.verdict, _MEANINGS[UNDECIDED])
    return [
        f"On {found.where()}, AdaPRL's squared error is {abs(gain.mean):.2%} "
        f"{'lower' if gain.mean > 0 else 'higher'} than L2's, over "
        f"{counted(gain.units, 'test periods')}.",
        meaning,
    ]


def _all_methods(study: StudyResults, shown: list[Block]) -> Figure:
    findings = [
        found
        for block in shown
        for row in block.rows[1:]
        for metric in study.metrics(block)
        if (found := study.compare(block, row, block.row(L2), metric)) and not found.void
    ]
    return forest(findings, row_height=0.6)


def forest(findings: Sequence[Finding], row_height: float = 0.4, words: bool = False) -> Figure:
    """Draw gains with their intervals, a panel per metric. `words` adds each verdict."""
    metrics = [name for name in METRICS if any(x.metric == name for x in findings)] or ["mse"]
    places = list(dict.fromkeys(each.where() for each in findings))
    figure = plotting.new_figure(9.5, row_height * len(places) + 1.4)
    (axes,) = figure.subplots(1, len(metrics), sharey=True, squeeze=False)
    for axis, metric in zip(axes, metrics, strict=True):
        _draw_forest(axis, [x for x in findings if x.metric == metric], places, words)
        axis.set_xlabel(f"Gain in {METRICS[metric]} (%)")
    plotting.legend(figure, columns=4)
    return figure


def _draw_forest(axis: Axes, findings: list[Finding], places: list[str], words: bool) -> None:
    plotting.tidy(axis)
    plotting.draw_margin(axis.axvline, axis.axvspan)
    methods = list(dict.fromkeys(each.method for each in findings))
    hollow: dict[str, Any] = {"color": "#777777", "markersize": 5, "fillstyle": "none"}
    for each in findings:
        shift = (methods.index(each.method) - (len(methods) - 1) / 2) * 0.7 / len(methods)
        y = places.index(each.where()) + shift
        plotting.draw_gain(axis, y, each.gain, each.method, "Test set" if words else each.title)
        if each.paper_gain is not None and not each.unlike_paper:
            axis.plot(100 * each.paper_gain, y, "x", color=plotting.INK, label="The paper")
        if each.on_validation:
            axis.plot(100 * each.on_validation.mean, y, "D", label="Validation months", **hollow)
        if words:
            text = each.words().replace(" (", "\n(")
            axis.text(1.02, y, text, transform=axis.get_yaxis_transform(), va="center", size=8)
    axis.set_yticks(
        range(len(places)),
        [textwrap.fill(name, 30, break_on_hyphens=False) for name in places],
        fontsize=9,
    )
    axis.set_ylim(len(places) - 0.4, -0.6)


def sweep(study: StudyResults, shown: list[Block]) -> Figure:
    """Draw the scores against a level, and beside them the paired gains, which show more."""
    figure, axes = plotting.panels([x for block in shown for x in (block.title, "Paired gain")])
    for left, right, block in zip(axes[::2], axes[1::2], shown, strict=True):
        rows = list(filter(study.runs, block.rows))
        # On shared seeds, or the gap between two lines would not be a gain.
        means = dict(zip(rows, shared_means([study.scores(x, "mse") for x in rows]), strict=True))
        for method in dict.fromkeys(row.method for row in rows):
            _draw_scores(left, study, {row: means[row] for row in rows if row.method == method})
        # At least as wide as the margin, or differences in the sixth digit would fill the panel.
        low, high = left.get_ylim()
        room = max(0, MARGIN * (low + high) - (high - low)) / 2
        left.set(ylabel="Test MSE", ylim=(low - room, high + room))
        left.ticklabel_format(axis="y", useOffset=False)
        _draw_gains(right, study, block)
        levels = sorted({row.level for row in block.rows if row.level is not None})
        for axis in (left, right):
            if block.level_name == "α" and levels[0] > 0:
                axis.set_xscale("log")
                axis.minorticks_off()
            axis.set_xticks(levels, [f"{level:g}" for level in levels])
            axis.set_xlabel(block.level_name)
    plotting.legend(figure)
    return figure


def _draw_scores(axis: Axes, study: StudyResults, means: dict[Row, Any]) -> None:
    first, scores = next(iter(means)), [study.scores(row, "mse") for row in means]
    shade, width = plotting.colour(first.method), plotting.line_width(first.method)
    style = _style(shade, study.title(first), min(map(len, scores)))
    # Scores on different splits lie far apart, and would flatten the curves.
    show_seeds = first.dataset.splitting == ONE_SPLIT
    if first.level is None:
        axis.axhline(means[first], markersize=0, **style)
        if show_seeds:
            axis.axhspan(scores[0].min(), scores[0].max(), color=shade, alpha=0.12, linewidth=0)
        return
    levels = [row.level or 0.0 for row in means]
    axis.plot(levels, list(means.values()), lw=width, markersize=3 + width, **style)
    for level, seeds in zip(levels, scores, strict=True) if show_seeds else ():
        axis.scatter([level] * len(seeds), seeds, s=10, color=shade, alpha=0.45, linewidths=0)


def _draw_gains(axis: Axes, study: StudyResults, block: Block) -> None:
    plotting.draw_margin(axis.axhline, axis.axhspan)
    for ours, baseline in block.gains:
        if ours.method == ADAPRL and (gain := study.gain(ours, baseline, "mse")):
            style = _style(plotting.colour(ADAPRL), "_hidden", gain.units)
            bars = [[100 * (gain.mean - gain.low)], [100 * (gain.high - gain.mean)]]
            errors = bars if gain.is_bounded else None
            axis.errorbar(ours.level or 0.0, 100 * gain.mean, errors, capsize=3, **style)
    over = "all pairs" if block.rows[0].method == ADAPRL else "L2"
    axis.set_ylabel(f"Gain in MSE over {over} (%)")


def _style(shade: str, label: str, seeds: int) -> dict[str, Any]:
    few = {"linestyle": ":", "markerfacecolor": "white", "label": f"{label}, under three seeds"}
    return {"color": shade, "marker": "o", **({"label": label} if seeds >= MIN_UNITS else few)}


def _seeds_by_method(study: StudyResults, shown: list[Block]) -> Figure:
    """Draw each seed as a line across the methods, since the runs are paired."""
    rows = list(filter(study.runs, shown[0].rows))
    figure, axes = plotting.panels([shown[0].title] * 2)
    for axis, metric in zip(axes, ("mse", "mae"), strict=True):
        first = study.scores(rows[0], metric)
        gains = [100 * (1 - study.scores(x, metric).reindex(first.index) / first) for x in rows]
        axis.plot(np.array(gains), color=plotting.GREY, linewidth=1, zorder=1)
        for position, (row, points) in enumerate(zip(rows, gains, strict=True)):
            axis.scatter([position] * len(points), points, color=plotting.colour(row.method))
        axis.set_xticks(range(len(rows)), list(map(study.title, rows)))
        axis.set(ylabel=f"Gain in {metric.upper()} over L2 (%)", xlim=(-0.4, len(rows) - 0.6))
    return figure


def _forecasts(study: StudyResults, shown: list[Block]) -> Figure:
    figure, axes = plotting.panels([block.title for block in shown], size=(6.0, 3.2))
    for axis, block in zip(axes, shown, strict=True):
        for row in filter(study.runs, block.rows):
            lines = _arrays(study, row, "example", "forecast")
            steps, shade = np.arange(lines.shape[1]), plotting.colour(row.method)
            _draw_actual(axis, study, row)
            width = plotting.line_width(row.method) * 0.7
            axis.plot(lines.mean(axis=0), color=shade, linewidth=width, label=study.title(row))
            axis.fill_between(steps, lines.min(0), lines.max(0), color=shade, alpha=0.25, lw=0)
    plotting.legend(figure)
    return figure


def _forecast_with_band(study: StudyResults, shown: list[Block]) -> Figure:
    figure, (axis,) = plotting.panels([shown[0].title], size=(10.0, 3.8))
    row, shade = shown[0].rows[0], plotting.colour(ADAPRL)
    lines, sigmas = (_arrays(study, row, "example", name) for name in ("forecast", "sigma"))
    mean, sigma, steps = lines.mean(axis=0), sigmas.mean(axis=0), np.arange(lines.shape[1])
    _draw_actual(axis, study, row)
    axis.fill_between(steps, mean - sigma, mean + sigma, color=shade, alpha=0.2, lw=0, label="±σ")
    for line in lines:
        axis.plot(line, color=shade, linewidth=0.9, label="L2 + AdaPRL, one line per seed")
    plotting.legend(figure)
    return figure


def _draw_actual(axis: Axes, study: StudyResults, row: Row) -> None:
    history, actual = (_arrays(study, row, "example", name)[0] for name in ("history", "actual"))
    steps = np.arange(-len(history), len(actual))
    axis.plot(steps, [*history, *actual], color=plotting.INK, linewidth=0.8, label="Actual")
    axis.axvline(0, color="#999999", linewidth=0.8)
    axis.set(xlabel="Steps from the start of the forecast", ylabel="Standardised value")


def _error_by_sigma(study: StudyResults, shown: list[Block]) -> Figure:
    figure, axes = plotting.panels([block.title for block in shown], size=(7.0, 3.8))
    shade, names = plotting.colour(ADAPRL), ("whislo", "q1", "med", "q3", "whishi")
    for axis, block in zip(axes, shown, strict=True):
        sigmas, quantiles = _sigma_bins(study, block)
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


def _calibration_table(study: StudyResults, block: Block) -> Table:
    ours = [mean_and_std(study.scores(block.rows[0], key, "uncertainty")) for key in CALIBRATION]
    rows = [["Ours", *ours], ["A well-calibrated Gaussian", *NORMAL_COVERAGE, ""]]
    return Table(f"σ: {blocks.caption(study, block)}", ["", *CALIBRATION.values()], rows)


def _bins_table(study: StudyResults, block: Block) -> Table:
    sigmas, quantiles = _sigma_bins(study, block)
    rows = [[f"{x:.3f}" for x in row] for row in np.column_stack([sigmas, quantiles.mean(axis=0)])]
    headers = ["Mean σ", "Error: 5%", "25%", "Median", "75%", "95%"]
    return Table(f"Error by σ: {blocks.caption(study, block)}", headers, rows)


def _sigma_bins(study: StudyResults, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Return each bin's mean σ, and the error's quantiles by seed and bin."""
    sigmas = _arrays(study, block.rows[0], "uncertainty", "sigma_by_bin").mean(axis=0)
    return sigmas, _arrays(study, block.rows[0], "uncertainty", "error_by_bin")


def _arrays(study: StudyResults, row: Row, part: str, name: str) -> np.ndarray:
    """Stack an array that each seed's record holds."""
    return np.array([records[0][part][name] for records in study.runs(row).values()])


_SWEEP = (
    "On the left, lines are means over the seeds that a panel shares. On a fixed split, small "
    "dots are single seeds, and the band around a flat line spans its seeds. "
    "On the right, bars are 95% intervals of the paired gain, and the grey band is the margin. "
    "Dotted lines and hollow points have too few seeds for an interval."
)
_MEANINGS = {
    HELPS: "That is more than chance, so AdaPRL helps here.",
    HURTS: "That is more than chance, so AdaPRL hurts here.",
    NO_EFFECT: "That is too small to matter, so L2 is as good here.",
    UNDECIDED: "Chance alone could give that, so this short run shows neither help nor harm.",
}
_ALPHA = FigurePage(
    sweep,
    f"Test MSE against α. {_SWEEP}",
    _on_claim(
        "alpha",
        "The claim that AdaPRL is insensitive to α",
        "Over the grid's middle α, the one least favourable to the claim gains {}.",
    ),
)
_TRACKS = _on_claim(
    "sigma",
    "The claim that the predicted σ tracks the error",
    "Its rank correlation with the absolute error is {}.",
)
_SIGMA = FigurePage(
    _error_by_sigma,
    "Absolute test error in ten groups of equal size, ordered by predicted σ. Boxes span the "
    "quartiles and whiskers 5% to 95%, averaged over seeds; dots are each seed's median. If σ "
    "tracks the error, the boxes rise to the right.",
    _TRACKS,
    (_calibration_table, _bins_table),
)
FIGURES = {
    "figure1": FigurePage(
        _all_methods,
        "Each method's gain over L2, with its 95% interval; right is better. The grey band is the "
        "margin. Data on which L2 is no better than a constant is left out.",
        table_pages.conclusion,
        (),
    ),
    "figure2": _ALPHA,
    "figure3": _ALPHA,
    "figure4": FigurePage(
        sweep,
        f"Test MSE against the share of pairs dropped. {_SWEEP}",
        lambda study: [table_pages.sparsity_sentence(study), table_pages.sampler_remark(study)],
    ),
    "figure5": FigurePage(
        sweep,
        f"Gaussian noise on the training labels alone. {_SWEEP}",
        _on_claim(
            "noise",
            "The claim that AdaPRL gains more when the labels are noisy",
            "The strongest noise changes its gain over L2 by {}.",
        ),
    ),
    "figure6": FigurePage(
        sweep,
        "Trained on clean data; in a fifth of the columns, the values of a share of the test rows "
        f"are shuffled. Each score is the mean over fifths that cover every column once. {_SWEEP}",
        _on_corruption,
    ),
    "figure7": FigurePage(
        sweep,
        f"Training on nested shares of the data. {_SWEEP}",
        _on_claim(
            "less-data",
            "The claim that AdaPRL gains more with less data",
            "The smallest share of the data changes its gain over L2 by {}.",
        ),
    ),
    "figure8": FigurePage(
        _forecasts,
        "The last channel of the middle test window, a choice fixed in advance. Lines are means "
        "over seeds, and shading spans the seeds.",
        _on_examples,
    ),
    "figure9": FigurePage(
        _forecast_with_band,
        "The last channel of the middle test window, with the auxiliary network's σ. About two "
        "thirds of the actual values should lie in the band; the table counts all test windows.",
        _TRACKS,
        (_calibration_table,),
    ),
    "figure10": _SIGMA,
    "figure11": _SIGMA,
    "demo": FigurePage(
        _seeds_by_method,
        "One grey line per seed, whose runs start alike and share their data. Higher is better.",
        _on_the_demo,
    ),
}
