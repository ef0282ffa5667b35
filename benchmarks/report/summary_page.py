"""The summary, which a reader opens first, and `verdicts.csv`."""

import re
from collections.abc import Collection
from functools import partial
from typing import Any

from adaprl.gains import CONFIDENCE, HELPS, HURTS, UNDECIDED
from benchmarks.analysis import in_percent
from benchmarks.analysis.verdicts import BETTER, SAME, VOID, WORSE, survive_correction
from benchmarks.catalog.index import DATASETS
from benchmarks.harness.options import StudyOptions
from benchmarks.report import blocks, document, headline, pdl_page
from benchmarks.report.claims import CLAIMS, Claim, training_times
from benchmarks.report.controls_page import Control, all_controls
from benchmarks.report.document import Image, Markdown, Page, Part, Table, bullets, heading
from benchmarks.report.figure_pages import forest
from benchmarks.report.study import PROVISIONAL, Finding, Studies
from benchmarks.studies.index import STUDIES

_SURVIVES = "✓"
_HOW_TO_READ = (
    "A gain is the share by which the test error is lower than the baseline's with the same seed. "
    "It is a mean of log ratios, shown in percent, and has their 95% t-interval. For τ and R² it "
    "is the mean difference, as a share of the baseline's mean. The summary judges MSE (weighted "
    "R² in finance); the tables judge every metric. The margin is 0.5%.",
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
    """Return a study's name for a reader, such as "Table 4"."""
    name = re.sub(r"\d+$", r" \g<0>", study).replace("-", " ")
    return name.upper() if name == "pdl" else name.capitalize()


def verdict_lines(studies: Studies) -> list[dict[str, Any]]:
    findings = [found for claim in CLAIMS.values() for found in claim.findings(studies)]
    findings += [control.over_adaprl for control in all_controls(studies("controls"))]
    return [
        {
            "claim": found.claim,
            "data": found.data,
            "scope": f"{found.scope}, {PROVISIONAL}" if found.provisional else found.scope,
            "metric": found.metric,
            **dict(zip(("gain", "low", "high"), in_percent(found.gain), strict=True)),
            "margin": 100 * found.margin,
            "units": found.gain.units,
            "verdict": found.verdict,
            "paper_gain": found.paper_gain and 100 * found.paper_gain,
            "against_paper": found.against_paper,
        }
        for found in findings + pdl_page.findings(studies("pdl"))
    ]


def summary(page: Page, studies: Studies, written: Collection[str]) -> None:
    page.parts += [*_about_the_runs(studies), *bullets(headline.sentences(studies))]
    if plotted := [x for x in CLAIMS["beats-l2"].by_data_set(studies) if not x.void]:
        caption = "AdaPRL's gain over L2, with its 95% interval. The grey band is the margin."
        page.parts.append(Image("forest", caption, partial(forest, plotted, words=True)))
    page.parts += _claims(studies, written)
    if controls := all_controls(studies("controls")):
        page.parts += [heading("Does something simpler do as well?"), _controls(controls)]
    if cost := _cost(studies):
        page.parts += [heading("The cost in training time"), *cost]
    page.parts += [heading("How to read this"), *bullets(_HOW_TO_READ)]
    page.parts += [heading("All pages"), *_index(studies, written)]


def _about_the_runs(studies: Studies) -> list[Part]:
    study = studies("table2")
    profile = study.options.profile
    parts: list[Part] = [
        Markdown(f"An independent reproduction of arXiv 2501.05809, under the `{profile}` profile.")
    ]
    if changed := ", ".join(x for x in STUDIES if studies(x).options != StudyOptions(profile)):
        parts.append(f"Run with options of the user's, as each page says: {changed}.")
    if study.is_generated(*DATASETS):
        parts.append(blocks.GENERATED)
    if any(map(study.records.has_earlier_protocol, DATASETS)):
        text = "Some stored runs are from an earlier protocol, and enter no verdict. To list them:"
        parts.append(document.with_code(text, "adaprl report --runs runs.csv"))
    return parts


def _claims(studies: Studies, written: Collection[str]) -> list[Part]:
    found = {claim: [x for x in claim.findings(studies) if x.is_main] for claim in CLAIMS.values()}
    family = [each for findings in found.values() for each in findings if each.could_decide]
    survive = survive_correction(each.gain for each in family)
    marked = [
        x for x, ok in zip(family, survive, strict=True) if ok and x.verdict in (HELPS, HURTS)
    ]
    correction = Markdown(
        f"{len(family)} of the verdicts below have an interval, so chance alone could make about "
        f"{(1 - CONFIDENCE) * len(family):.1f} of them exclude zero. {_SURVIVES} marks each "
        f'"{HELPS}" and "{HURTS}" that survives Benjamini and Hochberg\'s correction. All are in '
        "[verdicts.csv](verdicts.csv), with the other metrics."
    )
    parts: list[Part] = [correction] if any(found.values()) else []
    for claim in filter(found.get, found):
        links = [f"[{label(name)}]({name}.md)" for name in claim.studies if name in written]
        see = Markdown(f"{claim.statistic} See {document.listing(links)}.".strip())
        parts += [heading(claim.text), see, _claim_table(claim, found[claim], marked)]
    if untested := [claim.text for claim in found if not found[claim]]:
        parts.append(f"Without runs in this folder: {'; '.join(untested)}.")
    return parts


def _claim_table(claim: Claim, found: list[Finding], marked: list[Finding]) -> Table:
    def units(each: Finding) -> str:
        count = each.gain.units
        return f"{count} {each.unit_name.removesuffix('s') if count == 1 else each.unit_name}"

    columns = {
        "Data": [each.place for each in found],
        "Scope": [each.scope for each in found],
        "Value (95% interval)": [document.gain_text(each.gain) for each in found],
        "Over": list(map(units, found)),
        "Verdict": [each.words() + (f" {_SURVIVES}" if each in marked else "") for each in found],
        "Paper": [each.paper_words() for each in found],
        "Validation months": [document.gain_text(each.on_validation) for each in found],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    return Table(claim.text, list(filled), list(zip(*filled.values(), strict=True)))


def _controls(controls: list[Control]) -> Table:
    words, rows = (BETTER, SAME, WORSE, UNDECIDED), []
    for place, adaprl in {each.adaprl.place: each.adaprl for each in controls}.items():
        own = [each.over_adaprl for each in controls if each.adaprl.place == place]
        named = ["; ".join(x.title for x in own if x.verdict == word) for word in words]
        rows.append(
            [place, VOID, "", "", "", ""] if adaprl.void else [place, adaprl.in_full(), *named]
        )
    headers = ["Data", "AdaPRL over L2", "Better than AdaPRL", *map(str.capitalize, words[1:])]
    return Table("Controls", headers, rows)


def _cost(studies: Studies) -> list[Part]:
    times, left_out = training_times(studies)
    rows = [[name, f"{a:,.1f}", f"{b:,.1f}", f"{ratio:.1f}×"] for name, a, b, ratio in times.values]
    parts: list[Part] = []
    if rows:
        parts += [
            f"An AdaPRL epoch takes {times['per_epoch'].median():.1f} times as long as an L2 epoch "
            "(the median of the rows below). It trains a second network; prediction needs only "
            "the first.",
            Table("Training time", ["Data", "L2 run (s)", "AdaPRL run (s)", "Per epoch"], rows),
        ]
    if left_out:
        why = "differing in processor or software"
        parts.append(f"Left out, for {why}: {left_out} of the pairs of runs.")
    return parts


def _index(studies: Studies, written: Collection[str]) -> list[Part]:
    rows = []
    for name in (name for name in STUDIES if name in written):
        *_, begun, done = zip(*studies(name).progress(), strict=True)
        state = "all" if all(done) else f"{sum(begun)} of {len(begun)} cells; {sum(done)} in full"
        rows.append([Markdown(f"[{label(name)}]({name}.md)"), STUDIES[name].title, state])
    if "errors" in written:
        rows.append(
            [Markdown("[Errors](errors.md)"), "The paper's errors, with the arithmetic", ""]
        )
    parts: list[Part] = [Table("Pages", ["Page", "Subject", "Stored"], rows)] if rows else []
    if absent := [f"`{name}`" for name in STUDIES if name not in written]:
        parts.append(Markdown(f"Not run: {', '.join(absent)}. `adaprl reproduce NAME` runs one."))
    return parts
