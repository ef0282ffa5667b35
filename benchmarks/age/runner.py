"""The age data sets and their protocol."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import torch
from torch import nn

from benchmarks.age import data
from benchmarks.age.backbone import ImageEncoder
from benchmarks.common import encoders
from benchmarks.common.cache import cached_rows, keep_latest
from benchmarks.common.fingerprint import fingerprint
from benchmarks.core.dataset import Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.profiles import ProfileOverrides
from benchmarks.core.protocol import SPLIT_PER_SEED, TrainingProtocol
from data_prep import agedb, clap2016, clap2016_copy, utkface
from data_prep.faces import FaceSet

_CACHE_VERSION = 1  # of pixels and features


@dataclass(frozen=True, kw_only=True)
class AgeSettings(encoders.EncoderSettings):
    image_size: int
    apparent_age: bool | None = None  # where the data has the real age too


@dataclass(frozen=True, kw_only=True, eq=False)
class Faces(TrainedDataset[AgeSettings]):
    load: Callable[[Files, int | None, bool | None], FaceSet]  # with a limit, and apparent_age
    extra: str | None = "vision"
    memory_gb: float = 6

    def count(self, settings: AgeSettings, files: Files) -> Description:
        faces = self._faces(files, settings.rows, settings.apparent_age)
        notes = [f"{what}: {count:,}" for what, count in faces.notes.items() if count]
        notes += [f"left out {name}: {why}" for name, why in sorted(faces.skipped.items())]
        identity = fingerprint(faces.digest, faces.ages, *data.split(faces))
        return Description(identity, len(faces), None, settings.image_size**2, tuple(notes))

    def problem(self, settings: AgeSettings, seed: int, context: Context) -> Problem:
        faces = self._faces(context.files, settings.rows, settings.apparent_age)
        size, build = settings.image_size, partial(ImageEncoder, settings.encoder)
        origin, folder = f"{_CACHE_VERSION}/{faces.digest}/{size}", context.files.cache_dir
        split = data.split(faces, self.splitting.split(seed))
        if not settings.frozen:
            decode = partial(data.pixels, faces, size=size)
            images = cached_rows(folder, origin, len(faces), decode, f"{self.name} pixels")

            def trunk() -> tuple[nn.Module, int]:
                encoder = build()
                return encoder, encoder.width

            inputs = (torch.from_numpy(images),)
            return encoders.encoder_problem(inputs, faces.ages, split, trunk)

        device = context.device
        encoder = cache(partial(encoders.frozen_encoder, build, device))

        def encode(rows: range) -> np.ndarray:
            # Two at a time, a CPU keeps the activations in its cache.
            images = torch.from_numpy(data.pixels(faces, rows, size))
            batches = images.split(2 if device == "cpu" else 64)
            return torch.cat([encoder()(batch.to(device)) for batch in batches]).cpu().numpy()

        origin = f"{origin}/{settings.encoder}"
        features = cached_rows(folder, origin, len(faces), encode, f"{self.name} features")
        return encoders.frozen_problem(features, faces.ages, split, settings)

    @keep_latest
    def _faces(self, files: Files, limit: int, apparent_age: bool | None) -> FaceSet:
        return self.load(files, limit or None, apparent_age)


_SETTINGS = AgeSettings(
    encoder="resnet50.a1_in1k",
    image_size=256,
    epochs=100,
    patience=100,
    batch_size=64,
    learning_rate=1e-4,
    decay="cosine",
    drop_last=True,
    mixed_precision=True,
)
_TINY = {"encoder": encoders.TINY, "image_size": 32, "hidden": [16], "batch_size": 24}
_STUDIES = ("table1", "table10", "controls")


def _protocol(images: int, choice: str, settings: AgeSettings = _SETTINGS) -> TrainingProtocol:
    alphas = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
    return TrainingProtocol(settings, 5, alphas, images * 0.6 * 100 / 1.6, choices=(choice,))


def _cuts(images: int, cpu: ProfileOverrides | None = None) -> dict[str, ProfileOverrides]:
    """The smoke run freezes the encoders of those that have a protocol of their own on a CPU."""
    smoke = ProfileOverrides({"rows": 80, "epochs": 1, "frozen": cpu is not None, **_TINY})
    cpu = cpu or ProfileOverrides(alphas=(1.0, 4.0, 16.0), seeds_in={"sweeps": 3})
    return {"cpu": encoders.frozen(replace(cpu, seconds=images / 5000)), "smoke": smoke}


AGEDB = Faces(
    name="agedb",
    title="AgeDB",
    source=agedb.SOURCE,
    load=lambda files, limit, _: agedb.load(files.data_dir, files.cache_dir, limit=limit),
    full=_protocol(
        16_488, "faces are the user's crops, or come from scikit-image's cascade, not RetinaFace"
    ),
    cuts=_cuts(16_488),
    appears_in=(*_STUDIES, "table15"),
    memory_gb=10,
)
CLAP2016 = Faces(
    name="clap2016",
    title="CLAP2016",
    source=clap2016.SOURCE,
    load=lambda files, limit, apparent: clap2016.load(
        files.data_dir, "apparent" if apparent else "real", limit
    ),
    split_at_random=False,
    full=_protocol(
        7_591,
        "the target is the apparent age (`--set apparent_age=false` for the real one)",
        replace(_SETTINGS, apparent_age=True),
    ),
    cuts=_cuts(7_591),
    appears_in=_STUDIES,
)
CLAP2016_COPY = Faces(
    name="clap2016-copy",
    title="CLAP2016 copy",
    paper_name="clap2016",
    source=clap2016_copy.SOURCE,
    load=lambda files, limit, _: clap2016_copy.load(files.data_dir, limit),
    split_at_random=False,
    full=replace(
        _protocol(7_525, "the target is the apparent age"),
        cuts=(
            "99% of the faces, as the GitHub user DeusNexus cropped them, by an unstated method",
        ),
    ),
    cuts=_cuts(7_525, encoders.thorough_head(seeds=100)),
    appears_in=_STUDIES,
)
UTKFACE = Faces(
    name="utkface",
    title="UTKFace",
    version=2,
    stands_in_for="AgeDB and CLAP2016",
    source=utkface.SOURCE,
    load=lambda files, limit, _: utkface.load(files.data_dir, limit),
    full=_protocol(7_000, "faces come cropped, and one person may fall on both sides of the split"),
    cuts=_cuts(7_000, encoders.thorough_head(seeds=100)),
    splitting=SPLIT_PER_SEED,
    appears_in=AGEDB.appears_in,
)
