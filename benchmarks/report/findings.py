"""Every verdict of a folder: the claims, their pooled gains, the controls and the PDL talk's."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from adaprl.gains import t_interval
from benchmarks.report import controls_page, pdl_page
from benchmarks.report.claims import CLAIMS, Claim, Finding, Studies
from benchmarks.report.judging import PROVISIONAL
from benchmarks.stats.verdicts import survive_correction

POOLED = "pooled"
GROUPS = {True: "forecasting", False: "other"}


@dataclass(frozen=True)
class Findings:
    studies: Studies

    @cached_property
    def by_claim(self) -> dict[str, list[Finding]]:
        found = {claim: list(claim.find(claim, self.studies)) for claim in CLAIMS}
        return {claim.name: [*each, *_pooled(claim, each)] for claim, each in found.items()}

    @cached_property
    def controls(self) -> list[controls_page.Control]:
        evidence = self.studies("controls")
        return [x for block in evidence.blocks() for x in controls_page.compared(evidence, block)]

    def main(self, claim: str) -> list[Finding]:
        """Per data set and backbone, on its main metric."""
        return [each for each in self.by_claim[claim] if each.is_main and each.dataset]

    @cached_property
    def corrected(self) -> dict[tuple[str, str], bool]:
        """For the summary's verdicts that have an interval: whether it still excludes zero."""
        family = [
            each
            for found in self.by_claim.values()
            for each in found
            if each.is_main and each.judged.could_decide
        ]
        survive = survive_correction([each.judged.gain for each in family])
        return {(each.claim, each.data): x for each, x in zip(family, survive, strict=True)}

    def lines(self) -> list[dict[str, Any]]:
        """For `verdicts.csv`."""
        claims = [each for found in self.by_claim.values() for each in found]
        controls = [each.finding for each in self.controls]
        return list(map(_line, [*claims, *controls, *pdl_page.findings(self.studies("pdl"))]))


def _pooled(claim: Claim, found: list[Finding]) -> Iterator[Finding]:
    """The data set is the unit, with its backbones averaged."""
    usable = [each for each in found if claim.pooled and each.is_main and not each.judged.void]
    for forecasts, group in GROUPS.items():
        members = [x for x in usable if x.dataset and x.dataset.forecasts == forecasts]
        gains = defaultdict(list)
        # A relative gain in an R² near zero is on another scale than the errors'.
        members = [each for each in members if each.metric != "weighted_r2"]
        for each in members:
            gains[each.dataset].append(each.judged.gain.mean)
        if len(gains) > 1:
            judged = replace(
                members[0].judged,
                gain=t_interval(list(map(fmean, gains.values()))),
                unit_name="data sets",
                provisional=any(each.judged.provisional for each in members),
                smallest_alpha=False,
                paper_gain=None,
                on_validation=None,
            )
            place = "Pooled: forecasting" if forecasts else "Pooled: outside forecasting"
            yield Finding(claim.name, f"{POOLED} {group}", place, POOLED, members[0].metric, judged)


def _line(found: Finding) -> dict[str, Any]:
    def percent(share: float | None) -> float | None:
        return 100 * share if share is not None and math.isfinite(share) else None

    judged = found.judged
    return {
        "claim": found.claim,
        "data": found.data,
        "scope": f"{found.scope}, {PROVISIONAL}" if judged.provisional else found.scope,
        "metric": found.metric,
        **dict(zip(("gain", "low", "high"), map(percent, judged.gain), strict=False)),
        "margin": percent(judged.margin),
        "units": judged.gain.units,
        "verdict": judged.verdict,
        "paper_gain": percent(judged.paper_gain),
        "against_paper": judged.against_paper,
    }
