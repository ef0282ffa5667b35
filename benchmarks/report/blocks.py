"""A block as two tables, its values and its gains."""

import math
from statistics import fmean, stdev
from typing import Any

from benchmarks.report import block_notes, wording
from benchmarks.report.document import Page, Table, bullets, heading
from benchmarks.report.evidence import Evidence
from benchmarks.report.wording import METRICS
from benchmarks.stats.seeds import NOT_RUN, shortfall, verdict
from benchmarks.studies.study import Block, Row


def add_block(page: Page, evidence: Evidence, block: Block, *extra: Table) -> None:
    started = has_results(evidence, block)
    page.parts += [heading(block.title), _values(evidence, block)]
    if block.gains and started:
        page.parts.append(_gains(evidence, block))
    page.parts += [*extra, *bullets(block_notes.notes(evidence, block, started))]
    page.data += _data(evidence, block)


def has_results(evidence: Evidence, block: Block) -> bool:
    return any(evidence.runs(row) for row in block.rows)


def title(evidence: Evidence, row: Row) -> str:
    return row.title or evidence.options.catalog.method(row.method).title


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
    for row in block.rows:
        seeds, wanted = len(evidence.runs(row)), evidence.wanted_seeds(row)
        absent = "undefined" if seeds else "failed" if evidence.failures([row]) else NOT_RUN
        line = [*_level(block, row), title(evidence, row)]
        for metric in metrics(evidence, block):
            values = evidence.values(row, metric)
            line.append(wording.mean_and_spread(values.values()) if values else absent)
            if metric in compared:
                line.append(wording.paper_value(evidence.paper_value(block, row, metric)))
        count = str(seeds) if seeds >= wanted else f"{seeds} of {wanted}"
        lines.append([*line, count, wording.chosen(map(evidence.plan, row.cells)) if seeds else ""])
    return Table(caption(evidence, block), [*headers, "Seeds", "Chosen"], lines)


def _gains(evidence: Evidence, block: Block) -> Table:
    lines = []
    for ours, baseline in block.gains:
        line = [*_level(block, ours), f"{title(evidence, ours)} over {title(evidence, baseline)}"]
        for metric in metrics(evidence, block):
            gain = evidence.gain(ours, baseline, metric)
            claimed = evidence.paper_gain(block, ours, baseline, metric)
            paper = "" if claimed is None else f", paper {wording.percent(claimed)}"
            outcome = verdict(gain, claimed) + shortfall(gain, claimed)
            line.append(f"{wording.gain(gain)}{paper}: {outcome}" if gain else NOT_RUN)
        lines.append(line)
    headers = [*filter(None, [block.level_name]), "Gain (95% interval)"]
    headers += [METRICS[metric] for metric in metrics(evidence, block)]
    return Table(f"Gains: {caption(evidence, block)}", headers, lines)


def _data(evidence: Evidence, block: Block) -> list[dict[str, Any]]:
    """A line per value, then a line per gain, which has a baseline and is a fraction."""
    scope, lines = evidence.scope(block), []

    def start(row: Row, baseline: str, metric: str) -> dict[str, Any]:
        place = {"block": block.title, "scope": scope, "level": row.level}
        return place | {"method": title(evidence, row), "baseline": baseline, "metric": metric}

    for metric in metrics(evidence, block):
        for row in block.rows:
            values = list(evidence.values(row, metric).values())
            paper = evidence.paper_value(block, row, metric)
            lines.append(
                start(row, "", metric)
                | {
                    "mean": fmean(values) if values else None,
                    "std": stdev(values) if len(values) > 1 else None,
                    "seeds": len(values),
                    "paper": paper and paper.value,
                    "chosen": wording.chosen(map(evidence.plan, row.cells)) if values else "",
                    "verdict": "" if values else NOT_RUN,
                }
            )
        for ours, baseline in block.gains:
            gain = evidence.gain(ours, baseline, metric)
            claimed = evidence.paper_gain(block, ours, baseline, metric)
            line = start(ours, title(evidence, baseline), metric)
            line |= {"seeds": 0, "paper": claimed, "verdict": verdict(gain, claimed)}
            if gain:
                line |= {key: x for key, x in gain._asdict().items() if math.isfinite(x)}
            lines.append(line)
    return lines
