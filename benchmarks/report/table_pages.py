"""The pages of Tables 1 to 15."""

from benchmarks.harness.records import failed
from benchmarks.paper import printed
from benchmarks.report import block_notes, blocks, grids, wording
from benchmarks.report.document import Markdown, Page, Table, bullets, heading
from benchmarks.report.evidence import Evidence
from benchmarks.studies.index import STUDIES

HOW_TO_READ = Markdown(
    "Scores below are the mean ± standard deviation over seeds. Weights are chosen by the first "
    f"seed's validation error; {wording.EDGE} marks a choice at the edge of its grid. A positive "
    "gain is an improvement, and the paper's gain is worked out from its cells. "
    "[How to read a verdict](README.md#how-to-read-this)."
)


def scores(page: Page, evidence: Evidence) -> None:
    page.parts += [*grids.opening(evidence), HOW_TO_READ]
    blocks.add_blocks(page, evidence)


def overall(page: Page, evidence: Evidence) -> None:
    scores(page, evidence)
    page.parts.append("The paper's industrial data is proprietary; Complete Journey stands in.")


def industrial(page: Page, evidence: Evidence) -> None:
    scores(page, evidence)
    theirs = [
        f"{metric.upper()} {printed.printed(13, 'industrial', 'l2', metric)} for L2, "
        f"{printed.printed(13, 'industrial', 'l2+prl', metric)} for PRL and "
        f"{printed.printed(13, 'industrial', 'l2+adaprl', metric)} for AdaPRL"
        for metric in ("mse", "mae")
    ]
    page.parts += [
        heading("Industrial"),
        f"Not run: the data is proprietary. The paper prints {'; and '.join(theirs)}. Those "
        "numbers cannot be compared with the stand-in's.",
    ]


def dataset_statistics(page: Page, evidence: Evidence) -> None:
    rows, remarks, missing = [], [], []
    for dataset in STUDIES[evidence.study].counted(evidence.options):
        data = evidence.records.data(dataset)
        ours = [""] * 3
        if data:
            ours = [_count(data["counts"][key]) for key in ("samples", "fields", "features")]
            remarks += block_notes.data_remarks(dataset, data["counts"]["notes"])
        else:
            missing.append(block_notes.not_run(evidence, [dataset]))
        theirs = printed.statistics(printed.name(dataset))
        made_up = ", generated files" if evidence.is_generated(dataset) else ""
        counts = [text for pair in zip(ours, theirs, strict=True) for text in pair]
        rows.append([dataset.label + made_up, *counts])
    theirs = printed.statistics("industrial")
    rows.append(["Industrial (proprietary)", *(t for count in theirs for t in ("", count))])
    headers = ["Data set"]
    headers += [h for n in ("Samples", "Fields", "Features") for h in (n, f"{n}, paper")]
    page.parts += [
        "Counted from the files. Features are the distinct training values of all fields for "
        "tables, pixels for images, tokens for texts, and the values in the longest window for "
        "series. The paper's counts for ETT and ECL include the files' header lines."
        + (" A smoke run counts only its subset." if evidence.options.is_check else ""),
        Table("Data set statistics", headers, rows),
        *bullets(remarks + missing),
    ]


def online_test(page: Page, evidence: Evidence) -> None:
    (spec,) = STUDIES[evidence.study].tasks(evidence.options)
    dataset = evidence.options.catalog.dataset(spec.dataset)
    page.parts += [
        f"Not run, and nobody outside the authors' company can: the paper reports "
        f"{printed.ONLINE_TEST}, from a live music app.",
        Markdown(
            "What ships is the analysis: `adaprl abtest` takes a table with one row per user. "
            "Here it is applied to Kevin Hillstrom's public e-mail experiment, which exercises "
            "the statistics and **says nothing about AdaPRL**."
        ),
        heading(dataset.label),
    ]
    record = evidence.records.find(spec)
    if record is None or failed(record):
        cause = [f"Failed: {record['error']}"] if record else []
        page.parts += bullets([*cause, block_notes.not_run(evidence, [dataset])])
        return
    analysis = record["analysis"]
    rows = [[*_arm(analysis["control"]), "control", "", ""]]
    for arm in analysis["arms"]:
        change, interval, p_value = arm["relative_change"], arm["relative_interval"], arm["p_value"]
        rows.append(
            [
                *_arm(arm),
                "undefined" if change is None else wording.percent(change),
                " to ".join(map(wording.percent, interval)) if interval else "unbounded",
                "undefined" if p_value is None else f"{p_value:.2g}",
            ]
        )
    headers = ["Arm", "Users", "Mean spend", "Relative change", "95% interval", "Welch's p"]
    made_up = [block_notes.GENERATED] if evidence.is_generated(dataset) else []
    page.parts += [Table(dataset.label, headers, rows), *bullets(made_up + analysis["notes"])]


def _count(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def _arm(arm: dict) -> list[str]:
    return [arm["label"], f"{arm['rows']:,}", f"{arm['mean']:.3f}"]
