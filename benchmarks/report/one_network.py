"""What AdaPRL loses when a head takes the place of its second network."""

import operator
from dataclasses import replace
from statistics import fmean

from adaprl.gains import LEAST_UNITS, t_interval
from benchmarks.report import blocks
from benchmarks.report.document import Part, Table, heading
from benchmarks.report.evidence import Evidence
from benchmarks.report.judging import judge
from benchmarks.report.uncertainty_figures import CALIBRATION, CORRELATION, NORMAL_COVERAGE
from benchmarks.stats import verdicts
from benchmarks.studies.study import ADAPRL, ONE_NETWORK, Block, Row


def one_network(evidence: Evidence) -> list[Part]:
    # A plugin can take the head's name, and need not apply to every data set.
    with_head = [x for x in evidence.blocks() if any(row.method == ONE_NETWORK for row in x.rows)]
    lines = [line for block in with_head if (line := _line(evidence, block))]
    if not lines:
        return []
    headers = ["Data", "Scope", "One network's gain over two", *CALIBRATION.values(), "Its change"]
    near, far = NORMAL_COVERAGE
    return [
        heading("Is one network enough?"),
        "Each arrow leads from two networks to one, on the test set. A well-calibrated Gaussian "
        f"has {near} of the labels within ±1σ and {far} within ±2σ. The change in correlation has "
        "a paired 95% interval but no verdict, since no margin was fixed for it.",
        Table("One network against two", headers, lines),
    ]


def _line(evidence: Evidence, block: Block) -> list[str]:
    two, one = block.row(ADAPRL), block.row(ONE_NETWORK)
    judged = judge(evidence, block, one, two, blocks.metrics(evidence, block)[0])
    if judged is None:
        return []
    error = replace(judged, rule=verdicts.is_it_better).in_full()
    two, one = (replace(row, source=("uncertainty",)) for row in (two, one))
    arrows = [f"{_mean(evidence, two, key)} → {_mean(evidence, one, key)}" for key in CALIBRATION]
    changes = list(evidence.paired(one, two, CORRELATION, operator.sub).values())
    return [block.title, evidence.scope(block), error, *arrows, _change(changes)]


def _mean(evidence: Evidence, row: Row, key: str) -> str:
    values = evidence.values(row, key).values()
    return f"{fmean(values):.3f}" if values else "undefined"


def _change(changes: list[float]) -> str:
    if not changes:
        return "undefined"
    mean, low, high, units = t_interval(changes)
    return f"{mean:+.3f}" + f" ({low:+.3f} to {high:+.3f})" * (units >= LEAST_UNITS)
