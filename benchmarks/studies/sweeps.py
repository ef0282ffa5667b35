"""Figures 2, 3, 5 to 7, 10 and 11: α, label noise, corruption, less data, and σ against error."""

from collections.abc import Sequence
from dataclasses import replace

from benchmarks.harness.datasets import DATASETS
from benchmarks.harness.planning import Cell, protocol_of
from benchmarks.harness.request import Request
from benchmarks.recsys.perturbations import CORRUPTION_LEVELS
from benchmarks.studies import forecasting
from benchmarks.studies.study import ADAPRL, L2, Block, Row, method_block, sweep_seeds
from benchmarks.timeseries.backbone import TITLES
from benchmarks.timeseries.runner import ETT

RECSYS = ("ml-1m", "kuairec", "kuairec-sample")
# Each sweep starts from the clean, complete data.
_NOISE = {"smoke": (0.0, 1.0), "cpu": (0.0, 0.4, 1.0), "paper": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)}
_FRACTIONS = {"smoke": (1.0, 0.5), "cpu": (1.0, 0.5, 0.2), "paper": (1.0, 0.8, 0.6, 0.4, 0.2, 0.1)}


def recsys_alpha(request: Request) -> list[Block]:
    return [
        _alpha_block(
            DATASETS[name].label,
            [Cell(name, L2, seeds=sweep_seeds(name, request))],
            "rmse" if name == "ml-1m" else "mae",
            request,
        )
        for name in RECSYS
    ]


def forecasting_alpha(request: Request) -> list[Block]:
    whole = request.profile == "paper"
    horizons = forecasting.horizons(request)[: None if whole else 1]
    span = "mean over horizons" if whole else f"horizon {horizons[0]}"
    return [
        _alpha_block(
            f"{DATASETS[name].title}, {title}, {span}",
            [forecasting.cell(name, backbone, horizon) for horizon in horizons],
            "mae",
            request,
        )
        for name in (ETT if whole else forecasting.HOURLY_ETT)
        for backbone, title in TITLES.items()
    ]


def _alpha_block(title: str, cells: Sequence[Cell], kind: str, request: Request) -> Block:
    baseline = Row(tuple(cells))
    rows = [
        Row(
            tuple(replace(c, method=ADAPRL, fixed={"alpha": alpha, "kind": kind}) for c in cells),
            alpha,
        )
        for alpha in request.overrides.get("alpha", protocol_of(cells[0], request).alphas)
    ]
    return Block(title, [baseline, *rows], [(row, baseline) for row in rows], level_name="α")


def noise(request: Request) -> list[Block]:
    return _sweep("label_noise", _NOISE[request.profile], "Noise, in std(y)", request)


def data_fraction(request: Request) -> list[Block]:
    return _sweep("train_fraction", _FRACTIONS[request.profile], "Share of the data", request)


def corruption(request: Request) -> list[Block]:
    """Every clean run is scored at all levels, so this trains nothing of its own."""

    def at_level(row: Row) -> Row:
        return replace(row, source=("corrupted", f"{row.level:g}")) if row.level else row

    return [
        replace(
            block,
            rows=[at_level(row) for row in block.rows],
            gains=[(at_level(ours), at_level(baseline)) for ours, baseline in block.gains],
        )
        for block in _sweep(None, (0.0, *CORRUPTION_LEVELS), "Share of test rows", request)
    ]


def _sweep(
    setting: str | None, levels: Sequence[float], name: str, request: Request
) -> list[Block]:
    def cell(dataset: str, level: float) -> Cell:
        if setting is None:
            return Cell(dataset, L2)
        return Cell(dataset, L2, change={setting: level}, seeds=sweep_seeds(dataset, request))

    return [
        method_block(
            request,
            {level: [cell(dataset, level)] for level in levels},
            (L2, ADAPRL),
            [(ADAPRL, L2)],
            level_name=name,
        )
        for dataset in RECSYS
    ]


def uncertainty(datasets: Sequence[str], request: Request) -> list[Block]:
    return [Block(DATASETS[name].label, [Row((Cell(name, ADAPRL),))]) for name in datasets]
