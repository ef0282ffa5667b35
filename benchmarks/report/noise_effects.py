"""What the mechanism study says of one condition, or of all that share a kind of noise."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from benchmarks.report import ratios
from benchmarks.report.evidence import Evidence
from benchmarks.report.judging import Judged
from benchmarks.stats import verdicts
from benchmarks.studies.study import ADAPRL, L2, PRL, Block

_NAMES = {"gaussian": "Gaussian"}


@dataclass(frozen=True)
class Effects:
    evidence: Evidence
    title: str
    blocks: list[Block]

    def compare(
        self, ours: str, other: str, rule: verdicts.Rule = verdicts.does_it_help
    ) -> Judged | None:
        """The conditions share their samples, so the unit is a sample, with them averaged."""
        found = (ratios.against(self.evidence, x.row(ours), x.row(other)) for x in self.blocks)
        logs = [each for each in found if each]
        if len(logs) < len(self.blocks):
            return None
        gain = ratios.geometric_gain(list(map(fmean, zip(*logs, strict=True))))
        return Judged(gain, rule, unit_name="samples")

    @property
    def of_pairs(self) -> Judged | None:
        return self.compare(PRL, L2)

    @property
    def of_sigma(self) -> Judged | None:
        return self.compare(ADAPRL, PRL)


def noise_of(block: Block) -> str:
    name: str = block.rows[0].cells[0].variant["noise"]
    return _NAMES.get(name, name)


def is_scored(evidence: Evidence, block: Block) -> bool:
    return all(ratios.scores(evidence, row) for row in block.rows)


def by_noise(evidence: Evidence) -> list[Effects]:
    """The kinds whose every condition has its scores."""
    kinds = defaultdict(list)
    for block in evidence.blocks():
        kinds[noise_of(block)].append(block)
    return [
        Effects(evidence, kind, blocks)
        for kind, blocks in kinds.items()
        if all(is_scored(evidence, block) for block in blocks)
    ]
