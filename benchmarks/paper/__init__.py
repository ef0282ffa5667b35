"""The numbers in the paper's tables, as printed and as corrected."""

import csv
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from statistics import fmean
from typing import NamedTuple

from benchmarks.core.dataset import Dataset
from benchmarks.harness.planning import Cell

# The paper's own names and levels, as in tables.csv.
ETT = ("etth1", "etth2", "ettm1", "ettm2")
HORIZONS = (96, 192, 336, 720)
# Table 2: samples, fields and features.
STATISTICS = {
    "ml-1m": (1_000_209, 7, 10_082),
    "kuairec": (7_051_542, 85, 5_084),
    "ett": (174_204, 7, 5_040),
    "ecl": (26_305, 321, 231_120),
    "agedb": (16_488, None, 65_536),
    "clap2016": (7_591, None, 65_536),
    "jigsaw": (47_792, None, 128),
    "janestreet": (47_127_338, 79, 5_056),
    "industrial": (49_164_901, 445, 1_241_513),
}
ONLINE_TEST = "+2.57% revenue per user over 14 days, p < 0.05"


class PaperValue(NamedTuple):
    value: float  # corrected, where the printed one is wrong
    printed: str | None  # None for a mean of cells that the paper does not print
    is_corrected: bool = False


@cache
def _cells() -> dict[tuple[int, str, str, str, str], str]:
    text = (files("benchmarks.paper") / "tables.csv").read_text(encoding="utf-8")
    return {
        (int(table), dataset, level, method, metric): value
        for table, dataset, level, method, metric, value in list(csv.reader(text.splitlines()))[1:]
    }


def name(dataset: Dataset) -> str:
    """Return the paper's name for a data set; a stand-in or a plugin's data has none."""
    return "" if dataset.stands_in_for or dataset.plugin else dataset.paper_name or dataset.name


def statistics(key: str) -> list[str]:
    """Return a data set's row of Table 2."""
    counts = STATISTICS.get("ett" if key in ETT else key, (None,) * 3)
    texts = ["" if count is None else f"{count:,}" for count in counts]
    return [f"{texts[0]} in all four", *texts[1:]] if key in ETT else texts


def printed(table: int, dataset: str, method: str, metric: str, level: str = "") -> str:
    return _cells()[table, dataset, level, method, metric]


def number(table: int, dataset: str, method: str, metric: str, level: str = "") -> float:
    """Return a printed cell as a number; a percentage becomes a fraction."""
    text = printed(table, dataset, method, metric, level)
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def implied_table9_baseline() -> float:
    """Return the MAE at horizon 720 that would give the printed improvement."""
    gain = number(9, "ecl", "gain over l2", "mae", "720")
    return round(number(9, "ecl", "l2+adaprl", "mae", "720") / (1 - gain), 3)


def lookup(table: int | None, cells: Sequence[Cell], metric: str) -> PaperValue | None:
    """Return the paper's counterpart of the mean of these cells, if it has one."""
    if table is None:
        return None
    if len(cells) == 1:
        return _single(table, cells[0], metric)
    dataset = "ett" if name(cells[0].dataset) in ETT else name(cells[0].dataset)
    whole = len(cells) == len(HORIZONS) * (len(ETT) if dataset == "ett" else 1)
    text = _cells().get((table, dataset, "" if table == 1 else "mean", cells[0].method, metric))
    parts = [_single(7 if table == 1 else table, cell, metric) for cell in cells]
    if None in parts:
        return PaperValue(float(text), text) if whole and text else None
    mean = fmean(part.value for part in parts if part)
    if not (whole and text):
        return PaperValue(mean, None)
    # Three-digit cells can move their mean by this much.
    return PaperValue(mean, text, is_corrected=abs(mean - float(text)) > 0.001)


def _single(table: int, cell: Cell, metric: str) -> PaperValue | None:
    where = {**cell.variant, **cell.change}
    level = f"{where['sparsity']:g}" if table == 14 else str(where.get("horizon", ""))
    key = (table, name(cell.dataset), level, cell.method, metric)
    if key not in _cells():
        return None
    if key == (9, "ecl", "720", "l2", "mae"):
        return PaperValue(implied_table9_baseline(), _cells()[key], is_corrected=True)
    if key[:2] == (1, "janestreet"):
        return PaperValue(number(12, "janestreet", cell.method, metric), _cells()[key], True)
    return PaperValue(float(_cells()[key]), _cells()[key])
