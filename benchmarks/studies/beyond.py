"""The two studies beyond the paper: the leaderboard of losses, and why the pairs help."""

from dataclasses import replace
from itertools import product

from benchmarks.core.dataset import TrainedDataset
from benchmarks.core.spec import RunSpec
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell, build_spec, protocol_of
from benchmarks.studies.extent import extent
from benchmarks.studies.study import (
    ADAPRL,
    L2,
    ONE_NETWORK,
    PLACEBO,
    PRL,
    RIVALS,
    Block,
    method_block,
)
from benchmarks.tabular.synthetic import NOISES, SYNTHETIC

ROBUST = ("l1", "huber-tuned", "l2+l1")
_EVERYWHERE = (L2, *ROBUST, PRL, ADAPRL, ONE_NETWORK, PLACEBO)
_ON_TABLES = (*_EVERYWHERE, "l2+shuffled", "l2+sigma-l1", "gar", "beta-nll", "hl-gauss", *RIVALS)
_ON_SERIES = (*_EVERYWHERE, "fredf")
WEIGHTED = ("l2+sigma-l1", "inverse-variance")
_IN_MECHANISM = (L2, *ROBUST, PRL, ADAPRL, "l2+shuffled", *WEIGHTED)


def _entered(options: StudyOptions) -> list[TrainedDataset]:
    some, every = extent(options).leaderboard_data, options.catalog.appearing_in("leaderboard")
    return [each for each in every if not some or each.name in some or each.plugin]


def _repeats(dataset: TrainedDataset, count: int, **variant: object) -> list[Cell]:
    """Each is tuned by itself, and its best trial is its result."""
    return [Cell(dataset, L2, {**variant, "repeat": number}, seeds=1) for number in range(count)]


def leaderboard(options: StudyOptions) -> list[Block]:
    return [
        method_block(
            options,
            {None: _repeats(dataset, extent(options).repeats)},
            _ON_SERIES if dataset.forecasts else _ON_TABLES,
            [],
            title=dataset.title,
        )
        for dataset in _entered(options)
    ]


def yardstick(cell: Cell, options: StudyOptions) -> RunSpec:
    return replace(build_spec(cell.dataset, "", 0, cell.variant, {}, options), task="yardstick")


def timing(method: str, forecasts: bool, options: StudyOptions) -> RunSpec:
    """On the suite's timed data set, at the middle of the method's grid."""
    reach, catalog = extent(options), options.catalog
    (cell,) = _repeats(catalog.trained(reach.timed_data[forecasts]), 1)
    values = catalog.method(method).usual_values(protocol_of(cell, options)) | {
        "turns": reach.turns
    }
    spec = build_spec(cell.dataset, method, 0, cell.variant, values, options)
    return replace(spec, task="relative-time")


def leaderboard_tasks(options: StudyOptions) -> list[RunSpec]:
    blocks = leaderboard(options)
    timed = dict.fromkeys((row.method, row.dataset.forecasts) for x in blocks for row in x.rows)
    return [
        *(yardstick(cell, options) for block in blocks for cell in block.rows[0].cells),
        *(timing(method, forecasts, options) for method, forecasts in timed if method != L2),
    ]


def mechanism(options: StudyOptions) -> list[Block]:
    reach = extent(options)
    return [
        method_block(
            options,
            {None: _repeats(SYNTHETIC, reach.draws, noise=noise, strength=strength, samples=rows)},
            _IN_MECHANISM,
            [],
            title=f"{noise}, strength {strength:g}, {rows:,} rows",
        )
        for noise, strength, rows in product(reach.noises or NOISES, reach.strengths, reach.samples)
    ]
