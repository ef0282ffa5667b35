"""The leaderboard of losses, and the mechanism study, which asks why the pairs help."""

from collections.abc import Iterable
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
    L2_L1,
    L2_PAIR,
    ONE_NETWORK,
    PLACEBO,
    PRL,
    RIVALS,
    SHUFFLED,
    Block,
    method_block,
    size_of,
)
from benchmarks.tabular.datasets import NOISES, SYNTHETIC
from data_prep import real_tables

# Beside each loss against L2, these comparisons were fixed before the runs.
QUESTIONS = {
    "Do the pairs add anything to L2 + L1?": (PRL, L2_L1),
    "Does σ add anything to the pairs?": (ADAPRL, SHUFFLED),
    "Does AdaPRL beat two L2 networks, which cost as much?": (ADAPRL, L2_PAIR),
}
# Models that are no networks, by their names in the records.
REFERENCES = {"boosting": "Gradient boosting", "constant": "A constant"}
REFERENCES |= {"seasonal-naive": "Seasonal naive"}
# These tables played no part in the design. To save time, they go without the two slow rivals.
UNSEEN = [name for name, table in real_tables.TABLES.items() if table.since == 2]
_EVERYWHERE: tuple[str, ...] = (L2, "l1", "huber-tuned", L2_L1, PRL, ADAPRL, SHUFFLED, L2_PAIR)
_RANKED = (*_EVERYWHERE, ONE_NETWORK, PLACEBO)
_ON_TABLES = (*_RANKED, "gar", "beta-nll", "hl-gauss", "barron")
_ON_SERIES = (*_RANKED, "fredf", "time-o1", "ps", "dbloss")
_IN_MECHANISM = (*_EVERYWHERE, "l2+sigma-l1", "inverse-variance")


def _datasets(options: StudyOptions) -> list[TrainedDataset]:
    some, every = size_of(options).leaderboard_data, options.catalog.appearing_in("leaderboard")
    backbone = options.catalog.backbone(options.backbone)
    return [
        each
        for each in every
        if not some or each.name in some or each.plugin
        if not backbone or each.takes_backbone(backbone)
    ]


def _cells(dataset: TrainedDataset, repeats: Iterable[int], **variant: object) -> list[Cell]:
    """Return a cell per repeat, each of which is tuned by itself."""
    variant = {key: value for key, value in variant.items() if value is not None}
    return [Cell(dataset, L2, {**variant, "protocol": LEADERBOARD, "repeat": x}) for x in repeats]


def blocks(options: StudyOptions) -> list[Block]:
    size, found = size_of(options), []
    for dataset in _datasets(options):
        count, losses = (
            (size.origins, _ON_SERIES) if dataset.forecasts else (size.splits, _ON_TABLES)
        )
        losses += () if dataset.forecasts or dataset.name in UNSEEN else RIVALS
        cells = _cells(dataset, range(count), backbone=options.backbone)
        found.append(method_block(options, {None: cells}, losses, [], title=dataset.title))
    return found


def baselines_run(cell: Cell, options: StudyOptions) -> RunSpec:
    """Return the run that scores the simple models, such as boosting, on a cell's split."""
    variant = {key: value for key, value in cell.variant.items() if key != "backbone"}
    return replace(build_spec(cell.dataset, "", 0, variant, {}, options), task="yardstick")


def timing_run(cell: Cell, options: StudyOptions) -> RunSpec:
    """Return the run that times a cell's method against L2, at the middle of its grid."""
    values = options.catalog.method(cell.method).usual_values(protocol_of(cell, options))
    values["turns"] = size_of(options).turns
    spec = build_spec(cell.dataset, cell.method, 0, cell.variant, values, options)
    return replace(spec, task="relative-time")


def tasks(options: StudyOptions) -> list[RunSpec]:
    found = []
    for block in blocks(options):
        found += [baselines_run(cell, options) for cell in block.rows[0].cells]
        found += [timing_run(row.cells[0], options) for row in block.rows if row.method != L2]
    return found


def mechanism(options: StudyOptions) -> list[Block]:
    size, found = size_of(options), []
    conditions = list(product(size.noises or NOISES, size.strengths, size.samples))
    for number, (noise, strength, rows) in enumerate(conditions):
        # No two conditions share a repeat's number, and so neither its sample nor its seeds.
        repeats = range(number, size.draws * len(conditions), len(conditions))
        cells = _cells(SYNTHETIC, repeats, noise=noise, strength=strength, samples=rows)
        title = f"{noise}, strength {strength:g}, {rows:,} rows"
        found.append(method_block(options, {None: cells}, _IN_MECHANISM, [], title=title))
    return found
