"""The summary, which a reader opens first; the page of every claim; and `verdicts.csv`."""

import re
from collections.abc import Collection
from functools import partial
from itertools import groupby
from typing import Any

from adaprl.gains import CONFIDENCE, HELPS, HURTS
from benchmarks.analysis.pairing import in_percent
from benchmarks.analysis.verdicts import survive_correction
from benchmarks.catalog.index import DATASETS
from benchmarks.core.spec import TRAIN
from benchmarks.report import blocks, document, headline, pdl_page
from benchmarks.report.claims import CLAIMS, main_findings, training_times
from benchmarks.report.controls_page import all_controls
from benchmarks.report.document import METRICS, Image, Markdown, Page, Part, Table, bullets, heading
from benchmarks.report.figure_pages import claim_table, forest
from benchmarks.report.study import PROVISIONAL, Finding, Studies
from benchmarks.studies.index import STUDIES

_FOREST = (
    "AdaPRL's gain over plain squared error (L2), with its 95% interval; right is better. Gains "
    "in the grey band are too small to matter. τ measures how well the predictions are ordered."
)
_HOW_TO_READ = (
    "A gain is the share by which the test error is lower than the baseline's with the same seed. "
    "It is a mean of log ratios, shown in percent, and Low and High bound their 95% t-interval. "
    "For τ and R² it is the mean difference, as a share of the baseline's mean.",
    "The margin is 0.5%: a smaller gain is not worth a change of loss.",
    Markdown(
        "**helps**, **hurts**: the interval lies above or below zero; **slight** if it is also "
        "within the margin. **no effect**: it includes zero and is within the margin. "
        "**undecided**: none of these, or under three seeds. **void**: the baseline is no better "
        "than a constant. A control is **better** or **worse** than AdaPRL, or **the same**, by "
        "the same rule. The leaderboard and the mechanism state their own rule."
    ),
    Markdown(
        "**reproduced**, **not reproduced**: the interval lies above or below half the paper's "
        "gain; otherwise that is **open**. It is asked on the paper's data alone, and it is "
        "**not tested** where our baseline is more than 10% from the paper's."
    ),
    Markdown(
        "**provisional**: seeds, horizons or tuning trials that the protocol has fixed are still "
        "missing, so the verdict may change. Each page's CSV says how many seeds would decide an "
        "undecided gain, and whether tuning chose the smallest α, which nearly turns the term off."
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
    page.parts += filter(None, [headline.finding(studies)])
    if found := main_findings(studies):
        page.parts += [Image("forest", _FOREST, partial(forest, found, words=True)), _gains(found)]
    page.parts += [*_links(written), *_about_the_runs(studies)]


def claims(page: Page, studies: Studies, written: Collection[str]) -> None:
    page.parts += _claims(page, studies, written)
    if cost := _cost(studies):
        page.parts += [heading("The cost in training time"), *cost]
    page.parts += [heading("How to read a verdict"), *bullets(_HOW_TO_READ)]
    page.parts += [heading("What is stored"), _index(studies, written)]


def _gains(found: list[Finding]) -> Table:
    rows = []
    for _, own in groupby(found, lambda each: each.place):
        main, *others = own
        line = {"Domain": main.dataset.domain.capitalize(), "Data": main.where()}
        line["Scope"] = main.scope
        for each in (main, *others):
            line[f"{METRICS[each.metric]} gain (%)"] = each.cells()["Gain (%)"]
        rows.append((line, main.cells()))
    columns = dict.fromkeys((name for line, _ in rows for name in line), "")
    paper = ("Paper (%)", "Paper's gain")
    return Table.of(
        "Gains over L2", [columns | x | {key: y[key] for key in paper} for x, y in rows]
    )


def _links(written: Collection[str]) -> list[Part]:
    lines = (
        ["[Every claim](claims.md), with its interval, and how to read a verdict"]
        if written
        else []
    )
    for kind in ("table", "figure"):
        links = [
            f"[{x.removeprefix(kind)}]({x}.md)"
            for x in STUDIES
            if x in written and x.startswith(kind)
        ]
        lines += [f"The paper's {kind}s: {', '.join(links)}"] if links else []
    others = [x for x in STUDIES if x in written and not x.startswith(("table", "figure"))]
    lines += [f"[{label(name)}]({name}.md): {STUDIES[name].title}" for name in others]
    lines += ["[Errors in the paper](errors.md)"] if "errors" in written else []
    lines += [
        f"[Your loss {x}]({x}.md)" for x in written if x not in (*STUDIES, "errors", "verdicts")
    ]
    return bullets(list(map(Markdown, lines)))


def _about_the_runs(studies: Studies) -> list[Part]:
    study = studies("table2")
    profile = study.options.profile
    parts: list[Part] = [
        Markdown(f"An independent reproduction of arXiv 2501.05809, under the `{profile}` profile.")
    ]
    if changed := ", ".join(x for x in STUDIES if not studies(x).options.is_usual):
        parts.append(f"Run with options of the user's, as each page says: {changed}.")
    if study.is_generated(*DATASETS):
        parts.append(blocks.GENERATED)
    used = {key for name in STUDIES for key in studies(name).table["id"].tolist()}
    if unused := sum(x["spec"]["task"] == TRAIN and x["id"] not in used for x in study.records):
        text = (
            f"No verdict uses {unused:,} of the stored runs, which are from an earlier protocol or "
            "have other data or settings. To list them:"
        )
        parts.append(document.with_code(text, "adaprl report --runs runs.csv"))
    return parts


def _claims(page: Page, studies: Studies, written: Collection[str]) -> list[Part]:
    found = {claim: [x for x in claim.findings(studies) if x.is_main] for claim in CLAIMS.values()}
    family = [each for findings in found.values() for each in findings if each.could_decide]
    survive = survive_correction(each.gain for each in family)
    marked = [
        x for x, ok in zip(family, survive, strict=True) if ok and x.verdict in (HELPS, HURTS)
    ]
    parts: list[Part] = []
    if family:
        decided = sum(each.verdict in (HELPS, HURTS) for each in family)
        by_chance = (1 - CONFIDENCE) * len(family)
        page.conclude(
            f"Of the {len(family)} verdicts here that have an interval, {decided} say that",
            f"something helps or hurts, where chance alone could give about {by_chance:.1f}.",
            f"A tick marks the {len(marked)} that survive Benjamini and Hochberg's correction.",
        )
        text = "They are in MSE, or R² in finance. [verdicts.csv](verdicts.csv) has every metric."
        parts.append(Markdown(text))
    for claim in filter(found.get, found):
        links = [f"[{label(name)}]({name}.md)" for name in claim.studies if name in written]
        see = Markdown(f"{claim.statistic} See {document.listing(links)}.".strip())
        parts += [heading(claim.text), see, claim_table(claim, found[claim], marked)]
    if untested := [claim.text for claim in found if not found[claim]]:
        parts.append(f"Without runs in this folder: {'; '.join(untested)}.")
    return parts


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


def _index(studies: Studies, written: Collection[str]) -> Table:
    rows = []
    for name, study in STUDIES.items():
        *_, done = zip(*studies(name).progress(), strict=True)
        link = Markdown(f"[{label(name)}]({name}.md)") if name in written else label(name)
        rows.append([link, study.title, str(sum(done) if name in written else 0), str(len(done))])
    return Table("Pages", ["Page", "Subject", "Cells stored", "Cells planned"], rows)
