"""Writes an output folder's `reports/` from its records, and from nothing else."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import matplotlib.style

from adaprl.files import write_whole
from benchmarks.catalog.index import DATASETS
from benchmarks.core.profiles import PROFILES
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.records import Records
from benchmarks.report import controls_page, errors_page, pdl_page, summary_page, table_pages
from benchmarks.report.block_notes import GENERATED
from benchmarks.report.document import Image, Markdown, Page, with_code
from benchmarks.report.evidence import Evidence
from benchmarks.report.figure_pages import FIGURES
from benchmarks.report.plotting import SMOKE_MARK
from benchmarks.studies.index import STUDIES

# A study that is not listed is a plain run of blocks.
PAGES: dict[str, Callable[[Page, Evidence], None]] = {
    "table1": table_pages.overall,
    "table2": table_pages.dataset_statistics,
    "table3": table_pages.online_test,
    "table13": table_pages.industrial,
    "table14": table_pages.sparsity,
    "controls": controls_page.controls,
    "pdl": pdl_page.pdl,
    **FIGURES,
}


def write_reports(
    folder: Path, records: Records, profile: str, only: Sequence[str] | None = None
) -> None:
    """Every page, since studies share runs. ``only`` leaves the other studies' pages be."""
    for name in STUDIES:
        if only is None or name in only or not (folder / "reports" / f"{name}.md").exists():
            _write(folder, name, study_page(records, profile, name), profile)
    errors = Page("Errors in the paper")
    errors_page.errors(errors)
    _write(folder, "errors", errors, profile)
    _write(folder, "README", _summary(records, profile), profile)


def write_tables(folder: Path, records: Records, profile: str, studies: Sequence[str]) -> None:
    """The pages without pictures, which are quick enough to rewrite as results arrive."""
    for name in (name for name in studies if name not in FIGURES):
        _write(folder, name, study_page(records, profile, name), profile)


def plain_tables(records: Records, profile: str, study: str) -> str:
    """For the terminal: the study's tables that have something in them."""
    tables = study_page(records, profile, study).tables
    shown = [t for t in tables if not all("not run" in row for row in t.rows)]
    return "".join(f"{table.plain()}\n\n" for table in shown).removesuffix("\n")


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
    evidence = Evidence.of(records, profile, study)
    page = _new_page(f"{summary_page.label(study)}: {STUDIES[study].title}", profile)
    if evidence.options != StudyOptions(profile):
        page.parts.append(
            with_code("Run with options of the user's:", evidence.options.command_line())
        )
    PAGES.get(study, table_pages.add_blocks)(page, evidence)
    if _has_exports(study):
        page.parts.append(Markdown(f"Also as [CSV]({study}.csv) and [LaTeX]({study}.tex)."))
    return page


def _summary(records: Records, profile: str) -> Page:
    studies = cache(partial(Evidence.of, records, profile))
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
    summary_page.summary(page, studies)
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
        write_whole(reports / f"{name}.{suffix}", text.encode())
