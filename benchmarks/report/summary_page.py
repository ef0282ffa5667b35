"""The page that a reader opens first. Every finding on it is computed from the records."""

from collections.abc import Collection
from functools import partial

from adaprl.gains import CONFIDENCE
from benchmarks.report import headline, wording
from benchmarks.report.claims import CLAIMS, Claim, Finding, Studies, comparisons
from benchmarks.report.controls_page import Control
from benchmarks.report.document import Image, Markdown, Page, Part, Table, bullets, heading
from benchmarks.report.findings import Findings
from benchmarks.report.gain_figures import Mark, forest
from benchmarks.report.training_cost import training_cost
from benchmarks.stats.verdicts import BETTER, HELPS, HURTS, SAME, UNDECIDED, VOID, WORSE
from benchmarks.studies.index import STUDIES
from benchmarks.studies.study import ADAPRL

SURVIVES = "✓"
_HOW_TO_READ = (
    "A gain is an improvement on the test set, as a share of the baseline's score with the same "
    "seed, and has a 95% t-interval. The summary judges MSE (weighted R² in finance); the tables "
    "judge every metric. The margin is 0.5%.",
    Markdown(
        "**helps**, **hurts**: the interval lies above or below zero; **slight** if it is also "
        "within the margin. **no effect**: it includes zero and is within the margin. "
        "**undecided**: none of these; the seeds that would decide assume the same mean and "
        "spread. **void**: the baseline is no better than a constant. A control is **better** or "
        "**worse** than AdaPRL, or **the same**, by the same rule."
    ),
    Markdown(
        "**reproduced**, **not reproduced**: the interval lies above or below half the paper's "
        "gain; otherwise that is **open**. It is asked on the paper's data alone."
    ),
    Markdown(
        "**provisional**: seeds, horizons or tuning trials that the protocol has fixed are still "
        "missing, so the verdict may change. **smallest α**: tuning chose the grid's smallest α, "
        "or a step below it, which nearly turns the term off."
    ),
    "An interval over seeds covers the randomness of training on one split, and one over splits or "
    "origins holds for that data set. A pooled gain has the data set as its unit, and leaves out "
    "void verdicts and R². No interval covers a series' choice of test months, so the same gain "
    "on its validation months stands beside it.",
)


def label(study: str) -> str:
    digits = study.lstrip("abcdefghijklmnopqrstuvwxyz")
    name = study.removesuffix(digits)
    return f"{name.upper() if name == 'pdl' else name.capitalize()} {digits}".strip()


def summary(page: Page, findings: Findings, written: Collection[str]) -> None:
    page.parts += [*bullets(headline.sentences(findings)), *_plot(findings.main("beats-l2"))]
    tested = [claim for claim in CLAIMS if findings.by_claim[claim.name]]
    if tested:
        page.parts.append(_correction(findings))
    for claim in tested:
        page.parts += _claim(claim, findings, written)
    if untested := [claim.text for claim in CLAIMS if claim not in tested]:
        page.parts.append(f"Without runs in this folder: {'; '.join(untested)}.")
    if findings.controls:
        page.parts += [heading("Does something simpler do as well?"), _controls(findings.controls)]
    if cost := training_cost(comparisons(findings.studies)):
        page.parts += [heading("The cost in training time"), *cost]
    page.parts += [heading("How to read this"), *bullets(_HOW_TO_READ)]
    page.parts += [heading("All pages"), *_index(findings.studies, written)]


def _plot(found: list[Finding]) -> list[Part]:
    marks = [
        Mark(each.place, each.metric, ADAPRL, "Test set", each.judged, each.judged.verdict)
        for each in found
        if not each.judged.void
    ]
    caption = "AdaPRL's gain over L2, with its 95% interval. The grey band is the margin."
    return [Image("forest", caption, partial(forest, marks))] if marks else []


def _correction(findings: Findings) -> Markdown:
    count = len(findings.corrected)
    return Markdown(
        f"{count} of the verdicts below have an interval, so chance alone could make about "
        f'{(1 - CONFIDENCE) * count:.1f} of them exclude zero. {SURVIVES} marks each "{HELPS}" and '
        f'"{HURTS}" that survives Benjamini and Hochberg\'s correction. All are in '
        "[verdicts.csv](verdicts.csv), with the other metrics."
    )


def _claim(claim: Claim, findings: Findings, written: Collection[str]) -> list[Part]:
    found = [each for each in findings.by_claim[claim.name] if each.is_main]
    columns = {
        "Data": [each.place for each in found],
        "Scope": [each.scope for each in found],
        "Value (95% interval)": [wording.gain(each.judged.gain) for each in found],
        "Over": [each.judged.counted_units for each in found],
        "Verdict": [each.judged.words() + _mark(each, findings) for each in found],
        "Paper": [each.judged.paper_words() for each in found],
        "Validation months": [wording.gain(each.judged.on_validation) for each in found],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    links = [f"[{label(name)}]({name}.md)" for name in claim.pages if name in written]
    return [
        heading(claim.text),
        Markdown(f"{claim.statistic} See {wording.listing(links)}.".strip()),
        Table(claim.text, list(filled), list(zip(*filled.values(), strict=True))),
    ]


def _mark(found: Finding, findings: Findings) -> str:
    survives = findings.corrected.get((found.claim, found.data))
    return f" {SURVIVES}" if survives and found.judged.verdict in (HELPS, HURTS) else ""


def _controls(controls: list[Control]) -> Table:
    words, rows = (BETTER, SAME, WORSE, UNDECIDED), []
    for place in dict.fromkeys(each.finding.place for each in controls):
        own = [each for each in controls if each.finding.place == place]
        named = [[x.title for x in own if x.finding.judged.verdict == word] for word in words]
        if own[0].adaprl.verdict != VOID:
            rows.append([place, own[0].adaprl.in_full(), *map("; ".join, named)])
        else:
            rows.append([place, VOID, *[""] * len(words)])
    headers = ["Data", "AdaPRL over L2", "Better than AdaPRL", *map(str.capitalize, words[1:])]
    return Table("Controls", headers, rows)


def _index(studies: Studies, written: Collection[str]) -> list[Part]:
    rows = [
        [Markdown(f"[{label(name)}]({name}.md)"), study.title, _state(studies, name)]
        for name, study in STUDIES.items()
        if name in written
    ]
    others = {"errors": "The paper's errors, with the arithmetic", "earlier": "An earlier protocol"}
    rows += [
        [Markdown(f"[{label(name)}]({name}.md)"), title, ""]
        for name, title in others.items()
        if name in written
    ]
    parts: list[Part] = [Table("Pages", ["Page", "Subject", "Stored"], rows)] if rows else []
    if absent := [f"`{name}`" for name in STUDIES if name not in written]:
        parts.append(Markdown(f"Not run: {', '.join(absent)}. `adaprl reproduce NAME` runs one."))
    return parts


def _state(studies: Studies, name: str) -> str:
    complete, begun = (studies(name).filled(wholly).values() for wholly in (True, False))
    return (
        "all" if all(complete) else f"{sum(begun)} of {len(begun)} cells; {sum(complete)} in full"
    )
