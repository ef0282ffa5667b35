"""The page about one loss of the user's, with the tables and figures that a paper on it needs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from adaprl.gains import HELPS, HURTS, as_gain
from benchmarks.core.protocol import SCHEDULE_SETTINGS
from benchmarks.harness.options import spell
from benchmarks.harness.planning import Cell, own_grid
from benchmarks.harness.records import Record, failed, validation_error
from benchmarks.report import blocks, document, plotting, rankings
from benchmarks.report.document import METRICS, Image, Page, Part, Table, bullets, heading
from benchmarks.report.rankings import Ranking, Suite, gain_cells, rankings_of
from benchmarks.report.study import StudyResults
from benchmarks.studies.study import ADAPRL, L2

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CURVE = (
    "The gain in MSE over L2 on the tuning seed, with the other settings chosen on validation. "
    "Lines are medians over data sets, and grey dots are single data sets, on the test rows. "
    "L2 is the best of more trials, which favours it on validation."
)
_P_VALUES = (
    "p has Holm's correction over the other losses, within a table and metric, so it can differ "
    "from the leaderboard's own. There it decides the verdict, and the interval is Wilcoxon's, "
    "over data sets. In forecast-losses the uncorrected t-interval over seeds decides."
)


def loss_page(page: Page, name: str, method: str, studies: Sequence[StudyResults]) -> None:
    """Fill the page of a method, whose files are called `name`, from the studies that ran it."""
    # On its own data sets only, so that its rank compares like with like.
    found = [
        each.on(own["dataset"].unique())
        for study in studies
        for each in rankings_of(study)
        if len(own := each.results[each.results["method"] == method])
    ]
    found = [each for each in found if method in each.standings("mse").index]
    page.conclude(*[_conclusion(each, method) for each in found] or ["It has no results yet."])
    for number, each in enumerate(found, start=1):
        draw = partial(rankings.figure, [each], method)
        file = f"{name}.{number}" if number > 1 else name
        page.parts.append(Image(file, rankings.CAPTION, draw, also_pdf=True))
        for metric in each.metrics:
            page.parts += _titled(_against_others(each, method, metric))
        for metric in ("mse", "mae"):
            page.parts += _titled(_scores(each, method, metric))
        page.parts += _settings(each, method, f"{name}.{number}") + _learnt(each, method)
    notes = [_P_VALUES]
    for study in studies:
        rows = [row for row in study.rows if row.method == method]
        notes += blocks.failure_notes(study.failures(*rows))
        notes += [blocks.GENERATED] if study.is_generated(*{row.dataset for row in rows}) else []
        if not study.is_finished(*rows):
            text = f"Some data sets of {study.name} have not run. To run them:"
            notes.append(document.with_code(text, study.command()))
    page.parts += [heading("Notes"), *bullets(list(dict.fromkeys(notes)))]


def _titled(table: Table) -> list[Part]:
    return [heading(table.title), table] if table.rows else []


def _conclusion(each: Ranking, method: str) -> str:
    table, order = each.standings("mse"), list(dict.fromkeys([*each.losses, method]))
    order.sort(key=list(table.index).index)
    others = each.judge([(method, x) for x in table.index if x != method], "mse")
    counts = Counter(others.loc[others["baseline"].isin(each.losses), "verdict"])
    return (
        f"On {each.heading}, {each.title(method)} ranks {order.index(method) + 1} of {len(order)} "
        f"in MSE and gains {table.loc[method, 'gain']:+.2f}% over L2; it is shown to beat "
        f"{counts[HELPS] or 'none'} of the other losses, and to lose to {counts[HURTS] or 'none'}."
    )


def _against_others(each: Ranking, method: str, metric: str) -> Table:
    pairs = [(method, other) for other in each.standings("mse").index if other != method]
    rows = [
        {"Over": each.title(x.baseline)} | gain_cells(x)
        for x in each.judge(pairs, metric).itertuples()
    ]
    return Table.of(
        f"The gain of {each.title(method)} in {METRICS[metric]}, on {each.heading}", rows
    )


def _scores(each: Ranking, method: str, metric: str) -> Table:
    """Return the mean test error by data set, ± the standard deviation over repeats or seeds."""
    is_suite = isinstance(each, Suite)
    baselines = each.study.options.baselines or [L2, ADAPRL if is_suite else "l1"]
    shown = [x for x in dict.fromkeys([*baselines, method]) if x in set(each.results["method"])]
    places, rows = ["dataset"] if is_suite else ["dataset", "horizon"], []
    by_unit = each.results.pivot_table(f"test_{metric}", [*places, "unit"], "method")
    by_unit = by_unit.reindex(columns=shown)
    for (name, *horizon), scores in by_unit.groupby(places):
        texts = [document.mean_and_std(x.dropna()) if x.count() else "" for _, x in scores.items()]
        cells = document.best_in_bold(list(scores.mean()), metric, texts)
        rows.append([each.study.options.catalog.dataset(name).title, *map(spell, horizon), *cells])
    spread = "repeats" if is_suite else "seeds"
    title = f"Test {METRICS[metric]} in standard units, ± over {spread}, on {each.heading}"
    return Table(title, ["Data", *["Horizon"] * (not is_suite), *map(each.title, shown)], rows)


def _settings(each: Ranking, method: str, name: str) -> list[Part]:
    """Return a section for each of the loss's own settings that was tuned."""
    study, parts = each.study, []
    # A series' horizons share their trials.
    cells = list({(x.dataset, x.variant.get("repeat")): x for x in each.cells(method)}.values())
    grid = own_grid(cells[0], study.options)
    for number, key in enumerate((key for key in grid if key not in SCHEDULE_SETTINGS), start=1):
        setting, values = key.rpartition(".")[2], list(grid[key])
        gains = _curve(study, cells, key, values)
        medians = gains.groupby("value").median().reindex(range(len(values)))
        chosen = Counter(study.runs_of(cell).choice.values[key] for cell in cells)
        rows = [
            [spell(x), *map(document.signed, medians.loc[k]), str(chosen[x])]
            for k, x in enumerate(values)
        ]
        title = f"{each.title(method)} over its setting {setting}, on {each.heading}"
        headers = [setting, "Validation gain (%)", "Test gain (%)", "Times chosen"]
        draw = partial(_figure, gains, medians, values, setting)
        parts += [heading(title), *_edge_warning(chosen, values, key)]
        parts += [
            Image(f"{name}.{number}", _CURVE, draw, also_pdf=True),
            Table(title, headers, rows),
        ]
    return parts


def _curve(study: StudyResults, cells: list[Cell], key: str, values: list[Any]) -> pd.DataFrame:
    """Return each data set's gain over L2 in percent, by the position of the setting's value."""

    def best(trials: list[Record], method: str) -> Record | None:
        own = [x for x in trials if x["spec"]["method"] == method and not failed(x)]
        return min(own, key=validation_error, default=None)

    rows = []
    for cell in cells:
        trials = study.runs_of(cell).trials
        plain = study.runs_of(replace(cell, method=L2))
        baseline = best([*plain.trials, *(x for x in plain.results if not x["spec"]["seed"])], L2)
        for position, value in enumerate(values):
            ours = best([x for x in trials if x["spec"]["settings"].get(key) == value], cell.method)
            if ours and baseline and ours["validation"]["mse"] and ours["test"]["mse"]:
                logs = [
                    math.log(baseline[x]["mse"] / ours[x]["mse"]) for x in ("validation", "test")
                ]
                rows.append([cell.dataset.name, position, *logs])
    table = pd.DataFrame(rows, columns=["dataset", "value", "validation", "test"])
    return 100 * table.groupby(["dataset", "value"]).mean().map(as_gain)


def _edge_warning(chosen: Counter, values: list[Any], key: str) -> list[Part]:
    ((value, count),) = chosen.most_common(1)
    if isinstance(value, str | bool) or value not in (values[0], values[-1]):
        return []
    text = (
        f"Warning: the most frequent choice, {spell(value)} in {count} of {chosen.total()}, lies "
        "on the edge of the grid, and a better value may lie beyond. To try one, add it to"
    )
    return [document.with_code(text, f"--set {key}={spell(values)}")]


def _figure(gains: pd.DataFrame, medians: pd.DataFrame, values: list[Any], setting: str) -> Figure:
    figure, (axis,) = plotting.panels([""], size=(6.0, 3.4))
    axis.axhline(0, color=plotting.INK, linewidth=0.8)
    axis.scatter(gains.index.get_level_values("value"), gains["test"], s=9, color=plotting.GREY)
    axis.plot(
        medians["validation"], "D--", color=plotting.INK, fillstyle="none", label="Validation"
    )
    axis.plot(medians["test"], "o-", color=plotting.HIGHLIGHT, label="Test")
    rankings.spread_out(axis, "y", medians)
    axis.set_xticks(range(len(values)), list(map(spell, values)))
    axis.set(xlabel=setting, ylabel="Gain over L2 in MSE (%)")
    plotting.legend(figure)
    return figure


def _learnt(each: Ranking, method: str) -> list[Part]:
    own = each.results[each.results["method"] == method]
    means = own.filter(regex="^learnt_").groupby(own["dataset"]).mean().dropna(axis=1, how="all")
    rows = [
        [each.study.options.catalog.dataset(name).title, *(f"{x:.4g}" for x in values)]
        for name, values in means.iterrows()
    ]
    headers = ["Data", *(name.partition(".")[2] for name in means)]
    title = f"The mean of what {each.title(method)} learnt, on {each.heading}"
    return _titled(Table(title, headers, rows)) if len(means.columns) else []
