"""The pages of Tables 1 to 15, and of any study that has no page of its own."""

from collections.abc import Sequence

from adaprl.gains import HELPS, HURTS, NO_EFFECT, UNDECIDED
from benchmarks import paper
from benchmarks.analysis import shared_means
from benchmarks.analysis.verdicts import VOID
from benchmarks.core.spec import RunSpec
from benchmarks.harness.records import Record, failed
from benchmarks.report import blocks, document
from benchmarks.report.document import METRICS, Markdown, Page, Part, Table, bullets, heading
from benchmarks.report.study import PROVISIONAL, StudyResults
from benchmarks.studies import forecasting
from benchmarks.studies.study import ADAPRL, L2, Block, Row

_MAX_COLUMNS = 8
_PHRASES = {HELPS: "helps", HURTS: "hurts", NO_EFFECT: "has no effect"}
_PHRASES |= {UNDECIDED: "is undecided", VOID: "is void"}
_INTERCHANGEABLE_BELOW = 0.1


def scores(page: Page, study: StudyResults) -> None:
    page.parts += _opening(study)
    blocks.add_blocks(page, study)


def overall(page: Page, study: StudyResults) -> None:
    scores(page, study)
    page.parts.append("The paper's industrial data is proprietary; Complete Journey stands in.")


def forecast_losses(page: Page, study: StudyResults) -> None:
    page.parts.append("The seed is the unit, so each verdict holds for its own data set only.")
    scores(page, study)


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
    page.parts += [
        "Counted from the files. Features are the distinct training values of all fields for "
        "tables, pixels for images, tokens for texts, and the values in the longest window for "
        "series. The paper's counts for ETT and ECL include the files' header lines."
        + (" A smoke run counts only its subset." if study.options.is_check else ""),
        Table("Data set statistics", ["Data set", *headers], rows),
        *bullets(notes + missing),
    ]


def online_test(page: Page, study: StudyResults) -> None:
    (spec,) = study.tasks
    dataset = study.options.catalog.dataset(spec.dataset)
    page.parts += [
        f"Not run, and nobody outside the authors' company can: the paper reports "
        f"{paper.ONLINE_TEST}, from a live music app.",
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
        rows = [[*_arm(analysis["control"]), "control", "", ""]]
        rows += [[*_arm(arm), *_change(arm)] for arm in analysis["arms"]]
        headers = ["Arm", "Users", "Mean spend", "Relative change", "95% interval", "Welch's p"]
        generated = [blocks.GENERATED] if study.is_generated(dataset) else []
        page.parts += [Table(dataset.label, headers, rows), *bullets(generated + analysis["notes"])]


def _arm(arm: dict) -> list[str]:
    return [arm["label"], f"{arm['rows']:,}", f"{arm['mean']:.3f}"]


def _change(arm: dict) -> list[str]:
    change, interval, p_value = arm["relative_change"], arm["relative_interval"], arm["p_value"]
    return [
        "undefined" if change is None else document.percent(change),
        " to ".join(map(document.percent, interval)) if interval else "unbounded",
        "undefined" if p_value is None else f"{p_value:.2g}",
    ]


def sparsity(page: Page, study: StudyResults) -> None:
    """Fill Table 14's page: what sampling the pairs costs in error, and what it saves."""
    timings = [spec for spec in study.tasks if spec.task == "timing"]
    answers = [_sparsity_gains(study), _sparsity_savings(study, timings), sampler_remark(study)]
    page.parts += _opening(study, " ".join(filter(None, answers)))
    page.parts += [heading("Time and memory per step"), *_timings(study, timings)]
    page.parts += [heading("Groups against the paper's mask"), *_sampler_noise(study)]
    blocks.add_blocks(page, study)


def sampler_matches_paper(study: StudyResults) -> bool:
    record = study.stored(forecasting.sampler_noise(study.options))
    ratios = [x for level in record["noise"].values() for x in level.values()] if record else []
    return bool(ratios) and max(ratios) < _INTERCHANGEABLE_BELOW


def sampler_remark(study: StudyResults) -> str:
    if sampler_matches_paper(study):
        return "Our sampling by groups is interchangeable with the paper's mask."
    return "These verdicts are on grouped sampling, and may not hold for the paper's mask."


def _sparsity_gains(study: StudyResults) -> str:
    gains = "; ".join(
        f"{document.gain_text(found.gain)} on {found.dataset.label}: {found.words()}"
        for block in study.blocks
        if (found := study.compare(block, *block.gains[-1]))
    )
    return gains and f"Dropping {study.blocks[0].rows[-1].level:.0%} of the pairs gains {gains}."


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
        f"Sampling {saves} now that the exact loss is a sort: a step takes {cost(exact)} on all "
        f"pairs. At sparsity {level:g} it takes {cost(sparse)}, or {cost(listed)} pair by pair."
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
        f"{_INTERCHANGEABLE_BELOW:g} throughout, the two count as interchangeable."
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


def _opening(study: StudyResults, sentence: str = "") -> list[Part]:
    """Return a sentence on the outcome, and the scores laid out as in the paper."""
    shown = [block for block in study.blocks if study.has_runs(*block.rows)]
    if not shown:
        return [*filter(None, [sentence]), blocks.HOW_TO_READ]
    sentence = sentence or _count_verdicts(study, shown)
    sentence += " Below are test scores, as means over the seeds that a data set's rows share."
    by_horizon = any(block.level_name == "Horizon" for block in shown)
    grid = _horizons_by_methods(study, shown) if by_horizon else _rows_by_data_sets(study, shown)
    scopes = document.listing(dict.fromkeys(map(study.scope, shown)))
    return [sentence.strip(), Table(f"Test scores; scope: {scopes}", *grid), blocks.HOW_TO_READ]


def _count_verdicts(study: StudyResults, shown: Sequence[Block]) -> str:
    findings = [
        found
        for block in shown
        for ours, baseline in block.gains
        if ours.method == f"{baseline.method}+adaprl"
        # A mean over horizons would count them twice.
        and (len(ours.cells) == 1 or not any(each.level_name for each in shown))
        and (found := study.compare(block, ours, baseline))
    ]
    words, early = [x.verdict for x in findings], sum(x.provisional for x in findings)
    if len(words) == 1:
        remark = f" ({PROVISIONAL})" if early else ""
        return f"On the main metric, adding AdaPRL {_PHRASES[words[0]]}{remark}."
    counts = document.listing(f"{_PHRASES[x]} in {words.count(x)}" for x in _PHRASES if x in words)
    counts += f" ({early} {PROVISIONAL})" if early else ""
    return counts and f"Of {len(words)} comparisons on the main metric, adding AdaPRL {counts}."


def _means(study: StudyResults, block: Block, rows: Sequence[Row]) -> list[list[str]]:
    """Return each row's mean in each metric, over the seeds that the rows share."""
    columns = [shared_means([study.scores(x, m) for x in rows]) for m in study.metrics(block)]
    lines = [
        ["" if x is None else document.number(x) for x in y] for y in zip(*columns, strict=True)
    ]
    return [line if any(line) else ["not run", *line[1:]] for line in lines]


def _rows_by_data_sets(study: StudyResults, shown: Sequence[Block]) -> tuple[list, list]:
    def name(row: Row) -> str:
        return study.title(row) if row.level is None else f"{row.level:g}"

    joined = sum(len(study.metrics(block)) for block in shown) > _MAX_COLUMNS
    longest = sorted(shown, key=lambda block: -len(block.rows))
    lines = {name(row): [name(row)] for block in longest for row in block.rows}
    headers = [shown[0].level_name or "Method"]
    for block in shown:
        metrics = [METRICS[metric] for metric in study.metrics(block)]
        place = f"{block.title}: " if len(study.blocks) > 1 else ""
        headers += [place + each for each in ([" / ".join(metrics)] if joined else metrics)]
        means = dict(zip(map(name, block.rows), _means(study, block, block.rows), strict=True))
        for key, line in lines.items():
            cells = means.get(key, [""] * len(metrics))
            line += [" / ".join(filter(None, cells))] if joined else cells
    return headers, list(lines.values())


def _horizons_by_methods(study: StudyResults, shown: Sequence[Block]) -> tuple[list, list]:
    metrics, lines = study.metrics(shown[0]), []
    backbones = {row.cells[0].variant.get("backbone") for row in study.rows}
    columns = list(dict.fromkeys(study.title(row) for block in shown for row in block.rows))
    for block in shown:
        for level in dict.fromkeys(row.level for row in block.rows if study.runs(row)):
            rows = {row.method: row for row in block.rows if row.level == level}
            titles, values = map(study.title, rows.values()), _means(study, block, [*rows.values()])
            means = dict(zip(titles, values, strict=True))
            name = block.title if len(backbones) > 1 else block.datasets[0].label
            line = [block.title, ""] if level is None else [name, f"{level:g}"]
            line += [text for title in columns for text in means.get(title, [""] * len(metrics))]
            for metric in metrics:
                gain = {ADAPRL, L2} <= rows.keys() and study.gain(rows[ADAPRL], rows[L2], metric)
                line.append(document.percent(gain.mean) if gain else "")
            lines.append(line)
    headers = [f"{title}: {METRICS[metric]}" for title in [*columns, "Gain"] for metric in metrics]
    return ["Data", "Horizon", *headers], lines
