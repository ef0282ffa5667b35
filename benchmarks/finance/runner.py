"""The finance protocol: weighted MSE, scored by weighted R²."""

from benchmarks.common.profiles import for_cpu, for_smoke
from benchmarks.finance import backbone, data
from benchmarks.harness.domain import Description, Files, Problem, Protocol, Settings

VERSION = 1
_SETTINGS = {
    "rows": 0,
    "lookback": 64,
    "stride": 16,
    "evaluation_stride": 16,
    "layers": 2,
    "width": 64,
    "hidden": [128, 64],
    "dropout": 0.1,
    "epochs": 30,
    "patience": 3,
    "batch_size": 1024,
    "learning_rate": 5e-4,
    "optimizer": "adamw",
    "weight_decay": 0.01,
}
# A four-hundredth of Jane Street's rows: every day is used, by a smaller model.
_STOCKNET_SETTINGS = {
    "stride": 1,
    "evaluation_stride": 1,
    "layers": 1,
    "width": 16,
    "hidden": [32, 16],
    "learning_rate": 2e-3,
}
_SMOKE_SETTINGS = {"rows": 200, "stride": 1, "evaluation_stride": 1, "width": 8, "hidden": [8]}
_SMOKE_DAYS = 20
_CHOICES = {
    "janestreet": (
        "the paper gives no sizes for the model, and ours are not tuned",
        "validation and test take whole days; gaps are filled with the training mean",
    ),
    "stocknet": (
        "the target is the next day's return in percent, weighted by past traded value",
        "dates are split 70/15/15 in order",
    ),
}


def protocol(dataset: str, profile: str, variant: Settings) -> Protocol:
    real = dataset == "janestreet"
    full = Protocol(
        _SETTINGS if real else _SETTINGS | _STOCKNET_SETTINGS,
        seeds=3,
        alphas=(0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32),
        seconds=12_000 if real else 25,
        metrics=("weighted_r2",),
        choices=(*_CHOICES[dataset], "L2 stands for the weighted MSE, and pairs are not weighted"),
    )
    if profile == "smoke":
        return for_smoke(full, {**_SMOKE_SETTINGS, "epochs": 1})
    return for_cpu(full, alphas=(0.02, 0.08, 0.32)) if profile == "cpu" else full


def describe(dataset: str, settings: Settings, files: Files) -> Description:
    market = _market(dataset, settings, files)
    rows, fields = market.panel.features.shape
    counts = rows, fields, fields * settings["lookback"]
    if dataset == "stocknet":
        identity = data.stocknet_fingerprint(files)
        return Description(identity, *counts, former_fingerprint=market.fingerprint)
    skipped = f"rows are counted without the first {data.SKIPPED_DAYS} days"
    return Description(market.fingerprint, *counts, notes=(skipped,))


def problem(dataset: str, settings: Settings, files: Files, seed: int, device: str) -> Problem:
    market = _market(dataset, settings, files)
    strides = (settings["stride"], settings["evaluation_stride"], settings["evaluation_stride"])
    training, validation, test = data.windows(
        market, settings["lookback"], strides, settings["rows"]
    )
    build = backbone.builder(market.panel.features.shape[1], settings)
    return Problem(training, validation, test, build)


def _market(dataset: str, settings: Settings, files: Files) -> data.Market:
    return data.load(dataset, files, _SMOKE_DAYS if settings["rows"] else 0)
