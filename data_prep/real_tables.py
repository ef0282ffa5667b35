"""The leaderboard's regression tables, which `real_tables.csv` lists.

The columns in `left_out` name a row, repeat another column, or give the target away.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep import generators
from data_prep.indexes import Entry, read_file, separator
from data_prep.source import Source
from data_prep.tables import numbers


@dataclass(frozen=True, kw_only=True)
class RealTable(Entry):
    file: str  # the name of a download in the data directory
    rows: int
    target: str
    group: str  # the column that names the unit, where a unit has several rows
    left_out: list[str]
    categories: list[str]
    header: list[str]  # the column names, where the file has none

    @property
    def file_names(self) -> list[str]:
        return [self.file] if self.file else super().file_names

    @cached_property
    def source(self) -> Source:
        return self.make_source(
            title=self.name,
            licence=f"{self.licence} for its host; the donors' terms are not confirmed",
            folder="tables",
            count=lambda data_dir: {"rows": len(load(data_dir, self.name)[1])},
            official_counts={"rows": self.rows},
            generate=self._generate,
        )

    def _generate(self, folder: Path) -> None:
        (name,) = self.file_names
        table = generators.regression_table(self.target, self.categories, self.group, self.header)
        generators.write_csv(table, folder / name, sep=separator(name), header=not self.header)


TABLES = RealTable.read_index("real_tables.csv")


def load(data_dir: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the features, with categories as text, and the target."""
    entry = TABLES[name]
    table = _read(entry, data_dir)
    for column in entry.categories:
        table[column] = table[column].astype(object).map(str, na_action="ignore")
    unused = ["rownames", entry.target, entry.group, *entry.left_out]
    return table.drop(columns=unused, errors="ignore"), table[entry.target]


def load_groups(data_dir: Path, name: str) -> np.ndarray | None:
    """Number each row's unit, such as its route or firm, if units repeat. Split by this."""
    entry = TABLES[name]
    return pd.factorize(_read(entry, data_dir)[entry.group])[0] if entry.group else None


def _read(entry: RealTable, data_dir: Path) -> pd.DataFrame:
    """Read the rows that have a target."""
    (path,) = entry.present_files(entry.source, data_dir)
    columns = filter(None, [entry.target, entry.group, *entry.categories])
    table = read_file(entry.source, path, columns, names=entry.header or None)
    table = table.reset_index(drop=True).dropna(subset=entry.target)
    if table.empty:
        raise entry.source.damaged(path, f"its column {entry.target} is empty")
    table[[entry.target]] = numbers(entry.source, path, table[[entry.target]])
    return table
