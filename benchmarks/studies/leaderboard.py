"""The leaderboard of losses, and the mechanism study, which asks why the pairs help."""

from dataclasses import replace
from itertools import product

from benchmarks.core.dataset import TrainedDataset
from benchmarks.core.protocol import LEADERBOARD
from benchmarks.core.spec import RunSpec
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell, build_spec, protocol_of
from benchmarks.studies.study import (
    ADAPRL,
    L2,
    ONE_NETWORK,
    PLACEBO,
    PRL,
    RIVALS,
    Block,
    method_block,
    size_of,
)
from benchmarks.tabular.datasets import NOISES, SYNTHETIC

ROBUST = ("l1", "huber-tuned", "l2+l1")
_EVERYWHERE = (L2, *ROBUST, PRL, ADAPRL, ONE_NETWORK, PLACEBO)
_ON_TABLES = (*_EVERYWHERE, "l2+shuffled", "l2+sigma-l1", "gar", "beta-nll", "hl-gauss", *RIVALS)
_ON_SERIES = (*_EVERYWHERE, "fredf")
WEIGHTED = ("l2+sigma-l1", "inverse-variance")
_IN_MECHANISM = (L2, *ROBUST, PRL, ADAPRL, "l2+shuffled", *WEIGHTED)
_TIMED_TABLE, _TIMED_SERIES = "california-housing", "etth2"


def _datasets(options: StudyOptions) -> list[TrainedDataset]:
    some, every = size_of(options).leaderboard_data, options.catalog.appearing_in("leaderboard")
    return [each for each in every if not some or each.name in some or each.plugin]


def _repeats(dataset: TrainedDataset, count: int, **variant: object) -> list[Cell]:
    """Return a cell per repeat. Each is tuned by itself, and its best trial is its result."""
    variant["protocol"] = LEADERBOARD
    return [Cell(dataset, L2, {**variant, "repeat": number}, seeds=1) for number in range(count)]


def blocks(options: StudyOptions) -> list[Block]:
    return [
        method_block(
            options,
            {None: _repeats(dataset, size_of(options).repeats)},
            _ON_SERIES if dataset.forecasts else _ON_TABLES,
            [],
            title=dataset.title,
        )
        for dataset in _datasets(options)
    ]


def baselines_run(cell: Cell, options: StudyOptions) -> RunSpec:
    """Return the run that scores the simple models, such as boosting, on a cell's split."""
    return replace(build_spec(cell.dataset, "", 0, cell.variant, {}, options), task="yardstick")


def timing_run(method: str, forecasts: bool, options: StudyOptions) -> RunSpec:
    """Return the run that times a method against L2, at the middle of its grid."""
    size, catalog = size_of(options), options.catalog
    (cell,) = _repeats(catalog.trained(_TIMED_SERIES if forecasts else _TIMED_TABLE), 1)
    values = catalog.method(method).usual_values(protocol_of(cell, options))
    spec = build_spec(
        cell.dataset, method, 0, cell.variant, values | {"turns": size.turns}, options
    )
    return replace(spec, task="relative-time")


def tasks(options: StudyOptions) -> list[RunSpec]:
    tables = blocks(options)
    timed = dict.fromkeys((row.method, row.dataset.forecasts) for x in tables for row in x.rows)
    return [
        *(baselines_run(cell, options) for block in tables for cell in block.rows[0].cells),
        *(timing_run(method, forecasts, options) for method, forecasts in timed if method != L2),
    ]


def mechanism(options: StudyOptions) -> list[Block]:
    size = size_of(options)
    return [
        method_block(
            options,
            {None: _repeats(SYNTHETIC, size.draws, noise=noise, strength=strength, samples=rows)},
            _IN_MECHANISM,
            [],
            title=f"{noise}, strength {strength:g}, {rows:,} rows",
        )
        for noise, strength, rows in product(size.noises or NOISES, size.strengths, size.samples)
    ]
