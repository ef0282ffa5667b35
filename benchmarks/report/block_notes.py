"""What a reader must know about a block: its scope, its gaps and its failures."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from benchmarks.core.dataset import Dataset
from benchmarks.core.protocol import ONE_SPLIT
from benchmarks.core.spec import RunSpec
from benchmarks.harness.overrides import name_run
from benchmarks.report import wording
from benchmarks.report.document import with_code
from benchmarks.report.evidence import BASELINE_TOLERANCE, Evidence
from benchmarks.report.wording import METRICS
from benchmarks.studies.study import L2, Block, Row
from data_prep.source import OPEN_DOWNLOAD

_CLOSE = 0.01
_COLLAPSED = 0.1
GENERATED = "The files were generated in the real layout; they are not the real data."
FROZEN_DECAY = (
    "Adam adds the frozen weight decay to the gradient, so a loss on a smaller scale than L2 is "
    "regularised more, and a sum of losses less. Huber is at most half the squared error, so its "
    "rows measure a stronger decay as well as robustness."
)


def notes(evidence: Evidence, block: Block) -> list[str]:
    lines = [_scope(evidence, block), *_splits(evidence, block), *_baseline(evidence, block)]
    lines += _references(evidence, block) + _data_notes(evidence, block)
    for ours, baseline in block.gains:
        shared = evidence.runs(ours).keys() & evidence.runs(baseline).keys()
        if len(evidence.paired_seeds(ours, baseline)) < len(shared):
            lines.append("Seeds run on different devices or precisions are not paired.")
    return list(dict.fromkeys(lines + gaps(evidence, block)))


def failures(evidence: Evidence, rows: Sequence[Row]) -> list[str]:
    found = evidence.failures(rows)
    return [f"Failed: {name_run(RunSpec(**each['spec']))}: {each['error']}" for each in found]


def gaps(evidence: Evidence, block: Block) -> list[str]:
    lines = failures(evidence, block.rows)
    absent = [row for row in block.rows if not evidence.runs(row)]
    if len(absent) == len(block.rows):
        if not any(evidence.runs(Row((cell,))) for row in absent for cell in row.cells):
            return [*lines, not_run(evidence, block.datasets)]
        waits = f"{block.title}: some of its cells have no runs. To run the rest:"
        return [*lines, with_code(waits, evidence.command(block.datasets))]
    if absent or not evidence.is_finished(*block.rows):
        names = [
            evidence.title(row) if row.level is None else f"{block.level_name} {row.level:g}"
            for row in absent
        ]
        what = f"No runs for {'; '.join(dict.fromkeys(names))}." if absent else "Runs are missing."
        lines.append(with_code(f"{what} To run the rest:", evidence.command(block.datasets)))
    return lines


def not_run(evidence: Evidence, datasets: Sequence[Dataset]) -> str:
    reason = ""
    for each in datasets:
        if evidence.records.of_earlier_protocol(each):
            reason = "; its stored runs are from an earlier protocol"
        elif (
            each.source and each.source.access != OPEN_DOWNLOAD and not evidence.records.data(each)
        ):
            reason = f" ({each.source.access})"
    names = wording.listing(each.label for each in datasets)
    return with_code(f"{names}: not run{reason}. To run it:", evidence.command(datasets))


def _splits(evidence: Evidence, block: Block) -> list[str]:
    splitting, lines = block.datasets[0].splitting, []
    if schedule := wording.chosen([evidence.plan(block.rows[0].cells[0])], of_schedule=True):
        lines.append(f"Chosen on L2 for every method: {schedule}.")
    if splitting != ONE_SPLIT:
        which = "Each seed has a new random split"
        if splitting.splits:
            which = f"The seeds take turns on {splitting.splits} origins, which are the units"
        lines.append(
            f"{which}; another one tunes, and is in no interval. The intervals hold for this data "
            "set, not for fresh data. Rows with different seeds compare by their gains alone."
        )
    return lines


def _scope(evidence: Evidence, block: Block) -> str:
    protocols = [evidence.protocol(row) for row in block.rows]
    cuts = list(dict.fromkeys(cut for protocol in protocols for cut in protocol.cuts))
    cuts += block.cuts
    choices = dict.fromkeys(choice for protocol in protocols for choice in protocol.choices)
    seeds, in_paper = min(map(evidence.wanted_seeds, block.rows)), evidence.paper_seeds(block)
    if seeds < in_paper and not evidence.options.is_check:
        cuts.append(f"{seeds} of the paper's {in_paper} seeds")
    sentences = [f"Scope: {evidence.scope(block)}."]
    if cuts:
        sentences.append(f"Cut from the paper's protocol: {'; '.join(cuts)}.")
    if choices:
        sentences.append(f"Our choices: {'; '.join(choices)}.")
    return " ".join(sentences)


def _baseline(evidence: Evidence, block: Block) -> list[str]:
    offsets = evidence.baseline_offsets(block)
    if not offsets or evidence.options.is_check:
        return []
    metric = METRICS[evidence.protocol(block.rows[0]).metrics[0]]
    parts = [
        wording.percent(offset) + ("" if level is None else f" at {level:g}")
        for level, offset in offsets.items()
    ]
    far = any(abs(offset) > BASELINE_TOLERANCE for offset in offsets.values())
    warning = " More than 3% apart, the two setups may not be alike." if far else ""
    sentence = f"Our L2's {metric} against the paper's: {wording.listing(parts)}.{warning}"
    return [sentence + _split_luck(evidence, block, offsets.get(None, 0.0))]


def _split_luck(evidence: Evidence, block: Block, offset: float) -> str:
    """Where rows are split at random, the validation rows are a second test of the baseline."""
    if abs(offset) <= _CLOSE or not block.datasets[0].split_at_random:
        return ""
    row = block.row(L2)
    test, validation = (
        fmean(evidence.values(replace(row, source=(part,)), "mse").values())
        for part in ("test", "validation")
    )
    return (
        f" That is over {_CLOSE:.0%}. The same networks score {wording.number(validation)} on the "
        f"validation rows and {wording.number(test)} on the test rows, so the choice of rows alone "
        f"moves the score by {abs(test / validation - 1):.1%}. The paper gives neither its split "
        "nor all its settings, and ours are not tuned towards its numbers."
    )


def _references(evidence: Evidence, block: Block) -> list[str]:
    plain = next((row for row in block.rows if row.method == L2), None)
    if plain is None or not block.paper_table:
        return []
    record, score = evidence.reference(plain), evidence.beside_reference(plain)
    lead, metric = evidence.lead_over_constant(plain), evidence.protocol(plain).metrics[0]
    if record is None or score is None or lead is None:
        return []
    constant, ridge = (wording.number(record[name][metric]) for name in ("constant", "ridge"))
    where = "" if plain.dataset.splitting == ONE_SPLIT else " where it was tuned"
    lines = [
        f"Reference points for L2's {METRICS[metric]} of {wording.number(score)}{where}: the "
        f"training mean scores {constant}, and ridge regression on the same features {ridge}."
    ]
    if lead <= 0:
        return [f"{lines[0]} L2 is no better than the constant, so the verdicts are void."]
    # Beating a method that learned next to nothing looks like a finding, and is none.
    return lines + [
        f"{evidence.title(row)} keeps under {_COLLAPSED:.0%} of L2's lead over the constant. It "
        "failed to train with these settings, so a gain over it says little."
        for row in block.rows
        if (own := evidence.lead_over_constant(row)) is not None and own / lead < _COLLAPSED
    ]


def _data_notes(evidence: Evidence, block: Block) -> list[str]:
    lines = []
    for dataset in block.datasets:
        if evidence.is_generated(dataset):
            lines.append(GENERATED)
        if data := evidence.records.data(dataset):
            lines += data_remarks(dataset, data["counts"]["notes"])
    return lines


def data_remarks(dataset: Dataset, remarks: list[str], most: int = 6) -> list[str]:
    more = f"; and {len(remarks) - most} more in the record" if len(remarks) > most else ""
    return [f"{dataset.title}: {'; '.join(remarks[:most])}{more}."] if remarks else []
