"""The forecasting data sets. ETT and ECL have the settings that the backbones' authors used."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from benchmarks.core.dataset import Files
from benchmarks.core.profiles import ProfileOverrides
from benchmarks.core.protocol import TrainingProtocol, Values
from benchmarks.timeseries.backbone import SeriesSettings
from benchmarks.timeseries.networks import LARGE, SMALL, patchtst_script, script
from benchmarks.timeseries.runner import Panel, Series, series_leaderboard
from data_prep import electricity, ett, real_series
from data_prep.source import Source

_SETTINGS = SeriesSettings(
    dropout=0.1,
    epochs=10,
    patience=3,
    batch_size=32,
    learning_rate=1e-4,
    decay="halving",
    drop_last=True,
)
_FULL = TrainingProtocol(
    _SETTINGS,
    seeds=3,
    alphas=(0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0),
    seconds=0,  # it depends on the backbone
    metrics=("mse", "mae"),
    kinds=("mae",),
    choices=("by default all pairs are used, where the paper samples them at long horizons",),
)
_SMOKE = ProfileOverrides({"rows": 1000, "layers": 1, "width": 16, "feed_forward": 16, "epochs": 1})
# The last hours of training, validation and test: 12, 4 and 4 months of 30 days.
_ETT_HOURS = (8640, 11520, 14400)
_FEWEST_STEPS = 400  # shorter series have too few windows to be split by shares of their length
_FIVE_SEEDS = {"table1": 5, "table6": 5, "table7": 5}
_ETT_STUDIES = ("table1", "table6", "table7", "table14", "figure3", "controls", "forecast-losses")


def _profiles(seeds: int, **seeds_in: int) -> dict[str, ProfileOverrides]:
    note = "α is tuned at horizon 96, and reused for the longer ones"
    seeds_in["forecast-losses"] = 3
    cpu = ProfileOverrides(
        {}, (1.0, 4.0, 16.0), seeds, seeds_in, tune_at={"horizon": 96}, notes=(note,)
    )
    return {"smoke": _SMOKE, "cpu": cpu}


def _scripts(
    itransformer: Sequence[tuple], minusformer: Sequence[tuple], attention: bool = False
) -> dict[str, list[Values]]:
    """Return both backbones' settings by horizon, from the arguments of `script`."""
    return {
        "itransformer": [script(*each) for each in itransformer],
        "minusformer": [{**script(*each), "attention": attention} for each in minusformer],
    }


def _ett(source: Source, per_hour: int, *studies: str, **own: Any) -> Series:
    return Series(
        name=source.name,
        title=source.title,
        source=source,
        load=lambda files: ett.load(files.data_dir, source.name),
        borders=lambda _: tuple(hours * per_hour for hours in _ETT_HOURS),
        full=_FULL,
        training_size=(8640 * per_hour - 250, 7),
        affordable=per_hour == 1,
        group="ETT",
        appears_in=(*_ETT_STUDIES, *studies),
        **own,
    )


_ETT_SMALL = [(2, SMALL, 32, 1e-4)]
ETTH1 = _ett(
    ett.H1,
    1,
    "leaderboard",
    profiles=_profiles(3, **_FIVE_SEEDS, table14=1),  # a run there costs four times one on ETTh2
    scripts=_scripts(
        [(2, (width, width), 32, 1e-4) for width in (256, 256, 512)],
        [(2, LARGE, 32, 1e-4), (3, LARGE, 32, 5e-5), (6, LARGE, 32, 1e-4)],
    ),
)
ETTH2 = _ett(
    ett.H2,
    1,
    "leaderboard",
    profiles=_profiles(3, **_FIVE_SEEDS),
    scripts=_scripts(
        _ETT_SMALL,
        [(2, SMALL, 32, 5e-4), (2, LARGE, 32, 5e-4), (2, LARGE, 16, 1e-4), (2, LARGE, 16, 5e-4)],
    )
    | {"patchtst": [patchtst_script(3, 4)]},
)
ETTM1 = _ett(
    ett.M1,
    4,
    profiles=_profiles(1, table6=3),
    scripts=_scripts(
        _ETT_SMALL, [*[(1, LARGE, 16, 5e-5)] * 2, (2, LARGE, 32, 5e-5), (2, LARGE, 8, 5e-5)]
    ),
)
ETTM2 = _ett(
    ett.M2,
    4,
    "figure8",
    "figure9",
    profiles=_profiles(1, table6=3),
    scripts=_scripts(
        _ETT_SMALL,
        [*[(1, LARGE, 16, 1e-4)] * 2, (6, SMALL, 8, 1e-4), (1, SMALL, 8, 1e-4)],
        attention=True,
    )
    | {"patchtst": [patchtst_script(3, 16)]},
)
ECL = Series(
    name="ecl",
    title="ECL",
    source=electricity.SOURCE,
    fragment=electricity.FRAGMENT,
    load=lambda files: (electricity.load_fragment if files.fragment else electricity.load)(
        files.data_dir
    ),
    borders=lambda rows: (rows * 7 // 10, rows - rows // 5, rows),
    full=_FULL,
    profiles=_profiles(1),
    scripts=_scripts(
        [(3, (512, 512), 16, 5e-4)],
        [(2, LARGE, 8, 1e-3), *[(2, LARGE, 8, 5e-4)] * 2, (2, LARGE, 16, 1e-3)],
        attention=True,
    ),
    training_size=(18_000, 321),
    affordable=False,
    appears_in=("table8", "table9", "figure8", "controls"),
    memory_gb=4,
)
# With six channels, the backbones keep their own settings, which are of the ETT sizes.
ECL_SIX = Series(
    name="ecl-6",
    title="ECL's first six clients",
    stands_in_for="ECL",
    source=electricity.SIX,
    load=lambda files: electricity.load_six(files.data_dir),
    borders=ECL.borders,
    full=_FULL,
    profiles=_profiles(1, table8=3),
    training_size=(18_000, 6),
    appears_in=("table8", "table9", "figure8", "leaderboard"),
)


def own_series(
    name: str,
    load: Callable[[Files], pd.DataFrame],
    lookback: int = 96,
    horizon: int = 96,
    plugin: str | None = None,
) -> Series:
    """Return a user's series as a data set, with small networks that train in seconds."""
    settings = replace(_SETTINGS, lookback=lookback, learning_rate=2e-3, decay="cosine")
    small = [(1, (64, 64), 32, 2e-3)]
    choices = ("rows are split 60/20/20 in order, and scores are in standard units",)
    return Series(
        name=name,
        title=name,
        plugin=plugin,
        load=load,
        horizons=(horizon,),
        full=replace(_FULL, settings=settings, alphas=(0.25, 1.0, 4.0), choices=choices),
        profiles={"smoke": _SMOKE},
        scripts=_scripts(small, small, attention=True),
        appears_in=("controls", "leaderboard"),
    )


def _listed(entry: real_series.SeriesSet) -> Series | Panel:
    """Make a data set of a row of `real_series.csv`."""
    lookback, horizon = entry.lookback, entry.horizon
    shared: dict[str, Any] = {
        "title": entry.title,
        "source": entry.source,
        "season": entry.season,
        "appears_in": ("leaderboard",),
    }
    if entry.is_competition or entry.length < _FEWEST_STEPS:
        return Panel(
            name=entry.name,
            load=lambda files: real_series.load(files.data_dir, entry.name),
            full=series_leaderboard(lookback, horizon),
            profiles={"smoke": ProfileOverrides({"rows": 400, "width": 16, "epochs": 1})},
            **shared,
        )
    series = own_series(entry.name, partial(_load_listed, entry.name), lookback, horizon)
    return replace(series, training_size=(entry.length * 3 // 5, entry.series), **shared)


def _load_listed(name: str, files: Files) -> pd.DataFrame:
    frame = real_series.load_frame(files.data_dir, name)
    if isinstance(frame.index, pd.DatetimeIndex):
        return frame
    # There are no dates, so the calendar features are constant.
    return frame.set_axis(pd.to_datetime([0] * len(frame)))


LISTED = tuple(_listed(entry) for entry in real_series.SETS.values() if entry.since)
# It is split 70/10/20 like ECL, and has the same four horizons.
WEATHER = Series(
    name="weather-jena",
    title="Weather",
    source=real_series.SETS["weather-jena"].source,
    load=partial(_load_listed, "weather-jena"),
    borders=ECL.borders,
    full=_FULL,
    profiles=_profiles(3),
    training_size=(36_500, 21),
    appears_in=("forecast-losses",),
)
