"""What AdaPRL costs in training time, from runs whose clocks can be compared."""

from statistics import fmean, median

from benchmarks.harness.records import Record
from benchmarks.report.claims import Comparison
from benchmarks.report.document import Table


def training_cost(compared: list[Comparison]) -> list[str | Table]:
    rows, left_out = [], 0
    for each in compared:
        alike = _alike(each)
        left_out += len(_pairs(each)) - len(alike)
        if alike:
            whole = [
                fmean(r["training_seconds"] for r in runs) for runs in zip(*alike, strict=True)
            ]
            rows.append(
                [each.place, f"{whole[1]:,.1f}", f"{whole[0]:,.1f}", f"{_ratio(alike):.1f}×"]
            )
    omission = f"Left out, for differing in processor or software: {left_out} of the pairs of runs."
    notes: list[str | Table] = [omission] if left_out else []
    if not rows:
        return notes
    headers = ["Data", "L2 run (s)", "AdaPRL run (s)", "Per epoch"]
    sentence = (
        f"An AdaPRL epoch takes {epoch_ratio(compared):.1f} times as long as an L2 epoch (the "
        "median of the rows below). It trains a second network; prediction needs only the first."
    )
    return [sentence, Table("Training time", headers, rows), *notes]


def epoch_ratio(compared: list[Comparison]) -> float | None:
    ratios = [_ratio(alike) for alike in map(_alike, compared) if alike]
    return median(ratios) if ratios else None


def _ratio(pairs: list[tuple[Record, Record]]) -> float:
    ours, baseline = (
        fmean(r["training_seconds"] / r["epochs"] for r in runs)
        for runs in zip(*pairs, strict=True)
    )
    return ours / baseline


def _alike(compared: Comparison) -> list[tuple[Record, Record]]:
    fields = ("processor", "versions")
    return [(a, b) for a, b in _pairs(compared) if all(a.get(x) == b.get(x) for x in fields)]


def _pairs(compared: Comparison) -> list[tuple[Record, Record]]:
    evidence, ours, baseline = compared.evidence, compared.ours, compared.baseline
    a, b = evidence.runs(ours), evidence.runs(baseline)
    seeds = evidence.paired_seeds(ours, baseline)
    return [pair for seed in seeds for pair in zip(a[seed], b[seed], strict=True)]
