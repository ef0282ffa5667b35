"""The industrial protocol, on its stand-in."""

from benchmarks.common.profiles import for_cpu, for_smoke
from benchmarks.harness.domain import Description, Files, Problem, Protocol, Settings
from benchmarks.industrial import backbone, data

VERSION = 1
_FULL = Protocol(
    {
        "rows": 0,
        "embedding": 8,
        "hidden": [64, 32],
        "dropout": 0.0,
        "epochs": 20,
        "patience": 2,
        "batch_size": 2048,
        "learning_rate": 1e-2,
        "weight_decay": 1e-5,
    },
    seeds=3,
    alphas=(0.01, 0.02, 0.05, 0.1, 0.2),
    seconds=12,
    metrics=("mse", "mae"),
    choices=(
        "the target is log(1 + a household's spend on the next day)",
        "the data is far smaller than the paper's, so it trains to early stopping on the year's "
        "earlier days, and the last four weeks are halved by household",
    ),
)


def protocol(dataset: str, profile: str, variant: Settings) -> Protocol:
    if profile == "smoke":
        return for_smoke(_FULL, {"rows": 600, "embedding": 4, "hidden": [16, 8], "batch_size": 256})
    return for_cpu(_FULL, alphas=(0.01, 0.05, 0.2)) if profile == "cpu" else _FULL


def describe(dataset: str, settings: Settings, files: Files) -> Description:
    return data.load(settings["rows"]).describe()


def problem(dataset: str, settings: Settings, files: Files, seed: int, device: str) -> Problem:
    table = data.load(settings["rows"])
    training, validation, test = table.parts
    build = backbone.builder(table.cardinalities, float(training.target.mean()), settings)
    return Problem(training, validation, test, build)
