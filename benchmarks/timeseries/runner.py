"""The forecasting protocol, which follows the backbones' own scripts."""

from dataclasses import replace

from benchmarks.common.fingerprint import fingerprint
from benchmarks.common.profiles import for_cpu, for_smoke
from benchmarks.harness.domain import Description, Example, Files, Problem, Protocol, Settings
from benchmarks.timeseries import backbone, data

VERSION = 1
ETT = ("etth1", "etth2", "ettm1", "ettm2")
HORIZONS = (96, 192, 336, 720)
PLOTTED = ("ettm2", "ecl")  # the data sets of Figures 8 and 9
SETTINGS = {
    "rows": 0,
    "lookback": 96,
    "dropout": 0.1,
    "epochs": 10,
    "patience": 3,
    "decay": "halving",
    "drop_last": True,
}
_SMOKE_SETTINGS = {"rows": 1000, "layers": 1, "width": 16, "feed_forward": 16, "epochs": 1}


def protocol(dataset: str, profile: str, variant: Settings) -> Protocol:
    name, horizon = variant.get("backbone", "itransformer"), variant.get("horizon", HORIZONS[0])
    published = backbone.BACKBONES[name].published_settings(dataset, horizon)
    settings = {**SETTINGS, **published, "backbone": name, "horizon": horizon}
    full = Protocol(
        settings,
        seeds=3,
        alphas=(0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0),
        seconds=_seconds(dataset, settings),
        metrics=("mse", "mae"),
        kinds=("mae",),
        choices=("all pairs are used at every horizon; the paper samples them at the long ones",),
    )
    if profile == "smoke":
        return for_smoke(full, _SMOKE_SETTINGS)
    if profile == "paper":
        return full
    cut = for_cpu(full, alphas=(1.0, 4.0, 16.0), seeds=3 if dataset.startswith("etth") else 1)
    reuse = "α is tuned at horizon 96, and reused for the longer ones"
    return replace(cut, tune_at={"horizon": HORIZONS[0]}, cuts=(*cut.cuts, reuse))


def describe(dataset: str, settings: Settings, files: Files) -> Description:
    frame = data.load(dataset, files, settings["rows"])
    columns = frame.reset_index(drop=True)
    identity = fingerprint(columns, data.calendar(frame.index).numpy())
    partial = data.uses_fragment(dataset, files, settings["rows"])
    notes = ("only a fragment of the file is here",) if partial else ()
    return Description(identity, len(frame), frame.shape[1], frame.shape[1] * HORIZONS[-1], notes)


def problem(dataset: str, settings: Settings, files: Files, seed: int, device: str) -> Problem:
    frame = data.load(dataset, files, settings["rows"])
    ends = data.borders(dataset, len(frame), limited=bool(settings["rows"]))
    training, validation, test = data.windows(
        frame, ends, settings["lookback"], settings["horizon"]
    )
    # Fixed in advance, so that no plot is picked for its looks: the middle window's last channel.
    middle = len(test) // 2
    example = Example(middle, -1, test.inputs[0][middle, -1]) if dataset in PLOTTED else None
    return Problem(training, validation, test, backbone.builder(settings), example=example)


def _seconds(dataset: str, settings: Settings) -> float:
    """Eight epochs of matrix products at 150 GFLOP/s, and 15 ms a step for the rest."""
    windows = {"etth": 8400, "ettm": 34300, "ecl": 18000}[dataset[:4]]
    tokens = (321 if dataset == "ecl" else 7) + (4 if settings.get("attention", True) else 0)
    width, hidden = settings.get("width", 0), settings.get("feed_forward", 0)
    per_layer = width * (3 * width + 2 * hidden + settings["horizon"])
    operations = 6.7 * windows * tokens * settings.get("layers", 1) * per_layer
    return 8 * (operations / 150e9 + 0.015 * windows / settings["batch_size"])
