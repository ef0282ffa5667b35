"""What a reader must know about a block: its scope, its gaps and its failures."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from adaprl.metrics import HIGHER_IS_BETTER
from benchmarks.core.dataset import Dataset
from benchmarks.core.spec import RunSpec
from benchmarks.harness.overrides import name_run
from benchmarks.report import wording
from benchmarks.report.document import with_code
from benchmarks.report.evidence import BASELINE_TOLERANCE, Evidence
from benchmarks.report.wording import METRICS
from benchmarks.studies import tasks
from benchmarks.studies.study import L2, Block, Row

_CLOSE = 0.01
_COLLAPSED = 0.1
GENERATED = "The files were generated in the real layout; they are not the real data."


def notes(evidence: Evidence, block: Block, started: bool) -> list[str]:
    lines = []
    if started:
        lines += [_scope(evidence, block), *_baseline(evidence, block)]
        lines += _references(evidence, block) + _data_notes(evidence, block)
    for record in evidence.failures(block.rows):
        lines.append(f"Failed: {name_run(RunSpec(**record['spec']))}: {record['error']}")
    for ours, baseline in block.gains:
        shared = evidence.runs(ours).keys() & evidence.runs(baseline).keys()
        if len(evidence.paired_seeds(ours, baseline)) < len(shared):
            lines.append("Seeds run on different devices or precisions are not paired.")
    if any(len(evidence.runs(row)) < evidence.wanted_seeds(row) for row in block.rows):
        lines.append(not_run(evidence, block.datasets, partly=started))
    return list(dict.fromkeys(lines))


def not_run(evidence: Evidence, datasets: Sequence[Dataset], partly: bool = False) -> str:
    absent = [each for each in datasets if each.source and evidence.records.data(each) is None]
    reasons = [
        f"{each.title} has not been read into this folder ({each.source.access})"
        for each in absent
        if each.source
    ]
    reason = wording.listing(reasons) or "the runs are not stored in this folder"
    opening = "Partly not run" if partly else "Not run"
    return with_code(f"{opening}: {reason}. To run it:", evidence.command(datasets))


def _scope(evidence: Evidence, block: Block) -> str:
    protocols = [evidence.protocol(row) for row in block.rows]
    cuts = list(dict.fromkeys(cut for protocol in protocols for cut in protocol.cuts))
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
    spec = tasks.reference(block.datasets[0], evidence.options)
    record = evidence.records.find(spec) if spec and block.paper_table else None
    row = next((row for row in block.rows if row.method == L2), None)
    if not record or "constant" not in record or row is None:
        return []
    metric = evidence.protocol(row).metrics[0]
    values = evidence.values(row, metric).values()
    constant, ridge = record["constant"][metric], record["ridge"][metric]
    if not values or constant is None:
        return []
    sign = 1 if metric in HIGHER_IS_BETTER else -1
    every_seed = all(sign * (value - constant) > 0 for value in values)
    return [
        f"Reference points for L2's {METRICS[metric]} of {wording.number(fmean(values))}: the "
        f"training mean scores {wording.number(constant)}, and ridge regression on the same "
        f"features {wording.number(ridge)}. "
        + (
            "L2 beats the constant on every seed."
            if every_seed
            else "L2 does not reliably beat the constant, so gains here say little."
        ),
        *(_collapsed(evidence, block, metric, constant) if every_seed else ()),
    ]


def _collapsed(evidence: Evidence, block: Block, metric: str, constant: float) -> list[str]:
    """Beating a method that learned nothing looks like a finding, and is none."""

    def lead(row: Row) -> float:
        return fmean(evidence.values(row, metric).values()) - constant

    return [
        f"{evidence.options.catalog.method(row.method).title} keeps under {_COLLAPSED:.0%} of L2's "
        "lead over the constant. It failed to train with these settings, so a gain over it says "
        "little."
        for row in block.rows
        if evidence.values(row, metric) and lead(row) / lead(block.row(L2)) < _COLLAPSED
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
