"""The study of the controls, which compares AdaPRL with simpler methods that the paper omits."""

from dataclasses import replace

from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell
from benchmarks.studies import forecasting
from benchmarks.studies.study import (
    ADAPRL,
    L2,
    ONE_NETWORK,
    PLACEBO,
    Block,
    Row,
    method_block,
    seeded_for,
)
from benchmarks.timeseries.networks import ITRANSFORMER

CONTROLS = ("l1", "huber-tuned", "l2+l1", "l2+shuffled", ONE_NETWORK, "gar", "beta-nll", "fredf")
# With α = 0 the main network is plain L2, and the auxiliary one is a second model beside it.
_UNCOUPLED = {"alpha": 0.0, "kind": "mae", "threshold": 0.0}
_SECOND_NETWORK = {"auxiliary": "Auxiliary mean", "ensemble": "Mean of both networks"}


def blocks(options: StudyOptions) -> list[Block]:
    asked, result = options.catalog.backbone(options.backbone), []
    for dataset in options.catalog.appearing_in("controls"):
        backbone = asked if asked and dataset.takes_backbone(asked) else None
        if dataset.forecasts:
            swept = forecasting.swept(dataset, backbone or ITRANSFORMER, options)
            result += [_block(*swept, options)] if swept else []
        else:
            cell = Cell(dataset, L2, {"backbone": backbone.name} if backbone else {})
            title = dataset.label + (f", {backbone.title}" if backbone else "")
            result.append(_block(title, [seeded_for("sweeps", cell, options)], options))
    return result


def _block(title: str, cells: list[Cell], options: StudyOptions) -> Block:
    """Build a block whose rows are L2, AdaPRL, and then the controls."""
    placebo = () if cells[0].dataset.forecasts else (PLACEBO,)
    block = method_block(options, {None: cells}, (L2, ADAPRL, *placebo, *CONTROLS), [], title=title)
    uncoupled = tuple(replace(cell, method=ADAPRL, fixed=_UNCOUPLED) for cell in cells)
    extra = [Row(uncoupled, source=(key,), title=name) for key, name in _SECOND_NETWORK.items()]
    return replace(block, rows=[*block.rows, *extra])
