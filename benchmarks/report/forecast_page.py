"""The page of `forecast-losses`: how much of each forecasting loss's gain plain L1 gives."""

from functools import partial

import pandas as pd

from adaprl.gains import HELPS, MARGIN
from benchmarks.harness.options import spell
from benchmarks.report import blocks, rankings
from benchmarks.report.document import (
    METRICS,
    Image,
    Page,
    Table,
    best_in_bold,
    bullets,
    heading,
)
from benchmarks.report.rankings import Backbone, gain_cells, rankings_of
from benchmarks.report.study import StudyResults
from benchmarks.studies.index import STUDIES
from benchmarks.studies.study import L2

L1 = "l1"
_METHOD = (
    "A seed's errors are averaged over the data sets and horizons. The seed is the unit of each "
    "95% interval, which is not corrected for their number, and the margin is 0.5%. So a verdict "
    "holds for these data sets and these months only.",
    "L1's share is L1's gain over L2, as a share of the loss's. It has no interval.",
    "A loss's setting, and DLinear's learning rate, are chosen at horizon 96 and reused. A data "
    "set counts once all its runs with that backbone are stored. The CSV has every cell's gains.",
)
_RATES = "Where two losses chose different rates, a gap between them may come from the rate."


def forecast_losses(page: Page, study: StudyResults) -> None:
    backbones = rankings_of(study)
    page.conclude(*[*map(_conclusion, backbones)] or ["No data set has all its runs yet."])
    if backbones:
        page.parts.append(Image(study.name, rankings.CAPTION, partial(rankings.figure, backbones)))
    for each in backbones:
        for part in ("test", "validation"):
            title = f"{each.heading}: the {part} months"
            page.parts += [heading(title), _gains(each, part, title)]
        for metric in each.metrics:
            title = f"{each.heading}: test {METRICS[metric]}"
            page.parts += [heading(title), _scores(each, metric, title)]
        if each.results["learning_rate"].nunique() > 1:
            title = f"{each.heading}: the chosen learning rates"
            page.parts += [heading(title), _RATES, _rates(each, title)]
    notes = [blocks.GENERATED] if study.is_generated(*{row.dataset for row in study.rows}) else []
    page.parts += [heading("Method"), *bullets([*_METHOD, *notes])]
    optional = STUDIES[study.name].optional_data
    wanted = [
        x for x in study.blocks if x.datasets[0].name not in optional or study.has_runs(*x.rows)
    ]
    blocks.add_data(page, study, [block for block in wanted if block.level_name])


def _conclusion(each: Backbone) -> str:
    if L1 not in each.standings("mse").index:
        return ""
    shares = _shares(each, "mse", "test")
    span = " to ".join(dict.fromkeys(f"{x:.0%}" for x in (shares.min(), shares.max())))
    share = f"; it gives {span} of the others' gains" if len(shares) else ""
    # Which loss wins can depend on the months, so the test months do not stand alone.
    test, validation = (_on_l1(each, part) for part in ("test", "validation"))
    return f"On {each.heading}, plain L1 {test}{share}. In the months before, it {validation}."


def _on_l1(each: Backbone, part: str) -> str:
    over_l1 = each.judge([(x, L1) for x in each.losses if x not in (L1, L2)], "mse", part)
    better = each.named(over_l1[over_l1["verdict"] == HELPS])
    gain, verdict = each.judge([(L1, L2)], "mse", part).loc[0, ["gain", "verdict"]]
    rest = f"it is beaten by {better}" if better else "no other loss is shown to beat it"
    return f"gains {gain:+.1f}% in {part} MSE over L2 ({verdict}), and {rest}"


def _shares(each: Backbone, metric: str, part: str) -> pd.Series:
    """Return L1's gain over L2 as a share of each loss's, where that exceeds the margin."""
    others = [method for method in each.losses if method not in (L1, L2)]
    judged = (each.judge([(x, other) for x in others], metric, part) for other in (L2, L1))
    whole, beyond = (table.set_index("method")["gain"].astype(float) / 100 for table in judged)
    # From the loss's own two gains, so that L1's is on the same cells.
    return ((1 - (1 - whole) / (1 - beyond)) / whole.where(whole > MARGIN)).dropna()


def _gains(each: Backbone, part: str, title: str) -> Table:
    rows, methods = [], [method for method in each.losses if method != L2]
    for metric in each.metrics:
        over = {
            x: each.judge([(m, x) for m in methods], metric, part).set_index("method")
            for x in (L2, L1)
        }
        shares = _shares(each, metric, part)
        for method in over[L2].index:
            line = {"Metric": METRICS[metric], "Loss": each.title(method)}
            for baseline, table in over.items():
                if method in table.index:
                    name = each.title(baseline)
                    cells = gain_cells(table.loc[method], f"Over {name}")
                    line |= {
                        x if x.startswith("Over") else f"{x}, {name}": y
                        for x, y in cells.items()
                        if x != "p"
                    }
            line["L1's share"] = f"{shares[method]:.0%}" if method in shares else ""
            rows.append(line)
    return Table.of(title, rows)


def _scores(each: Backbone, metric: str, title: str) -> Table:
    means = each.results.pivot_table(f"test_{metric}", ["dataset", "horizon"], "method")
    means, rows = means.reindex(columns=each.losses), []
    for (name, horizon), scores in means.iterrows():
        data = each.study.options.catalog.dataset(name).title
        rows.append([data, f"{horizon:g}", *best_in_bold(list(scores), metric)])
    return Table(title, ["Data", "Horizon", *map(each.title, each.losses)], rows)


def _rates(each: Backbone, title: str) -> Table:
    rates = each.results.pivot_table("learning_rate", "dataset", "method", aggfunc="first")
    rows = [
        [each.study.options.catalog.dataset(name).title, *map(spell, own)]
        for name, own in rates.reindex(columns=each.losses).astype(object).fillna("").iterrows()
    ]
    return Table(title, ["Data", *map(each.title, each.losses)], rows)
