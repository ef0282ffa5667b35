"""Table 14: what sampling the pairs costs in error, and what it saves."""

from benchmarks.core.spec import RunSpec
from benchmarks.harness.records import Record, failed
from benchmarks.report import block_notes, blocks, grids, wording
from benchmarks.report.document import Page, Part, Table, bullets, heading
from benchmarks.report.evidence import Evidence
from benchmarks.report.judging import judge
from benchmarks.report.table_pages import HOW_TO_READ
from benchmarks.studies import forecasting

INTERCHANGEABLE_BELOW = 0.1


def sparsity(page: Page, evidence: Evidence) -> None:
    timings = forecasting.sparsity_timings(evidence.options)
    answers = [*_costs(evidence), *_saves(evidence, timings), sampler(evidence)]
    page.parts += [*grids.opening(evidence, " ".join(answers)), HOW_TO_READ]
    page.parts += [heading("Time and memory per step"), *_timings(evidence, timings)]
    page.parts += [heading("Groups against the paper's mask"), *_noise(evidence)]
    blocks.add_blocks(page, evidence)


def is_like_the_mask(evidence: Evidence) -> bool:
    record = _stored(evidence, forecasting.sampler_noise(evidence.options))
    ratios = [x for level in record["noise"].values() for x in level.values()] if record else []
    return bool(ratios) and max(ratios) < INTERCHANGEABLE_BELOW


def sampler(evidence: Evidence) -> str:
    if is_like_the_mask(evidence):
        return "Our sampling by groups is interchangeable with the paper's mask."
    return "These verdicts are on grouped sampling, and may not hold for the paper's mask."


def _stored(evidence: Evidence, spec: RunSpec) -> Record | None:
    record = evidence.records.find(spec)
    return record if record and not failed(record) else None


def _costs(evidence: Evidence) -> list[str]:
    found = [
        f"{wording.gain(judged.gain)} on {block.datasets[0].label}: {judged.words()}"
        for block in evidence.blocks()
        if (judged := judge(evidence, block, *block.gains[-1], "mse"))
    ]
    level = evidence.blocks()[0].rows[-1].level
    return [f"Dropping {level:.0%} of the pairs gains {'; '.join(found)}."] if found else []


def _saves(evidence: Evidence, timings: list[RunSpec]) -> list[str]:
    kernel = [spec for spec in timings if spec.method == "kernel"]
    exact, sparse, listed = (
        _stored(evidence, spec) for spec in (kernel[0], kernel[-1], timings[-1])
    )
    if not (exact and sparse and listed):
        return []

    def cost(record: Record) -> str:
        memory = "" if record["megabytes"] is None else f" and {record['megabytes']:,.1f} MB"
        return f"{record['milliseconds']:,.1f} ms{memory}"

    saves = "saves no time" if sparse["milliseconds"] >= exact["milliseconds"] else "saves time"
    level = kernel[-1].settings["sparsity"]
    return [
        f"Sampling {saves} now that the exact loss is a sort: a step takes {cost(exact)} on all "
        f"pairs. At sparsity {level:g} it takes {cost(sparse)}, or {cost(listed)} pair by pair."
    ]


def _timings(evidence: Evidence, specs: list[RunSpec]) -> list[Part]:
    rows = []
    for spec in specs:
        if record := _stored(evidence, spec):
            memory = "unmeasured" if record["megabytes"] is None else f"{record['megabytes']:,.1f}"
            form = "this project's kernel" if spec.method == "kernel" else "pair by pair"
            level, time = f"{spec.settings['sparsity']:g}", f"{record['milliseconds']:,.2f}"
            rows.append([form, level, time, memory, record["hardware"]])
    size = f"{specs[0].settings['targets']} targets × {specs[0].settings['rows']:,} values"
    headers = ["Form", "Sparsity", "Time (ms)", "Extra memory (MB)", "Hardware"]
    parts: list[Part] = [
        f"One forward and backward pass of the MAE type on {size}, on one thread. The "
        "pair-by-pair form computes only the pairs of a mask, whose drawing is not timed.",
        Table(f"Cost per step at {size}", headers, rows),
    ]
    return (parts if rows else []) + _gaps(evidence, specs)


def _noise(evidence: Evidence) -> list[Part]:
    spec = forecasting.sampler_noise(evidence.options)
    record, title = _stored(evidence, spec), evidence.options.catalog.dataset(spec.dataset).label
    method = (
        "We keep the pairs within random groups, so that the sort still applies; the paper keeps "
        "each pair independently. The groups are equal where 1 / (1 − sparsity) is a whole "
        "number. At other levels one group has another size, so that samples weigh unevenly. "
        "Each sampler adds noise to the pairwise term's gradient in the parameters. Here its root "
        "mean square is a share of the noise from one batch to the next, on "
        f"{spec.settings['batches']} batches of {title} at horizon "
        f"{spec.settings['horizon']}, after one epoch of iTransformer. Below "
        f"{INTERCHANGEABLE_BELOW:g} throughout, the two count as interchangeable."
    )
    if record is None:
        return [method, *_gaps(evidence, [spec])]
    rows = [[key, f"{x['groups']:.3f}", f"{x['mask']:.3f}"] for key, x in record["noise"].items()]
    return [method, Table("Sampling noise", ["Sparsity", "Groups", "The paper's mask"], rows)]


def _gaps(evidence: Evidence, specs: list[RunSpec]) -> list[Part]:
    records = list(map(evidence.records.find, specs))
    lines = [f"Failed: {record['error']}" for record in records if record and failed(record)]
    if None in records:
        dataset = evidence.options.catalog.dataset(specs[0].dataset)
        lines.append(block_notes.not_run(evidence, [dataset]))
    return bullets(lines)
