"""The page of the controls, which shows whether something simpler does as well as AdaPRL."""

from collections import Counter
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from adaprl.gains import UNDECIDED, t_interval
from benchmarks.analysis import verdicts
from benchmarks.report import blocks
from benchmarks.report.document import METRICS, Page, Part, Table, bullets, counted, heading, signed
from benchmarks.report.figure_pages import NORMAL_COVERAGE
from benchmarks.report.study import Finding, StudyResults, verdict_sentence
from benchmarks.studies.study import ADAPRL, L2_L1, ONE_NETWORK, SHUFFLED, Block

_WORDS = (verdicts.BETTER, verdicts.SAME, verdicts.WORSE, UNDECIDED)
_CALIBRATION = {"within_1_sigma": "±1σ", "within_2_sigma": "±2σ", "rank_correlation": "Correlation"}
_WHAT_THEY_ASK = (
    "The placebo is L2 on other random streams, one of them chosen on validation. L1, Huber and "
    "L2 + L1 ask whether the gain is just a more robust loss. GAR, β-NLL and FreDF are rivals.",
    "Shuffled σ asks whether the uncertainty matters, and one-network AdaPRL whether a head on the "
    "main network can supply it.",
    "The auxiliary network's mean, and the mean of both networks with α = 0, ask whether a second "
    "network is better spent as an ensemble. Both are read at the main network's best epoch.",
    "Every method with a weight gets a grid as large as AdaPRL's, and all have L2's learning rate "
    "and weight decay. Within δ, Huber is half the squared error. Where δ exceeds the errors, as "
    "δ = 4 does on MovieLens-1M, it amounts to L2 with that decay doubled.",
    "The verdict on AdaPRL itself, and each data set's protocol, are in Tables 1 and 6, which have "
    "more seeds. The CSV has the scores and the chosen settings.",
)


class Control(NamedTuple):
    over_l2: Finding
    over_adaprl: Finding


def all_controls(study: StudyResults) -> list[Control]:
    return [control for block in study.blocks for control in _compared(study, block)]


def _compared(study: StudyResults, block: Block) -> list[Control]:
    baseline, adaprl, *rows = block.rows
    found = []
    for row in rows:
        over_l2, over_adaprl = (study.compare(block, row, other) for other in (baseline, adaprl))
        if over_l2 and over_adaprl:
            claim = f"control-{row.source[0] if row.title else row.method}"
            found.append(
                Control(over_l2, replace(over_adaprl, rule=verdicts.is_it_better, claim=claim))
            )
    return found


def tally(controls: list[Control], method: str) -> Counter[str]:
    """Count a control's verdicts against AdaPRL, over the data sets that could decide."""
    own = [x.over_adaprl for x in controls if x.over_adaprl.claim == f"control-{method}"]
    return Counter(x.verdict for x in own if x.could_decide)


def where_as_good(counts: Counter[str]) -> str:
    """Say on how many data sets of a `tally` the control is at least as good as AdaPRL."""
    good = counts[verdicts.BETTER] + counts[verdicts.SAME]
    return f"{good} of {counted(counts.total(), 'data sets')}"


def controls(page: Page, study: StudyResults) -> None:
    found = all_controls(study)
    page.conclude(_on_the_pairs(found), _on_sigma(study))
    rows = []
    for claim, title in {x.over_adaprl.claim: x.over_adaprl.title for x in found}.items():
        counts = tally(found, claim.removeprefix("control-"))
        cells = {word.capitalize(): str(counts[word]) for word in _WORDS}
        rows += [{"Against AdaPRL, on how many data sets": title} | cells] if counts else []
    page.parts += [Table.of("The controls against AdaPRL", rows)] if rows else []
    page.parts += [*bullets(_WHAT_THEY_ASK), *one_network(study)]
    blocks.add_blocks(page, study, _table, notes=False)


def _on_the_pairs(controls: list[Control]) -> str:
    if not (counts := tally(controls, L2_L1)):
        return ""
    return (
        "L2 + L1, which has no pairs and one network, does as well as AdaPRL or better on "
        f"{where_as_good(counts)}, and worse on {counts[verdicts.WORSE]}."
    )


def _on_sigma(study: StudyResults) -> str:
    found = [study.compare(x, x.row(ADAPRL), x.row(SHUFFLED)) for x in study.blocks]
    return verdict_sentence(
        "Against shuffled σ, the real σ", [x for x in found if x and not x.void]
    )


def _table(study: StudyResults, block: Block) -> Table:
    rows = []
    for each in _compared(study, block):
        cells = each.over_adaprl.cells("Over AdaPRL")
        rows.append(
            {"Method": each.over_l2.title}
            | cells
            | {"Over L2 (%)": each.over_l2.cells()["Gain (%)"]}
        )
    metric = METRICS[study.metrics(block)[0]]
    return Table.of(f"Gains in {metric}: {blocks.caption(study, block)}", rows)


def one_network(study: StudyResults) -> list[Part]:
    """Return the section that compares the σ of AdaPRL's second network with a variance head's."""
    # A plugin can take the head's name, and need not apply to every data set.
    with_head = [x for x in study.blocks if any(row.method == ONE_NETWORK for row in x.rows)]
    lines = [line for block in with_head if (line := _one_against_two(study, block))]
    if not lines:
        return []
    near, far = NORMAL_COVERAGE
    return [
        heading("Is one network's σ as good as two's?"),
        f"A well-calibrated Gaussian has {near} of the test labels within ±1σ and {far} within "
        "±2σ. The change in σ's rank correlation with the error has a paired 95% interval but no "
        "verdict, since no margin was fixed for it.",
        Table.of("One network against two", lines),
    ]


def _one_against_two(study: StudyResults, block: Block) -> dict[str, str]:
    rows = {"two": block.row(ADAPRL), "one": block.row(ONE_NETWORK)}
    if not all(map(study.runs, rows.values())):
        return {}
    line = {"Data": block.title}
    for (key, name), (networks, row) in product(_CALIBRATION.items(), rows.items()):
        scores = study.scores(row, key, "uncertainty")
        line[f"{name}, {networks}"] = f"{scores.mean():.3f}" if len(scores) else "undefined"
    two, one = (study.scores(row, "rank_correlation", "uncertainty") for row in rows.values())
    if set(one.index) & set(two.index):
        change = t_interval((one - two).dropna().groupby("unit").mean())
        numbers = {"Change": change.mean, "Low": change.low, "High": change.high}
        line |= {name: signed(value, 3) for name, value in numbers.items()}
    return line
