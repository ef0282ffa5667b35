"""The mechanism study's page: under which noise the pairs and σ help, and what does as well."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from adaprl.gains import CONFIDENCE, HELPS, UNDECIDED, Interval, t_interval
from benchmarks import analysis
from benchmarks.analysis import verdicts
from benchmarks.analysis.runs import condition
from benchmarks.report import blocks, document, plotting
from benchmarks.report.document import Image, Page, Part, Table, bullets, gain_text, heading
from benchmarks.report.leaderboard_page import suites_of
from benchmarks.report.study import StudyResults
from benchmarks.studies.leaderboard import ROBUST, WEIGHTED
from benchmarks.studies.study import ADAPRL, L2, PRL

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MIN_TABLES = 5
_MARKERS = "osD^"
_METHOD = (
    "Networks learn Friedman's first function from noisy labels, and are scored against its true "
    "value. The noise has a mean of zero, and its strength is its standard deviation over the "
    "signal's. It is Gaussian, Student's t with three degrees of freedom, log-normal, or Gaussian "
    "of a size that varies twentyfold with a feature. Losses are tuned as in the leaderboard, on "
    "noisy validation labels. Each interval is over fresh samples. For a kind of noise, a "
    "sample's errors are first averaged, geometrically, over the strengths and sizes."
)
_CAPTION = "The error against the true mean, as a multiple of L2's. Lower is better."

# By name, tables of log(L2's error / a method's): a row per sample and a column per method.
Logs = dict[str, pd.DataFrame]


def mechanism(page: Page, study: StudyResults) -> None:
    conditions = _by_condition(study)
    titles = {row.method: study.title(row) for row in study.blocks[0].rows}
    if rule := conclusion(study):
        page.parts.append(f"Here {rule}")
    page.parts += [_METHOD, blocks.FROZEN_DECAY]
    if kinds := _by_noise(study, conditions):
        page.parts.append(_answers("By kind of noise", kinds, titles))
    if conditions:
        errors = {name: np.exp(-x.mean(skipna=False)).drop(L2) for name, x in conditions.items()}
        ratios = pd.DataFrame(errors).rename(index=titles)
        rows = [[x, *ratios[x].map("{:.2f}".format, na_action="ignore").fillna("")] for x in ratios]
        page.parts += [Image(study.name, _CAPTION, partial(_figure, study, ratios))]
        page.parts += [heading("Each condition"), _answers("By condition", conditions, titles)]
        page.parts += [heading("The error as a multiple of L2's")]
        page.parts += [Table("Error over L2's", ["Noise", *ratios.index], rows)]
    page.parts += [heading("On the leaderboard's tables"), *_on_real_tables(study)]
    notes = blocks.failure_notes(study.failures(*study.rows))
    if lacking := len(study.blocks) - len(conditions):
        text = f"{lacking} of {len(study.blocks)} conditions lack runs. To run them:"
        notes.append(document.with_code(text, study.command()))
    page.parts += bullets(notes)


def conclusion(study: StudyResults) -> str:
    """Return a sentence on where the pairs and σ help, or an empty one while runs are missing."""
    # Naming where they help implies that they do not elsewhere, so every condition is needed.
    if len(conditions := _by_condition(study)) < len(study.blocks):
        return ""
    kinds = _by_noise(study, conditions)

    def where(ours: str, other: str) -> str:
        gains = {name: _gain(logs, ours, other) for name, logs in kinds.items()}
        names = [name for name, x in gains.items() if x and verdicts.does_it_help(x) == HELPS]
        return f"under {document.listing(names) or 'no tested'} noise"

    return f"the pairs help {where(PRL, L2)}; σ, {where(ADAPRL, PRL)}."


def _by_condition(study: StudyResults) -> Logs:
    """Return the log ratios of each condition in which every method has scores, by title."""
    scored = [
        x for x in study.blocks if study.is_finished(*x.rows) and all(map(study.runs, x.rows))
    ]
    if not scored:
        return {}
    logs = analysis.log_ratios(analysis.scored_results(study.table), L2, "mse", "condition")
    return {
        block.title: logs.loc[condition(block.rows[0].cells[0]), [row.method for row in block.rows]]
        for block in scored
    }


def _kinds_of_noise(study: StudyResults) -> dict[str, list[str]]:
    """Return the conditions' titles by kind of noise."""
    kinds = defaultdict(list)
    for block in study.blocks:
        kinds[block.rows[0].cells[0].variant["noise"].replace("gauss", "Gauss")].append(block.title)
    return kinds


def _by_noise(study: StudyResults, conditions: Logs) -> Logs:
    """Average each sample over the conditions of one kind of noise, since they share it."""
    return {
        kind: sum(conditions[title] for title in titles) / len(titles)
        for kind, titles in _kinds_of_noise(study).items()
        if conditions.keys() >= set(titles)
    }


def _gain(logs: pd.DataFrame, ours: str, other: str) -> Interval | None:
    values = logs[ours] - logs[other]
    return None if values.hasnans else t_interval(values, of_logs=True)


def _answers(title: str, groups: Logs, titles: dict[str, str]) -> Table:
    rows = []
    for name, logs in groups.items():
        gains = _gain(logs, PRL, L2), _gain(logs, ADAPRL, PRL)
        row = [f"{gain_text(x)}: {verdicts.does_it_help(x)}" if x else "not paired" for x in gains]
        named = defaultdict(list)
        for method in (*ROBUST, *WEIGHTED):
            gain = _gain(logs, method, ADAPRL)
            named[verdicts.is_it_better(gain) if gain else UNDECIDED].append(titles[method])
        as_good = named[verdicts.BETTER] + named[verdicts.SAME]
        rows.append(
            [name, *row, *map("; ".join, (as_good, named[verdicts.WORSE], named[UNDECIDED]))]
        )
    headers = ["Noise", "The pairs: PRL over L2", "σ: AdaPRL over PRL"]
    headers += ["Without pairs, as good as AdaPRL or better", "Worse", "Undecided"]
    return Table(title, headers, rows)


def _on_real_tables(study: StudyResults) -> list[Part]:
    suite, rows = suites_of(study.others("leaderboard"))[0], []
    for method in (PRL, ADAPRL, "l1"):
        if method not in suite.losses or len(gains := suite.logs[method].dropna()) < _MIN_TABLES:
            return [f"This needs the leaderboard's runs on {_MIN_TABLES} tables or more."]
        of_l2 = suite.results[suite.results["method"] == L2].groupby("dataset")
        shapes = (
            of_l2[["residuals_skewness", "residuals_kurtosis"]].mean().loc[gains.index].fillna(0)
        )
        row = [suite.title(method), str(len(gains))]
        for sizes in (shapes["residuals_skewness"].abs(), shapes["residuals_kurtosis"]):
            found = spearmanr(sizes, gains)
            word = "shown" if found.statistic > 0 and found.pvalue < 1 - CONFIDENCE else "not shown"
            row.append(f"{found.statistic:+.2f} (p = {found.pvalue:.2g}): {word}")
        rows.append(row)
    return [
        "Does the shape of L2's validation residuals foretell a loss's gain on the test rows? "
        "These are rank correlations over the tables.",
        Table("Residuals and gains", ["Loss", "Tables", "Size of the skew", "Kurtosis"], rows),
    ]


def _figure(study: StudyResults, ratios: pd.DataFrame) -> Figure:
    kinds = {name: ratios.filter(titles) for name, titles in _kinds_of_noise(study).items()}
    kinds = {f"Noise: {name}": columns for name, columns in kinds.items() if not columns.empty}
    figure, axes = plotting.panels(list(kinds), size=(5.0, 3.0))
    for axis, columns in zip(axes, kinds.values(), strict=True):
        for number, (title, errors) in enumerate(columns.items()):
            places = np.arange(len(errors)) + 0.15 * (number - (columns.shape[1] - 1) / 2)
            marker = _MARKERS[number % len(_MARKERS)]
            axis.plot(errors, places, marker, markersize=4, label=title.partition(", ")[2])
        axis.axvline(1, color=plotting.INK, linewidth=0.8)
        axis.set_yticks(range(len(ratios)), list(ratios.index), fontsize=9)
        axis.invert_yaxis()
        axis.set_xlabel("Error over L2's")
    plotting.legend(figure, columns=4)
    return figure
