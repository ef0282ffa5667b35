"""Generated ETT and Electricity files: two cycles per channel, and noise."""

from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.generators.files import write_csv

_ROWS = 1_500
_CLIENTS = 12


def write_ett(path: Path, channels: list[str], step: str, seed: int) -> None:
    table = pd.DataFrame(_cycles(seed, len(channels)).round(3), columns=channels)
    table.insert(0, "date", pd.date_range("2016-07-01", periods=_ROWS, freq=step))
    write_csv(table, path)


def write_electricity(folder: Path, fragment: Path, first_hour: str) -> None:
    """The official headerless layout, and the same numbers as the dated fragment."""
    names = [*map(str, range(_CLIENTS - 1)), "OT"]
    table = pd.DataFrame(np.rint(400 + 50 * _cycles(4, _CLIENTS)), columns=names)
    write_csv(table, folder / "electricity.txt.gz", header=False)
    table.insert(0, "date", pd.date_range(first_hour, periods=_ROWS, freq="h"))
    write_csv(table, fragment)


def _cycles(seed: int, channels: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    angle = 2 * np.pi * np.arange(_ROWS)[:, None]
    short = 2 * np.sin(angle / 24 + rng.uniform(0, 6, channels))
    long = np.sin(angle / 168 + rng.uniform(0, 6, channels))
    return short + long + rng.normal(0, 0.3, (_ROWS, channels))


def write_exchange_rate(path: Path) -> None:
    write_csv(pd.DataFrame(1 + _cycles(5, 8).round(3) / 10), path, header=False)


def write_illness(path: Path, channels: list[str]) -> None:
    table = pd.DataFrame(_cycles(6, len(channels)).round(3), columns=channels)
    table.insert(0, "DATE", pd.date_range("2002-01-06", periods=_ROWS, freq="W"))
    write_csv(table, path)


def write_m4(training: Path, test: Path, horizon: int) -> None:
    """A series in each row, and the shorter ones padded."""
    series = pd.DataFrame(10 + _cycles(7, _CLIENTS)[:700].T.round(3))
    series.index = pd.Index([f"H{number + 1}" for number in range(_CLIENTS)], name="V1")
    past = series.iloc[:, :-horizon].copy()
    past.iloc[0] = past.iloc[0].shift(-100)
    write_csv(past, training, index=True)
    write_csv(series.iloc[:, -horizon:], test, index=True)
