"""The tables that compare methods on a data set: 1, 4, 5, 10 to 13 and 15, and the demo."""

from collections.abc import Sequence
from dataclasses import replace

from benchmarks.harness.planning import Cell
from benchmarks.harness.request import Request
from benchmarks.studies import forecasting
from benchmarks.studies.study import ADAPRL, L2, PRL, RIVALS, Block, method_block
from benchmarks.timeseries.runner import ETT

# Each of the paper's data sets is followed by its stand-in.
MOVIELENS = ("ml-1m",)
KUAIREC = ("kuairec", "kuairec-sample")
AGE = ("agedb", "clap2016", "utkface")
TEXT = ("jigsaw", "davidson")
FINANCE = ("janestreet", "stocknet")
INDUSTRIAL = ("complete-journey",)
DEMO_SETTING = {"alpha": 0.05, "kind": "mae"}

Gains = Sequence[tuple[str, str]]


def _blocks(
    datasets: Sequence[str], methods: Sequence[str], gains: Gains, number: int, request: Request
) -> list[Block]:
    return [
        method_block(request, {None: [Cell(name, L2)]}, methods, gains, paper_table=number)
        for name in datasets
    ]


def overall(request: Request) -> list[Block]:
    methods = (L2, *RIVALS, PRL, ADAPRL)
    gains = [(ADAPRL, other) for other in (L2, PRL, *RIVALS)]
    ett = [forecasting.mean_block(request, ETT, "minusformer", methods, gains, 1)]
    if request.profile == "cpu":  # ETTm has one seed, so the verdicts come from ETTh
        hourly = forecasting.HOURLY_ETT
        judged = forecasting.mean_block(request, hourly, "minusformer", methods, gains, 1)
        ett = [replace(ett[0], gains=[]), judged]
    return [
        *_blocks((*MOVIELENS, *KUAIREC), methods, gains, 1, request),
        *ett,
        *_blocks((*AGE, *TEXT, *FINANCE, *INDUSTRIAL), methods, gains, 1, request),
    ]


def on_bases(
    datasets: Sequence[str], bases: Sequence[str], number: int, request: Request
) -> list[Block]:
    """Each pointwise loss alone, with PRL and with AdaPRL."""
    methods = [base + added for base in bases for added in ("", "+prl", "+adaprl")]
    gains = [(f"{base}+adaprl", base + added) for base in bases for added in ("", "+prl")]
    return _blocks(datasets, methods, gains, number, request)


def with_rivals(request: Request) -> list[Block]:
    methods = [rival + added for rival in RIVALS for added in ("", "+adaprl")]
    gains = [(f"{rival}+adaprl", rival) for rival in RIVALS]
    return _blocks((*KUAIREC, "agedb", "utkface", *TEXT), methods, gains, 15, request)


def demo(request: Request) -> list[Block]:
    levels: dict[float | None, list[Cell]] = {None: [Cell(INDUSTRIAL[0], L2, fixed=DEMO_SETTING)]}
    return [method_block(request, levels, (L2, PRL, ADAPRL), [(PRL, L2), (ADAPRL, L2)])]
