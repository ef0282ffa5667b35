"""The forecasting studies: Tables 6 to 9 and 14, Figures 4, 8 and 9, and `forecast-losses`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from benchmarks.core.dataset import Backbone
from benchmarks.core.spec import RunSpec
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell, build_spec
from benchmarks.studies.study import ADAPRL, L2, PRL, Block, Row, method_block, seeded_for, size_of
from benchmarks.timeseries.networks import DLINEAR, ITRANSFORMER, MINUSFORMER
from benchmarks.timeseries.runner import Series
from benchmarks.timeseries.sparsity import TIMINGS

_ALL_LOSSES = (L2, "l1", "l2+l1", PRL, ADAPRL, "fredf", "time-o1", "ps", "dbloss")
_ON_ITRANSFORMER = (L2, "l1", PRL, ADAPRL, "fredf", "time-o1")
_LOSS_SEEDS = 3


def horizons(series: Series, options: StudyOptions) -> tuple[int, ...]:
    return series.horizons[: size_of(options).horizons]


def cell(series: Series, backbone: Backbone, horizon: int) -> Cell:
    return Cell(series, L2, {"backbone": backbone.name, "horizon": horizon})


def backbones(options: StudyOptions) -> list[Backbone]:
    return [
        each for each in options.catalog.backbones.values() if each.for_series and each.in_figures
    ]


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
    options: StudyOptions,
    name: str,
    members: Sequence[Series],
    backbone: Backbone,
    methods: Sequence[str],
    gains: Sequence[tuple[str, str]],
    number: int,
) -> Block:
    cells = [cell(each, backbone, h) for each in members for h in horizons(each, options)]
    return method_block(
        options,
        {None: [seeded_for(f"table{number}", each, options) for each in cells]},
        methods,
        gains,
        title=f"{name}, {backbone.title}, mean of {len(cells)} cells",
        paper_table=number,
    )


def horizon_table(backbone: Backbone, number: int, options: StudyOptions) -> list[Block]:
    """Build a block per series, and one for the mean of each group."""
    study, methods, gains, blocks = f"table{number}", (L2, ADAPRL), [(ADAPRL, L2)], []
    for name, group in groupby(options.catalog.appearing_in(study), lambda x: x.group or x.label):
        members = list(group)
        blocks += [
            method_block(
                options,
                {
                    horizon: [seeded_for(study, cell(series, backbone, horizon), options)]
                    for horizon in horizons(series, options)
                },
                methods,
                gains,
                title=f"{series.label}, {backbone.title}",
                level_name="Horizon",
                paper_table=number,
            )
            for series in members
        ]
        blocks.append(mean_block(options, name, members, backbone, methods, gains, number))
    return blocks


def loss_blocks(options: StudyOptions) -> list[Block]:
    """Build `forecast-losses`: every loss against L2 and L1, by series and in each group's mean."""
    asked, blocks = options.catalog.backbone(options.backbone), []
    compared = [(DLINEAR, _ALL_LOSSES), (ITRANSFORMER, _ON_ITRANSFORMER)]
    if asked and Series.takes_backbone(asked):
        compared = [(asked, _ALL_LOSSES)]
    every, some = options.catalog.appearing_in("forecast-losses"), size_of(options).loss_series
    chosen = [series for series in every if not some or series.name in some]
    for backbone, losses in compared:
        for name, members in groupby(chosen, lambda series: series.group or series.label):
            blocks += _loss_blocks(name, list(members), backbone, losses, options)
    return blocks


def _loss_blocks(
    name: str, group: list[Series], backbone: Backbone, losses: Sequence[str], options: StudyOptions
) -> list[Block]:
    methods = list(dict.fromkeys([*losses, *options.methods]))
    gains = [(x, baseline) for baseline in (L2, "l1") for x in methods if x not in (L2, baseline)]
    seeds, blocks, every = None if options.is_check else _LOSS_SEEDS, [], []
    for series in group:
        cells = [cell(series, backbone, horizon) for horizon in horizons(series, options)]
        cells = [replace(each, seeds=seeds, own_schedule=True) for each in cells]
        levels: dict = {each.variant["horizon"]: [each] for each in cells}
        title = f"{series.label}, {backbone.title}"
        blocks.append(
            method_block(options, levels, methods, gains, title=title, level_name="Horizon")
        )
        every += cells
    title = f"{name}, {backbone.title}, mean of {len(every)} cells"
    return [method_block(options, {None: every}, methods, gains, title=title), *blocks]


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
    cuts = (f"{len(rows)} of the paper's {most} levels",) if len(rows) < most else ()
    return Block(title, rows, gains, "Sparsity", paper_table=14, cuts=cuts)


def sparsity_tasks(options: StudyOptions) -> list[RunSpec]:
    return [*sparsity_timings(options), sampler_noise(options)]


def sampler_noise(options: StudyOptions) -> RunSpec:
    """Return the run that measures the samplers' noise, after one epoch of AdaPRL on all pairs."""
    series, size = options.catalog.appearing_in("table14")[0], size_of(options)
    asked = {"alpha": 4.0, "kind": "mae", "threshold": 0.0, "sparsity": 0.0, "epochs": 1}
    asked |= {"levels": list(size.noise_sparsities), "batches": size.noise_batches}
    asked |= {"batch_size": size.timed_rows // series.horizons[0]}
    variant = cell(series, ITRANSFORMER, series.horizons[0]).variant
    return replace(build_spec(series, ADAPRL, 0, variant, asked, options), task="sampler-noise")


def sparsity_timings(options: StudyOptions) -> list[RunSpec]:
    """Return timings of one ETT batch at horizon 96, where the pair-by-pair form fits in memory."""
    shape = {"rows": size_of(options).timed_rows, "targets": 7}
    return [
        RunSpec(
            TIMINGS.name, TIMINGS.version, "timing", form, settings={**shape, "sparsity": level}
        )
        for form in ("kernel", "pair-by-pair")
        for level in size_of(options).timed_sparsities
    ]


def example_blocks(options: StudyOptions) -> list[Block]:
    horizon = size_of(options).example_horizon
    return [
        method_block(
            options,
            {None: [cell(series, backbone, horizon)]},
            (L2, ADAPRL),
            [],
            title=f"{series.label}, {backbone.title}, horizon {horizon}",
        )
        for series in options.catalog.appearing_in("figure8")
        for backbone in backbones(options)
    ]


def band_blocks(options: StudyOptions) -> list[Block]:
    blocks = []
    for series in options.catalog.appearing_in("figure9"):
        horizon = horizons(series, options)[-1]
        row = Row((replace(cell(series, MINUSFORMER, horizon), method=ADAPRL),))
        blocks.append(Block(f"{series.label}, {MINUSFORMER.title}, horizon {horizon}", [row]))
    return blocks
