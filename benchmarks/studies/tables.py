"""The tables that compare methods on a data set: 1, 4, 5, 10 to 13 and 15, and the demo."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell
from benchmarks.studies import forecasting
from benchmarks.studies.study import ADAPRL, L2, PRL, RIVALS, Block, Gains, method_block
from benchmarks.timeseries.networks import MINUSFORMER
from benchmarks.timeseries.runner import Series

DEMO_SETTING = {"alpha": 0.05, "kind": "mae"}
DEMO_SETTING |= {"learning_rate": 1e-2, "decay": "constant", "weight_decay": 1e-5}
DEMO_SEEDS = 4


def _blocks(
    methods: Sequence[str], gains: Gains, number: int, options: StudyOptions
) -> list[Block]:
    blocks = []
    datasets = options.catalog.appearing_in(f"table{number}")
    for forecasts, members in groupby(datasets, lambda dataset: dataset.forecasts):
        if forecasts:
            blocks += _series_means(list(members), methods, gains, number, options)
        else:
            blocks += [
                method_block(options, {None: [Cell(each, L2)]}, methods, gains, paper_table=number)
                for each in members
            ]
    return blocks


def _series_means(
    group: list[Series], methods: Sequence[str], gains: Gains, number: int, options: StudyOptions
) -> list[Block]:
    """Build a block for the group's mean. Only the series with the most seeds get verdicts."""

    def block(name: str, members: list[Series], judged: Gains) -> Block:
        cells = forecasting.at_horizons(members, MINUSFORMER, f"table{number}", options)
        mean = forecasting.mean_block(name, cells, methods, judged, options)
        return replace(mean, paper_table=number)

    seeds = {each: each.protocol(options.profile).seeds for each in group}
    seeded = [each for each in group if seeds[each] == max(seeds.values())]
    name = group[0].group or group[0].label
    if seeded == group:
        return [block(name, group, gains)]
    part = " and ".join(each.title for each in seeded)
    return [block(name, group, []), block(f"{part} only", seeded, gains)]


def overall(options: StudyOptions) -> list[Block]:
    gains = [(ADAPRL, other) for other in (L2, PRL, *RIVALS)]
    return _blocks((L2, *RIVALS, PRL, ADAPRL), gains, 1, options)


def on_bases(bases: Sequence[str], number: int, options: StudyOptions) -> list[Block]:
    """Build blocks of each pointwise loss alone, with PRL and with AdaPRL."""
    methods = [base + added for base in bases for added in ("", "+prl", "+adaprl")]
    gains = [(f"{base}+adaprl", base + added) for base in bases for added in ("", "+prl")]
    return _blocks(methods, gains, number, options)


def with_rivals(options: StudyOptions) -> list[Block]:
    methods = [rival + added for rival in RIVALS for added in ("", "+adaprl")]
    return _blocks(methods, [(f"{rival}+adaprl", rival) for rival in RIVALS], 15, options)


def demo(options: StudyOptions) -> list[Block]:
    methods, gains = (L2, PRL, ADAPRL), [(PRL, L2), (ADAPRL, L2)]
    seeds = None if options.is_check else DEMO_SEEDS
    return [
        method_block(
            options, {None: [Cell(dataset, L2, fixed=DEMO_SETTING, seeds=seeds)]}, methods, gains
        )
        for dataset in options.catalog.appearing_in("demo")
    ]
