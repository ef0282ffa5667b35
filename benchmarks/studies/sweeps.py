"""Figures 2, 3, 5 to 7, 10 and 11: α, label noise, corruption, less data, and σ against error."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from benchmarks.core.dataset import TrainedDataset
from benchmarks.core.protocol import Values
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell, protocol_of
from benchmarks.recsys import CORRUPTION_LEVELS
from benchmarks.studies import forecasting
from benchmarks.studies.study import ADAPRL, L2, Block, Row, method_block, seeded_for, size_of


def recsys_alpha(options: StudyOptions) -> list[Block]:
    return [
        _alpha_block(x.label, [seeded_for("sweeps", Cell(x, L2), options)], x.swept_kind, options)
        for x in options.catalog.appearing_in("figure2")
    ]


def forecasting_alpha(options: StudyOptions) -> list[Block]:
    return [
        _alpha_block(*swept, "mae", options)
        for series in options.catalog.appearing_in("figure3")
        for backbone in forecasting.backbones(options)
        if (swept := forecasting.swept(series, backbone, options))
    ]


def _alpha_block(title: str, cells: Sequence[Cell], kind: str, options: StudyOptions) -> Block:
    baseline = Row(tuple(cells))
    rows = [
        Row(
            tuple(replace(c, method=ADAPRL, fixed={"alpha": alpha, "kind": kind}) for c in cells),
            alpha,
        )
        for alpha in options.overrides.get("alpha", protocol_of(cells[0], options).alphas)
    ]
    return Block(title, [baseline, *rows], [(row, baseline) for row in rows], level_name="α")


def noise(options: StudyOptions) -> list[Block]:
    changes = {level: {"label_noise": level} for level in size_of(options).noise}
    return _sweep("figure5", changes, "Noise, in std(y)", options)


def data_fraction(options: StudyOptions) -> list[Block]:
    changes = {level: {"train_fraction": level} for level in size_of(options).fractions}
    return _sweep("figure7", changes, "Share of the data", options)


def corruption(options: StudyOptions) -> list[Block]:
    """Build Figure 6's blocks. One run on clean data is scored at all levels."""

    def at_level(row: Row) -> Row:
        return replace(row, source=("corrupted", f"{row.level:g}")) if row.level else row

    changes = {level: {"scores_corrupted": True} for level in (0.0, *CORRUPTION_LEVELS)}
    blocks = _sweep("figure6", changes, "Share of test rows", options)
    for block in blocks:
        block.rows[:] = map(at_level, block.rows)
        block.gains[:] = [(at_level(ours), at_level(baseline)) for ours, baseline in block.gains]
    return blocks


def _sweep(
    study: str, changes: Mapping[float, Values], name: str, options: StudyOptions
) -> list[Block]:
    def cell(dataset: TrainedDataset, change: Values) -> Cell:
        return seeded_for("sweeps", Cell(dataset, L2, change=change), options)

    return [
        method_block(
            options,
            {level: [cell(dataset, change)] for level, change in changes.items()},
            (L2, ADAPRL),
            [(ADAPRL, L2)],
            level_name=name,
        )
        for dataset in options.catalog.appearing_in(study)
    ]


def uncertainty(study: str, options: StudyOptions) -> list[Block]:
    datasets = options.catalog.appearing_in(study)
    return [Block(dataset.label, [Row((Cell(dataset, ADAPRL),))]) for dataset in datasets]
