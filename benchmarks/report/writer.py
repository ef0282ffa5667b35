"""Writes an output folder's `reports/` from its records, and from nothing else."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from adaprl.files import atomic_write
from benchmarks.core.profiles import PROFILES
from benchmarks.harness.records import Records
from benchmarks.harness.store import gc_paused
from benchmarks.report import plotting, summary_page, table_pages
from benchmarks.report.blocks import HOW_TO_READ
from benchmarks.report.controls_page import controls
from benchmarks.report.document import Image, Markdown, Page, Table, with_code
from benchmarks.report.errors_page import errors
from benchmarks.report.figure_pages import FIGURES
from benchmarks.report.forecast_page import forecast_losses
from benchmarks.report.leaderboard_page import leaderboard
from benchmarks.report.loss_page import loss_page
from benchmarks.report.mechanism_page import mechanism
from benchmarks.report.pdl_page import pdl
from benchmarks.report.study import Studies, StudyResults, open_studies
from benchmarks.studies.index import RANKING_STUDIES, STUDIES

_SMOKE_WARNING = "Smoke run: these numbers mean nothing"
_SHARED = ("errors", "verdicts", "claims", "forest")  # files that belong to no one study
_Pages = dict[str, Callable[[Page, StudyResults], None]]
_WITH_FIGURES: _Pages = {"leaderboard": leaderboard, "mechanism": mechanism, **FIGURES}
_WITH_FIGURES["forecast-losses"] = forecast_losses
# A study that is not listed gets `table_pages.scores`.
_PAGES: _Pages = {
    "table1": table_pages.overall,
    "table2": table_pages.dataset_statistics,
    "table3": table_pages.online_test,
    "table13": table_pages.industrial,
    "table14": table_pages.sparsity,
    "controls": controls,
    "pdl": pdl,
    **_WITH_FIGURES,
}


@gc_paused()
def write_reports(
    folder: Path,
    records: Records,
    profile: str,
    only: Sequence[str] | None = None,
    reuse: Path | None = None,
) -> dict[str, Page]:
    """Write the summary and every page that has results, since studies share runs.

    With `only`, the pages that other studies already have stay as they are. Returns what it wrote.
    """
    studies, reports, pages = open_studies(records, profile, folder, reuse), folder / "reports", {}
    written = [name for name in STUDIES if studies(name).has_page()]
    for name in written:
        if only is None or name in only or not (reports / f"{name}.md").exists():
            pages[name] = _study_page(studies(name))
    own = _loss_pages(studies, written)
    pages, written = pages | own, [*written, *own]
    if lines := summary_page.verdict_lines(studies):
        errors(pages.setdefault("errors", Page("Errors in the paper")))
        written += ["errors", "verdicts"]
    if written:
        pages["claims"] = _new_page("Every claim of the paper, and its verdict", profile)
        summary_page.claims(pages["claims"], studies, written)
    pages["README"] = _new_page("Which of AdaPRL's claims hold?", profile)
    summary_page.summary(pages["README"], studies, written)
    # A page or a picture of runs that no longer count must not outlive them.
    former = map(loss_page_name, records.methods_ever_asked(RANKING_STUDIES))
    for name in {*STUDIES, *_SHARED, *former} - set(written) | set(pages):
        for path in reports.glob(f"{name}.*"):
            if re.fullmatch(r"(\.\d+)*\.(md|csv|tex|png|pdf)", path.name.removeprefix(name)):
                path.unlink()
    for name, page in pages.items():
        _write(folder, name, page, profile)
    if lines:
        atomic_write(reports / "verdicts.csv", Page("Verdicts", data=lines).csv().encode())
    return pages


def write_tables(
    folder: Path, records: Records, profile: str, studies: Sequence[str], reuse: Path | None = None
) -> None:
    """Write the pages without figures, which are quick enough to rewrite as results arrive."""
    for study in map(open_studies(records, profile, folder, reuse), studies):
        if study.name not in _WITH_FIGURES and study.has_page():
            _write(folder, study.name, _study_page(study), profile)


def loss_page_name(method: str) -> str:
    """Return the name of a method's files, which no other page has."""
    return f"{method}-loss" if method in (*STUDIES, *_SHARED, "readme") else method


def _loss_pages(studies: Studies, written: Sequence[str]) -> dict[str, Page]:
    ranking, pages = [studies(name) for name in RANKING_STUDIES if name in written], {}
    for method in dict.fromkeys(x for study in ranking for x in study.options.methods):
        own, name = [x for x in ranking if method in x.options.methods], loss_page_name(method)
        pages[name] = _new_page(own[0].options.catalog.method(method).title, own[0].options.profile)
        loss_page(pages[name], name, method, own)
        pages[name].parts.append(_other_formats(name))
    return pages


def for_terminal(page: Page) -> str:
    """Return the tables of a page's data sets, or else its first two, as plain text."""
    rest = page.parts[page.parts.index(HOW_TO_READ) :] if HOW_TO_READ in page.parts else []
    tables = [part for part in rest if isinstance(part, Table)] or page.tables[:2]
    return "".join(f"{table.plain()}\n\n" for table in tables)


def empty_cells(
    records: Records, profile: str, studies: Sequence[str], with_data: Sequence[str]
) -> list[str]:
    """Return a message for each cell that lacks runs although its data sets are `with_data`."""
    return [
        f"{study.name} has an empty cell although its data is here: {cell}."
        for study in map(open_studies(records, profile), studies)
        for cell, datasets, done in study.progress()
        if not done and datasets <= set(with_data)
    ]


def study_page(records: Records, profile: str, study: str) -> Page:
    return _study_page(open_studies(records, profile)(study))


def _study_page(study: StudyResults) -> Page:
    name, options = study.name, study.options
    page = _new_page(f"{summary_page.label(name)}: {STUDIES[name].title}", options.profile)
    _PAGES.get(name, table_pages.scores)(page, study)
    if not options.is_usual:
        asked = options.command_line()
        page.parts.insert(
            bool(page.conclusion) + options.is_check,
            with_code("Run with options of the user's:", asked),
        )
    page.parts += [_other_formats(name)] if page.tables or page.data else []
    return page


def _other_formats(name: str) -> Markdown:
    return Markdown(f"Also as [CSV]({name}.csv) and [LaTeX]({name}.tex).")


def _new_page(title: str, profile: str) -> Page:
    return Page(title, [Markdown(f"**{_SMOKE_WARNING}.**")] if PROFILES[profile].is_check else [])


def _write(folder: Path, name: str, page: Page, profile: str) -> None:
    reports = folder / "reports"
    reports.mkdir(parents=True, exist_ok=True)
    for image in (part for part in page.parts if isinstance(part, Image)):
        warning = _SMOKE_WARNING if PROFILES[profile].is_check else ""
        plotting.save(image.draw, reports / f"{image.name}.png", warning, image.also_pdf)
    texts = {"md": page.markdown()}
    if _other_formats(name) in page.parts:
        texts |= {"csv": page.csv(), "tex": page.latex(name)}
    for suffix, text in texts.items():
        atomic_write(reports / f"{name}.{suffix}", text.encode())
