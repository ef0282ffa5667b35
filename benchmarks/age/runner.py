"""The age protocol."""

from functools import cache, partial

import numpy as np
import torch
from torch import nn

from benchmarks.age import data
from benchmarks.age.backbone import ImageEncoder
from benchmarks.common import encoders
from benchmarks.common.cache import cached_rows
from benchmarks.common.fingerprint import fingerprint
from benchmarks.common.profiles import for_cpu, for_smoke
from benchmarks.harness.domain import Description, Files, Problem, Protocol, Settings
from data_prep.faces import FaceSet

VERSION = 1
_IMAGES = {"agedb": 16_488, "clap2016": 7_591, "utkface": 7_000}
_SETTINGS = {
    "rows": 0,
    "encoder": "resnet50.a1_in1k",
    "frozen": False,
    "image_size": 256,
    **encoders.HEAD_SHAPE,
    "epochs": 100,
    "patience": 100,
    "batch_size": 64,
    "learning_rate": 1e-4,
    "decay": "cosine",
    "drop_last": True,
    "mixed_precision": True,
}
_CHOICES = {
    "agedb": "faces are the user's crops, or come from scikit-image's cascade, not RetinaFace",
    "clap2016": "the target is the apparent age (`--set apparent_age=false` for the real one)",
    "utkface": "faces come cropped, and one person may fall on both sides of the split",
}


def protocol(dataset: str, profile: str, variant: Settings) -> Protocol:
    full = Protocol(
        _SETTINGS | ({"apparent_age": True} if dataset == "clap2016" else {}),
        seeds=5,
        alphas=(0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0),
        seconds=_IMAGES[dataset] * 0.6 * 100 / 1.6,
        choices=(_CHOICES[dataset],),
    )
    if profile == "smoke":
        tiny = {"encoder": encoders.TINY, "image_size": 32, "hidden": [16], "batch_size": 24}
        return for_smoke(full, {"rows": 80, "epochs": 1, "frozen": dataset == "utkface", **tiny})
    if profile == "cpu":
        cut = for_cpu(full, alphas=(1.0, 4.0, 16.0))
        return encoders.freeze(cut, seconds=_IMAGES[dataset] / 5000)
    return full


def describe(dataset: str, settings: Settings, files: Files) -> Description:
    faces = _faces(dataset, settings, files)
    notes = [f"{what}: {count:,}" for what, count in faces.notes.items() if count]
    notes += [f"left out {name}: {why}" for name, why in sorted(faces.skipped.items())]
    identity = fingerprint(faces.digest, faces.ages, *data.split(faces))
    return Description(identity, len(faces), None, settings["image_size"] ** 2, tuple(notes))


def problem(dataset: str, settings: Settings, files: Files, seed: int, device: str) -> Problem:
    faces = _faces(dataset, settings, files)
    size, build = settings["image_size"], partial(ImageEncoder, settings["encoder"])
    origin = f"{VERSION}/{faces.digest}/{size}"
    if not settings["frozen"]:
        decode = partial(data.pixels, faces, size=size)
        images = cached_rows(files.cache_dir, origin, len(faces), decode, f"{dataset} pixels")

        def trunk() -> tuple[nn.Module, int]:
            encoder = build()
            return encoder, encoder.width

        inputs = (torch.from_numpy(images),)
        return encoders.encoder_problem(inputs, faces.ages, data.split(faces), trunk)

    encoder = cache(partial(encoders.frozen_encoder, build, device))

    def encode(rows: range) -> np.ndarray:
        # Two at a time, a CPU keeps the activations in its cache.
        images = torch.from_numpy(data.pixels(faces, rows, size))
        batches = images.split(2 if device == "cpu" else 64)
        return torch.cat([encoder()(batch.to(device)) for batch in batches]).cpu().numpy()

    origin = f"{origin}/{settings['encoder']}"
    features = cached_rows(files.cache_dir, origin, len(faces), encode, f"{dataset} features")
    return encoders.frozen_problem(features, faces.ages, data.split(faces), settings)


def _faces(dataset: str, settings: Settings, files: Files) -> FaceSet:
    return data.load(dataset, files, settings["rows"], settings.get("apparent_age", True))
