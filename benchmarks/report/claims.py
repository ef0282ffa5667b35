"""The paper's claims, each judged once per data set and backbone so that no domain outvotes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from adaprl.gains import t_interval
from benchmarks.core.dataset import TrainedDataset
from benchmarks.report import blocks, sparsity_page
from benchmarks.report.evidence import Evidence
from benchmarks.report.judging import Judged, about, judge
from benchmarks.stats import verdicts
from benchmarks.studies.study import ADAPRL, L2, PLACEBO, PRL, RIVALS, Block, Row

Studies = Callable[[str], Evidence]
LEAST_CORRELATION = 0.1


class Finding(NamedTuple):
    """A line of `verdicts.csv`."""

    claim: str
    data: str  # the data set's name, and then its backbone's
    place: str  # the same, for a reader
    scope: str
    metric: str
    judged: Judged
    dataset: TrainedDataset | None = None
    is_main: bool = True  # whether it is on the data set's main metric
    part: str = ""  # "1 of 4 horizons", while the others have no runs


class Comparison(NamedTuple):
    place: str
    evidence: Evidence
    block: Block
    ours: Row
    baseline: Row
    part: str = ""

    def finding(self, claim: str, metric: str, judged: Judged, is_main: bool = True) -> Finding:
        dataset, backbone = self.ours.dataset, self.ours.cells[0].variant.get("backbone")
        data = " ".join(filter(None, [dataset.name, backbone]))
        scope = self.evidence.scope(self.block)
        judged = replace(judged, provisional=True) if self.part else judged
        return Finding(claim, data, self.place, scope, metric, judged, dataset, is_main, self.part)


@dataclass(frozen=True)
class Claim:
    name: str
    text: str
    statistic: str  # with its margin, where it is no plain gain
    pages: tuple[str, ...]
    find: Callable[["Claim", Studies], Iterator[Finding]]
    pooled: bool = True


def comparisons(studies: Studies, method: str = L2) -> list[Comparison]:
    """AdaPRL against a method: Table 1's data sets, and each series as the mean of its horizons."""
    overall, found = studies("table1"), []
    for block in (block for block in overall.blocks() if not block.datasets[0].forecasts):
        if any(row.method == method for row in block.rows):
            ours, baseline = block.row(ADAPRL), block.row(method)
            found.append(Comparison(block.title, overall, block, ours, baseline))
    names = ("table6", "table7", "table8", "table9") if method == L2 else ("table1",)
    for evidence in map(studies, names):
        found += _over_horizons(evidence, method)
    return found


def _over_horizons(evidence: Evidence, method: str) -> Iterator[Comparison]:
    rows = [row for block in evidence.blocks() for row in block.rows if row.method == method]
    cells = list(dict.fromkeys(cell for row in rows for cell in row.cells))
    for dataset in dict.fromkeys(cell.dataset for cell in cells if cell.dataset.forecasts):
        own = [cell for cell in cells if cell.dataset == dataset]
        begun = [
            cell
            for cell in own
            if evidence.paired_seeds(Row((cell,)), Row((replace(cell, method=ADAPRL),)))
        ]
        if begun:
            backbone = evidence.options.catalog.backbones[own[0].variant["backbone"]]
            part = f"{len(begun)} of {len(own)} horizons" if len(begun) < len(own) else ""
            pair = [Row(tuple(replace(c, method=m) for c in begun)) for m in (ADAPRL, method)]
            place = ", ".join(filter(None, [dataset.label, backbone.title, part]))
            block = Block(place, pair, paper_table=evidence.blocks()[0].paper_table)
            yield Comparison(place, evidence, block, pair[0], pair[1], part)


def _on_every_metric(claim: Claim, compared: Comparison) -> Iterator[Finding]:
    _, evidence, block, ours, baseline, _ = compared
    for position, metric in enumerate(blocks.metrics(evidence, block)):
        if judged := judge(evidence, block, ours, baseline, metric):
            yield compared.finding(claim.name, metric, judged, is_main=position == 0)


def _beats(method: str, claim: Claim, studies: Studies) -> Iterator[Finding]:
    for compared in comparisons(studies, method):
        yield from _on_every_metric(claim, compared)


def _blocks(claim: Claim, studies: Studies) -> Iterator[tuple[Evidence, Block]]:
    return ((each, block) for each in map(studies, claim.pages) for block in each.blocks())


def _own_gains(block: Block) -> list[tuple[Row, Row]]:
    return [pair for pair in block.gains if pair[0].method == ADAPRL]


def _placebo(claim: Claim, studies: Studies) -> Iterator[Finding]:
    for evidence, block in _blocks(claim, studies):
        for row in (row for row in block.rows if row.method == PLACEBO):
            yield from _on_every_metric(
                claim, Comparison(block.title, evidence, block, row, block.row(L2))
            )


def _at_harshest(claim: Claim, studies: Studies) -> Iterator[Finding]:
    for evidence, block in _blocks(claim, studies):
        compared = Comparison(block.title, evidence, block, *_own_gains(block)[-1])
        yield from _on_every_metric(claim, compared)


def _sparsity(claim: Claim, studies: Studies) -> Iterator[Finding]:
    alike = sparsity_page.is_like_the_mask(studies("table14"))
    for found in _at_harshest(claim, studies):
        yield found if alike else found._replace(scope=f"{found.scope}, grouped sampling")


def _gain_grows(claim: Claim, studies: Studies) -> Iterator[Finding]:
    for evidence, block in _blocks(claim, studies):
        first, *_, last = _own_gains(block)
        clean, harsh = (evidence.gains(*pair, "mse") for pair in (first, last))
        if growth := [harsh[unit] - clean[unit] for unit in harsh if unit in clean]:
            judged = about(evidence, t_interval(growth), *last, *first)
            compared = Comparison(block.title, evidence, block, *last)
            yield compared.finding(claim.name, "mse", replace(judged, rule=verdicts.is_it_positive))


def _insensitive(claim: Claim, studies: Studies) -> Iterator[Finding]:
    order = (verdicts.HOLDS, verdicts.UNDECIDED, verdicts.FAILS)
    for evidence, block in _blocks(claim, studies):
        rows = [row for row, _ in block.gains]
        middle = rows.pop(len(rows) // 2)
        gains = [gain for row in rows if (gain := evidence.gain(row, middle, "mse"))]
        if gains:
            worst = max(gains, key=lambda x: (order.index(verdicts.is_it_small(x)), abs(x.mean)))
            judged = replace(
                about(evidence, worst, middle),
                rule=verdicts.is_it_small,
                provisional=not evidence.is_finished(*block.rows),
            )
            compared = Comparison(block.title, evidence, block, middle, middle)
            yield compared.finding(claim.name, "mse", judged)


def _sigma_tracks_error(claim: Claim, studies: Studies) -> Iterator[Finding]:
    for evidence, block in _blocks(claim, studies):
        row, metric = replace(block.rows[0], source=("uncertainty",)), "rank_correlation"
        if values := list(evidence.values(row, metric).values()):
            judged = about(evidence, t_interval(values), row)
            judged = replace(judged, rule=verdicts.is_it_above, margin=LEAST_CORRELATION)
            compared = Comparison(block.title, evidence, block, row, row)
            yield compared.finding(claim.name, metric, judged)


_GROWTH = (
    "The gain in MSE {}, less the gain on the data as it is. The claim holds if that is above "
    "zero, and fails if it is below zero or within ±0.5 points."
)
_TABLES = ("table1", "table6", "table7", "table8", "table9")
CLAIMS = (
    Claim("beats-l2", "AdaPRL beats L2", "", _TABLES, partial(_beats, L2)),
    Claim(
        "beats-prl",
        "It beats PRL",
        "PRL is the same loss without the uncertainty.",
        _TABLES[:1],
        partial(_beats, PRL),
    ),
    Claim("beats-ranksim", "It beats RankSim", "", _TABLES[:1], partial(_beats, RIVALS[0])),
    Claim(
        "beats-ordinal-entropy",
        "It beats Ordinal Entropy",
        "",
        _TABLES[:1],
        partial(_beats, RIVALS[1]),
    ),
    Claim(
        "placebo",
        "A placebo beats L2",
        "It is L2 on other random streams, one of them chosen on validation as if from a grid, and "
        "shows what selection and noise alone produce.",
        ("controls",),
        _placebo,
    ),
    Claim(
        "noise",
        "It gains more under noise",
        _GROWTH.format("under the strongest label noise"),
        ("figure5",),
        _gain_grows,
    ),
    Claim(
        "corruption",
        "It helps under corruption",
        "The gain over L2 at the harshest level.",
        ("figure6",),
        _at_harshest,
    ),
    Claim(
        "less-data",
        "It gains more with less data",
        _GROWTH.format("on the smallest share of the data"),
        ("figure7",),
        _gain_grows,
    ),
    Claim(
        "alpha",
        "It is insensitive to α",
        "Each α's gain in MSE over the middle α of the grid; the least favourable one is shown. "
        "The claim holds if all lie within ±0.5%, and fails if one lies wholly beyond.",
        ("figure2", "figure3"),
        _insensitive,
        pooled=False,
    ),
    Claim(
        "sparsity",
        "Sampling the pairs helps",
        "The gain of the sparsest level over all pairs.",
        ("table14",),
        _sparsity,
    ),
    Claim(
        "sigma",
        "σ tracks the error",
        "The rank correlation of σ with the absolute error, in percent. The claim holds if that is "
        f"above {LEAST_CORRELATION:.0%}, and fails if it is below.",
        ("figure9", "figure10", "figure11"),
        _sigma_tracks_error,
    ),
)
