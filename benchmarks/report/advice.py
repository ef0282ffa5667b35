"""Which loss to use: by a finished leaderboard, or else by the paper's data sets."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from adaprl.gains import t_interval
from benchmarks.report import ratios
from benchmarks.report.claims import Finding
from benchmarks.report.controls_page import Control
from benchmarks.report.ranking import Suite
from benchmarks.stats.verdicts import HELPS, HURTS, WORSE, does_it_help, survive_correction
from benchmarks.studies.study import L2, PLACEBO


def advice(over_l2: list[Finding], controls: list[Control], suites: Sequence[Suite] = ()) -> str:
    chosen = {}
    ranked = {suite.forecasts: suite for suite in suites if suite.is_complete}
    for forecasts, where in ((True, "for forecasting"), (False, "elsewhere")):
        own = [x for x in over_l2 if x.dataset and x.dataset.forecasts == forecasts]
        # A comparison without an interval could never be a win, so it has no vote.
        own = [each for each in own if each.judged.could_decide]
        if forecasts in ranked:
            chosen[where if forecasts else "for tables"] = _by_leaderboard(ranked[forecasts])
        elif own:
            near = [each for each in controls if each.row.dataset.forecasts == forecasts]
            chosen[where] = _cheaper(near) or ("AdaPRL" if _is_worthwhile(own) else "L2")
    said = "; ".join(
        f"{' and '.join(where for where in chosen if chosen[where] == loss)}, {loss}"
        for loss in dict.fromkeys(chosen.values())
    )
    return f"{said}. Then test on your data." if said else ""


def _by_leaderboard(suite: Suite) -> str:
    """The best loss that still helps after a correction for their number; boosting if it wins."""
    rivals = [each for each in suite.losses if each.method not in (L2, PLACEBO)]
    survives = survive_correction([t_interval(list(x.by_data_set.values())) for x in rivals])
    helping = [x for x, sure in zip(rivals, survives, strict=True) if sure and x.gain.low > 0]
    best = helping[0] if helping else suite.standing(L2)
    assert best is not None
    if trees := suite.standing("boosting"):
        ours = best.by_data_set
        lead = [log - ours[name] for name, log in trees.by_data_set.items() if name in ours]
        if does_it_help(ratios.geometric_gain(lead)) == HELPS:
            return f"gradient boosting, or else {best.title}"
    return best.title


def _is_worthwhile(over_l2: list[Finding]) -> bool:
    wins = sum(each.judged.verdict == HELPS and not each.judged.is_slight for each in over_l2)
    return 2 * wins >= len(over_l2) and all(each.judged.verdict != HURTS for each in over_l2)


def _cheaper(controls: list[Control]) -> str | None:
    """The best loss on one network that helps wherever it ran, and is never worse than AdaPRL."""
    by_title = defaultdict(list)
    for each in controls:
        if each.row.method != PLACEBO and not each.over_l2.void and not each.second_network:
            by_title[each.title].append(each)

    def is_safe(each: Control) -> bool:
        validation = each.over_l2.on_validation
        confirmed = validation is None or validation.mean > 0
        return each.over_l2.verdict == HELPS and confirmed and each.finding.judged.verdict != WORSE

    gains = {
        title: fmean(each.over_l2.gain.mean for each in runs)
        for title, runs in by_title.items()
        if len(runs) > 1 and all(map(is_safe, runs))
    }
    return max(gains, key=gains.__getitem__, default=None)
