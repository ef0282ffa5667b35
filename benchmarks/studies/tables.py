"""The tables that compare methods on a data set: 1, 4, 5, 10 to 13 and 15, controls and demo."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell
from benchmarks.studies import forecasting
from benchmarks.studies.study import (
    ADAPRL,
    L2,
    L2_L1,
    ONE_NETWORK,
    PLACEBO,
    PRL,
    RIVALS,
    SHUFFLED,
    Block,
    Gains,
    Row,
    method_block,
    seeded_for,
)
from benchmarks.timeseries.networks import ITRANSFORMER, MINUSFORMER
from benchmarks.timeseries.runner import Series

DEMO_SETTING = {"alpha": 0.05, "kind": "mae"}
DEMO_SETTING |= {"learning_rate": 1e-2, "decay": "constant", "weight_decay": 1e-5}
DEMO_SEEDS = 4
CONTROLS = ("l1", "huber-tuned", L2_L1, SHUFFLED, ONE_NETWORK, "gar", "beta-nll", "fredf")
# With α = 0 the main network is plain L2, and the auxiliary one is a second model beside it.
_UNCOUPLED = {"alpha": 0.0, "kind": "mae", "threshold": 0.0}
_SECOND_NETWORK = {"auxiliary": "Auxiliary mean", "ensemble": "Mean of both networks"}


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


def age(bases: Sequence[str], options: StudyOptions) -> list[Block]:
    """Build Table 10, which the paper judges by MAE."""
    return [replace(block, main_metric="mae") for block in on_bases(bases, 10, options)]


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


def controls(options: StudyOptions) -> list[Block]:
    """Build the blocks that compare AdaPRL with simpler methods, which the paper omits."""
    asked, result = options.catalog.backbone(options.backbone), []
    for dataset in options.catalog.appearing_in("controls"):
        backbone = asked if asked and dataset.takes_backbone(asked) else None
        if dataset.forecasts:
            swept = forecasting.swept(dataset, backbone or ITRANSFORMER, options)
            result += [_with_controls(*swept, options)] if swept else []
        else:
            cell = Cell(dataset, L2, {"backbone": backbone.name} if backbone else {})
            title = dataset.label + (f", {backbone.title}" if backbone else "")
            result.append(_with_controls(title, [seeded_for("sweeps", cell, options)], options))
    return result


def _with_controls(title: str, cells: list[Cell], options: StudyOptions) -> Block:
    """Build a block whose rows are L2, AdaPRL, and then the controls."""
    placebo = () if cells[0].dataset.forecasts else (PLACEBO,)
    block = method_block(options, {None: cells}, (L2, ADAPRL, *placebo, *CONTROLS), [], title=title)
    uncoupled = tuple(replace(cell, method=ADAPRL, fixed=_UNCOUPLED) for cell in cells)
    extra = [Row(uncoupled, source=(key,), title=name) for key, name in _SECOND_NETWORK.items()]
    baseline, adaprl, *others = rows = [*block.rows, *extra]
    gains = [(row, other) for row in others for other in (baseline, adaprl)]
    return replace(block, rows=rows, gains=gains)
