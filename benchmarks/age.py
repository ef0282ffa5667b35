"""Age from faces: AgeDB, CLAP2016 and UTKFace, with an ImageNet ResNet from timm."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.common import encoders
from benchmarks.common.cache import cached_rows, keep_latest
from benchmarks.common.provenance import fingerprint
from benchmarks.common.splits import random_split, require_samples, split_by_group
from benchmarks.core.dataset import Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.profiles import ProfileOverrides
from benchmarks.core.protocol import SPLIT_PER_SEED, TrainingProtocol
from benchmarks.errors import load_extra
from data_prep import agedb, clap2016, utkface
from data_prep.faces import FaceSet

HELD_OUT = 0.2
_CACHE_VERSION = 1  # of pixels and features


class ImageEncoder(nn.Module):
    """Maps uint8 images (B, height, width, 3) to pooled features; mirrors half in training."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        timm = load_extra("vision")
        if name == encoders.TINY:
            sizes = {"layers": (1, 1, 1, 1), "channels": (8, 8, 16, 16)}
            self.resnet = timm.create_model("resnet18", num_classes=0, **sizes)
        else:
            self.resnet = timm.create_model(name, pretrained=True, num_classes=0)
        self.resnet.to(memory_format=torch.channels_last)
        self.width: int = self.resnet.num_features
        # ImageNet's, by colour
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]), persistent=False)
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        images = (pixels.float() / 255 - self.mean) / self.deviation
        if self.training:
            mirrored = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
            images = torch.where(mirrored, images.flip(2), images)
        return self.resnet(images.permute(0, 3, 1, 2))


def split_faces(faces: FaceSet, number: int = 0) -> list[np.ndarray]:
    """Return the official split if there is one, or else 6:2:2 at random, by person if known."""
    if faces.split is not None:
        return require_samples([np.flatnonzero(faces.split == part) for part in range(3)])
    if faces.people is not None:
        return split_by_group(faces.people, HELD_OUT, number)
    return random_split(len(faces), HELD_OUT, number=number)


@dataclass(frozen=True, kw_only=True)
class AgeSettings(encoders.EncoderSettings):
    image_size: int
    apparent_age: bool | None = None  # where the data has the real age too


@dataclass(frozen=True, kw_only=True, eq=False)
class Faces(TrainedDataset[AgeSettings]):
    load: Callable[[Files, int | None, bool | None], FaceSet]  # with a limit, and apparent_age
    extra: str | None = "vision"
    memory_gb: float = 6
    domain = "age estimation"

    def count(self, settings: AgeSettings, files: Files) -> Description:
        faces = self._faces(files, settings.rows, settings.apparent_age)
        notes = [f"{what}: {count:,}" for what, count in faces.notes.items() if count]
        notes += [f"left out {name}: {why}" for name, why in sorted(faces.skipped.items())]
        identity = fingerprint(faces.digest, faces.ages, *split_faces(faces))
        return Description(identity, len(faces), None, settings.image_size**2, tuple(notes))

    def problem(self, settings: AgeSettings, seed: int, context: Context) -> Problem:
        faces = self._faces(context.files, settings.rows, settings.apparent_age)
        size, build = settings.image_size, partial(ImageEncoder, settings.encoder)
        origin, folder = f"{_CACHE_VERSION}/{faces.digest}/{size}", context.files.cache_dir
        split = split_faces(faces, self.splitting.split(seed))

        def decode(rows: range) -> np.ndarray:
            return np.stack([faces.pixels(row, size) for row in rows])

        if not settings.frozen:
            images = cached_rows(folder, origin, len(faces), decode, f"{self.name} pixels")
            return encoders.problem((torch.from_numpy(images),), faces.ages, split, build)

        device = context.device
        encoder = cache(partial(encoders.frozen_encoder, build, device))

        def encode(rows: range) -> np.ndarray:
            # Two at a time, a CPU keeps the activations in its cache.
            batches = torch.from_numpy(decode(rows)).split(2 if device == "cpu" else 64)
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
    monitor="mae",
    mixed_precision=True,
)
_THREE_ALPHAS = ProfileOverrides(alphas=(1.0, 4.0, 16.0), seeds_in={"sweeps": 3})
_STUDIES = ("table1", "table10", "controls")


def _protocol(images: int, *choices: str, settings: AgeSettings = _SETTINGS) -> TrainingProtocol:
    alphas = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
    choices += ("runs are stopped and tuned on MAE, by which the paper judges age",)
    return TrainingProtocol(settings, 5, alphas, images * 0.6 * 100 / 1.6, choices=choices)


def _profiles(images: int, cpu: ProfileOverrides = _THREE_ALPHAS) -> dict[str, ProfileOverrides]:
    return encoders.profiles({"rows": 80, "image_size": 32, "batch_size": 24}, cpu, images / 5000)


AGEDB = Faces(
    name="agedb",
    title="AgeDB",
    version=2,
    source=agedb.SOURCE,
    load=lambda files, limit, _: agedb.load(files.data_dir, files.cache_dir, limit=limit),
    full=_protocol(
        16_488,
        "faces are the user's crops, or come from scikit-image's cascade, not RetinaFace",
        "all faces of one person are in one part of the split",
    ),
    profiles=_profiles(16_488),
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
        settings=replace(_SETTINGS, apparent_age=True),
    ),
    profiles=_profiles(7_591),
    appears_in=_STUDIES,
)
CLAP2016_COPY = Faces(
    name="clap2016-copy",
    title="CLAP2016 copy",
    paper_name="clap2016",
    source=clap2016.COPY,
    load=lambda files, limit, _: clap2016.load_copy(files.data_dir, limit),
    split_at_random=False,
    full=replace(
        _protocol(7_525, "the target is the apparent age"),
        reductions=(
            "99% of the faces, as the GitHub user DeusNexus cropped them, by an unstated method",
        ),
    ),
    profiles=_profiles(7_525, encoders.thorough_head(seeds=100)),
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
    profiles=_profiles(7_000, encoders.thorough_head(seeds=100)),
    splitting=SPLIT_PER_SEED,
    appears_in=AGEDB.appears_in,
)
