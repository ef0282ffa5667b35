"""The README's finding. `python -m benchmarks.report.headline results` prints it."""

import argparse
import re
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from statistics import fmean, median

from adaprl.files import atomic_write
from adaprl.gains import HELPS, HURTS, NO_EFFECT
from benchmarks import paper
from benchmarks.analysis import verdicts
from benchmarks.analysis.ranking import relative_times
from benchmarks.core import escaping
from benchmarks.core.dataset import SUITES
from benchmarks.harness.store import read_records
from benchmarks.report.claims import main_findings, training_times
from benchmarks.report.controls_page import Control, all_controls, tally, where_as_good
from benchmarks.report.document import Markdown, Table, counted, listing
from benchmarks.report.rankings import Suite, gain_cells, suites_with_verdicts
from benchmarks.report.study import REDUCED, Finding, Studies, open_studies
from benchmarks.studies.study import ADAPRL, L2, L2_L1, L2_PAIR, ONE_NETWORK, PLACEBO, PRL, SHUFFLED

_TOP = 3  # losses of each suite in the README
# The finding is read before anything has explained the usual names.
_PLAIN_NAMES = {
    "l1": "absolute error",
    L2_L1: "squared plus absolute error",
    "huber-tuned": "Huber's loss",
    PRL: "AdaPRL without uncertainty",
    ADAPRL: "AdaPRL",
    ONE_NETWORK: "AdaPRL on one network",
}


def finding(studies: Studies) -> Markdown:
    """Return one answer in bold, and then what it rests on and what to do, in a paragraph."""
    every = main_findings(studies)
    found = [each for each in every if each.is_main]
    controls = all_controls(studies("controls"))
    suites = suites_with_verdicts(studies("leaderboard"))
    sentences = [*_against_paper(found), _in_mae(every), _as_good(controls), _cost(studies)]
    for text, alike in groupby(suites, advice):
        sentences.append(f"On {listing(suite.heading for suite in alike)}, {text}.")
    sentences.append(advice_on_mae(suites))
    if all(suite.name != "series" for suite in suites):
        sentences.append(_worth_trying_on_series(controls))
    text = escaping.markdown(" ".join(filter(None, sentences)))
    return Markdown(f"**{_answer(found)}** {text}".strip() if found else text)


def _answer(found: list[Finding]) -> str:
    def domains(verdict: str) -> list[str]:
        return [
            *dict.fromkeys(
                x.dataset.domain for x in found if x.verdict == verdict and not x.is_slight
            )
        ]

    helps, hurts = domains(HELPS), domains(HURTS)
    clauses = [f"lowers squared error in {listing(helps)}"] if helps else []
    clauses += [f"raises {'it' if helps else 'squared error'} in {listing(hurts)}"] if hurts else []
    others = [x for x in found if x.dataset.domain not in helps + hurts]
    is_small = all(x.is_slight or x.verdict == NO_EFFECT for x in others)
    if not clauses:
        clauses = [
            "hardly changes squared error" if is_small else "is not shown to lower squared error"
        ]
    elif others:
        clauses.append("hardly changes it elsewhere" if is_small else "is not shown to elsewhere")
    so_far = " so far" if any(each.provisional for each in found) else ""
    # The leaderboard has other data, and gets a sentence of its own.
    return f"In our runs of the paper's experiments, AdaPRL{so_far} {listing(clauses, ', and ')}."


def _against_paper(found: list[Finding]) -> list[str]:
    sentences: list[str] = []
    tested = set()
    verbs = {verdicts.REPRODUCED: "reproduces", verdicts.NOT_REPRODUCED: "does not reproduce"}
    for word, verb in (verbs | {verdicts.OPEN: "is neither shown nor ruled out"}).items():
        for each in (x for x in found if x.against_paper == word):
            name = "ett" if paper.name(each.dataset) in paper.ETT else paper.name(each.dataset)
            if word in verbs or name not in tested:
                remarks = each.dataset.domain + (
                    ", reduced protocol" if each.scope == REDUCED else ""
                )
                sizes = f"{each.gain.mean:z.2%} against {each.paper_gain:.2%}"
                subject = "it" if sentences else "the paper's gain"
                sentences.append(f"On {each.where()} ({remarks}), {subject} {verb}: {sizes}.")
            tested.add(name)
    if found and (untested := len(paper.STATISTICS) - len(tested)):
        rest = "; what follows includes stand-ins" * any(x.dataset.stands_in_for for x in found)
        sentences.append(
            f"The paper's {untested}{' other' * bool(tested)} data sets are untested{rest}."
        )
    return sentences


def _in_mae(found: list[Finding]) -> str:
    own = [each for each in found if each.metric == "mae"]
    gains = [each.gain.mean for each in own if each.verdict == HELPS]
    cases = f"{len(gains)} of {counted(len(own), 'comparisons')}"
    return f"Absolute error falls in {cases}, by up to {max(gains):.1%}." if gains else ""


def _as_good(controls: list[Control]) -> str:
    counts = tally(controls, L2_L1)
    places = where_as_good(counts)
    return f"Adding absolute error to the loss does as well on {places}." if counts else ""


def _cost(studies: Studies) -> str:
    """Give AdaPRL's time per epoch, from runs that trained alone or else from the leaderboard."""
    ratios = list(training_times(studies)[0]["per_epoch"]) or [
        times[ADAPRL]
        for suite in SUITES.values()
        if ADAPRL in (times := relative_times(studies("leaderboard").table, suite))
    ]
    return f"AdaPRL's epochs take {median(ratios):.1f} times as long." if ratios else ""


def advice(suite: Suite) -> str:
    """Name the best loss that is shown to help, or else what is most worth trying."""
    table = suite.standings("mse").loc[[x for x in suite.losses if x not in (L2, SHUFFLED)]]
    helping = suite.helping("mse").drop(SHUFFLED, errors="ignore")
    best = (helping if len(helping) else table).iloc[0]
    name = _PLAIN_NAMES.get(best["method"], suite.title(best["method"]))
    if len(helping):
        text = f"the best loss is {name}, which gains {best['gain']:.1f}%"
    elif suite.standings("mse")["verdict"].get(L2_PAIR) == HELPS:
        text = "no loss is shown to lower squared error, but averaging two networks does"
    else:
        text = "no loss is shown to lower squared error"
        text += f"; try {name}" if best["gain"] > 0 else ""
    rival = best["method"] if len(helping) else L2
    if list(suite.judge([("boosting", rival)], "mse")["verdict"]) == [HELPS]:
        text += "; gradient boosting does better"
    return text


def advice_on_mae(suites: list[Suite]) -> str:
    """Name the loss that is shown to lower the MAE most, for each suite that has one."""
    places = defaultdict(list)
    for suite in suites:
        for best in suite.helping("mae").index.drop(SHUFFLED, errors="ignore")[:1]:
            places[_PLAIN_NAMES.get(best, f"the {suite.title(best)} loss")].append(suite.name)
    uses = listing((f"{loss} on {listing(names)}" for loss, names in places.items()), ", and ")
    return f"To lower absolute error, train with {uses}." if uses else ""


def _worth_trying_on_series(controls: list[Control]) -> str:
    gains = defaultdict(list)
    for each in (x.over_l2 for x in controls if x.over_l2.dataset.forecasts):
        if each.method in _PLAIN_NAMES and each.method != ADAPRL and each.could_decide:
            gains[_PLAIN_NAMES[each.method]].append(each.gain.mean)
    best = max(gains, key=lambda name: fmean(gains[name]), default=None)
    if best is None or fmean(gains[best]) <= 0:
        return ""
    return f"Series have no ranking yet; try AdaPRL and {best} there."


def top_of_leaderboard(studies: Studies) -> str:
    rows = []
    for suite in suites_with_verdicts(studies("leaderboard")):
        ranked, shown = suite.standings("mse").index, [*suite.losses[:_TOP], L2_PAIR, PLACEBO]
        for number, method in enumerate(ranked[ranked.isin(shown)]):
            cells = gain_cells(suite.standings("mse").loc[method], "Gain over L2 in MSE")
            rows.append(
                {"Data": "" if number else suite.heading, "Loss": suite.title(method)} | cells
            )
    return Table.of("", rows).markdown() if rows else "The leaderboard has too few data sets yet."


def readme_parts(folder: Path) -> dict[str, str]:
    """Return the text that stands between each pair of the README's markers."""
    studies = open_studies(read_records(folder, "cpu"), "cpu")
    return {"findings": finding(studies), "leaderboard": top_of_leaderboard(studies)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--into", type=Path, help="replace the text between this file's markers")
    asked = parser.parse_args()
    parts = readme_parts(asked.folder)
    if asked.into:
        marked = re.compile(r"(<!-- (\w+) -->\n).*(\n<!-- /\2 -->)", re.DOTALL)
        page = marked.sub(lambda x: x[1] + parts[x[2]] + x[3], asked.into.read_text("utf-8"))
        atomic_write(asked.into, page.encode())
    else:
        print(parts["findings"])
