"""Generated ETT and Electricity files: two cycles per channel, and noise."""

from pathlib import Path

import numpy as np
import pandas as pd

from data_prep import electricity, ett
from data_prep.generated.files import write_csv

_ROWS = 1_500
_CLIENTS = 12


def write_ett(folder: Path) -> None:
    for seed, source in enumerate(ett.SOURCES.values()):
        step = "h" if source.name.startswith("etth") else "15min"
        table = pd.DataFrame(_cycles(seed, len(ett.CHANNELS)).round(3), columns=ett.CHANNELS)
        table.insert(0, "date", pd.date_range("2016-07-01", periods=_ROWS, freq=step))
        write_csv(table, folder / source.required[0])


def write_electricity(data_dir: Path) -> None:
    """The official headerless layout, and the same numbers as the dated fragment."""
    names = [*map(str, range(_CLIENTS - 1)), "OT"]
    table = pd.DataFrame(np.rint(400 + 50 * _cycles(4, _CLIENTS)), columns=names)
    write_csv(table, data_dir / "electricity" / "electricity.txt.gz", header=False)
    table.insert(0, "date", pd.date_range(electricity.FIRST_HOUR, periods=_ROWS, freq="h"))
    write_csv(table, data_dir / electricity.FRAGMENT)


def _cycles(seed: int, channels: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    angle = 2 * np.pi * np.arange(_ROWS)[:, None]
    short = 2 * np.sin(angle / 24 + rng.uniform(0, 6, channels))
    long = np.sin(angle / 168 + rng.uniform(0, 6, channels))
    return short + long + rng.normal(0, 0.3, (_ROWS, channels))
