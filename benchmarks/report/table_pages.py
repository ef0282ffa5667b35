"""The pages of Tables 1 to 15, and of any study that has no page of its own."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, product

from benchmarks import paper
from benchmarks.analysis.pairing import shared_means
from benchmarks.core.spec import RunSpec
from benchmarks.harness.records import Record, failed
from benchmarks.report import blocks, claims, document
from benchmarks.report.document import METRICS, Markdown, Page, Part, Table, bullets, heading
from benchmarks.report.study import Finding, StudyResults, paper_sentence, verdict_sentence
from benchmarks.studies import forecasting
from benchmarks.studies.study import L2, Block, Row


def scores(page: Page, study: StudyResults) -> None:
    page.conclude(*conclusion(study))
    page.parts += score_grids(study)
    blocks.add_blocks(page, study, blocks.gains, blocks.scores)


def conclusion(study: StudyResults) -> list[str]:
    """Return sentences on what adding AdaPRL does to each error, the main metric first."""
    by_horizon = any(block.level_name == "Horizon" for block in study.blocks)
    findings = [*claims.beats(L2, study)] if by_horizon else []
    for block in (x for x in study.blocks if x.datasets[1:] or not by_horizon):
        added = [pair for pair in block.gains if pair[0].method == f"{pair[1].method}+adaprl"]
        for pair, metric in product(added, study.metrics(block)):
            if found := study.compare(block, *pair, metric):
                findings.append(replace(found, name=found.name + " as a whole" * by_horizon))
    main = [each for each in findings if each.is_main]
    other = [x for x in findings if not x.is_main and x.metric in ("mse", "mae") and x.could_decide]
    sentences = [_in_metric(main), paper_sentence(main), _in_metric(other)]
    for method in study.options.methods:
        pairs = [(x, *pair) for x in study.blocks if not x.level_name for pair in x.gains]
        own = [study.compare(*x) for x in pairs if (x[1].method, x[2].method) == (method, L2)]
        subject = f"Against L2, {study.options.catalog.method(method).title}"
        sentences.append(verdict_sentence(subject, list(filter(None, own))))
    return sentences


def _in_metric(findings: list[Finding]) -> str:
    judged = [each for each in findings if each.could_decide] or findings
    metrics = document.listing(dict.fromkeys(METRICS[each.metric] for each in judged), " or ")
    return verdict_sentence(f"In {metrics}, adding AdaPRL", findings)


def overall(page: Page, study: StudyResults) -> None:
    scores(page, study)
    page.parts.append("The paper's industrial data is proprietary; Complete Journey stands in.")


def industrial(page: Page, study: StudyResults) -> None:
    scores(page, study)
    theirs = [
        f"{metric.upper()} {paper.printed(13, 'industrial', 'l2', metric)} for L2, "
        f"{paper.printed(13, 'industrial', 'l2+prl', metric)} for PRL and "
        f"{paper.printed(13, 'industrial', 'l2+adaprl', metric)} for AdaPRL"
        for metric in ("mse", "mae")
    ]
    page.parts += [
        heading("Industrial"),
        f"Not run: the data is proprietary. The paper prints {'; and '.join(theirs)}. Those "
        "numbers cannot be compared with the stand-in's.",
    ]


def dataset_statistics(page: Page, study: StudyResults) -> None:
    def line(name: str, key: str, counts: Record) -> list[str]:
        ours = ["" if counts.get(x) is None else f"{counts[x]:,}" for x in counted]
        return [name, *(x for pair in zip(ours, paper.statistics(key), strict=True) for x in pair)]

    counted, rows, notes, missing = ("samples", "fields", "features"), [], [], []
    for dataset in study.counted:
        data = study.records.data(dataset)
        name = dataset.label + (", generated files" if study.is_generated(dataset) else "")
        rows.append(line(name, paper.name(dataset), data["counts"] if data else {}))
        notes += blocks.data_notes(study, dataset)
        missing += [] if data else [blocks.not_run(study, [dataset])]
    rows.append(line("Industrial (proprietary)", "industrial", {}))
    headers = [x.capitalize() + whose for x in counted for whose in ("", ", paper")]
    own = [x for x in study.counted if not x.stands_in_for]
    read = [x.title for x in own if study.records.data(x) and not study.is_generated(x)]
    page.conclude(
        f"Of the paper's data, {document.listing(read) or 'none'} could be read and counted here.",
        "The rest has a stand-in or no row of ours, and the paper's counts stand beside each.",
    )
    page.parts += [
        Table("Data set statistics", ["Data set", *headers], rows),
        "Features are the distinct training values of all fields for "
        "tables, pixels for images, tokens for texts, and the values in the longest window for "
        "series. The paper's counts for ETT and ECL include the files' header lines."
        + (" A smoke run counts only its subset." if study.options.is_check else ""),
        *bullets(notes + missing),
    ]


def online_test(page: Page, study: StudyResults) -> None:
    (spec,) = study.tasks
    dataset = study.options.catalog.dataset(spec.dataset)
    page.conclude(
        "This claim is not tested, and nobody outside the authors' company can test it.",
        f"The paper reports {paper.ONLINE_TEST}, from a live music app.",
    )
    page.parts += [
        Markdown(
            "What ships is the analysis: `adaprl abtest` takes a table with one row per user. "
            "Here it is applied to Kevin Hillstrom's public e-mail experiment, which exercises "
            "the statistics and **says nothing about AdaPRL**."
        ),
        heading(dataset.label),
        *_missing_tasks(study, [spec]),
    ]
    if record := study.stored(spec):
        analysis = record["analysis"]
        rows = [[*_arm(analysis["control"]), "control", "", "", ""]]
        rows += [[*_arm(arm), *_change(arm)] for arm in analysis["arms"]]
        headers = ["Arm", "Users", "Mean spend", "Relative change", "Low", "High", "Welch's p"]
        generated = [blocks.GENERATED] if study.is_generated(dataset) else []
        page.parts += [Table(dataset.label, headers, rows), *bullets(generated + analysis["notes"])]


def _arm(arm: dict) -> list[str]:
    return [arm["label"], f"{arm['rows']:,}", f"{arm['mean']:.3f}"]


def _change(arm: dict) -> list[str]:
    change, interval, p_value = arm["relative_change"], arm["relative_interval"], arm["p_value"]
    return [
        "undefined" if change is None else document.percent(change),
        *(map(document.percent, interval) if interval else ["unbounded"] * 2),
        "undefined" if p_value is None else f"{p_value:.2g}",
    ]


def sparsity(page: Page, study: StudyResults) -> None:
    """Fill Table 14's page: what sampling the pairs costs in error, and what it saves."""
    timings = [spec for spec in study.tasks if spec.task == "timing"]
    answers = [sparsity_sentence(study), sampler_remark(study), _sparsity_savings(study, timings)]
    page.conclude(*answers)
    page.parts += score_grids(study)
    page.parts += [heading("Time and memory per step"), *_timings(study, timings)]
    page.parts += [heading("Groups against the paper's mask"), *_sampler_noise(study)]
    blocks.add_blocks(page, study, blocks.gains)


def sampler_remark(study: StudyResults) -> str:
    if claims.sampler_matches_paper(study):
        return "Our sampling by groups is interchangeable with the paper's mask."
    return "These verdicts are on grouped sampling, and may not hold for the paper's mask."


def sparsity_sentence(study: StudyResults) -> str:
    found = [each for block in study.blocks if (each := study.compare(block, *block.gains[-1]))]
    return verdict_sentence(f"Dropping {study.blocks[0].rows[-1].level:.0%} of the pairs", found)


def _sparsity_savings(study: StudyResults, timings: list[RunSpec]) -> str:
    kernel = [spec for spec in timings if spec.method == "kernel"]
    exact, sparse, listed = map(study.stored, (kernel[0], kernel[-1], timings[-1]))
    if not (exact and sparse and listed):
        return ""

    def cost(record: Record) -> str:
        memory = "" if record["megabytes"] is None else f" and {record['megabytes']:,.1f} MB"
        return f"{record['milliseconds']:,.1f} ms{memory}"

    saves = "saves no time" if sparse["milliseconds"] >= exact["milliseconds"] else "saves time"
    level = kernel[-1].settings["sparsity"]
    return (
        f"Sampling {saves}: a step takes {cost(exact)} on all pairs, and {cost(sparse)} at "
        f"sparsity {level:g}, or {cost(listed)} if the kept pairs are computed one by one."
    )


def _timings(study: StudyResults, specs: list[RunSpec]) -> list[Part]:
    rows = []
    for spec in specs:
        if record := study.stored(spec):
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
    return (parts if rows else []) + _missing_tasks(study, specs)


def _sampler_noise(study: StudyResults) -> list[Part]:
    spec = forecasting.sampler_noise(study.options)
    method = (
        "We keep the pairs within random groups, so that the sort still applies; the paper keeps "
        "each pair independently. The groups are equal where 1 / (1 − sparsity) is a whole "
        "number. At other levels one group has another size, so that samples weigh unevenly. "
        "Each sampler adds noise to the pairwise term's gradient in the parameters. Here its root "
        "mean square is a share of the noise from one batch to the next, on "
        f"{spec.settings['batches']} batches of {study.options.catalog.dataset(spec.dataset).label}"
        f" at horizon {spec.settings['horizon']}, after one epoch of iTransformer. Below "
        f"{claims.INTERCHANGEABLE_BELOW:g} throughout, the two count as interchangeable."
    )
    if (record := study.stored(spec)) is None:
        return [method, *_missing_tasks(study, [spec])]
    rows = [[key, f"{x['groups']:.3f}", f"{x['mask']:.3f}"] for key, x in record["noise"].items()]
    return [method, Table("Sampling noise", ["Sparsity", "Groups", "The paper's mask"], rows)]


def _missing_tasks(study: StudyResults, specs: list[RunSpec]) -> list[Part]:
    lines = [f"Failed: {x['error']}" for x in map(study.records.find, specs) if x and failed(x)]
    if not all(map(study.stored, specs)):
        lines.append(blocks.not_run(study, [study.options.catalog.dataset(specs[0].dataset)]))
    return bullets(lines)


def score_grids(study: StudyResults) -> list[Part]:
    """Return the test scores beside the paper's, with a table for each domain."""
    shown = [block for block in study.blocks if study.has_runs(*block.rows)]
    parts: list[Part] = []
    for _, alike in groupby(shown, lambda block: block.datasets[0].domain):
        some = list(alike)
        rows = [line for block in some for line in _grid_lines(study, block, len(study.blocks) > 1)]
        scopes = document.listing(dict.fromkeys(map(study.scope, some)))
        parts.append(
            Table.of(f"Test scores in {some[0].datasets[0].domain}; scope: {scopes}", rows)
        )
    note = "These are test scores, as means over the seeds that the rows share; the best are bold."
    if any(value.is_corrected for value in _paper_values(study, shown)):
        note += " Where the paper's number is wrong, [the corrected one](errors.md) is shown."
    return [*parts, Markdown(note)] if parts else []


def _paper_values(study: StudyResults, shown: Sequence[Block]) -> list[paper.PaperValue]:
    places = [(x, row, metric) for x in shown for row in x.rows for metric in study.metrics(x)]
    return [value for place in places if (value := study.paper_value(*place))]


def _grid_lines(study: StudyResults, block: Block, named: bool) -> list[dict[str, str]]:
    lines: list[dict[str, str]] = []
    by_level = [list(rows) for _, rows in groupby(block.rows, lambda row: row.level)]
    # Where each level has one method, the levels are what is compared.
    for rows in by_level if len(by_level) < len(block.rows) else [block.rows]:
        if not study.has_runs(*rows):
            continue
        columns = {}
        for metric in study.metrics(block):
            means = shared_means([study.scores(row, metric) for row in rows])
            columns[METRICS[metric]] = [
                x or "not run" for x in document.best_in_bold(means, metric)
            ]
        for metric in study.metrics(block):
            columns[f"Paper's {METRICS[metric]}"] = _paper_column(study, block, rows, metric)
        for number, row in enumerate(rows):
            names = {"Data": block.title if named and not lines else ""}
            names |= blocks.level_cell(block, row) | {"Method": study.title(row)}
            lines.append(names | {header: cells[number] for header, cells in columns.items()})
    return lines


def _paper_column(study: StudyResults, block: Block, rows: list[Row], metric: str) -> list[str]:
    theirs = [study.paper_value(block, row, metric) for row in rows]
    texts = [
        "" if not x else x.printed if x.printed and not x.is_corrected else f"{x.value:.4g}"
        for x in theirs
    ]
    return document.best_in_bold([x.value if x else None for x in theirs], metric, texts)
