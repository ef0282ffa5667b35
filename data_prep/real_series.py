"""The leaderboard's sets of time series, and Weather, which `real_series.csv` lists.

A set's `layout` names the function that reads its files into a frame with a column per series.
Its `rule`, if any, then chooses or transforms the series.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep import generators
from data_prep.indexes import Entry, read_file, separator
from data_prep.source import Source
from data_prep.tables import numbers, read_table


@dataclass(frozen=True, kw_only=True)
class SeriesSet(Entry):
    title: str
    layout: str
    time: list[str]  # one column of times, or the year, month and day; none keeps the rows' order
    time_format: str  # if not ISO 8601
    time_zone: str  # the one to convert to, if not UTC
    start: str  # earlier rows are dropped
    id: str  # the column that names a row's series, in a long table
    columns: list[str]  # those with the values; none means all but the time
    step: str  # a pandas frequency; the series are put on this grid, and gaps are filled forward
    rule: str
    series: int
    length: int  # of the longest series
    values: int
    season: int
    lookback: int
    horizon: int

    @property
    def is_competition(self) -> bool:
        """Whether the series differ in length, and each ends in an official test horizon."""
        return self.layout in ("m4", "fcompdata")

    @cached_property
    def source(self) -> Source:
        return self.make_source(
            title=self.title,
            licence=self.licence,
            folder="series" if self.since == 1 else "more_series",
            count=self._count,
            official_counts={"series": self.series, "values": self.values},
            generate=self._generate,
        )

    def _count(self, data_dir: Path) -> dict[str, int]:
        series = load(data_dir, self.name)
        return {"series": len(series), "values": sum(map(len, series))}

    def _generate(self, folder: Path) -> None:
        paths = [folder / name for name in self.file_names]
        steps = min(self.length, generators.STEPS)
        if write := generators.SERIES_LAYOUTS.get(self.layout):
            write(paths, steps)
            return
        step = self.step or ("MS" if self.season == 12 else "D")
        times = pd.date_range(self.start or "2000", periods=steps, freq=step)
        for seed, path in enumerate(paths):
            table = generators.series_table(times, self.time, self.id, self.columns, seed)
            if self.layout == "events":
                table = generators.as_events(table, self.columns[0])
            options = {"sep": separator(path.name), "date_format": self.time_format or None}
            generators.write_csv(table, path, **options)


SETS = SeriesSet.read_index("real_series.csv")


def load(data_dir: Path, name: str) -> list[np.ndarray]:
    """Return a float64 array for each series, without missing values."""
    frame = load_frame(data_dir, name)
    return [values[~np.isnan(values)] for values in frame.to_numpy().T]


def load_frame(data_dir: Path, name: str) -> pd.DataFrame:
    """Return a column for each series, indexed by time or, without dates, by row number.

    The only missing values are those that pad the ends of a competition's shorter series.
    """
    entry = SETS[name]
    paths = entry.present_files(entry.source, data_dir)
    parts = []
    for path in paths:
        try:
            parts.append(_LAYOUTS[entry.layout](entry, path))
        except (ValueError, LookupError, TypeError) as error:
            cause = f"it is cut short or in another format ({error})"
            raise entry.source.damaged(path, cause) from error
    frame = _join(entry, parts, paths)
    if entry.start:
        frame = frame[frame.index >= entry.start]
    if entry.rule:
        frame = _RULES[entry.rule](frame)
    if entry.step:
        frame = frame[~frame.index.duplicated()].asfreq(entry.step).ffill()
    if frame.empty or (frame.isna().any(axis=None) and not entry.is_competition):
        raise entry.source.damaged(paths[0], "values are missing")
    return frame


def _join(entry: SeriesSet, parts: list[pd.DataFrame], paths: list[Path]) -> pd.DataFrame:
    """Join the frames of a set's files: M4's end to end, and the others side by side."""
    if entry.layout == "m4":
        training, test = parts
        if set(training) != set(test):
            raise entry.source.damaged(paths[1], f"its series are not those of {paths[0].name}")
        both = pd.concat(parts)
        return _padded({name: both[name].dropna().tolist() for name in sorted(both)})
    if len(parts) == 1:
        return parts[0]
    named = [part.add_prefix(f"{path.stem} ") for part, path in zip(parts, paths, strict=True)]
    return pd.concat(named, axis="columns", join="inner")


def _read_table(entry: SeriesSet, path: Path) -> pd.DataFrame:
    """Read a table with a row per time, or a long one with a row per time and `id`."""
    ids = [entry.id] if entry.id else []
    table = read_file(entry.source, path, [*entry.time, *ids, *entry.columns])
    columns = entry.columns or table.columns.drop(entry.time)
    frame = numbers(entry.source, path, table[columns], allow_missing=True)
    if not entry.time:
        return frame
    times = _times(entry, table)
    if entry.id:
        frame = frame.set_index([times, table[entry.id]])[times.notna()].unstack()
        return frame.set_axis([f"{id} {column}" for column, id in frame.columns], axis="columns")
    return frame.set_axis(times).sort_index(kind="stable")


def _read_events(entry: SeriesSet, path: Path) -> pd.DataFrame:
    """Count the distinct values of a column for each `id` and step of time."""
    table = read_file(entry.source, path, [*entry.time, entry.id, *entry.columns])
    steps = _times(entry, table).floor(entry.step)
    counts = table.groupby([steps, entry.id])[entry.columns[0]].nunique().unstack(fill_value=0)
    return counts.asfreq(entry.step, fill_value=0).rename(columns=str).astype("float64")


def _times(entry: SeriesSet, table: pd.DataFrame) -> pd.DatetimeIndex:
    if len(entry.time) > 1:
        # The births include impossible dates, such as 29 February 1969, which become NaT.
        fields = {"day": 1} | dict(table[entry.time].items())
        return pd.DatetimeIndex(pd.to_datetime(pd.DataFrame(fields), errors="coerce"), name="date")
    times = pd.to_datetime(table[entry.time[0]], format=entry.time_format or "ISO8601", utc=True)
    local = pd.DatetimeIndex(times, name="date").tz_convert(entry.time_zone or "UTC")
    return local.tz_localize(None)


def _read_headerless(entry: SeriesSet, path: Path) -> pd.DataFrame:
    """Read a table of numbers alone, and give its rows dates from `start`."""
    frame = numbers(entry.source, path, read_table(entry.source, path, header=None))
    dates = pd.date_range(entry.start, periods=len(frame), freq=entry.step)
    return frame.set_axis(dates).rename(columns=str)


def _read_m4(entry: SeriesSet, path: Path) -> pd.DataFrame:
    """Read a row per series, with its name in the column V1."""
    table = read_table(entry.source, path, ["V1"])
    values = numbers(entry.source, path, table.drop(columns="V1"), allow_missing=True)
    return pd.DataFrame(values.to_numpy().T, columns=table["V1"])


def _read_fcompdata(entry: SeriesSet, path: Path) -> pd.DataFrame:
    """Read a competition's monthly series: the training part `x`, then the test part `xx`."""
    listed = sorted(json.loads(path.read_bytes()).items())
    return _padded({name: x["x"] + x["xx"] for name, x in listed if x["period"] == ["MONTHLY"]})


def _read_pbs(entry: SeriesSet, path: Path) -> pd.DataFrame:
    """Sum the prescriptions of each group of drugs over the four payment schemes.

    In this spreadsheet the months start in the fourth column, an empty cell is 0, and a block of
    costs follows the line "Total Scripts".
    """
    table = read_table(entry.source, path, header=None, skiprows=6)
    scripts = table.iloc[: table[2].tolist().index("Total Scripts")].dropna(subset=1)
    cells = scripts.iloc[:, 3 : 3 + entry.length].replace(",", "", regex=True)
    counts = numbers(entry.source, path, cells, allow_missing=True)
    return counts.groupby(scripts[1]).sum().T.reset_index(drop=True)


def _read_tsf(entry: SeriesSet, path: Path) -> pd.DataFrame:
    """Read the Monash archive's format, in which each line after @data is name:start:values."""
    lines = path.read_text(encoding="latin-1").splitlines()
    rows = [line.split(":") for line in lines[lines.index("@data") + 1 :]]
    return _padded({name: list(map(float, values.split(","))) for name, _, values in rows})


def _read_graph(entry: SeriesSet, path: Path) -> pd.DataFrame:
    """Read a JSON graph of bus stops, in which each node has its series in `y`."""
    nodes = json.loads(path.read_bytes())["nodes"]
    return _padded({str(node["bus_stop"]): node["y"] for node in nodes})


def _padded(series: dict[str, list[float]]) -> pd.DataFrame:
    """Make a column of each series, with NaN after the end of the shorter ones."""
    rows = list(zip_longest(*series.values(), fillvalue=np.nan))
    return pd.DataFrame(np.array(rows, dtype="float64"), columns=list(series))


def _complete_industries(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep the complete series of the survey CEU, and only the first of any two that are equal."""
    complete = frame.filter(regex="^CEU").dropna(axis="columns")
    return complete.T.drop_duplicates().T


_LAYOUTS: dict[str, Callable[[SeriesSet, Path], pd.DataFrame]] = {
    "table": _read_table,
    "events": _read_events,
    "headerless": _read_headerless,
    "m4": _read_m4,
    "fcompdata": _read_fcompdata,
    "pbs": _read_pbs,
    "tsf": _read_tsf,
    "graph": _read_graph,
}
_RULES: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "log": lambda frame: frame.apply(np.log),
    "complete_industries": _complete_industries,
    "nearly_complete": lambda frame: frame.loc[
        :, frame.iloc[0].notna() & (frame.isna().sum() <= 2)
    ],
    "never_zero": lambda frame: frame.loc[:, (frame != 0).all()],
    "ten_largest": lambda frame: frame[frame.sum().nlargest(10).index],
    # Two or more boardings an hour in the first two weeks, which precede every test period.
    "busy_stops": lambda frame: frame.loc[:, frame.iloc[:336].mean() >= 2],
}
