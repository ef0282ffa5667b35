"""The mechanism study's page: under which noise the pairs and σ help, and what does as well."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
from scipy.stats import spearmanr

from adaprl.gains import HELPS, HURTS, as_gain
from benchmarks.analysis import ranking
from benchmarks.analysis.pairing import scored_results
from benchmarks.analysis.runs import condition
from benchmarks.report import blocks, plotting, rankings
from benchmarks.report.document import (
    METRICS,
    Image,
    Page,
    Part,
    Table,
    bullets,
    heading,
    listing,
    signed,
    with_code,
)
from benchmarks.report.rankings import FEWEST_DATA_SETS, Suite, suites_of
from benchmarks.report.study import StudyResults, sentence
from benchmarks.studies.leaderboard import QUESTIONS
from benchmarks.studies.study import ADAPRL, L2, L2_L1, L2_PAIR, PRL, SHUFFLED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_METRICS = ranking.METRICS["tables"]
# What each fixed question is about, by its baseline.
_SUBJECTS = {
    L2_L1: "In MSE, the pairwise term in place of an L1 term",
    SHUFFLED: "The real σ in place of a shuffled one",
    L2_PAIR: "AdaPRL in place of two L2 networks, which cost as much,",
}
_MARKERS = "osD^"
_METHOD = (
    "Networks learn Friedman's first function from noisy labels, and are scored against its true "
    "value. The noise has a mean of zero, and its strength is its standard deviation over the "
    "signal's. It is Gaussian, Student's t with three degrees of freedom, log-normal, or Gaussian "
    "of a size that varies twentyfold with a feature.",
    "Losses are tuned as in the leaderboard, on noisy validation labels, and judged by its rule, "
    "within each kind of noise. The unit is one draw of the data. A kind pools the draws of its "
    "strengths and sizes, and counts once they are all stored.",
)
_CAPTION = "Each loss's mean gain over L2 in the error against the true mean; right is better."


def mechanism(page: Page, study: StudyResults) -> None:
    titles = {row.method: study.title(row) for row in study.blocks[0].rows if row.method != L2}
    results = scored_results(study.table[study.table["complete"]])
    conditions: dict[str, dict[str, str]] = defaultdict(dict)  # their titles, by kind of noise
    for block in study.blocks:
        cell = block.rows[0].cells[0]
        conditions[cell.variant["noise"].replace("gauss", "Gauss")][condition(cell)] = block.title
    stored = set(results["condition"])
    kinds = {
        x: results[results["condition"].isin(own)]
        for x, own in conditions.items()
        if stored >= set(own)
    }
    answers = {text: _judge(kinds, [pair]) for text, pair in QUESTIONS.items()}
    waiting = ["No kind of noise has all its runs yet."]
    page.conclude(*map(_answer, answers.values()) if kinds else waiting)
    if stored:
        logs = ranking.differences(results, [(x, L2) for x in titles], "mse", "condition")
        gains = 100 * logs.groupby("condition").mean().map(as_gain).droplevel(1, axis=1)
        gains = gains.rename(columns=titles)
        page.parts.append(Image(study.name, _CAPTION, partial(_figure, conditions, gains)))
    if kinds:
        answers["Each loss against L2, best first"] = _judge(kinds, [(x, L2) for x in titles])
        for text, table in answers.items():
            page.parts += [heading(text), _table(text, table, titles)]
            page.data += table.to_dict("records")
    if stored:
        named = {key: title for own in conditions.values() for key, title in own.items()}
        rows = [
            [x, *(signed(y, 1) for y in gains.loc[key])]
            for key, x in named.items()
            if key in stored
        ]
        title = "Mean gain over L2 in MSE (%), by condition"
        page.parts += [heading(title), Table(title, ["Noise", *gains], rows)]
    page.parts += _on_real_tables(suites_of(study.others("leaderboard"))["tables"])
    notes = [*_METHOD, *blocks.failure_notes(study.failures(*study.rows))]
    if lacking := len(study.blocks) - len(stored):
        text = f"{lacking} of {len(study.blocks)} conditions lack runs. To run them:"
        notes.append(with_code(text, study.command()))
    page.parts += [heading("Method and notes"), *bullets(notes)]


def _judge(kinds: dict[str, pd.DataFrame], pairs: list[ranking.Pair]) -> pd.DataFrame:
    tables = [
        ranking.judge(ranking.differences(results, pairs, metric, "condition"), metric)
        .sort_values("gain", ascending=False, kind="stable")
        .assign(noise=kind)
        for metric in _METRICS
        for kind, results in kinds.items()
    ]
    if not tables:
        return pd.DataFrame()
    return (
        pd.concat(tables)
        .drop(columns=["mean_rank", "relative_time"])
        .rename(columns={"datasets": "draws"})
    )


def _answer(judged: pd.DataFrame) -> str:
    """Say under which noise a question's method helps in MSE, and under which it does not."""
    in_mse, places = judged[judged["metric"] == "mse"], {}
    for verdict, rows in in_mse.groupby("verdict"):
        sized = listing(f"by {abs(x.gain):.1f}% under {x.noise} noise" for x in rows.itertuples())
        plain = f"under {listing(rows['noise'])} noise"
        places[verdict] = sized if verdict in (HELPS, HURTS) else plain
    return sentence(_SUBJECTS[in_mse["baseline"].iloc[0]], places) if places else ""


def _table(title: str, judged: pd.DataFrame, titles: dict[str, str]) -> Table:
    rows, several = [], judged["method"].nunique() > 1
    # The CSV has each loss against L2 in the other metrics.
    for each in (judged[judged["metric"] == "mse"] if several else judged).itertuples():
        line = {"Noise": each.noise, "Loss": titles[each.method] if several else ""}
        rows.append(line | rankings.metric_cells(each))
    return Table.of(title, rows)


def _on_real_tables(suite: Suite) -> list[Part]:
    if len(suite.datasets) < FEWEST_DATA_SETS:
        return []
    of_l2 = suite.results[suite.results["method"] == L2].groupby("dataset")
    shapes, rows = of_l2[["residuals_skewness", "residuals_kurtosis"]].mean().fillna(0), []
    sizes = {
        "Size of the skew": shapes["residuals_skewness"].abs(),
        "Kurtosis": shapes["residuals_kurtosis"],
    }
    for (method, _), gains in suite.by_data_set(
        [(x, L2) for x in (PRL, ADAPRL, "l1")], "mse"
    ).items():
        for name, values in sizes.items():
            found = spearmanr(values[gains.index], gains, nan_policy="omit")
            rows.append([suite.title(method), name, signed(found.statistic), f"{found.pvalue:.3f}"])
    return [
        heading("On the leaderboard's tables"),
        "Does the shape of L2's validation residuals foretell a loss's gain on the test rows? "
        f"These are rank correlations over {suite.heading}, with uncorrected p-values.",
        Table("Residuals and gains", ["Loss", "Shape", "Correlation", "p"], rows),
    ]


def _figure(conditions: dict[str, dict[str, str]], gains: pd.DataFrame) -> Figure:
    kinds = {f"Noise: {x}": own for x, own in conditions.items() if gains.index.isin(own).any()}
    figure, axes = plotting.panels(list(kinds), size=(5.0, 3.0))
    for axis, own in zip(axes, kinds.values(), strict=True):
        for number, (key, title) in enumerate(own.items()):
            if key in gains.index:
                places = [k + 0.15 * (number - (len(own) - 1) / 2) for k in range(gains.shape[1])]
                style = f"C{number}{_MARKERS[number % len(_MARKERS)]}"
                axis.plot(
                    gains.loc[key], places, style, markersize=4, label=title.partition(", ")[2]
                )
        axis.axvline(0, color=plotting.INK, linewidth=0.8)
        axis.set_yticks(range(gains.shape[1]), list(gains), fontsize=9)
        axis.invert_yaxis()
        axis.set_xlabel(f"Gain over L2 in {METRICS['mse']} (%)")
    plotting.legend(figure, columns=4)
    return figure
