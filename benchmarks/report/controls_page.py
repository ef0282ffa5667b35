"""The controls: does something simpler do as well as AdaPRL?"""

from typing import NamedTuple

from benchmarks.report import blocks, wording
from benchmarks.report.document import Page, Table
from benchmarks.report.evidence import Evidence
from benchmarks.report.table_pages import HOW_TO_READ
from benchmarks.stats.seeds import Interval, control_verdict, t_interval
from benchmarks.studies.study import Block


class Finding(NamedTuple):
    control: str
    gain: Interval | None  # the control's, over L2
    lead: Interval | None  # AdaPRL's over the control, as a share of L2's score
    verdict: str


def findings(evidence: Evidence, block: Block) -> list[Finding]:
    baseline, adaprl, *controls = block.rows
    metric = blocks.metrics(evidence, block)[0]
    ours, found = evidence.gains(adaprl, baseline, metric), []
    for control in controls:
        theirs = evidence.gains(control, baseline, metric)
        leads = [ours[seed] - theirs[seed] for seed in ours if seed in theirs]
        lead = t_interval(leads) if leads else None
        judged = lead if evidence.is_finished(baseline, adaprl, control) else None
        verdict = control_verdict(judged, evidence.gain(adaprl, baseline, metric))
        gain = evidence.gain(control, baseline, metric)
        found.append(Finding(blocks.title(evidence, control), gain, lead, verdict))
    return found


def controls(page: Page, evidence: Evidence) -> None:
    page.parts += [
        "L1, Huber and L2 + L1 ask whether the gain is just a more robust pointwise loss. Shuffled "
        "variances ask whether the uncertainty matters. The auxiliary network's mean, and the mean "
        "of both networks of a run with α = 0, ask whether a second network is better spent as an "
        "ensemble; both are read at the main network's best epoch. GAR, β-NLL and FreDF are newer "
        "rivals. Every method with a weight gets as many tuning trials as AdaPRL, and none has "
        "its learning rate tuned.",
        "Within δ, Huber is half the squared error. Where δ exceeds the errors and Adam has a "
        "weight decay, as with δ = 4 on MovieLens-1M, it amounts to L2 with that decay doubled, "
        "and says nothing about robustness.",
        'A control "does as well" only if the paired interval rules out AdaPRL leading it by half '
        "of AdaPRL's gain over L2. It is \"worse\" if AdaPRL's lead is above zero throughout.",
        HOW_TO_READ,
    ]
    for block in evidence.blocks():
        extra = [_table(evidence, block)] if blocks.has_results(evidence, block) else []
        blocks.add_block(page, evidence, block, *extra)


def _table(evidence: Evidence, block: Block) -> Table:
    metric = blocks.metrics(evidence, block)[0]
    baseline, adaprl = block.rows[:2]
    own = wording.gain(evidence.gain(adaprl, baseline, metric))
    rows = [[blocks.title(evidence, adaprl), own, "", ""]] + [
        [each.control, wording.gain(each.gain), wording.gain(each.lead), each.verdict]
        for each in findings(evidence, block)
    ]
    headers = ["Method", f"{wording.METRICS[metric]} gain over L2", "AdaPRL's lead", "The control"]
    return Table(f"Controls: {blocks.caption(evidence, block)}", headers, rows)
