"""One comparison's interval and verdicts, and how they read."""

import math
from dataclasses import dataclass, replace

from adaprl.gains import Interval
from benchmarks.report import wording
from benchmarks.report.evidence import Evidence
from benchmarks.stats import verdicts
from benchmarks.stats.verdicts import BETTER, HELPS, HURTS, MARGIN, UNDECIDED, VOID, WORSE, Rule
from benchmarks.studies.study import L2, Block, Row

PROVISIONAL = "provisional"


@dataclass(frozen=True)
class Judged:
    gain: Interval
    rule: Rule = verdicts.does_it_help
    margin: float = MARGIN
    unit_name: str = "seeds"
    void: bool = False
    provisional: bool = False  # runs that the protocol has fixed are still missing
    smallest_alpha: bool = False
    paper_gain: float | None = None
    on_validation: Interval | None = None  # the same gain on a series' validation months

    @property
    def could_decide(self) -> bool:
        """Not void, and with enough units for an interval."""
        return not self.void and math.isfinite(self.gain.low)

    @property
    def verdict(self) -> str:
        return VOID if self.void else self.rule(self.gain, self.margin)

    @property
    def against_paper(self) -> str:
        return "" if self.void else verdicts.against_paper(self.gain, self.paper_gain)

    @property
    def is_slight(self) -> bool:
        directed = self.verdict in (HELPS, HURTS, BETTER, WORSE)
        return directed and verdicts.is_within(self.gain, self.margin)

    @property
    def counted_units(self) -> str:
        return f"{self.gain.units} {self.unit_name}".removesuffix("s" * (self.gain.units == 1))

    def words(self) -> str:
        remarks = ["slight"] * self.is_slight
        if self.verdict == UNDECIDED:
            remarks.append(self._what_would_decide())
        remarks += ["smallest α"] * self.smallest_alpha + [PROVISIONAL] * self.provisional
        return self.verdict + (f" ({'; '.join(remarks)})" if remarks else "")

    def paper_words(self) -> str:
        if self.paper_gain is None:
            return ""
        return ": ".join(filter(None, [wording.percent(self.paper_gain), self.against_paper]))

    def in_full(self) -> str:
        paper = f"; paper {self.paper_words()}" if self.paper_words() else ""
        return f"{wording.gain(self.gain)}: {self.words()}{paper}"

    def _what_would_decide(self) -> str:
        needed = verdicts.units_to_decide(self.gain, self.rule, self.margin)
        if math.isinf(self.gain.high):
            return f"needs {needed} {self.unit_name} or more"
        about = "over" if needed == verdicts.MOST_UNITS else "about"
        return f"{about} {needed:,} {self.unit_name} would decide"


def judge(evidence: Evidence, block: Block, ours: Row, baseline: Row, metric: str) -> Judged | None:
    gain = evidence.gain(ours, baseline, metric)
    if gain is None:
        return None
    on_validation = None
    if ours.dataset.forecasts and ours.source == baseline.source == ("test",):
        rows = (replace(row, source=("validation",)) for row in (ours, baseline))
        on_validation = evidence.gain(next(rows), next(rows), metric)
    return replace(
        about(evidence, gain, ours, baseline),
        smallest_alpha=_chose_smallest_alpha(evidence, ours),
        paper_gain=evidence.paper_gain(block, ours, baseline, metric),
        on_validation=on_validation,
    )


def about(evidence: Evidence, value: Interval, ours: Row, *baselines: Row) -> Judged:
    """Any statistic of these rows."""
    plain = Row((replace(ours.cells[0], method=L2, change={}),))
    leads = map(evidence.lead_over_constant, (plain, *baselines))
    return Judged(
        value,
        unit_name=ours.dataset.splitting.unit_name,
        void=any(lead is not None and lead <= 0 for lead in leads),
        provisional=not evidence.is_finished(ours, *baselines),
    )


def _chose_smallest_alpha(evidence: Evidence, row: Row) -> bool:
    smallest = evidence.options.overrides.get("alpha", evidence.protocol(row).alphas)[0]
    choices = [evidence.plan(cell).choice for cell in row.cells]
    return all("alpha" in each.tuned and each.values["alpha"] <= smallest for each in choices)
