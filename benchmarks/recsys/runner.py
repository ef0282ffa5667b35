"""The recommendation protocol."""

from functools import partial

from benchmarks.common.profiles import for_cpu, for_smoke
from benchmarks.harness.domain import Description, Files, Problem, Protocol, Settings
from benchmarks.recsys import backbone, data, perturbations

VERSION = 1
_SECONDS = {"ml-1m": 70, "kuairec": 600, "kuairec-sample": 5}
_SETTINGS = {
    "rows": 0,
    "embedding": 32,
    "hidden": [256, 128],
    "dropout": 0.0,
    "epochs": 30,
    "patience": 3,
    "batch_size": 2048,
    "learning_rate": 2e-3,
    "weight_decay": 3e-5,
    "label_noise": 0.0,
    "train_fraction": 1.0,
}
# 36 fields, against MovieLens's 7.
_KUAIREC = {"embedding": 8, "batch_size": 1024, "learning_rate": 1e-3}
_OWN_SETTINGS: dict[str, dict[str, float]] = {
    "ml-1m": {},
    "kuairec": _KUAIREC,
    "kuairec-sample": _KUAIREC | {"weight_decay": 1e-3},
}
_OURS = "the paper gives no settings for the MLP, and ours are"
_TUNED = f"{_OURS} the best of three by L2's validation error"
_WATCH_RATIOS = "watch ratios are not clipped, and daily play statistics are not used"
_CHOICES = {
    "ml-1m": (_TUNED,),
    "kuairec": (f"{_OURS} not tuned", _WATCH_RATIOS),
    "kuairec-sample": (_TUNED, _WATCH_RATIOS),
}


def protocol(dataset: str, profile: str, variant: Settings) -> Protocol:
    full = Protocol(
        _SETTINGS | _OWN_SETTINGS[dataset],
        seeds=5,
        alphas=(0.01, 0.02, 0.05, 0.1, 0.2, 0.5),
        seconds=_SECONDS[dataset] * variant.get("train_fraction", 1.0),
        choices=_CHOICES[dataset],
    )
    if profile == "smoke":
        return for_smoke(full, {"rows": 1500, "embedding": 4, "hidden": [16, 8], "batch_size": 256})
    return for_cpu(full, alphas=(0.02, 0.1, 0.5)) if profile == "cpu" else full


def describe(dataset: str, settings: Settings, files: Files) -> Description:
    return data.load(dataset, files, settings["rows"]).describe()


def problem(dataset: str, settings: Settings, files: Files, seed: int, device: str) -> Problem:
    table = data.load(dataset, files, settings["rows"])
    training, validation, test = table.parts
    if settings["label_noise"]:
        training = perturbations.add_label_noise(training, settings["label_noise"], seed)
    if settings["train_fraction"] < 1:
        training = perturbations.take_fraction(training, settings["train_fraction"], seed)
    build = backbone.builder(table.cardinalities, float(training.target.mean()), settings)
    # Scoring these in every clean run costs a few percent, and saves Figure 6 all its training.
    clean = not settings["label_noise"] and settings["train_fraction"] == 1
    corrupted = {
        f"{share:g}": partial(perturbations.corrupt, test, share, seed)
        for share in (perturbations.CORRUPTION_LEVELS if clean else ())
    }
    return Problem(training, validation, test, build, corrupted)
