"""The leaderboard's thirty regression tables, which `real_tables.csv` lists.

The columns that it leaves out name a row, repeat another column, or give the target away.
"""

import csv
from dataclasses import replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from data_prep import installed
from data_prep.generators import write_real_table
from data_prep.source import OPEN_DOWNLOAD, Download, Source, file_hash
from data_prep.tables import numbers, read_table


class Entry(NamedTuple):
    name: str
    origin: str  # package:path, or repository@revision:path
    file: str  # its name in the data directory, unless it comes in a package
    sha256: str
    rows: str
    target: str
    left_out: str
    categories: str
    header: str  # where the file has none
    licence: str
    credit: str

    @property
    def separator(self) -> str:
        return "," if ".csv" in self.file or not self.file else "\t"


def load(data_dir: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    """The features, with categories as text, and the target; rows without one are dropped."""
    entry, source = ENTRIES[name], SOURCES[name]
    if not (paths := source.files(data_dir)):
        raise source.missing(data_dir, entry.file or "package")
    path, categories = paths[0], entry.categories.split()
    if ".pkl" in path.name:
        # Opening a pickle runs code, so only the known bytes are opened.
        if file_hash(path) != entry.sha256:
            raise source.damaged(path, "it is not the file of the pinned release")
        table = pd.read_pickle(path, compression="xz")
    else:
        layout: dict[str, Any] = {"sep": entry.separator, "names": entry.header.split() or None}
        table = read_table(
            source, path, [entry.target, *categories], skipinitialspace=True, **layout
        )
    table = table.drop(columns=["rownames", *entry.left_out.split()], errors="ignore")
    table = table.reset_index(drop=True).dropna(subset=entry.target)
    if table.empty:
        raise source.damaged(path, f"its column {entry.target} is empty")
    target = numbers(source, path, table[[entry.target]])[entry.target]
    for column in categories:
        table[column] = table[column].astype(object).map(str, na_action="ignore")
    return table.drop(columns=entry.target), target


def _source(entry: Entry) -> Source:
    place, path = entry.origin.split(":")
    source = Source(
        name=entry.name,
        title=entry.name,
        licence=f"{entry.licence} for its host; the donors' terms are not confirmed",
        credit=entry.credit,
        access=installed.ACCESS,
        folder="tables",
        generate=None,
        manual=installed.MANUAL,
        count=lambda data_dir: {"rows": len(load(data_dir, entry.name)[1])},
        locate=lambda _: installed.package_file(place, path),
        official_counts={"rows": int(entry.rows)},
        checksums={entry.file or Path(path).name: entry.sha256},
    )
    if not entry.file:
        return source
    # Unlike a raw address, this one follows Git LFS.
    url = f"https://github.com/{place.replace('@', '/raw/')}/{path}"
    layout = (
        entry.file,
        entry.separator,
        entry.target,
        entry.categories.split(),
        entry.header.split(),
    )
    return replace(
        source,
        access=OPEN_DOWNLOAD,
        generate=partial(write_real_table, *layout),
        manual=f"Save {url} in {{folder}} as {entry.file}.",
        required=(entry.file,),
        locate=None,
        downloads=(Download(url, entry.file, entry.sha256),),
    )


_LISTED = (files("data_prep") / "real_tables.csv").read_text(encoding="utf-8").splitlines()
ENTRIES = {row["name"]: Entry(**row) for row in csv.DictReader(_LISTED)}
SOURCES = {name: _source(entry) for name, entry in ENTRIES.items()}
