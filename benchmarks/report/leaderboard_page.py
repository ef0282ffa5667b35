"""The leaderboard's page, which ranks equally tuned losses over many real data sets."""

import math
from functools import partial
from statistics import fmean
from typing import Any

import pandas as pd

from adaprl.gains import HELPS, HURTS, UNDECIDED, as_gain
from benchmarks.analysis import ranking
from benchmarks.analysis.ranking import NOT_LOSSES
from benchmarks.core.protocol import SCHEDULE_SETTINGS
from benchmarks.harness.planning import Cell, own_grid, protocol_of
from benchmarks.report import blocks, rankings
from benchmarks.report.document import (
    METRICS,
    Image,
    Page,
    Table,
    bullets,
    heading,
    listing,
    signed,
    with_code,
)
from benchmarks.report.rankings import FEWEST_DATA_SETS, Suite, gain_cells, rankings_of, suites_of
from benchmarks.report.study import StudyResults
from benchmarks.studies.leaderboard import QUESTIONS, UNSEEN
from benchmarks.studies.study import L2, PLACEBO

_LAST_QUARTER = 0.75
_METHOD = (
    "In each repeat, L2 chooses the length of training and the weight decay. Every loss then gets "
    "nine trials, chosen by validation MSE, and its choice runs on three fresh seeds.",
    "The gain is the typical one over data sets (Hodges–Lehmann), and Low and High bound "
    "Wilcoxon's 95% interval. p has Holm's correction within its table or question, and decides "
    "“helps” and “hurts”. Otherwise an interval within ±1%, or ±0.005 in τ, is “no effect”. Mean "
    "is the geometric mean gain, with its t-interval.",
    "The placebo is L2 on other seeds, and shows what chance does. It and the references enter no "
    "correction.",
    "RankSim and Ordinal Entropy run on 30 of the 50 tables, to save time.",
    "Time is that of an epoch over L2's, for these small networks, where the loss itself is much "
    "of the work. The summary's figure is for the paper's larger ones.",
)


def leaderboard(page: Page, study: StudyResults) -> None:
    suites = rankings_of(study)
    sentences = [*map(conclusion, suites)] or ["No data set counts yet; the notes say why."]
    if partial_suites := listing(suite.name for suite in suites if not suite.is_complete):
        sentences.append(
            f"The {partial_suites} so far are no random sample, so their verdicts may change."
        )
    page.conclude(*sentences)
    if suites:
        page.parts.append(Image(study.name, rankings.CAPTION, partial(rankings.figure, suites)))
    for suite in suites:
        questions = _questions(suite)
        page.parts += [heading(f"MSE on {suite.heading}"), standings(suite, "mse")]
        page.parts.append(_decided(suite))
        page.parts += [heading(f"The fixed questions, on {suite.name}"), _answers(suite, questions)]
        for metric in suite.metrics[1:]:
            page.parts += [heading(f"{METRICS[metric]} on {suite.name}"), standings(suite, metric)]
        page.parts += [heading(f"Does the gain in MSE hold up, on {suite.name}?"), *_checks(suite)]
        page.parts += [heading(f"Gain in MSE (%) on each of the {suite.name}"), _by_data_set(suite)]
        tables = [*map(suite.standings, suite.metrics), questions.assign(suite=suite.name)]
        page.data += pd.concat(tables).to_dict("records")
    page.parts += [heading("Method and notes"), *bullets([*_METHOD, *_notes(study)])]


def conclusion(suite: Suite) -> str:
    table = suite.standings("mse").loc[suite.losses]
    if len(suite.datasets) < FEWEST_DATA_SETS:
        return f"With {suite.heading}, no verdict is possible yet."

    helping, hurting = suite.helping("mse"), table[table["verdict"] == HURTS]
    text = f"L2's MSE is beaten by {suite.named(helping)}"
    if helping.empty:
        closest = suite.named(table[table["gain"] > 0][:1])
        text = "no loss is shown to beat L2's MSE" + (closest and f", and {closest} comes closest")
        if closest and (chance := suite.standings("mse")["gain"].get(PLACEBO, 0)) > 0:
            text += f", where L2 on other seeds gains {chance:.1f}%"
    worse = f"; L2 beats {suite.named(hurting[::-1])}" if len(hurting) else ""
    in_mae = suite.helping("mae")
    other = f"; L2's MAE is beaten by {suite.named(in_mae)}" if len(in_mae) else ""
    return f"On {suite.heading}, {text}{worse}{other}."


def _decided(suite: Suite) -> str:
    words = suite.standings("mse")["verdict"]
    others = words[[method for method in suite.losses if method != L2]]
    text = f"The verdict is decided for {(others != UNDECIDED).sum()} of the {len(others)} losses."
    if words.get(PLACEBO) == HELPS:
        text += " The placebo wins, so distrust a gain of its size."
    return text


def standings(suite: Suite, metric: str) -> Table:
    rows = []
    for each in suite.standings(metric).itertuples():
        is_reference = each.method in NOT_LOSSES and each.method != PLACEBO
        line = {"Loss": suite.title(each.method) + (" (reference)" if is_reference else "")}
        line |= gain_cells(each)
        if each.method != L2:
            means = {
                "Mean": each.mean_gain,
                "Mean, low": each.mean_low,
                "Mean, high": each.mean_high,
            }
            line |= {
                name: signed(x, 4 if metric == "kendall_tau" else 2) for name, x in means.items()
            }
            line["Wins"] = str(each.wins) + (
                f" of {each.datasets}" if each.datasets < len(suite.datasets) else ""
            )
        if metric == "mse" and not math.isnan(each.relative_time):
            line["Time"] = f"{each.relative_time:.1f}×"
        rows.append(line)
    longest = max(rows, key=len)  # so that the columns keep their order when L2 comes first
    rows = [dict.fromkeys(longest, "") | line for line in rows]
    return Table.of(f"Gain over L2 in {METRICS[metric]}, on {suite.heading}", rows)


def _questions(suite: Suite) -> pd.DataFrame:
    """Judge each fixed question in each metric, as a family of its own."""
    return pd.concat(
        suite.judge([pair], metric) for pair in QUESTIONS.values() for metric in suite.metrics
    )


def _answers(suite: Suite, judged: pd.DataFrame) -> Table:
    asked, rows = {pair: text for text, pair in QUESTIONS.items()}, []
    for each in judged.itertuples():
        line = {"Question": asked.pop((each.method, each.baseline), "")}
        rows.append(line | rankings.metric_cells(each))
    return Table.of(f"The fixed questions, on {suite.heading}", rows)


def _checks(suite: Suite) -> list[Any]:
    """Return the gains on the unseen tables and by L2's progress, and the choices on an edge."""
    methods = [method for method in suite.losses if method != L2]
    unseen = suite.on(UNSEEN)
    logs = ranking.differences(suite.results, [(method, L2) for method in methods], "mse")
    keys = [
        (x.dataset.name, x.variant["repeat"])
        for x in suite.cells(L2)
        if _was_improving(suite.study, x)
    ]
    improving = logs.index.isin(keys)
    parts = {"Still improving (%)": logs[improving], "Other repeats (%)": logs[~improving]}
    gains = {
        name: ranking.judge(x.groupby("dataset").mean(), "mse").set_index("method")["gain"]
        for name, x in parts.items()
    }
    rows = []
    for method in methods:
        line = {"Loss": suite.title(method)}
        if unseen.datasets and method in unseen.losses:
            row = unseen.standings("mse").loc[method]
            line |= {"Unseen (%)": signed(row["gain"]), "Verdict": row["verdict"]}
        line |= {name: signed(values.get(method)) for name, values in gains.items()}
        rows.append(line | _on_edges(suite, method))
    text = (
        f"In {improving.sum()} of {len(logs)} repeats, L2 chose the longer length and had its best "
        "epochs in the last quarter. There, a loss may gain merely by learning faster. A choice "
        "among three values lies on an edge two times in three by chance."
    )
    if unseen.datasets:
        text += f" The unseen tables, {len(unseen.datasets)} here, played no part in the design."
    return [text, Table.of(f"Checks on the gain in MSE, on {suite.heading}", rows)]


def _was_improving(study: StudyResults, cell: Cell) -> bool:
    runs = study.runs_of(cell)
    length, values = list(protocol_of(cell, study.options).schedules.items())[-1]
    shares = [x["best_epoch"] / x["epochs"] for x in runs.results if "best_epoch" in x]
    return runs.choice.values[length] == values[-1] and fmean(shares or [0]) > _LAST_QUARTER


def _on_edges(suite: Suite, method: str) -> dict[str, str]:
    cells, shares = suite.cells(method), {}
    for key, values in own_grid(cells[0], suite.study.options).items():
        if key not in SCHEDULE_SETTINGS or key == "learning_rate":
            chosen = [suite.study.runs_of(cell).choice.values[key] for cell in cells]
            name = "Rate on an edge" if key == "learning_rate" else "Setting on an edge"
            shares[name] = f"{fmean(x in (values[0], values[-1]) for x in chosen):.0%}"
    return dict.fromkeys(["Setting on an edge", "Rate on an edge"], "") | shares


def _by_data_set(suite: Suite) -> Table:
    shown = [method for method in suite.standings("mse").index if method != L2]
    logs = suite.by_data_set([(method, L2) for method in shown], "mse")
    rows = [
        [suite.planned[name].title, *(signed(100 * as_gain(x), 1) for x in line)]
        for name, line in logs.iterrows()
    ]
    return Table(f"Gain in MSE (%) on {suite.heading}", ["Data", *map(suite.title, shown)], rows)


def _notes(study: StudyResults) -> list[str]:
    notes = blocks.failure_notes(study.failures(*study.rows))
    if study.is_generated(*{row.dataset for row in study.rows}):
        notes.append(blocks.GENERATED)
    if own := [
        x for x in map(study.options.catalog.method, study.options.methods) if x.from_plugin
    ]:
        notes.append(f"A plugin keeps its own grid, at each rate: {listing(x.title for x in own)}.")
    waiting = []
    for suite in suites_of(study).values():
        if void := listing(suite.planned[name].title for name in suite.void):
            why = (
                "explains under 5% of the variance"
                if suite.name == "tables"
                else "loses to seasonal naive"
            )
            notes.append(f"Void, and in no verdict, since L2 {why} on validation: {void}.")
        waiting += [x.title for name, x in suite.planned.items() if name not in suite.ended]
    if waiting:
        text = f"Left out until all their runs are stored: {', '.join(waiting)}. To run them:"
        notes.append(with_code(text, study.command()))
    elif not study.is_finished(*study.rows):
        notes.append(with_code("An added loss lacks some data sets. To run them:", study.command()))
    return notes
