"""The page of the controls, which shows whether something simpler does as well as AdaPRL."""

from dataclasses import replace
from typing import NamedTuple

from adaprl.gains import t_interval
from benchmarks.analysis import verdicts
from benchmarks.report import blocks
from benchmarks.report.document import METRICS, Page, Part, Table, gain_text, heading
from benchmarks.report.figure_pages import CALIBRATION, NORMAL_COVERAGE
from benchmarks.report.study import Finding, StudyResults
from benchmarks.studies.study import ADAPRL, ONE_NETWORK, Block


class Control(NamedTuple):
    over_l2: Finding
    over_adaprl: Finding
    adaprl: Finding  # AdaPRL's own gain over L2 in the same block
    second_network: bool


def all_controls(study: StudyResults) -> list[Control]:
    return [control for block in study.blocks for control in _compared(study, block)]


def _compared(study: StudyResults, block: Block) -> list[Control]:
    baseline, adaprl, *rows = block.rows
    own, found = study.compare(block, adaprl, baseline), []
    for row in rows:
        over_l2, over_adaprl = (study.compare(block, row, other) for other in (baseline, adaprl))
        if own and over_l2 and over_adaprl:
            claim = f"control-{row.source[0] if row.title else row.method}"
            over_adaprl = replace(over_adaprl, rule=verdicts.is_it_better, claim=claim)
            second_network = study.options.catalog.method(row.method).second_network
            found.append(Control(over_l2, over_adaprl, own, second_network))
    return found


def controls(page: Page, study: StudyResults) -> None:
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
        blocks.HOW_TO_READ,
        *one_network(study),
    ]
    blocks.add_blocks(page, study, _table)


def _table(study: StudyResults, block: Block) -> Table:
    forecasts = block.datasets[0].forecasts

    def line(over_l2: Finding, over_adaprl: str) -> list[str]:
        validation = [gain_text(over_l2.on_validation)] if forecasts else []
        return [over_l2.title, over_l2.in_full(), *validation, over_adaprl]

    own = study.compare(block, block.rows[1], block.rows[0])
    rows = [line(own, "")] if own else []
    rows += [line(each.over_l2, each.over_adaprl.in_full()) for each in _compared(study, block)]
    headers = ["Method", f"{METRICS[study.metrics(block)[0]]} gain over L2"]
    headers += ["On the validation months"] if forecasts else []
    return Table(f"Controls: {blocks.caption(study, block)}", [*headers, "Gain over AdaPRL"], rows)


def one_network(study: StudyResults) -> list[Part]:
    """Return the section that compares AdaPRL's second network with a variance head."""
    # A plugin can take the head's name, and need not apply to every data set.
    with_head = [x for x in study.blocks if any(row.method == ONE_NETWORK for row in x.rows)]
    lines = [line for block in with_head if (line := _one_against_two(study, block))]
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


def _one_against_two(study: StudyResults, block: Block) -> list[str]:
    rows = block.row(ADAPRL), block.row(ONE_NETWORK)
    if (found := study.compare(block, rows[1], rows[0])) is None:
        return []
    line = [block.title, found.scope, replace(found, rule=verdicts.is_it_better).in_full()]
    for key in CALIBRATION:
        scores = [study.scores(row, key, "uncertainty") for row in rows]
        line.append(" → ".join(f"{x.mean():.3f}" if len(x) else "undefined" for x in scores))
    two, one = (study.scores(row, "rank_correlation", "uncertainty") for row in rows)
    if not set(one.index) & set(two.index):
        return [*line, "undefined"]
    change = t_interval((one - two).dropna().groupby("unit").mean())
    bounds = f" ({change.low:+.3f} to {change.high:+.3f})" if change.is_bounded else ""
    return [*line, f"{change.mean:+.3f}{bounds}"]
