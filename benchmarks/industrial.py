"""Public stand-ins for the paper's industrial data, which is proprietary.

Complete Journey (Table 13) predicts a household's spend on a day from its history up to the day
before. Hillstrom (Table 3) is an online experiment on which the paper's analysis is repeated.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.common import categorical
from benchmarks.common.cache import keep_latest
from benchmarks.common.categorical import CodedTable, EmbeddingSettings, encode, quantile_bins
from benchmarks.common.provenance import fingerprint
from benchmarks.common.splits import shuffled
from benchmarks.core.dataset import Context, Dataset, Description, Files, Problem, TrainedDataset
from benchmarks.core.profiles import thorough
from benchmarks.core.protocol import Splitting, TrainingProtocol
from benchmarks.core.spec import RunSpec
from data_prep import complete_journey, hillstrom

HISTORY_DAYS = 28
HELD_OUT_DAYS = 14
ORIGINS = 12
BINS = 16


class History(NamedTuple):
    """The features and target of Complete Journey, with one entry per household and day."""

    days_left: np.ndarray  # 0 on the last day
    validates: np.ndarray
    categories: list[np.ndarray]
    amounts: list[np.ndarray]
    target: np.ndarray


def load(limit: int, origin: int = 0) -> CodedTable:
    """Split at an origin: train before its fortnight, and halve that fortnight by household.

    Origins 1 to `ORIGINS` are the year's last fortnights, and origin 0 is the one before them.
    """
    history = _history()
    fortnight = ORIGINS - history.days_left // HELD_OUT_DAYS
    held_out = fortnight == origin
    parts = (fortnight < origin, held_out & history.validates, held_out & ~history.validates)
    split = [np.flatnonzero(part) for part in parts]
    if limit:
        split = [rows[shuffled(len(rows))[:limit]] for rows in split]
    binned = [quantile_bins(values, split[0], BINS) for values in history.amounts]
    return encode([*history.categories, *binned], history.target, split)


@keep_latest
def _history() -> History:
    daily, demographics = complete_journey.load()
    days = pd.date_range(daily["day"].min(), daily["day"].max())
    grids = {
        name: daily.pivot(index="household_id", columns="day", values=name)
        .reindex(columns=days)
        .fillna(0.0)
        for name in ("spend", "baskets", "items", "discount")
    }
    households = grids["spend"].index
    spend, baskets, items, discount = (grid.to_numpy(np.float64) for grid in grids.values())
    visits = baskets > 0

    # A household is known from its first visit on, and nobody shops when the stores are shut.
    usable = (_total_before(visits, len(days)) > 0) & visits.any(axis=0)
    usable[:, :HISTORY_DAYS] = False
    household, day = np.nonzero(usable)
    known = demographics.astype(object).reindex(households).fillna("unknown").astype(str)
    traits = [pd.factorize(known[name], sort=True)[0][household] for name in known]
    return History(
        len(days) - 1 - day,
        (shuffled(len(households)) % 2 == 0)[household],
        [household, days.day_of_week.to_numpy()[day], *traits],
        [grid[usable].round(2) for grid in history_features(spend, visits, items, discount)],
        np.log1p(spend[usable].clip(min=0)),
    )


def history_features(
    spend: np.ndarray, visits: np.ndarray, items: np.ndarray, discount: np.ndarray
) -> list[np.ndarray]:
    """Return grids of (household, day), each made from earlier days only."""
    days = np.arange(spend.shape[1])
    last_visit = _shift(np.maximum.accumulate(np.where(visits, days, 0), axis=1), 1)
    all_visits = _total_before(visits, len(days))
    return [
        days - last_visit,
        np.take_along_axis(_shift(spend, 1), np.minimum(last_visit + 1, days), axis=1),
        *(_total_before(spend, window) for window in (1, 7, HISTORY_DAYS)),
        *(_total_before(visits, window) for window in (7, HISTORY_DAYS)),
        *(_total_before(grid, HISTORY_DAYS) for grid in (items, discount)),
        np.sum([_shift(visits, 7 * weeks) for weeks in range(1, 5)], axis=0),
        _total_before(spend, len(days)) / np.maximum(all_visits, 1),
    ]


def _shift(grid: np.ndarray, days: int) -> np.ndarray:
    return np.pad(grid, ((0, 0), (days, 0)))[:, : grid.shape[1]]


def _total_before(grid: np.ndarray, window: int) -> np.ndarray:
    running = _shift(grid.cumsum(axis=1), 1)
    return running - _shift(running, window)


@dataclass(frozen=True, kw_only=True, eq=False)
class Households(TrainedDataset[EmbeddingSettings]):
    def count(self, settings: EmbeddingSettings, files: Files) -> Description:
        return load(settings.rows, ORIGINS).describe()

    domain = "industrial data"

    def problem(self, settings: EmbeddingSettings, seed: int, context: Context) -> Problem:
        return load(settings.rows, self.splitting.split(seed)).problem(settings)


COMPLETE_JOURNEY = Households(
    name="complete-journey",
    title="Complete Journey",
    version=2,
    stands_in_for="the industrial data",
    source=complete_journey.SOURCE,
    split_at_random=False,
    splitting=Splitting("origins", ORIGINS),
    full=TrainingProtocol(
        EmbeddingSettings(
            embedding=8,
            hidden=[64, 32],
            dropout=0.0,
            epochs=20,
            patience=2,
            batch_size=2048,
            learning_rate=1e-2,
            weight_decay=1e-5,
        ),
        seeds=3,
        alphas=(0.01, 0.02, 0.05, 0.1, 0.2),
        seconds=12,
        metrics=("mse", "mae"),
        choices=(
            "the target is log(1 + a household's spend on the next day)",
            "the data is far smaller than the paper's, so it trains to early stopping on the "
            "days before a fortnight, which is halved by household into validation and test",
        ),
    ),
    profiles={
        "smoke": categorical.smoke_overrides(600),
        "cpu": thorough((3e-3, 1e-2, 3e-2), (1e-5, 1e-4, 1e-3), 2 * ORIGINS, ORIGINS),
    },
    appears_in=("table1", "table13", "controls", "demo"),
)

QUESTION = {"group": "segment", "value": "spend", "control": "No E-Mail"}


def run_abtest(_: Dataset, spec: RunSpec, context: Context) -> dict[str, Any]:
    from benchmarks.abtest import analyse  # it loads statsmodels, which is slow

    table, asked = hillstrom.load(context.files.data_dir), spec.settings
    return {"analysis": analyse(table[asked["group"]], table[asked["value"]], asked["control"])}


def _describe(files: Files) -> Description:
    table = hillstrom.load(files.data_dir)
    return Description(fingerprint(table[["segment", "spend"]]), len(table), 1, 1)


HILLSTROM = Dataset(
    name="hillstrom",
    title="Hillstrom",
    stands_in_for="the online test",
    source=hillstrom.SOURCE,
    describe_files=_describe,
)
