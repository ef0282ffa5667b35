"""Judge the paper's claims, once per data set and backbone so that no domain dominates."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from adaprl.gains import UNDECIDED, t_interval
from benchmarks.analysis import verdicts
from benchmarks.analysis.pairing import unit_gains
from benchmarks.harness.planning import Cell
from benchmarks.report.study import POINTS, Finding, Studies, StudyResults
from benchmarks.studies.forecasting import sampler_noise
from benchmarks.studies.study import ADAPRL, L2, PLACEBO, PRL, RIVALS, Block, Row

_MIN_CORRELATION = 0.1
INTERCHANGEABLE_BELOW = 0.1


class Claim(NamedTuple):
    name: str
    text: str
    statistic: str  # with its margin, where it is not a plain gain
    studies: tuple[str, ...]
    find: Callable[[StudyResults], Iterator[Finding]]
    pooled: bool = True
    measure: str = "Gain"  # the header of its values

    def findings(self, studies: Studies) -> list[Finding]:
        found = [each for name in self.studies for each in self.find(studies(name))]
        found += _pooled(found) if self.pooled else []
        return [replace(each, claim=self.name) for each in found]

    def by_data_set(self, studies: Studies) -> list[Finding]:
        """Return one finding per data set and backbone, in its main metric."""
        return [each for each in self.findings(studies) if each.is_main and each.dataset]


class Pair(NamedTuple):
    block: Block
    ours: Row
    baseline: Row
    horizons: str = ""  # such as "1 of 4 horizons", while the others have no runs


def pairs(method: str, study: StudyResults) -> Iterator[Pair]:
    """Pair AdaPRL with a method on each data set, with a series as the mean of its horizons."""
    series: dict[tuple, dict[Cell, Cell]] = defaultdict(dict)
    for block in (x for x in study.blocks if any(row.method == ADAPRL for row in x.rows)):
        for row in (row for row in block.rows if row.method == method):
            if not row.dataset.forecasts:
                yield Pair(block, block.row(ADAPRL), row)
            # Tables 6 to 9 have the comparison with L2, on both backbones.
            elif (study.name, method) != ("table1", L2):
                for cell in row.cells:
                    series[cell.dataset, cell.variant["backbone"]][cell] = replace(
                        cell, method=ADAPRL
                    )
    for (dataset, _), cells in series.items():
        begun = [x for x in cells if study.gain(Row((cells[x],)), Row((x,)), "mse")]
        if begun:
            backbone = study.options.catalog.backbones[begun[0].variant["backbone"]]
            some = f"{len(begun)} of {len(cells)} horizons" if len(begun) < len(cells) else ""
            ours, other = Row(tuple(cells[x] for x in begun)), Row(tuple(begun))
            place = ", ".join(filter(None, [dataset.label, backbone.title, some]))
            block = Block(place, [ours, other], paper_table=study.blocks[0].paper_table)
            yield Pair(block, ours, other, some)


def main_findings(studies: Studies) -> list[Finding]:
    """Return AdaPRL's gains over L2 that could decide, in every metric and ordered by domain.

    A forecasting table counts once, by the mean of its cells, if that has enough seeds.
    """
    found: list[Finding] = []
    for study in map(studies, _MAIN_TABLES):
        own = [x for x in beats(L2, study) if x.could_decide]
        for block in (x for x in study.blocks if study.name != "table1" and x.datasets[1:]):
            whole = list(_on_every_metric(study, Pair(block, block.row(ADAPRL), block.row(L2))))
            if whole and whole[0].could_decide:
                own = whole + [x for x in own if x.dataset not in block.datasets]
        found += own
    domains = [each.domain for each in studies("table1").options.catalog.appearing_in()]
    return sorted(found, key=lambda each: domains.index(each.dataset.domain))


def sampler_matches_paper(study: StudyResults) -> bool:
    record = study.stored(sampler_noise(study.options))
    ratios = [x for level in record["noise"].values() for x in level.values()] if record else []
    return bool(ratios) and max(ratios) < INTERCHANGEABLE_BELOW


def training_times(studies: Studies) -> tuple[pd.DataFrame, int]:
    """Return L2's and AdaPRL's mean times by data set, and how many timed pairs are left out."""
    rows, left_out = [], 0
    for study in map(studies, _MAIN_TABLES):
        for block, *pair, _ in pairs(L2, study):
            both = pd.merge(*map(study.results, pair), on=["horizon", "seed", "hardware"])
            # A run that shared a job with others has no time of its own.
            both = both.dropna(subset=["training_seconds_x", "training_seconds_y"])
            alike = both["processor_x"] == both["processor_y"]
            alike &= both["versions_x"] == both["versions_y"]
            left_out += (~alike).sum()
            if alike.any():
                ours, l2 = (both.loc[alike, f"training_seconds_{side}"] for side in "xy")
                ratio = (ours / both["epochs_x"]).mean() / (l2 / both["epochs_y"]).mean()
                rows.append([block.title, l2.mean(), ours.mean(), ratio])
    return pd.DataFrame(rows, columns=["data", "l2", "adaprl", "per_epoch"]), left_out


def _on_every_metric(study: StudyResults, pair: Pair) -> Iterator[Finding]:
    for metric in study.metrics(pair.block):
        if found := study.compare(pair.block, pair.ours, pair.baseline, metric):
            provisional = found.provisional or bool(pair.horizons)
            yield replace(found, provisional=provisional, horizons=pair.horizons)


def beats(method: str, study: StudyResults) -> Iterator[Finding]:
    for pair in pairs(method, study):
        yield from _on_every_metric(study, pair)


def _placebo(study: StudyResults) -> Iterator[Finding]:
    for block in study.blocks:
        for row in (row for row in block.rows if row.method == PLACEBO):
            yield from _on_every_metric(study, Pair(block, row, block.row(L2)))


def _adaprl_gains(block: Block) -> list[tuple[Row, Row]]:
    return [pair for pair in block.gains if pair[0].method == ADAPRL]


def _at_last_level(study: StudyResults) -> Iterator[Finding]:
    for block in study.blocks:
        yield from _on_every_metric(study, Pair(block, *_adaprl_gains(block)[-1]))


def _sparsity(study: StudyResults) -> Iterator[Finding]:
    remark = "" if sampler_matches_paper(study) else ", grouped sampling"
    return (replace(found, scope=found.scope + remark) for found in _at_last_level(study))


def _gain_grows(study: StudyResults) -> Iterator[Finding]:
    for block in study.blocks:
        first, *_, last = _adaprl_gains(block)
        if not all(map(study.runs, (*first, *last))):
            continue
        clean, harsh = (
            unit_gains(study.scores(ours, "mse"), study.scores(baseline, "mse"), "mse")
            for ours, baseline in (first, last)
        )
        if len(growth := (harsh - clean).dropna()):
            found = study.finding(block, t_interval(growth, of_logs=True), "mse", *last, *first)
            yield replace(found, rule=verdicts.is_it_positive, unit=POINTS)


def _insensitive(study: StudyResults) -> Iterator[Finding]:
    order = (verdicts.HOLDS, UNDECIDED, verdicts.FAILS)
    for block in study.blocks:
        rows = [row for row, _ in block.gains]
        middle = rows.pop(len(rows) // 2)
        if gains := [gain for row in rows if (gain := study.gain(row, middle, "mse"))]:
            worst = max(gains, key=lambda x: (order.index(verdicts.is_it_small(x)), abs(x.mean)))
            found = replace(study.finding(block, worst, "mse", middle), rule=verdicts.is_it_small)
            yield replace(found, provisional=not study.is_finished(*block.rows))


def _sigma_tracks_error(study: StudyResults) -> Iterator[Finding]:
    for block in study.blocks:
        if len(values := study.scores(block.rows[0], "rank_correlation", "uncertainty")):
            found = study.finding(block, t_interval(values), "rank_correlation", block.rows[0])
            yield replace(found, rule=verdicts.is_it_above, margin=_MIN_CORRELATION)


def _pooled(findings: list[Finding]) -> Iterator[Finding]:
    """Pool the gains with the data set as the unit, and its backbones averaged."""
    # A relative gain in an R² near zero is on another scale than the errors'.
    usable = [x for x in findings if x.is_main and not x.void and x.metric != "weighted_r2"]
    for forecasts in (True, False):
        members, gains = [x for x in usable if x.dataset.forecasts == forecasts], defaultdict(list)
        for each in members:
            gains[each.dataset].append(each.gain.center)
        if len(gains) > 1:
            yield Finding(
                t_interval(map(fmean, gains.values()), members[0].gain.of_logs),
                members[0].rule,
                members[0].margin,
                unit_name="data sets",
                provisional=any(each.provisional for each in members),
                data="pooled forecasting" if forecasts else "pooled other",
                place="Pooled: forecasting" if forecasts else "Pooled: outside forecasting",
                scope="pooled",
                metric=members[0].metric,
                unit=members[0].unit,
            )


_GROWTH = (
    "The gain in MSE {}, less the gain on the data as it is, both as log ratios. The claim holds "
    "if that is above zero, and fails if it is below zero or within ±0.5 points."
)
_NOISE = _GROWTH.format("under the strongest label noise")
_LESS_DATA = _GROWTH.format("on the smallest share of the data")
_PRL = (
    "PRL is the same loss without the uncertainty. Whether σ itself helps is asked in the "
    "controls, against shuffled σ."
)
_PLACEBO = (
    "It is L2 on other random streams, one of them chosen on validation as if from a grid, and "
    "shows what selection and noise alone produce."
)
_CORRUPTION = "The gain over L2 at the harshest level."
_ALPHA = (
    "Each α's gain in MSE over the middle α of the grid; the least favourable one is shown. "
    "The claim holds if all lie within ±0.5%, and fails if one lies wholly beyond."
)
_SPARSITY = "The gain of the sparsest level over all pairs."
_SIGMA = (
    "The rank correlation of σ with the absolute error, in percent. The claim holds if that is "
    f"above {_MIN_CORRELATION:.0%}, and fails if it is below."
)
_TABLE1, _SIGMA_FIGURES = ("table1",), ("figure9", "figure10", "figure11")
_MAIN_TABLES = ("table1", "table6", "table7", "table8", "table9")
_CLAIMS = (
    Claim("beats-l2", "AdaPRL beats L2", "", _MAIN_TABLES, partial(beats, L2)),
    Claim("beats-prl", "It beats PRL", _PRL, (*_TABLE1, "forecast-losses"), partial(beats, PRL)),
    Claim("beats-ranksim", "It beats RankSim", "", _TABLE1, partial(beats, RIVALS[0])),
    Claim(
        "beats-ordinal-entropy", "It beats Ordinal Entropy", "", _TABLE1, partial(beats, RIVALS[1])
    ),
    Claim("placebo", "A placebo beats L2", _PLACEBO, ("controls",), _placebo),
    Claim(
        "noise", "It gains more under noise", _NOISE, ("figure5",), _gain_grows, measure="Change"
    ),
    Claim("corruption", "It helps under corruption", _CORRUPTION, ("figure6",), _at_last_level),
    Claim(
        "less-data",
        "It gains more with less data",
        _LESS_DATA,
        ("figure7",),
        _gain_grows,
        measure="Change",
    ),
    Claim("alpha", "It is insensitive to α", _ALPHA, ("figure2", "figure3"), _insensitive, False),
    Claim("sparsity", "Sampling the pairs helps", _SPARSITY, ("table14",), _sparsity),
    Claim(
        "sigma",
        "σ tracks the error",
        _SIGMA,
        _SIGMA_FIGURES,
        _sigma_tracks_error,
        measure="Correlation",
    ),
)
CLAIMS = {claim.name: claim for claim in _CLAIMS}
