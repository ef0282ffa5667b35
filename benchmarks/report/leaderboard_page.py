"""The leaderboard: over many real data sets, with equal tuning, which loss should one use?"""

import math
from functools import partial
from statistics import fmean
from typing import Any

from benchmarks.harness.tuning import candidates
from benchmarks.report import beyond_figures, block_notes, ratios, wording
from benchmarks.report.document import Image, Page, Table, bullets, heading, with_code
from benchmarks.report.evidence import Evidence
from benchmarks.report.judging import Judged
from benchmarks.report.ranking import Standing, Suite
from benchmarks.studies.study import L2

_METHOD = (
    "In each repeat, the learning rate and weight decay are tuned on L2 and frozen. Every loss "
    "then gets as many trials, over its own settings or, if it has none, over random streams, and "
    "validation MSE chooses. A gain is the geometric mean gain in test MSE over L2, "
    "with a 95% t-interval over data sets. The placebo is L2 again, so its row shows what chance "
    "does. Time is per epoch, as a multiple of L2's, from turns in one process on one data set."
)
_CAPTION = (
    "Left: each loss's gain over L2 with its interval; grey dots are the data sets, as far as the "
    "axis reaches. Right: mean ranks. Those within the bar's length of each other cannot be told "
    "apart by Nemenyi's test."
)


def leaderboard(page: Page, evidence: Evidence) -> None:
    suites = [Suite(evidence, forecasts) for forecasts in (False, True)]
    ranked = [suite for suite in suites if suite.standings]
    page.parts += [_METHOD, block_notes.FROZEN_DECAY]
    if ranked:
        page.parts.append(
            Image(evidence.study, _CAPTION, partial(beyond_figures.leaderboard, ranked))
        )
    for suite in ranked:
        title = f"{suite.name.capitalize()}: {len(suite.blocks)} of {len(suite.planned)} data sets"
        page.parts += [heading(title), _ranking(suite, title), _by_data_set(suite)]
        page.parts += bullets(_other_budgets(suite))
        page.data += [_line(suite, each) for each in suite.standings]
    page.parts += bullets(_gaps(evidence, suites))


def _ranking(suite: Suite, title: str) -> Table:
    rows = []
    for each in suite.standings:
        worst, log = max(each.by_data_set.items(), key=lambda pair: pair[1])
        judged = Judged(each.gain, unit_name="data sets")
        is_loss, is_baseline = each.mean_rank is not None, each.method == L2
        compared = [
            f"{wording.gain(each.gain)}: {judged.verdict}",
            wording.percent(each.median_gain),
            f"{each.wins} of {len(each.logs)}",
            f"{wording.percent(ratios.as_gain(log))} on {worst}",
            *(_other_metrics(suite, each.method) if is_loss else ["", ""][: 2 - suite.forecasts]),
        ]
        rows.append(
            [
                each.title + ("" if is_loss else " (for reference)"),
                *([""] * len(compared) if is_baseline else compared),
                f"{each.mean_rank:.1f}" if is_loss else "",
                f"{each.relative_time:.2f}×" if each.relative_time else "",
            ]
        )
    others = ["Gain in MAE", "Change in τ"][: 2 - suite.forecasts]
    headers = ["Loss", "Gain in MSE", "Median", "Wins", "Worst", *others, "Mean rank", "Time"]
    return Table(title, headers, rows)


def _other_metrics(suite: Suite, method: str) -> list[str]:
    absolute = ratios.geometric_gain(list(map(fmean, suite.logs(method, "mae").values())))
    changes = []
    for block in suite.blocks:
        a, b = (ratios.scores(suite.evidence, block.row(x), "kendall_tau") for x in (method, L2))
        changes += [fmean(a) - fmean(b)] if a and b else []
    ordering = f"{fmean(changes):+.4f}" if changes else ""
    return [wording.gain(absolute), ordering][: 2 - suite.forecasts]


def _by_data_set(suite: Suite) -> Table:
    """A series' gain is shown at each origin, since it may belong to the months, not the loss."""
    shown, rows = [each for each in suite.standings if each.method != L2], []
    for block in suite.blocks:
        repeats = range(len(block.rows[0].cells))
        parts = {f", origin {k + 1}": slice(k, k + 1) for k in repeats} if suite.forecasts else {}
        for suffix, part in (parts or {"": slice(None)}).items():
            logs = [each.logs.get(block.title, [])[part] for each in shown]
            gains = [wording.percent(ratios.as_gain(fmean(x))) if x else "failed" for x in logs]
            rows.append([block.title + suffix, *gains])
    return Table(f"Gain in MSE: {suite.name}", ["Data", *(each.title for each in shown)], rows)


def _other_budgets(suite: Suite) -> list[str]:
    evidence, counts = suite.evidence, {}
    for row in suite.blocks[0].rows:
        stages = evidence.options.catalog.method(row.method).stages(evidence.protocol(row))[1:]
        counts[evidence.title(row)] = sum(n for x in stages if (n := len(candidates(x.grid))) > 1)
    usual = len(evidence.protocol(suite.blocks[0].rows[0]).streams)
    return [f"{name} had {n} trials, not {usual}." for name, n in counts.items() if n != usual]


def _line(suite: Suite, standing: Standing) -> dict[str, Any]:
    mean, low, high, count = standing.gain
    return {
        "suite": suite.name,
        "method": standing.method,
        "datasets": count,
        "gain": 100 * mean,
        "low": 100 * low if math.isfinite(low) else None,
        "high": 100 * high if math.isfinite(high) else None,
        "median_gain": 100 * standing.median_gain,
        "wins": standing.wins,
        "mean_rank": standing.mean_rank,
        "relative_time": standing.relative_time,
    }


def _gaps(evidence: Evidence, suites: list[Suite]) -> list[str]:
    planned = [block for suite in suites for block in suite.planned]
    lines = block_notes.failures(evidence, [row for block in planned for row in block.rows])
    if any(evidence.is_generated(block.rows[0].dataset) for block in planned):
        lines.append(block_notes.GENERATED)
    if waiting := [block.title for block in planned if not evidence.is_finished(*block.rows)]:
        text = f"Left out until all their runs are stored: {', '.join(waiting)}. To run them:"
        lines.append(with_code(text, evidence.command()))
    return lines
