"""Electricity (ECL): the hourly consumption of 321 clients."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from data_prep import DataError
from data_prep.generators import write_electricity
from data_prep.source import Download, Source, find, github_url
from data_prep.tables import numbers, read_series, read_table

_URL = github_url(
    "laiguokun/multivariate-time-series-data",
    "7f402f185cc2435b5e66aed13a3b560ed142e023",
    "electricity/electricity.txt.gz",
)
_LAYOUTS = ("electricity.csv", "electricity.txt.gz", "electricity.txt")
_WANTED = "electricity.txt.gz or electricity.csv"
# Not the recording date, but the one in the CSV that the forecasting literature uses.
FIRST_HOUR = "2016-07-01 02:00"
FRAGMENT = Path("electricity_partial/electricity_203x1000.csv")
_SIX_CLIENTS = [str(client) for client in range(6)]
_SIX_ALONE = FRAGMENT.with_name("electricity_6x26304.csv")


def load(data_dir: Path) -> pd.DataFrame:
    """Load the columns "0", "1", ... and lastly "OT", indexed by date, from either layout."""
    path = SOURCE.require_files(data_dir, _WANTED)[0]
    if path.suffix == ".csv":
        return read_series(SOURCE, path, ["OT"])
    series = numbers(SOURCE, path, read_table(SOURCE, path, header=None))
    series.columns = pd.Index([*map(str, range(series.shape[1] - 1)), "OT"])
    hours = pd.date_range(FIRST_HOUR, periods=len(series), freq="h", unit="ns")
    return series.set_axis(pd.DatetimeIndex(hours.to_numpy(), name="date"))


def load_six(data_dir: Path) -> pd.DataFrame:
    """Load the first six clients, from the whole set or from a file of them alone."""
    path = SIX.require_files(data_dir, _WANTED)[0]
    is_alone = path.name == _SIX_ALONE.name
    series = read_series(SIX, path, _SIX_CLIENTS) if is_alone else load(data_dir)
    if not set(_SIX_CLIENTS) <= set(series):
        raise SIX.damaged(path, "it lacks some of the columns 0 to 5")
    return series[_SIX_CLIENTS]


def load_fragment(data_dir: Path) -> pd.DataFrame:
    """Load 203 clients for 1,000 hours, for smoke runs: no result on them is an ECL result."""
    path = data_dir / FRAGMENT
    if not path.is_file():
        raise DataError(f"There is no {path}. For the whole set: {SOURCE.instructions(data_dir)}")
    return read_series(SOURCE, path, ["OT"])


def _locate(folder: Path) -> list[Path]:
    return [path for name in _LAYOUTS for path in find(folder, name)][:1]


def _count(data_dir: Path) -> dict[str, int]:
    hours, clients = load(data_dir).shape
    return {"hours": hours, "clients": clients}


SOURCE = Source(
    name="ecl",
    title="Electricity (ECL)",
    licence="CC BY 4.0 (the UCI original); the hourly version states none",
    credit="Trindade, UCI ElectricityLoadDiagrams20112014, 2015; hourly version by Lai et al.",
    folder="electricity",
    generate=lambda folder: write_electricity(folder, folder.parent / FRAGMENT, FIRST_HOUR),
    manual=f"Save {_URL} in {{folder}}, or put Time-Series-Library's electricity.csv there.",
    count=_count,
    locate=_locate,
    official_counts={"hours": 26_304, "clients": 321},
    downloads=(Download(_URL, "electricity.txt.gz", "07d51dc39c404599ead932937985957b", "md5"),),
    download_mb=18,  # estimated by compressing the fragment
)
SIX = replace(
    SOURCE,
    name="ecl-6",
    title="Electricity's first six clients",
    count=lambda data_dir: {"hours": len(load_six(data_dir))},
    locate=lambda folder: (
        _locate(folder) or find(folder.parent / _SIX_ALONE.parent, _SIX_ALONE.name)
    ),
    official_counts={"hours": 26_304},
)
