"""The controls: does something simpler do as well as AdaPRL?"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from benchmarks.report import blocks, wording
from benchmarks.report.claims import Comparison, Finding
from benchmarks.report.document import Page, Table
from benchmarks.report.evidence import Evidence
from benchmarks.report.judging import Judged, judge
from benchmarks.report.one_network import one_network
from benchmarks.report.table_pages import HOW_TO_READ
from benchmarks.stats import verdicts
from benchmarks.studies.study import Block, Row


class Control(NamedTuple):
    title: str
    row: Row
    over_l2: Judged
    finding: Finding  # against AdaPRL
    adaprl: Judged  # its gain over L2 in the same block
    second_network: bool


def compared(evidence: Evidence, block: Block) -> list[Control]:
    baseline, adaprl, *rows = block.rows
    metric, found = blocks.metrics(evidence, block)[0], []
    own = judge(evidence, block, adaprl, baseline, metric)
    for row in rows:
        over_l2, over_ours = (judge(evidence, block, row, x, metric) for x in (baseline, adaprl))
        if own and over_l2 and over_ours:
            name = f"control-{row.source[0] if row.title else row.method}"
            judged = replace(over_ours, rule=verdicts.is_it_better)
            comparison = Comparison(block.title, evidence, block, row, adaprl)
            finding = comparison.finding(name, metric, judged)
            second = evidence.options.catalog.method(row.method).second_network
            found.append(Control(evidence.title(row), row, over_l2, finding, own, second))
    return found


def controls(page: Page, evidence: Evidence) -> None:
    page.parts += [
        "The placebo is L2 on other random streams, one of them chosen on validation. L1, Huber "
        "and L2 + L1 ask whether the gain is just a more robust pointwise loss. Shuffled "
        "variances ask whether the uncertainty matters, and one-network AdaPRL whether a head on "
        "the main network can supply it. The auxiliary network's mean, and the mean "
        "of both networks of a run with α = 0, ask whether a second network is better spent as an "
        "ensemble; both are read at the main network's best epoch. GAR, β-NLL and FreDF are newer "
        "rivals. Every method with a weight gets a grid as large as AdaPRL's, and all have L2's "
        "learning rate.",
        "Within δ, Huber is half the squared error. Where δ exceeds the errors and Adam has a "
        "weight decay, as with δ = 4 on MovieLens-1M, it amounts to L2 with that decay doubled, "
        "and says nothing about robustness.",
        HOW_TO_READ,
        *one_network(evidence),
    ]
    blocks.add_blocks(page, evidence, partial(_tables, evidence))


def _tables(evidence: Evidence, block: Block) -> list[Table]:
    baseline, adaprl = block.rows[:2]
    metric, forecasts = blocks.metrics(evidence, block)[0], baseline.dataset.forecasts

    def line(title: str, over_l2: Judged, over_adaprl: str) -> list[str]:
        validation = [wording.gain(over_l2.on_validation)] * forecasts
        return [title, over_l2.in_full(), *validation, over_adaprl]

    own = judge(evidence, block, adaprl, baseline, metric)
    rows = [line(evidence.title(adaprl), own, "")] if own else []
    rows += [
        line(x.title, x.over_l2, x.finding.judged.in_full()) for x in compared(evidence, block)
    ]
    over_l2 = f"{wording.METRICS[metric]} gain over L2"
    headers = ["Method", over_l2, *["On the validation months"] * forecasts, "Gain over AdaPRL"]
    return [Table(f"Controls: {blocks.caption(evidence, block)}", headers, rows)]
