"""What AdaPRL costs in training time, from runs whose clocks can be compared."""

from statistics import fmean, median

from benchmarks.harness.records import Record
from benchmarks.report.claims import Comparison
from benchmarks.report.document import Table
from benchmarks.report.evidence import Evidence
from benchmarks.studies.study import Row


def training_cost(compared: list[Comparison]) -> list[str | Table]:
    rows, ratios, left_out = [], [], 0
    for place, evidence, block, ours, baseline in compared:
        pairs = _pairs(evidence, ours, baseline)
        alike = [pair for pair in pairs if _timed_alike(*pair)]
        left_out += len(pairs) - len(alike)
        if alike:
            sides = list(zip(*alike, strict=True))
            whole = [fmean(r["training_seconds"] for r in runs) for runs in sides]
            epoch = [fmean(r["training_seconds"] / r["epochs"] for r in runs) for runs in sides]
            ratios.append(epoch[0] / epoch[1])
            name = block.title if block.datasets[0].stands_in_for else place
            rows.append([name, f"{whole[1]:,.1f}", f"{whole[0]:,.1f}", f"{ratios[-1]:.1f}×"])
    omission = f"Left out, for differing in processor or software: {left_out} of the pairs of runs."
    notes: list[str | Table] = [omission] if left_out else []
    if not rows:
        return notes or ["Not run."]
    headers = ["Data", "L2 run (s)", "AdaPRL run (s)", "Per epoch"]
    sentence = (
        f"An AdaPRL epoch takes {median(ratios):.1f} times as long as an L2 epoch (the median over "
        f"{len(ratios)} data sets). It trains a second network; prediction needs only the first."
    )
    return [sentence, Table("Training time", headers, rows), *notes]


def _pairs(evidence: Evidence, ours: Row, baseline: Row) -> list[tuple[Record, Record]]:
    a, b = evidence.runs(ours), evidence.runs(baseline)
    seeds = evidence.paired_seeds(ours, baseline)
    return [pair for seed in seeds for pair in zip(a[seed], b[seed], strict=True)]


def _timed_alike(first: Record, second: Record) -> bool:
    return all(first.get(field) == second.get(field) for field in ("processor", "versions"))
