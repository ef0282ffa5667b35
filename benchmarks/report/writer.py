"""Writes an output folder's `reports/` from its records, and from nothing else."""

from collections.abc import Callable, Sequence
from pathlib import Path

from adaprl.files import atomic_write
from benchmarks.core.profiles import PROFILES
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.records import Records
from benchmarks.harness.store import gc_paused
from benchmarks.report import plotting, summary_page, table_pages
from benchmarks.report.blocks import HOW_TO_READ
from benchmarks.report.controls_page import controls
from benchmarks.report.document import Image, Markdown, Page, Table, with_code
from benchmarks.report.errors_page import errors
from benchmarks.report.figure_pages import FIGURES
from benchmarks.report.leaderboard_page import leaderboard
from benchmarks.report.mechanism_page import mechanism
from benchmarks.report.pdl_page import pdl
from benchmarks.report.study import StudyResults, open_studies
from benchmarks.studies.index import STUDIES

_SMOKE_WARNING = "Smoke run: these numbers mean nothing"
_Pages = dict[str, Callable[[Page, StudyResults], None]]
_WITH_FIGURES: _Pages = {"leaderboard": leaderboard, "mechanism": mechanism, **FIGURES}
# A study that is not listed gets `table_pages.scores`.
_PAGES: _Pages = {
    "table1": table_pages.overall,
    "table2": table_pages.dataset_statistics,
    "table3": table_pages.online_test,
    "table13": table_pages.industrial,
    "table14": table_pages.sparsity,
    "forecast-losses": table_pages.forecast_losses,
    "controls": controls,
    "pdl": pdl,
    **_WITH_FIGURES,
}


@gc_paused()
def write_reports(
    folder: Path, records: Records, profile: str, only: Sequence[str] | None = None
) -> None:
    """Write the summary and every page that has results, since studies share runs.

    With `only`, the pages that other studies already have stay as they are.
    """
    studies, reports = open_studies(records, profile), folder / "reports"
    written = [name for name in STUDIES if studies(name).has_page()]
    for name in written:
        if only is None or name in only or not (reports / f"{name}.md").exists():
            _write(folder, name, _study_page(studies(name)), profile)
    if lines := summary_page.verdict_lines(studies):
        errors(page := Page("Errors in the paper"))
        _write(folder, "errors", page, profile)
        atomic_write(reports / "verdicts.csv", Page("Verdicts", data=lines).csv().encode())
        written += ["errors", "verdicts"]
    # A page of runs that no longer count must not outlive them.
    for name in {*STUDIES, "errors", "verdicts"} - set(written):
        for suffix in ("md", "csv", "tex", "png"):
            (reports / f"{name}.{suffix}").unlink(missing_ok=True)
    page = _new_page("Which of AdaPRL's claims hold?", profile)
    summary_page.summary(page, studies, written)
    _write(folder, "README", page, profile)


def write_tables(folder: Path, records: Records, profile: str, studies: Sequence[str]) -> None:
    """Write the pages without figures, which are quick enough to rewrite as results arrive."""
    for study in map(open_studies(records, profile), studies):
        if study.name not in _WITH_FIGURES and study.has_page():
            _write(folder, study.name, _study_page(study), profile)


def plain_tables(records: Records, profile: str, study: str) -> str:
    """Return a page's tables for the terminal, which is too narrow for the opening one."""
    parts = study_page(records, profile, study).parts
    start = parts.index(HOW_TO_READ) if HOW_TO_READ in parts else 0
    return "\n".join(f"{part.plain()}\n" for part in parts[start:] if isinstance(part, Table))


def empty_cells(
    records: Records, profile: str, studies: Sequence[str], with_data: Sequence[str]
) -> list[str]:
    """Return a message for each cell that lacks runs although its data sets are `with_data`."""
    return [
        f"{study.name} has an empty cell although its data is here: {cell}."
        for study in map(open_studies(records, profile), studies)
        for cell, datasets, _, done in study.progress()
        if not done and datasets <= set(with_data)
    ]


def study_page(records: Records, profile: str, study: str) -> Page:
    return _study_page(open_studies(records, profile)(study))


def _study_page(study: StudyResults) -> Page:
    name, options = study.name, study.options
    page = _new_page(f"{summary_page.label(name)}: {STUDIES[name].title}", options.profile)
    if options != StudyOptions(options.profile):
        page.parts.append(with_code("Run with options of the user's:", options.command_line()))
    _PAGES.get(name, table_pages.scores)(page, study)
    if name not in FIGURES:
        page.parts.append(Markdown(f"Also as [CSV]({name}.csv) and [LaTeX]({name}.tex)."))
    return page


def _new_page(title: str, profile: str) -> Page:
    return Page(title, [Markdown(f"**{_SMOKE_WARNING}.**")] if PROFILES[profile].is_check else [])


def _write(folder: Path, name: str, page: Page, profile: str) -> None:
    reports = folder / "reports"
    reports.mkdir(parents=True, exist_ok=True)
    # A picture of runs that no longer count must not outlive them.
    (reports / f"{'forest' if name == 'README' else name}.png").unlink(missing_ok=True)
    for image in (part for part in page.parts if isinstance(part, Image)):
        warning = _SMOKE_WARNING if PROFILES[profile].is_check else ""
        plotting.save(image.draw, reports / f"{image.name}.png", warning)
    texts = {"md": page.markdown()}
    if name in STUDIES and name not in FIGURES:
        texts |= {"csv": page.csv(), "tex": page.latex()}
    for suffix, text in texts.items():
        atomic_write(reports / f"{name}.{suffix}", text.encode())
