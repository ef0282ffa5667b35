"""The paper's claims, each judged once per data set so that no domain outvotes the rest.

A claim waits for all its runs: a verdict on some of the seeds would depend on when one looked.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from benchmarks.report import blocks
from benchmarks.report.evidence import Evidence
from benchmarks.stats.seeds import NOT_RUN, shortfall, t_interval, verdict, weakest
from benchmarks.studies.study import ADAPRL, L2, PRL, RIVALS, Block, Row

Studies = Callable[[str], Evidence]


class Judgement(NamedTuple):
    place: str
    scope: str
    verdict: str


@dataclass(frozen=True)
class Claim:
    text: str
    pages: tuple[str, ...]
    judge: Callable[[Studies], Iterator[Judgement]]


class Comparison(NamedTuple):
    """AdaPRL against L2 on one data set."""

    place: str
    evidence: Evidence
    block: Block
    ours: Row
    baseline: Row


def comparisons(studies: Studies) -> list[Comparison]:
    """Table 1's data sets, and each forecasting set per backbone as the mean of its horizons."""
    overall = studies("table1")
    found = [
        Comparison(_place(block), overall, block, block.row(ADAPRL), block.row(L2))
        for block in overall.blocks()
        if not block.datasets[0].forecasts
    ]
    for evidence in map(studies, ("table6", "table7", "table8", "table9")):
        for block in (block for block in evidence.blocks() if block.level_name):
            pairs = [pair for pair in block.gains if pair[0].method == ADAPRL]
            begun = [pair for pair in pairs if evidence.paired_seeds(*pair)]
            done = [pair for pair in begun if evidence.is_finished(*pair)] or begun or pairs
            ours, baseline = (Row(tuple(pair[side].cells[0] for pair in done)) for side in (0, 1))
            part = f", {len(done)} of {len(pairs)} horizons" if len(done) < len(pairs) else ""
            found.append(Comparison(block.title + part, evidence, block, ours, baseline))
    return found


def _place(block: Block) -> str:
    dataset = block.datasets[0]
    return block.title if dataset.forecasts else dataset.title


def _gain_verdict(evidence: Evidence, block: Block, ours: Row, baseline: Row) -> str:
    if not evidence.is_finished(ours, baseline):
        return NOT_RUN
    metric = blocks.metrics(evidence, block)[0]
    claimed = evidence.paper_gain(block, ours, baseline, metric)
    # Where the paper's own cells go against its claim, there is no size to reach.
    size = claimed if claimed is not None and claimed >= 0 else None
    return verdict(evidence.gain(ours, baseline, metric), size)


def _beats_l2(studies: Studies) -> Iterator[Judgement]:
    for place, evidence, block, ours, baseline in comparisons(studies):
        pair = ours, baseline, blocks.metrics(evidence, block)[0]
        remark = shortfall(evidence.gain(*pair), evidence.paper_gain(block, *pair))
        outcome = _gain_verdict(evidence, block, ours, baseline)
        yield Judgement(place + remark, evidence.scope(block), outcome)


def _per_block(
    names: tuple[str, ...], judge: Callable[[Evidence, Block], str | None], studies: Studies
) -> Iterator[Judgement]:
    for evidence in map(studies, names):
        for block in evidence.blocks():
            if outcome := judge(evidence, block):
                yield Judgement(_place(block), evidence.scope(block), outcome)


def _beats(others: tuple[str, ...], evidence: Evidence, block: Block) -> str | None:
    pairs = [pair for pair in _adaprl_gains(block) if pair[1].method in others]
    return weakest([_gain_verdict(evidence, block, *pair) for pair in pairs]) if pairs else None


def _adaprl_gains(block: Block) -> list[tuple[Row, Row]]:
    return [pair for pair in block.gains if pair[0].method == ADAPRL]


def _gain_grows(evidence: Evidence, block: Block) -> str:
    """The gain at the harshest level, less the gain on clean and complete data."""
    pairs = _adaprl_gains(block)
    if not evidence.is_finished(*pairs[0], *pairs[-1]):
        return NOT_RUN
    clean, harsh = (evidence.gains(*pairs[position], "mse") for position in (0, -1))
    growth = [harsh[seed] - clean[seed] for seed in harsh if seed in clean]
    return verdict(t_interval(growth)) if growth else NOT_RUN


def _gains_at_harshest(evidence: Evidence, block: Block) -> str:
    return _gain_verdict(evidence, block, *_adaprl_gains(block)[-1])


def _gains_at_every_level(evidence: Evidence, block: Block) -> str:
    return weakest([_gain_verdict(evidence, block, *pair) for pair in _adaprl_gains(block)])


def _sigma_tracks_error(evidence: Evidence, block: Block) -> str:
    row = replace(block.rows[0], source=("uncertainty",))
    values = list(evidence.values(row, "rank_correlation").values())
    return verdict(t_interval(values)) if values and evidence.is_finished(row) else NOT_RUN


def _claim(
    text: str, pages: tuple[str, ...], judge: Callable[[Evidence, Block], str | None]
) -> Claim:
    return Claim(text, pages, partial(_per_block, pages, judge))


CLAIMS = (
    Claim("AdaPRL beats L2", ("table1", "table6", "table7"), _beats_l2),
    _claim("It beats PRL", ("table1",), partial(_beats, (PRL,))),
    _claim("It beats both rivals", ("table1",), partial(_beats, RIVALS)),
    _claim("It gains more under noise", ("figure5",), _gain_grows),
    _claim("It holds under corruption", ("figure6",), _gains_at_harshest),
    _claim("It loses less with less data", ("figure7",), _gain_grows),
    _claim("It is insensitive to α", ("figure2", "figure3"), _gains_at_every_level),
    _claim("σ tracks the error", ("figure9", "figure10", "figure11"), _sigma_tracks_error),
)
