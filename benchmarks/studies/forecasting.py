"""The forecasting studies: Tables 6 to 9 and 14, Figures 4, 8 and 9, and `forecast-losses`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby, product

from benchmarks.core.dataset import Backbone
from benchmarks.core.spec import RunSpec
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell, build_spec
from benchmarks.studies.study import (
    ADAPRL,
    L2,
    L2_L1,
    PRL,
    Block,
    Gains,
    Row,
    method_block,
    seeded_for,
    size_of,
)
from benchmarks.timeseries.networks import DLINEAR, ITRANSFORMER, MINUSFORMER
from benchmarks.timeseries.runner import Series
from benchmarks.timeseries.sparsity import TIMINGS

_ALL_LOSSES = (L2, "l1", L2_L1, PRL, ADAPRL, "fredf", "time-o1", "ps", "dbloss")
_COSTLY_RIVALS, _RIVALS_HORIZONS = ("fredf", "time-o1"), (96, 336)
_ON_ITRANSFORMER: tuple[str, ...] = (L2, "l1", PRL, ADAPRL, *_COSTLY_RIVALS)


def horizons(series: Series, options: StudyOptions) -> tuple[int, ...]:
    return series.horizons[: size_of(options).horizons]


def cell(series: Series, backbone: Backbone, horizon: int) -> Cell:
    return Cell(series, L2, {"backbone": backbone.name, "horizon": horizon})


def backbones(options: StudyOptions) -> list[Backbone]:
    return [x for x in options.catalog.backbones.values() if x.for_series and x.in_figures]


def swept(
    series: Series, backbone: Backbone, options: StudyOptions
) -> tuple[str, list[Cell]] | None:
    """Return the title and cells of a sweep or the controls; None if the profile skips them."""
    whole = size_of(options).every_series
    if not (whole or series.affordable):
        return None
    used = series.horizons[: None if whole else 1]
    span = "mean over horizons" if whole else f"horizon {used[0]}"
    return f"{series.label}, {backbone.title}, {span}", [cell(series, backbone, h) for h in used]


def mean_block(
    name: str, cells: Sequence[Cell], methods: Sequence[str], gains: Gains, options: StudyOptions
) -> Block:
    backbone = options.catalog.backbones[cells[0].variant["backbone"]]
    title = f"{name}, {backbone.title}, mean of {len(cells)} cells"
    return method_block(options, {None: cells}, methods, gains, title=title)


def at_horizons(
    members: Iterable[Series], backbone: Backbone, study: str, options: StudyOptions
) -> list[Cell]:
    """Return a cell for each series and horizon, with the study's number of seeds."""
    cells = [cell(each, backbone, h) for each in members for h in horizons(each, options)]
    return [seeded_for(study, each, options) for each in cells]


def _horizon_blocks(
    cells: list[Cell], methods: Sequence[str], gains: Gains, options: StudyOptions
) -> list[Block]:
    """Build a block per series, with a level per horizon, and one for the mean of each group."""
    backbone, blocks = options.catalog.backbones[cells[0].variant["backbone"]], []
    for name, grouped in groupby(cells, lambda each: each.dataset.group or each.dataset.label):
        group = list(grouped)
        for series, own in groupby(group, lambda each: each.dataset):
            levels: dict = {each.variant["horizon"]: [each] for each in own}
            title = f"{series.label}, {backbone.title}"
            block = method_block(options, levels, methods, gains, title=title, level_name="Horizon")
            blocks.append(block)
        blocks.append(mean_block(name, group, methods, gains, options))
    return blocks


def horizon_table(backbone: Backbone, number: int, options: StudyOptions) -> list[Block]:
    study = f"table{number}"
    cells = at_horizons(options.catalog.appearing_in(study), backbone, study, options)
    blocks = _horizon_blocks(cells, (L2, ADAPRL), [(ADAPRL, L2)], options)
    return [replace(block, paper_table=number) for block in blocks]


def loss_blocks(options: StudyOptions) -> list[Block]:
    """Build `forecast-losses`, which compares every loss with L2 and with L1."""
    asked, study, blocks = options.catalog.backbone(options.backbone), "forecast-losses", []
    compared = [(DLINEAR, _ALL_LOSSES), (ITRANSFORMER, _ON_ITRANSFORMER)]
    some = size_of(options).loss_series
    chosen = [x for x in options.catalog.appearing_in(study) if not some or x.name in some]
    for backbone, losses in [(asked, _ALL_LOSSES)] if asked and asked.for_series else compared:
        methods = list(dict.fromkeys([*losses, *options.methods]))
        gains = [(x, other) for other in (L2, "l1") for x in methods if x not in (L2, other)]
        cells = [
            replace(x, own_schedule=True) for x in at_horizons(chosen, backbone, study, options)
        ]
        own = _horizon_blocks(cells, methods, gains, options)
        blocks += own if asked or backbone is DLINEAR else [_reduced(x, options) for x in own]
    return blocks


def _reduced(block: Block, options: StudyOptions) -> Block:
    """Keep the costly rivals at two horizons only."""

    def runs(row: Row) -> bool:
        is_cut = row.method in _COSTLY_RIVALS and row.method not in options.methods
        return not is_cut or all(x.variant["horizon"] in _RIVALS_HORIZONS for x in row.cells)

    gains = [pair for pair in block.gains if all(map(runs, pair))]
    return replace(block, rows=list(filter(runs, block.rows)), gains=gains)


def sparsity_blocks(options: StudyOptions) -> list[Block]:
    return [_sparsity_block(series, options) for series in options.catalog.appearing_in("table14")]


def _sparsity_block(series: Series, options: StudyOptions) -> Block:
    size, horizon, rows = size_of(options), horizons(series, options)[-1], []
    dense = seeded_for("table14", cell(series, ITRANSFORMER, horizon), options)
    for level in size.sparsities if series.affordable else size.costly_sparsities:
        sparse = replace(dense, method=ADAPRL, change={"sparsity": level})
        if size.tunes_each_sparsity:
            sparse = replace(sparse, variant={**dense.variant, **sparse.change})
        rows.append(Row((sparse,), level))
    title = f"{series.label}, {ITRANSFORMER.title}, horizon {horizon}"
    gains, most = [(row, rows[0]) for row in rows[1:]], len(size.sparsities)
    reductions = (f"{len(rows)} of the paper's {most} levels",) if len(rows) < most else ()
    return Block(title, rows, gains, "Sparsity", paper_table=14, reductions=reductions)


def sparsity_tasks(options: StudyOptions) -> list[RunSpec]:
    """Return the runs of Table 14 that time a step, and the one that measures sampling noise."""
    # One ETT batch at horizon 96, where the pair-by-pair form fits in memory.
    shape = {"rows": size_of(options).timed_rows, "targets": 7}
    timings = [
        RunSpec(TIMINGS.name, TIMINGS.version, "timing", form, 0, {**shape, "sparsity": level})
        for form in ("kernel", "pair-by-pair")
        for level in size_of(options).timed_sparsities
    ]
    return [*timings, sampler_noise(options)]


def sampler_noise(options: StudyOptions) -> RunSpec:
    """Return the run that measures the samplers' noise, after one epoch of AdaPRL on all pairs."""
    series, size = options.catalog.appearing_in("table14")[0], size_of(options)
    asked = {"alpha": 4.0, "kind": "mae", "threshold": 0.0, "sparsity": 0.0, "epochs": 1}
    asked |= {"levels": list(size.noise_sparsities), "batches": size.noise_batches}
    asked |= {"batch_size": size.timed_rows // series.horizons[0]}
    variant = cell(series, ITRANSFORMER, series.horizons[0]).variant
    return replace(build_spec(series, ADAPRL, 0, variant, asked, options), task="sampler-noise")


def example_blocks(options: StudyOptions) -> list[Block]:
    horizon, blocks = size_of(options).example_horizon, []
    for series, backbone in product(options.catalog.appearing_in("figure8"), backbones(options)):
        levels: dict = {None: [cell(series, backbone, horizon)]}
        title = f"{series.label}, {backbone.title}, horizon {horizon}"
        blocks.append(method_block(options, levels, (L2, ADAPRL), [], title=title))
    return blocks


def band_blocks(options: StudyOptions) -> list[Block]:
    blocks = []
    for series in options.catalog.appearing_in("figure9"):
        horizon = horizons(series, options)[-1]
        row = Row((replace(cell(series, MINUSFORMER, horizon), method=ADAPRL),))
        blocks.append(Block(f"{series.label}, {MINUSFORMER.title}, horizon {horizon}", [row]))
    return blocks
