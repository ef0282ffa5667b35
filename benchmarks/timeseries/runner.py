"""The forecasting protocol, which follows the backbones' own scripts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from benchmarks.common.cache import keep_latest
from benchmarks.common.fingerprint import fingerprint
from benchmarks.core.dataset import (
    Backbone,
    Context,
    Description,
    Example,
    Files,
    Problem,
    TrainedDataset,
)
from benchmarks.core.protocol import TrainingProtocol, Values
from benchmarks.timeseries import contest, data
from benchmarks.timeseries.backbone import SeriesSettings, builder
from benchmarks.timeseries.itransformer import ITRANSFORMER

_SUBSET_CHANNELS = 8


def by_fifths(rows: int) -> tuple[int, ...]:
    return rows * 3 // 5, rows * 4 // 5, rows


@dataclass(frozen=True, kw_only=True, eq=False)
class Series(TrainedDataset[SeriesSettings]):
    load: Callable[[Files], pd.DataFrame]  # a column per channel, indexed by time
    # From the number of rows: where training, validation and test end.
    borders: Callable[[int], tuple[int, ...]] = by_fifths
    horizons: tuple[int, ...] = (96, 192, 336, 720)
    # By backbone, the settings at each horizon; an unlisted horizon takes the next longer one's.
    scripts: Mapping[str, Sequence[Values]] = field(default_factory=dict)
    training_size: tuple[int, int] = (8400, 7)  # windows and channels, for the cost
    affordable: bool = True  # cheap enough for the sweeps and controls on a CPU
    season: int = 24  # of the naive forecast
    group: str | None = None  # the name of the mean over it and its like
    split_at_random: bool = False
    forecasts = True
    has_features = False

    def takes_backbone(self, backbone: Backbone) -> bool:
        return backbone.for_series is not None

    def vary(self, variant: Values, backbone: Backbone | None) -> TrainingProtocol:
        if "repeat" in variant:
            seconds = 1 + self.training_size[0] / 800
            return contest.protocol(self.full.settings.lookback, self.horizons[0], 64, seconds)
        backbone, horizon = backbone or ITRANSFORMER, variant.get("horizon", self.horizons[0])
        scripts = self.scripts.get(backbone.name, [backbone.settings])
        script = scripts[min(sum(horizon > each for each in self.horizons), len(scripts) - 1)]
        settings = replace(self.full.settings, **script, backbone=backbone.name, horizon=horizon)
        return replace(self.full, settings=settings, seconds=self._seconds(settings))

    def count(self, settings: SeriesSettings, files: Files) -> Description:
        frame = self._frame(files, settings.rows)
        identity = fingerprint(frame.reset_index(drop=True), data.calendar(frame.index).numpy())
        notes = ("only a fragment of the file is here",) if files.fragment else ()
        rows, channels = frame.shape
        return Description(identity, rows, channels, channels * self.horizons[-1], notes)

    def problem(self, settings: SeriesSettings, seed: int, context: Context) -> Problem:
        frame = self._frame(context.files, settings.rows)
        ends = (by_fifths if settings.rows else self.borders)(len(frame))
        if settings.repeat is not None:
            ends = contest.borders(settings.repeat, len(frame))
        training, validation, test = data.windows(frame, ends, settings.lookback, settings.horizon)
        # Fixed in advance, so that no plot is picked for its looks.
        middle = len(test) // 2
        plotted = "figure8" in self.appears_in and settings.repeat is None
        example = Example(middle, -1, test.inputs[0][middle, -1]) if plotted else None
        build = builder(context.backbone or ITRANSFORMER, settings)
        naive = contest.yardsticks(test, min(self.season, settings.lookback))
        return Problem(training, validation, test, build, example=example, yardsticks=naive)

    @keep_latest
    def _frame(self, files: Files, limit: int) -> pd.DataFrame:
        frame = self.load(files)
        return frame.iloc[:limit, :_SUBSET_CHANNELS] if limit else frame

    def _seconds(self, settings: SeriesSettings) -> float:
        """Eight epochs of matrix products at 150 GFLOP/s, and 15 ms a step for the rest."""
        windows, channels = self.training_size
        tokens, width = channels + (0 if settings.attention is False else 4), settings.width
        per_layer = width * (3 * width + 2 * settings.feed_forward + settings.horizon)
        operations = 6.7 * windows * tokens * settings.layers * per_layer
        return 8 * (operations / 150e9 + 0.015 * windows / settings.batch_size)
