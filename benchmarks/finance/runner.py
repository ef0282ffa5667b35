"""The finance data sets and their protocol: weighted MSE, scored by weighted R²."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.common.cache import keep_latest
from benchmarks.core.dataset import Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.profiles import ProfileOverrides
from benchmarks.core.protocol import TrainingProtocol
from benchmarks.finance import backbone, data
from benchmarks.finance.backbone import MarketSettings
from data_prep import janestreet, stocknet


@dataclass(frozen=True, kw_only=True, eq=False)
class Markets(TrainedDataset[MarketSettings]):
    load: Callable[[Path, bool], data.Market]  # told whether a subset will do
    split_at_random: bool = False
    has_features = False

    def count(self, settings: MarketSettings, files: Files) -> Description:
        market = self._market(files, bool(settings.rows))
        rows, fields = market.panel.features.shape
        counts = rows, fields, fields * settings.lookback
        return Description(market.fingerprint, *counts, market.notes, market.former_fingerprint)

    def problem(self, settings: MarketSettings, seed: int, context: Context) -> Problem:
        market = self._market(context.files, bool(settings.rows))
        strides = (settings.stride, settings.evaluation_stride, settings.evaluation_stride)
        training, validation, test = data.windows(market, settings.lookback, strides, settings.rows)
        build = backbone.builder(market.panel.features.shape[1], settings)
        return Problem(training, validation, test, build)

    @keep_latest
    def _market(self, files: Files, subset: bool) -> data.Market:
        return self.load(files.data_dir, subset)


_SETTINGS = MarketSettings(
    lookback=64,
    stride=16,
    evaluation_stride=16,
    layers=2,
    width=64,
    hidden=[128, 64],
    dropout=0.1,
    epochs=30,
    patience=3,
    batch_size=1024,
    learning_rate=5e-4,
    optimizer="adamw",
    weight_decay=0.01,
)
# A four-hundredth of Jane Street's rows: every day is used, by a smaller model.
_DAILY = replace(_SETTINGS, stride=1, evaluation_stride=1)
_SMALL = replace(_DAILY, layers=1, width=16, hidden=[32, 16], learning_rate=2e-3)
_TINY = {"rows": 200, "stride": 1, "evaluation_stride": 1, "width": 8, "hidden": [8], "epochs": 1}
_CUTS = {"smoke": ProfileOverrides(_TINY), "cpu": ProfileOverrides(alphas=(0.02, 0.08, 0.32))}
_STUDIES = ("table1", "table12", "controls")


def _protocol(settings: MarketSettings, seconds: float, *choices: str) -> TrainingProtocol:
    return TrainingProtocol(
        settings,
        seeds=3,
        alphas=(0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32),
        seconds=seconds,
        metrics=("weighted_r2",),
        choices=(*choices, "L2 stands for the weighted MSE, and pairs are not weighted"),
    )


JANE_STREET = Markets(
    name="janestreet",
    title="Jane Street",
    source=janestreet.SOURCE,
    load=data.jane_street,
    full=_protocol(
        _SETTINGS,
        12_000,
        "the paper gives no sizes for the model, and ours are not tuned",
        "validation and test take whole days; gaps are filled with the training mean",
    ),
    cuts=_CUTS,
    appears_in=_STUDIES,
    memory_gb=18,
)
STOCKNET = Markets(
    name="stocknet",
    title="StockNet",
    stands_in_for="Jane Street",
    source=stocknet.SOURCE,
    load=data.stocks,
    full=_protocol(
        _SMALL,
        25,
        "the target is the next day's return in percent, weighted by past traded value",
        "dates are split 70/15/15 in order",
    ),
    cuts=_CUTS,
    appears_in=_STUDIES,
)
