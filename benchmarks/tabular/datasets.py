"""The built-in tables: the real ones of `real_tables.csv`, and the synthetic ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from adaprl.rows import Rows, auto_batch_size
from benchmarks.common.categorical import smoke_overrides
from benchmarks.core.dataset import Backbone, Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.protocol import TrainingProtocol, Values
from benchmarks.tabular.runner import (
    MOST_ROWS,
    TableDataset,
    TableSettings,
    own_table,
    table_leaderboard,
    table_problem,
    usual_settings,
)
from data_prep import real_tables

FEATURES = 8
# For validation and for test. With few, the luck of tuning hides what the losses do.
HELD_OUT_ROWS = 2000
_SIGNAL_DEVIATION = 4.88  # of Friedman's first function

# From a generator and the features. Each has a mean of 0 and, over all rows, a variance of 1.
NOISES: dict[str, Callable[[np.random.RandomState, np.ndarray], np.ndarray]] = {
    "gaussian": lambda random, x: random.normal(size=len(x)),
    "heavy-tailed": lambda random, x: random.standard_t(3, len(x)) / np.sqrt(3),
    "skewed": lambda random, x: (
        (random.lognormal(size=len(x)) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))
    ),
    "varying": lambda random, x: (
        random.normal(size=len(x)) * np.exp(3 * x[:, 5]) / np.sqrt(np.expm1(6) / 6)
    ),
}


@dataclass(frozen=True, kw_only=True)
class SyntheticSettings(TableSettings):
    noise: str = "gaussian"
    strength: float = 0.5  # the noise's standard deviation, as a share of the signal's
    samples: int = 500  # for training


def true_mean(x: np.ndarray) -> np.ndarray:
    bent = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    return (bent + 10 * x[:, 3] + 5 * x[:, 4]) / _SIGNAL_DEVIATION


def draw(settings: SyntheticSettings) -> list[Rows]:
    """Draw a repeat's three parts."""
    features, noise = (np.random.RandomState([settings.repeat or 0, use]) for use in range(2))
    count, parts = min(settings.samples, settings.rows or settings.samples), []
    for rows, strength in (
        (count, settings.strength),
        (HELD_OUT_ROWS, settings.strength),
        (HELD_OUT_ROWS, 0),
    ):
        x = features.uniform(size=(rows, FEATURES))
        y = true_mean(x) + strength * NOISES[settings.noise](noise, x)
        parts.append(Rows.checked(pd.DataFrame(x), y, None))
    return parts


@dataclass(frozen=True, kw_only=True, eq=False)
class Synthetic(TrainedDataset[SyntheticSettings]):
    """Tables with a known true mean. Training and validation are noisy, and the test is not."""

    def vary(self, variant: Values, backbone: Backbone | None) -> TrainingProtocol:
        samples = variant.get("samples", self.full.settings.samples)
        return table_leaderboard(replace(self.full.settings, batch_size=auto_batch_size(samples)))

    def count(self, settings: SyntheticSettings, files: Files) -> Description:
        return Description("synthetic", settings.samples, FEATURES, FEATURES)

    def problem(self, settings: SyntheticSettings, seed: int, context: Context) -> Problem:
        return table_problem(draw(settings), settings)


SYNTHETIC = Synthetic(
    name="synthetic",
    title="Synthetic tables",
    full=table_leaderboard(SyntheticSettings(**usual_settings(500).as_values())),
    profiles={"smoke": smoke_overrides(200)},
    appears_in=("mechanism",),
)


def _real_table(entry: real_tables.RealTable) -> TableDataset:
    name, rows = entry.name, min(MOST_ROWS, entry.rows)
    table = own_table(name, lambda x: Rows.checked(*real_tables.load(x.data_dir, name), None), rows)
    return replace(
        table,
        source=entry.source,
        load_groups=lambda files: real_tables.load_groups(files.data_dir, name),
        full=table_leaderboard(table.full.settings),
        appears_in=("leaderboard",),
    )


REAL_TABLES = tuple(map(_real_table, real_tables.TABLES.values()))
