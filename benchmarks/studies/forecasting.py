"""Tables 6 to 9 and 14, and Figures 4, 8 and 9."""

from collections.abc import Sequence

from benchmarks.harness.datasets import DATASETS
from benchmarks.harness.planning import Cell
from benchmarks.harness.request import Request
from benchmarks.harness.spec import RunSpec
from benchmarks.studies.study import ADAPRL, L2, Block, Row, method_block
from benchmarks.timeseries.backbone import TITLES
from benchmarks.timeseries.runner import ETT, HORIZONS, PLOTTED

HOURLY_ETT = ETT[:2]
SPARSITIES = tuple(tenths / 10 for tenths in range(10))


def horizons(request: Request) -> tuple[int, ...]:
    return HORIZONS[:1] if request.profile == "smoke" else HORIZONS


def cell(dataset: str, backbone: str, horizon: int, seeds: int | None = None) -> Cell:
    return Cell(dataset, L2, {"backbone": backbone, "horizon": horizon}, seeds=seeds)


def mean_block(
    request: Request,
    datasets: Sequence[str],
    backbone: str,
    methods: Sequence[str],
    gains: Sequence[tuple[str, str]],
    paper_table: int,
    seeds: int | None = None,
) -> Block:
    cells = [cell(name, backbone, h, seeds) for name in datasets for h in horizons(request)]
    names = "ETT" if datasets == ETT else " and ".join(DATASETS[name].title for name in datasets)
    part = " only" if datasets == HOURLY_ETT else ""
    title = f"{names}{part}, {TITLES[backbone]}, mean of {len(cells)} cells"
    return method_block(
        request, {None: cells}, methods, gains, title=title, paper_table=paper_table
    )


def horizon_table(
    datasets: Sequence[str], backbone: str, number: int, request: Request
) -> list[Block]:
    methods, gains = (L2, ADAPRL), [(ADAPRL, L2)]
    # iTransformer is cheap enough on ETTm to have the paper's seeds in its table.
    seeds = 3 if request.profile == "cpu" and number == 6 else None
    blocks = [
        method_block(
            request,
            {horizon: [cell(name, backbone, horizon, seeds)] for horizon in horizons(request)},
            methods,
            gains,
            title=f"{DATASETS[name].title}, {TITLES[backbone]}",
            level_name="Horizon",
            paper_table=number,
        )
        for name in datasets
    ]
    return [*blocks, mean_block(request, datasets, backbone, methods, gains, number, seeds)]


def sparsity_blocks(request: Request) -> list[Block]:
    return [_sparsity_block(name, request) for name in ETT]


def _sparsity_block(dataset: str, request: Request) -> Block:
    levels = SPARSITIES
    if request.profile == "smoke":
        levels = (0.0, 0.5)
    elif request.profile == "cpu" and dataset not in HOURLY_ETT:
        levels = (0.0, 0.5, 0.9)
    where = {"backbone": "itransformer", "horizon": horizons(request)[-1]}
    # A run on ETTh1 costs four times one on ETTh2, which therefore shows the seeds' spread.
    seeds = 1 if request.profile == "cpu" and dataset != "etth2" else None
    rows = []
    for level in levels:
        if request.profile == "paper":  # the paper tunes α anew at each level
            each = Cell(dataset, ADAPRL, {**where, "sparsity": level})
        else:
            each = Cell(dataset, ADAPRL, where, change={"sparsity": level}, seeds=seeds)
        rows.append(Row((each,), level))
    title = f"{DATASETS[dataset].title}, iTransformer, horizon {where['horizon']}"
    return Block(title, rows, level_name="Sparsity", paper_table=14)


def sparsity_timings(request: Request) -> list[RunSpec]:
    """One ETT batch at horizon 96, where the paper's pair-by-pair form fits in memory."""
    small = request.profile == "smoke"
    levels = (0.0, 0.5) if small else (0.0, 0.5, 0.9)
    size = {"rows": 256 if small else 32 * 96, "targets": 7}
    version = DATASETS["timings"].version
    return [
        RunSpec("timings", version, "timing", form, settings={**size, "sparsity": level})
        for form in ("kernel", "pair-by-pair")
        for level in levels
    ]


def example_blocks(request: Request) -> list[Block]:
    horizon = horizons(request)[-1] if request.profile == "smoke" else 336
    return [
        method_block(
            request,
            {None: [cell(name, backbone, horizon)]},
            (L2, ADAPRL),
            [],
            title=f"{DATASETS[name].title}, {title}, horizon {horizon}",
        )
        for name in PLOTTED
        for backbone, title in TITLES.items()
    ]


def band_blocks(request: Request) -> list[Block]:
    horizon = horizons(request)[-1]
    row = Row((Cell("ettm2", ADAPRL, {"backbone": "minusformer", "horizon": horizon}),))
    return [Block(f"ETTm2, Minusformer, horizon {horizon}", [row])]
