"""What the paper did not check: whether something simpler does as well."""

from dataclasses import replace

from benchmarks.harness.datasets import DATASETS
from benchmarks.harness.planning import Cell
from benchmarks.harness.request import Request
from benchmarks.studies import forecasting
from benchmarks.studies.study import ADAPRL, L2, Block, Row, method_block, sweep_seeds

CONTROLS = ("l1", "huber-tuned", "l2+l1", "l2+shuffled", "gar", "beta-nll", "fredf")
# With α = 0 the main network is plain L2, and the auxiliary one is a second model beside it.
_UNCOUPLED = {"alpha": 0.0, "kind": "mae", "threshold": 0.0}
_SECOND_NETWORK = {"auxiliary": "Auxiliary mean", "ensemble": "Mean of both networks"}


def blocks(request: Request) -> list[Block]:
    whole = request.profile == "paper"
    result = []
    for name, dataset in DATASETS.items():
        if dataset.domain and not dataset.forecasts:
            cells = [Cell(name, L2, seeds=sweep_seeds(name, request))]
            result.append(_block(dataset.label, cells, request))
        elif dataset.forecasts and (whole or name in forecasting.HOURLY_ETT):
            horizons = forecasting.horizons(request)[: None if whole else 1]
            cells = [forecasting.cell(name, "itransformer", horizon) for horizon in horizons]
            span = "mean over horizons" if whole else f"horizon {horizons[0]}"
            result.append(_block(f"{dataset.title}, iTransformer, {span}", cells, request))
    return result


def _block(title: str, cells: list[Cell], request: Request) -> Block:
    """The rows are L2, AdaPRL, and then the controls."""
    block = method_block(request, {None: cells}, (L2, ADAPRL, *CONTROLS), [], title=title)
    uncoupled = tuple(replace(cell, method=ADAPRL, fixed=_UNCOUPLED) for cell in cells)
    extra = [Row(uncoupled, source=(key,), title=name) for key, name in _SECOND_NETWORK.items()]
    return replace(block, rows=[*block.rows, *extra], gains=[])
