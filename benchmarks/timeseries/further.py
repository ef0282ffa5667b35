"""The series and panels that only the leaderboard uses."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.core.profiles import ProfileOverrides
from benchmarks.timeseries import contest
from benchmarks.timeseries.datasets import own_series
from benchmarks.timeseries.panel import Panel
from benchmarks.timeseries.runner import Series
from data_prep import real_series
from data_prep.source import Source

Loader = Callable[[Path], Any]


def _series(source: Source, load: Loader, lookback: int, horizon: int, season: int) -> Series:
    (rows,) = source.official_counts.values()
    return replace(
        own_series(source.name, lambda files: load(files.data_dir), lookback, horizon),
        title=source.title,
        source=source,
        season=season,
        training_size=(rows * 3 // 5, 8),
        appears_in=("leaderboard",),
    )


def _panel(
    source: Source, load: Loader, lookback: int, horizon: int, season: int, seconds: float
) -> Panel:
    return Panel(
        name=source.name,
        title=source.title,
        source=source,
        load=lambda files: load(files.data_dir),
        season=season,
        full=contest.protocol(lookback, horizon, 512, seconds),
        cuts={"smoke": ProfileOverrides({"rows": 400, "width": 16, "epochs": 1})},
        appears_in=("leaderboard",),
    )


_M3, _TOURISM = real_series.M3_MONTHLY, real_series.TOURISM_MONTHLY
DATASETS = (
    _series(real_series.EXCHANGE_RATE, real_series.load_exchange_rate, 96, 96, season=1),
    _series(real_series.ILLNESS, real_series.load_illness, 52, 24, season=52),
    _panel(real_series.M4_HOURLY, real_series.load_m4_hourly, 168, 48, season=24, seconds=25),
    _panel(_M3, partial(real_series.load_monthly, _M3), 24, 18, season=12, seconds=3),
    _panel(_TOURISM, partial(real_series.load_monthly, _TOURISM), 36, 24, season=12, seconds=5),
)
