"""The finding in a few sentences. `python -m benchmarks.report.headline results` prints it."""

import argparse
import re
from collections import Counter
from functools import cache, partial
from pathlib import Path

from adaprl.files import atomic_write
from adaprl.gains import LEAST_UNITS
from benchmarks.core import escaping
from benchmarks.core.dataset import Dataset
from benchmarks.harness.store import read_records
from benchmarks.report import mechanism_page, wording
from benchmarks.report.advice import advice
from benchmarks.report.claims import Finding, comparisons
from benchmarks.report.controls_page import Control
from benchmarks.report.document import Markdown, bullets
from benchmarks.report.evidence import REDUCED, Evidence
from benchmarks.report.findings import Findings
from benchmarks.report.judging import PROVISIONAL
from benchmarks.report.ranking import Suite
from benchmarks.report.training_cost import epoch_ratio
from benchmarks.stats import verdicts
from benchmarks.stats.verdicts import BETTER, HELPS, HURTS, NO_EFFECT, SAME, UNDECIDED, VOID
from benchmarks.studies.study import ADAPRL, L2, PLACEBO

_MOST_NAMED = 2
_MARKED = re.compile(r"(?<=<!-- findings -->\n).*(?=\n<!-- /findings -->)", re.DOTALL)


def sentences(findings: Findings) -> list[str]:
    over_l2, over_prl = findings.main("beats-l2"), findings.main("beats-prl")
    if not over_l2:
        return []
    ratio = epoch_ratio(comparisons(findings.studies))
    early = sum(each.judged.provisional for each in over_l2)
    suites = [Suite(findings.studies("leaderboard"), forecasts) for forecasts in (False, True)]
    parts = {
        "Against L2": f"{_tally(over_l2)}{_largest(over_l2)}"
        + (f" {early} verdicts are {PROVISIONAL}." if early else ""),
        "The paper's gains": _against_paper(over_l2),
        "Against PRL (no σ)": _tally(over_prl) if over_prl else "",
        "As good or better where it helps": _matching(findings.controls),
        **dict(map(_standings, suites)),
        "On synthetic data": mechanism_page.finding(findings.studies("mechanism")),
        "Cost": f"{ratio:.1f}× L2's time per epoch." if ratio else "",
        "What to use": advice(over_l2, findings.controls, suites),
    }
    return [
        Markdown(f"**{key}:** {escaping.markdown(text)}") for key, text in parts.items() if text
    ]


def _tally(found: list[Finding]) -> str:
    counts = Counter(each.judged.verdict for each in found)
    rest = [f"{x} in {counts[x]}" for x in (HURTS, NO_EFFECT, UNDECIDED, VOID) if counts[x]]
    opening = f"{HELPS} in {counts[HELPS]} of {len(found)} comparisons"
    if slight := sum(each.judged.verdict == HELPS and each.judged.is_slight for each in found):
        opening += f" ({slight} slightly)"
    return f"{opening}{'; ' * bool(rest)}{', '.join(rest)}."


def _gain_on(found: Finding) -> str:
    assert found.dataset is not None
    asides = ["a stand-in"] if found.dataset.stands_in_for else []
    if found.part:
        asides.append(found.part)
    if validation := found.judged.on_validation:
        asides.append(f"validation {validation.mean:.1%}")
    aside = f" ({'; '.join(asides)})" if asides else ""
    return f"{found.judged.gain.mean:.1%} on {found.dataset.title}{aside}"


def _largest(found: list[Finding]) -> str:
    helped = sorted(
        (x for x in found if x.judged.verdict == HELPS), key=lambda x: -x.judged.gain.mean
    )
    named: dict[Dataset | None, str] = {}
    for each in helped:
        named.setdefault(each.dataset, _gain_on(each))
    listed = wording.listing(list(named.values())[:_MOST_NAMED])
    return f" Up to {listed}." if listed else ""


def _against_paper(found: list[Finding]) -> str:
    counts = Counter(each.judged.against_paper for each in found)
    words = (verdicts.REPRODUCED, verdicts.NOT_REPRODUCED, verdicts.OPEN)
    listed = ", ".join(f"{counts[word]} {word}" for word in words if counts[word])
    reduced = any(each.judged.against_paper and each.scope == REDUCED for each in found)
    return f"{listed}{', on reduced protocols' * reduced}." if listed else ""


def _matching(controls: list[Control]) -> str:
    tested = [each for each in controls if each.adaprl.verdict == HELPS]
    tried = Counter(each.title for each in tested)
    matched = Counter(x.title for x in tested if x.finding.judged.verdict in (BETTER, SAME))
    named = [f"{name} ({n} of {tried[name]})" for name, n in matched.most_common(_MOST_NAMED)]
    return f"{'; '.join(named) or 'no control'}." if tested else ""


def _standings(suite: Suite) -> tuple[str, str]:
    label = f"Over {len(suite.blocks)} {suite.name}{'' if suite.is_complete else ' so far'}"
    if len(suite.blocks) < LEAST_UNITS or not (ours := suite.standing(ADAPRL)):
        return label, ""
    best = next(each for each in suite.losses if each.method not in (L2, PLACEBO))
    named = [("AdaPRL", ours)] + [(f"best, {best.title}", best)] * (best.method != ADAPRL)
    said = [f"{name} {x.gain.mean:+.1%} ({verdicts.does_it_help(x.gain)})" for name, x in named]
    return label, f"{'; '.join(said)}."


def headline(folder: Path) -> str:
    findings = Findings(cache(partial(Evidence.of, read_records(folder, "cpu"), "cpu")))
    return "".join(map(str, bullets(sentences(findings))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--into", type=Path, help="replace the text between this file's markers")
    asked = parser.parse_args()
    finding = headline(asked.folder)
    if asked.into:
        page = asked.into.read_text(encoding="utf-8")
        atomic_write(asked.into, _MARKED.sub(lambda _: finding, page).encode())
    else:
        print(finding)
