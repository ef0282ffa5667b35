"""The finding in a few sentences. `python -m benchmarks.report.headline results` prints it."""

import argparse
import re
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

from adaprl.files import atomic_write
from adaprl.gains import HELPS, HURTS, MIN_UNITS, NO_EFFECT, UNDECIDED
from benchmarks.analysis import relative_times, verdicts
from benchmarks.analysis.runs import SUITES
from benchmarks.core import escaping
from benchmarks.harness.store import read_records
from benchmarks.report import mechanism_page
from benchmarks.report.claims import CLAIMS, training_times
from benchmarks.report.controls_page import Control, all_controls
from benchmarks.report.document import Markdown, bullets, listing
from benchmarks.report.leaderboard_page import Suite, suites_of
from benchmarks.report.study import PROVISIONAL, REDUCED, Finding, Studies, open_studies
from benchmarks.studies.study import ADAPRL, L2, PLACEBO

_MAX_NAMED = 2
_MARKED = re.compile(r"(?<=<!-- findings -->\n).*(?=\n<!-- /findings -->)", re.DOTALL)


def sentences(studies: Studies) -> list[str]:
    over_l2, over_prl = (CLAIMS[name].by_data_set(studies) for name in ("beats-l2", "beats-prl"))
    if not over_l2:
        return []
    controls = all_controls(studies("controls"))
    suites = list(suites_of(studies("leaderboard")))
    early = sum(each.provisional for each in over_l2)
    parts = {
        "Against L2": f"{_tally(over_l2)}{_largest(over_l2)}"
        + (f" {early} verdicts are {PROVISIONAL}." if early else ""),
        "The paper's gains": _against_paper(over_l2),
        "Against PRL (no σ)": _tally(over_prl) if over_prl else "",
        "As good or better where it helps": _matching(controls),
        **dict(map(standings, suites)),
        "On synthetic data": mechanism_page.conclusion(studies("mechanism")),
        "Cost": _cost(studies),
        "What to use": advice(over_l2, controls, suites),
    }
    return [Markdown(f"**{key}:** {escaping.markdown(x)}") for key, x in parts.items() if x]


def _tally(found: list[Finding]) -> str:
    counts = Counter(each.verdict for each in found)
    text = f"{HELPS} in {counts[HELPS]} of {len(found)} comparisons"
    if slight := sum(each.verdict == HELPS and each.is_slight for each in found):
        text += f" ({slight} slightly)"
    rest = [
        f"{x} in {counts[x]}" for x in (HURTS, NO_EFFECT, UNDECIDED, verdicts.VOID) if counts[x]
    ]
    return f"{text}; {', '.join(rest)}." if rest else f"{text}."


def _largest(found: list[Finding]) -> str:
    named: dict[str, str] = {}
    for each in sorted((x for x in found if x.verdict == HELPS), key=lambda x: -x.gain.mean):
        remarks = ["a stand-in"] if each.dataset.stands_in_for else []
        remarks += [each.horizons] if each.horizons else []
        remarks += [f"validation {each.on_validation.mean:.1%}"] if each.on_validation else []
        aside = f" ({'; '.join(remarks)})" if remarks else ""
        named.setdefault(each.dataset.name, f"{each.gain.mean:.1%} on {each.dataset.title}{aside}")
    return f" Up to {listing(list(named.values())[:_MAX_NAMED])}." if named else ""


def _against_paper(found: list[Finding]) -> str:
    counts = Counter(each.against_paper for each in found)
    words = (verdicts.REPRODUCED, verdicts.NOT_REPRODUCED, verdicts.OPEN)
    listed = ", ".join(f"{counts[word]} {word}" for word in words if counts[word])
    reduced = any(each.against_paper and each.scope == REDUCED for each in found)
    return f"{listed}{', on reduced protocols' if reduced else ''}." if listed else ""


def _matching(controls: list[Control]) -> str:
    tested = [each.over_adaprl for each in controls if each.adaprl.verdict == HELPS]
    tried = Counter(each.title for each in tested)
    matched = Counter(x.title for x in tested if x.verdict in (verdicts.BETTER, verdicts.SAME))
    named = [f"{name} ({n} of {tried[name]})" for name, n in matched.most_common(_MAX_NAMED)]
    return f"{'; '.join(named) or 'no control'}." if tested else ""


def _cost(studies: Studies) -> str:
    """Describe AdaPRL's time per epoch, from runs that trained alone or else the leaderboard."""
    if len(ratios := training_times(studies)[0]["per_epoch"]):
        return f"{ratios.median():.1f}× L2's time per epoch."
    times = {
        suite: relative_times(studies("leaderboard").table, suite) for suite in SUITES.values()
    }
    said = listing(f"{x[ADAPRL]:.1f}× on {suite}" for suite, x in times.items() if ADAPRL in x)
    return f"as a multiple of L2's time per epoch, {said}." if said else ""


def standings(suite: Suite) -> tuple[str, str]:
    """Return a label for the suite, and the gains of AdaPRL and of the best loss."""
    label = f"Over {len(suite.ranked)} {suite.name}{'' if suite.is_complete else ' so far'}"
    if len(suite.ranked) < MIN_UNITS or ADAPRL not in suite.losses:
        return label, ""
    best = next(method for method in suite.losses if method not in (L2, PLACEBO))
    names = {best: f"best, {suite.title(best)}", ADAPRL: "AdaPRL"}
    gains = {names[method]: suite.gain(method) for method in (ADAPRL, best)}
    said = [f"{name} {x.mean:+.1%} ({verdicts.does_it_help(x)})" for name, x in gains.items()]
    return label, f"{'; '.join(said)}."


def advice(over_l2: list[Finding], controls: list[Control], suites: list[Suite]) -> str:
    """Say which loss to use: by a finished leaderboard, or else by the paper's data sets."""
    uses, ranked = defaultdict(list), {x.forecasts: x for x in suites if x.is_complete}
    for forecasts, where in ((True, "for forecasting"), (False, "elsewhere")):
        # A comparison without an interval could never be a win, so it has no vote.
        own = [x for x in over_l2 if x.dataset.forecasts == forecasts and x.could_decide]
        if forecasts in ranked:
            uses[_by_leaderboard(ranked[forecasts])].append(where if forecasts else "for tables")
        elif own:
            wins = sum(each.verdict == HELPS and not each.is_slight for each in own)
            worthwhile = 2 * wins >= len(own) and all(each.verdict != HURTS for each in own)
            near = [each for each in controls if each.adaprl.dataset.forecasts == forecasts]
            uses[_cheaper(near) or ("AdaPRL" if worthwhile else "L2")].append(where)
    said = "; ".join(f"{' and '.join(places)}, {loss}" for loss, places in uses.items())
    return f"{said}. Then test on your data." if said else ""


def _by_leaderboard(suite: Suite) -> str:
    """Name the best loss whose gain survives the multiple-test correction, or boosting."""
    gains = {method: suite.gain(method) for method in suite.losses if method not in (L2, PLACEBO)}
    survives = zip(gains, verdicts.survive_correction(gains.values()), strict=True)
    best = next((method for method, ok in survives if ok and gains[method].low > 0), L2)
    if "boosting" in suite.standings.index and suite.gain("boosting", best).low > 0:
        return f"gradient boosting, or else {suite.title(best)}"
    return suite.title(best)


def _cheaper(controls: list[Control]) -> str | None:
    """Name the best loss on one network that always helps, and is never worse than AdaPRL."""
    by_title = defaultdict(list)
    for each in controls:
        if each.over_l2.method != PLACEBO and not each.over_l2.void and not each.second_network:
            by_title[each.over_l2.title].append(each)

    def is_safe(each: Control) -> bool:
        confirmed = each.over_l2.on_validation is None or each.over_l2.on_validation.mean > 0
        return (
            confirmed
            and each.over_l2.verdict == HELPS
            and each.over_adaprl.verdict != verdicts.WORSE
        )

    gains = {
        title: fmean(each.over_l2.gain.mean for each in found)
        for title, found in by_title.items()
        if len(found) > 1 and all(map(is_safe, found))
    }
    return max(gains, key=gains.__getitem__, default=None)


def headline(folder: Path) -> str:
    return "".join(map(str, bullets(sentences(open_studies(read_records(folder, "cpu"), "cpu")))))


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
