"""The four Electricity Transformer Temperature series."""

from pathlib import Path

import pandas as pd

from data_prep import DataError
from data_prep.generators import write_ett
from data_prep.source import Download, Source, github_url
from data_prep.tables import read_series

CHANNELS = ["HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL", "OT"]
_COMMIT = "1d16c8f4f943005d613b5bc962e9eeb06058cf07"


def load(data_dir: Path, name: str) -> pd.DataFrame:
    """Load the seven `CHANNELS` of "etth1", "etth2", "ettm1" or "ettm2", indexed by date."""
    source = SOURCES.get(name.lower())
    if source is None:
        raise DataError(f"There is no ETT set {name!r}. Choose from {', '.join(SOURCES)}.")
    return read_series(source, source.path(data_dir, source.required[0]), CHANNELS)[CHANNELS]


def _source(title: str, per_hour: int, seed: int, megabytes: float, sha256: str) -> Source:
    file = f"{title}.csv"
    url = github_url("zhouhaoyi/ETDataset", _COMMIT, f"ETT-small/{file}")
    return Source(
        name=title.lower(),
        title=title,
        licence="CC BY-ND 4.0",
        credit="Zhou et al., Informer, AAAI 2021",
        folder="ett",
        generate=lambda folder: write_ett(folder / file, CHANNELS, f"{60 // per_hour}min", seed),
        count=lambda data_dir: {"rows": len(load(data_dir, title))},
        official_counts={"rows": 17_420 * per_hour},
        downloads=(Download(url, file, sha256),),
        download_mb=megabytes,
    )


H1 = _source("ETTh1", 1, 0, 2.6, "f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066")
H2 = _source("ETTh2", 1, 1, 2.4, "a3dc2c597b9218c7ce1cd55eb77b283fd459a1d09d753063f944967dd6b9218b")
M1 = _source(
    "ETTm1", 4, 2, 10.4, "6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e"
)
M2 = _source("ETTm2", 4, 3, 9.7, "db973ca252c6410a30d0469b13d696cf919648d0f3fd588c60f03fdbdbadd1fd")
SOURCES = {source.name: source for source in (H1, H2, M1, M2)}
