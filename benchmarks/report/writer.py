"""Writes an output folder's `reports/` from its records, and from nothing else."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import matplotlib.style

from adaprl.files import atomic_write
from benchmarks.catalog.index import DATASETS
from benchmarks.core.profiles import PROFILES
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.records import Records
from benchmarks.report import (
    controls_page,
    earlier_page,
    errors_page,
    leaderboard_page,
    mechanism_page,
    pdl_page,
    sparsity_page,
    summary_page,
    table_pages,
)
from benchmarks.report.block_notes import GENERATED
from benchmarks.report.document import Image, Markdown, Page, Table, with_code
from benchmarks.report.evidence import Evidence
from benchmarks.report.figure_pages import FIGURES
from benchmarks.report.findings import Findings
from benchmarks.report.plotting import SMOKE_MARK
from benchmarks.studies.index import STUDIES

# A study that is not listed is a plain run of blocks.
PAGES: dict[str, Callable[[Page, Evidence], None]] = {
    "table1": table_pages.overall,
    "table2": table_pages.dataset_statistics,
    "table3": table_pages.online_test,
    "table13": table_pages.industrial,
    "table14": sparsity_page.sparsity,
    "controls": controls_page.controls,
    "leaderboard": leaderboard_page.leaderboard,
    "mechanism": mechanism_page.mechanism,
    "pdl": pdl_page.pdl,
    **FIGURES,
}
_PICTURED = (*FIGURES, "leaderboard", "mechanism")


def write_reports(
    folder: Path, records: Records, profile: str, only: Sequence[str] | None = None
) -> None:
    """Every page that has results, since studies share runs.

    ``only`` leaves the other studies' pages be.
    """
    findings, reports = Findings(cache(partial(Evidence.of, records, profile))), folder / "reports"
    written = [name for name in STUDIES if findings.studies(name).has_results()]
    for name in written:
        if only is None or name in only or not (reports / f"{name}.md").exists():
            _write(folder, name, _study_page(findings.studies(name)), profile)
    if lines := findings.lines():
        errors = Page("Errors in the paper")
        errors_page.errors(errors)
        _write(folder, "errors", errors, profile)
        atomic_write(reports / "verdicts.csv", Page("Verdicts", data=lines).csv().encode())
        written += ["errors", "verdicts"]
    if earlier_page.has_earlier_runs(records):
        earlier = _new_page("Runs of an earlier protocol", profile)
        earlier_page.earlier(earlier, records)
        _write(folder, "earlier", earlier, profile)
        written.append("earlier")
    # A page of runs that no longer count must not outlive them.
    for name in {*STUDIES, "errors", "verdicts", "earlier"} - set(written):
        for suffix in ("md", "csv", "tex", "png"):
            (reports / f"{name}.{suffix}").unlink(missing_ok=True)
    _write(folder, "README", _summary(findings, profile, written), profile)


def write_tables(folder: Path, records: Records, profile: str, studies: Sequence[str]) -> None:
    """The pages without pictures, which are quick enough to rewrite as results arrive."""
    for evidence in (Evidence.of(records, profile, x) for x in studies if x not in _PICTURED):
        if evidence.has_results():
            _write(folder, evidence.study, _study_page(evidence), profile)


def plain_tables(records: Records, profile: str, study: str) -> str:
    """For the terminal, which is too narrow for the opening grid."""
    parts = study_page(records, profile, study).parts
    start = parts.index(table_pages.HOW_TO_READ) if table_pages.HOW_TO_READ in parts else 0
    tables = [part for part in parts[start:] if isinstance(part, Table)]
    return "".join(f"{table.plain()}\n\n" for table in tables).removesuffix("\n")


def empty_cells(
    records: Records, profile: str, studies: Sequence[str], with_data: Sequence[str]
) -> list[str]:
    return [
        f"{study} has an empty cell although its data is here: {cell}."
        for study in studies
        for (cell, datasets), filled in Evidence.of(records, profile, study).filled().items()
        if not filled and set(datasets) <= set(with_data)
    ]


def study_page(records: Records, profile: str, study: str) -> Page:
    return _study_page(Evidence.of(records, profile, study))


def _study_page(evidence: Evidence) -> Page:
    study, profile = evidence.study, evidence.options.profile
    page = _new_page(f"{summary_page.label(study)}: {STUDIES[study].title}", profile)
    if evidence.options != StudyOptions(profile):
        page.parts.append(
            with_code("Run with options of the user's:", evidence.options.command_line())
        )
    PAGES.get(study, table_pages.scores)(page, evidence)
    if _has_exports(study):
        page.parts.append(Markdown(f"Also as [CSV]({study}.csv) and [LaTeX]({study}.tex)."))
    return page


def _summary(findings: Findings, profile: str, written: Sequence[str]) -> Page:
    studies = findings.studies
    page = _new_page("Which of AdaPRL's claims hold?", profile)
    page.parts.append(
        Markdown(f"An independent reproduction of arXiv 2501.05809, under the `{profile}` profile.")
    )
    changed = [name for name in STUDIES if studies(name).options != StudyOptions(profile)]
    if changed:
        page.parts.append(
            f"Run with options of the user's, as each page says: {', '.join(changed)}."
        )
    if any(map(studies("table2").is_generated, DATASETS)):
        page.parts.append(GENERATED)
    if "earlier" in written:
        page.parts.append(Markdown(f"{earlier_page.NOTICE} [They are listed here](earlier.md)."))
    summary_page.summary(page, findings, written)
    return page


def _new_page(title: str, profile: str) -> Page:
    return Page(title, [Markdown(f"**{SMOKE_MARK}.**")] if PROFILES[profile].is_check else [])


def _has_exports(name: str) -> bool:
    return name in STUDIES and name not in FIGURES


def _write(folder: Path, name: str, page: Page, profile: str) -> None:
    reports = folder / "reports"
    reports.mkdir(parents=True, exist_ok=True)
    # A picture of runs that no longer count must not outlive them.
    (reports / f"{'forest' if name == 'README' else name}.png").unlink(missing_ok=True)
    for image in (part for part in page.parts if isinstance(part, Image)):
        with matplotlib.style.context("default"):  # not the user's own settings
            figure = image.draw()
            if PROFILES[profile].is_check:
                figure.suptitle(SMOKE_MARK, fontweight="bold")
            figure.savefig(reports / f"{image.name}.png", dpi=110, metadata={"Software": None})
    texts = {"md": page.markdown()}
    if _has_exports(name):
        texts |= {"csv": page.csv(), "tex": page.latex()}
    for suffix, text in texts.items():
        atomic_write(reports / f"{name}.{suffix}", text.encode())
