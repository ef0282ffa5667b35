"""Hillstrom's e-mail experiment: a real A/B test with three arms."""

from pathlib import Path

import pandas as pd

from data_prep.generators import write_hillstrom
from data_prep.source import Download, Source, find
from data_prep.tables import numbers, read_table

_FILE = "hillstrom.csv"
_ORIGINAL = "Kevin_Hillstrom_MineThatData_E-MailAnalytics_DataMiningChallenge_2008.03.20.csv"
_URL = f"http://www.minethatdata.com/{_ORIGINAL}"
_SHA256 = "0e5893329d8b93cefecc571777672028290ab69865718020c78c7284f291aece"
_LABELS = ["segment", "history_segment", "zip_code", "channel"]
_COUNTS = ["recency", "mens", "womens", "newbie", "visit", "conversion"]
_AMOUNTS = ["history", "spend"]


def load(data_dir: Path) -> pd.DataFrame:
    """Load a row per customer, sorted. `segment` is the arm. Equal rows are different people."""
    path, columns = SOURCE.require_files(data_dir, _FILE)[0], _LABELS + _COUNTS + _AMOUNTS
    table = read_table(SOURCE, path, columns)[columns]
    table[_COUNTS] = numbers(SOURCE, path, table[_COUNTS], "int32")
    table[_AMOUNTS] = numbers(SOURCE, path, table[_AMOUNTS])
    if table[_LABELS].isna().any(axis=None):
        raise SOURCE.damaged(path, f"one of {', '.join(_LABELS)} has an empty cell")
    return table.sort_values(columns, ignore_index=True)


SOURCE = Source(
    name="hillstrom",
    title="Hillstrom e-mail experiment",
    licence="released for a public challenge, with no formal licence",
    credit="Kevin Hillstrom, MineThatData E-Mail Analytics and Data Mining Challenge, 2008",
    folder="hillstrom",
    generate=write_hillstrom,
    count=lambda data_dir: {"customers": len(load(data_dir))},
    locate=lambda folder: (find(folder, _FILE) or find(folder, _ORIGINAL))[:1],
    official_counts={"customers": 64_000},
    checksums={_FILE: _SHA256, _ORIGINAL: _SHA256},
    downloads=(Download(_URL, _FILE, _SHA256),),
    download_mb=4.0,
)
