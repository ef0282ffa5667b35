"""A block as two tables, its values and its gains."""

import math
from collections.abc import Callable
from statistics import fmean, stdev
from typing import Any

from benchmarks.report import block_notes, wording
from benchmarks.report.document import Page, Table, bullets, heading
from benchmarks.report.evidence import Evidence
from benchmarks.report.judging import judge
from benchmarks.report.wording import METRICS
from benchmarks.studies.study import Block, Row

ON_VALIDATION = "MSE, validation months"


def add_blocks(
    page: Page, evidence: Evidence, extra: Callable[[Block], list[Table]] = lambda _: []
) -> None:
    """A section for each block that has runs, and then a line for each data set that has none."""
    missing = []
    for block in evidence.blocks():
        if not has_results(evidence, block):
            missing += block_notes.gaps(evidence, block)
            continue
        tables = [_gains(evidence, block), *extra(block), _values(evidence, block)]
        page.parts += [heading(block.title), *(table for table in tables if table.rows)]
        page.parts += bullets(block_notes.notes(evidence, block))
        page.data += _data(evidence, block)
    if missing:
        page.parts += [heading("Missing"), *bullets(list(dict.fromkeys(missing)))]


def has_results(evidence: Evidence, block: Block) -> bool:
    return any(evidence.runs(row) for row in block.rows)


def metrics(evidence: Evidence, block: Block) -> tuple[str, ...]:
    measured = evidence.protocol(block.rows[0]).metrics
    corrupted = any(row.source[0] == "corrupted" for row in block.rows)
    return measured[:2] if corrupted else measured


def caption(evidence: Evidence, block: Block) -> str:
    """A table that is copied elsewhere keeps its scope."""
    made_up = ", generated files" if any(map(evidence.is_generated, block.datasets)) else ""
    return f"{block.title}; scope: {evidence.scope(block)}{made_up}"


def _level(block: Block, row: Row) -> list[str]:
    return [("" if row.level is None else f"{row.level:g}")] if block.level_name else []


def _values(evidence: Evidence, block: Block) -> Table:
    compared = [
        metric
        for metric in metrics(evidence, block)
        if any(evidence.paper_value(block, row, metric) for row in block.rows)
    ]
    headers = [*filter(None, [block.level_name]), "Method"]
    for metric in metrics(evidence, block):
        headers += [METRICS[metric], *(["Paper"] if metric in compared else [])]
    lines = []
    for row in filter(evidence.runs, block.rows):
        seeds, wanted = len(evidence.runs(row)), evidence.wanted_seeds(row)
        line = [*_level(block, row), evidence.title(row)]
        for metric in metrics(evidence, block):
            values = evidence.values(row, metric)
            line.append(wording.mean_and_spread(values.values()) if values else "undefined")
            if metric in compared:
                line.append(wording.paper_value(evidence.paper_value(block, row, metric)))
        count = str(seeds) if seeds >= wanted else f"{seeds} of {wanted}"
        lines.append([*line, count, wording.chosen(map(evidence.plan, row.cells))])
    return Table(caption(evidence, block), [*headers, "Seeds", "Chosen"], lines)


def _gains(evidence: Evidence, block: Block) -> Table:
    lines, forecasts = [], block.datasets[0].forecasts
    for ours, baseline in block.gains:
        judged = [judge(evidence, block, ours, baseline, m) for m in metrics(evidence, block)]
        if judged[0] is None:
            continue
        name = f"{evidence.title(ours)} over {evidence.title(baseline)}"
        if ours.method == baseline.method:
            name = f"Over {block.level_name.lower()} {baseline.level:g}"
        cells = [each.in_full() if each else "undefined" for each in judged]
        validation = [wording.gain(judged[0].on_validation)] * forecasts
        lines.append([*_level(block, ours), name, *cells, *validation])
    headers = [*filter(None, [block.level_name]), "Gain (95% interval)"]
    headers += [METRICS[metric] for metric in metrics(evidence, block)]
    headers += [ON_VALIDATION] * forecasts
    return Table(f"Gains: {caption(evidence, block)}", headers, lines)


def _data(evidence: Evidence, block: Block) -> list[dict[str, Any]]:
    """A line per value, then a line per gain, which has a baseline and is a fraction."""
    scope, lines = evidence.scope(block), []

    def start(row: Row, baseline: str, metric: str) -> dict[str, Any]:
        place = {"block": block.title, "scope": scope, "level": row.level}
        return place | {"method": evidence.title(row), "baseline": baseline, "metric": metric}

    for metric in metrics(evidence, block):
        for row in block.rows:
            if values := list(evidence.values(row, metric).values()):
                paper = evidence.paper_value(block, row, metric)
                lines.append(
                    start(row, "", metric)
                    | {
                        "mean": fmean(values),
                        "std": stdev(values) if len(values) > 1 else None,
                        "seeds": len(values),
                        "paper": paper and paper.value,
                        "chosen": wording.chosen(map(evidence.plan, row.cells)),
                        "verdict": "",
                    }
                )
        for ours, baseline in block.gains:
            if judged := judge(evidence, block, ours, baseline, metric):
                mean, low, high, units = judged.gain
                lines.append(
                    start(ours, evidence.title(baseline), metric)
                    | {"mean": mean, "seeds": units, "paper": judged.paper_gain}
                    | {"verdict": judged.verdict}
                    | ({"low": low, "high": high} if math.isfinite(low) else {})
                    | {"against_paper": judged.against_paper, "provisional": judged.provisional}
                )
    return lines
