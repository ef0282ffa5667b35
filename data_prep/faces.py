"""Labelled face images, as the three age data sets return them."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from data_prep import DataError
from data_prep.source import Source, is_data_file

T = TypeVar("T")
MAX_AGE = 125
# What Pillow raises for a file that is cut short, is no image, or is absurdly large.
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)
_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp"}


@dataclass(frozen=True)
class ImageFile:
    """An encoded image: a whole file, or a stretch of an uncompressed tar."""

    path: Path
    offset: int = 0
    size: int = -1

    def read(self) -> bytes:
        with self.path.open("rb") as stream:
            stream.seek(self.offset)
            return stream.read(self.size)


@dataclass(frozen=True)
class Face:
    name: str
    age: float
    image: ImageFile
    split: int | None = None
    person: str | None = None


@dataclass(frozen=True)
class FaceSet:
    """Faces in a fixed order. Images stay on disk until `pixels` asks for one."""

    names: list[str]
    ages: np.ndarray
    # The official split, if there is one: 0 train, 1 validation, 2 test.
    split: np.ndarray | None
    # A number for each face's person, if the data set names them: split by this.
    people: np.ndarray | None
    # File name -> why it was left out.
    skipped: dict[str, str]
    # Counts worth reporting.
    notes: dict[str, int]
    # The sha256 of the images' contents, in order.
    digest: str
    images: list[ImageFile] = field(repr=False)

    def __len__(self) -> int:
        return len(self.names)

    def pixels(self, index: int, size: int) -> np.ndarray:
        """Return the image's central square as uint8 RGB, shaped (size, size, 3)."""
        try:
            image = decode(self.images[index].read())
        except UNREADABLE as error:
            path = self.images[index].path
            raise DataError(f"{path} changed after it was loaded ({error}). Run again.") from error
        return np.array(ImageOps.fit(image, (size, size), Image.Resampling.BILINEAR))

    def counts(self) -> dict[str, int]:
        counts = {"images": len(self), "files skipped": len(self.skipped), **self.notes}
        return {label: count for label, count in counts.items() if count}


def decode(content: bytes) -> Image.Image:
    """Decode to an upright RGB image, whatever the file's colour mode and EXIF orientation."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    if image.mode.startswith("I;16"):  # `convert` would clip 16-bit grey, not scale it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")


def why_unreadable(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "the file is missing"
    return "the file is cut short, unreadable or not an image"


def is_image_name(name: str) -> bool:
    return not name.startswith(".") and Path(name).suffix.lower() in _SUFFIXES


def image_files(folder: Path) -> list[Path]:
    """Return the images in `folder` and below, by name."""
    files = (path for path in folder.rglob("*") if is_image_name(path.name) and is_data_file(path))
    return sorted(files, key=lambda path: (path.name, path))


def subset(items: Sequence[T], limit: int | None) -> list[T]:
    """Return at most `limit` of `items`, drawn with a fixed seed and kept in their order."""
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be at least 1, got {limit}")
    # RandomState's stream is frozen across NumPy versions; Generator's is not.
    chosen = np.random.RandomState(0).permutation(len(items))[:limit]
    return [items[index] for index in sorted(chosen)]


def collect(
    source: Source,
    folder: Path,
    faces: Sequence[Face],
    skipped: dict[str, str],
    notes: dict[str, int],
) -> FaceSet:
    """Decode every image once, so that a broken one is set aside now and not during training."""
    kept, skipped, digest = [], dict(skipped), hashlib.sha256()
    for face in faces:
        try:
            content = face.image.read()
            with Image.open(io.BytesIO(content)) as image:
                image.draft(None, (1, 1))  # still reads a JPEG to its end, at an eighth of the size
                image.load()
        except UNREADABLE as error:
            skipped[face.name] = why_unreadable(error)
            continue
        kept.append(face)
        digest.update(hashlib.sha256(content).digest())
    if not kept:
        example = next((f" ({name}: {why})" for name, why in skipped.items()), "")
        raise source.damaged(folder, f"it holds no usable image{example}")
    # Numbered in order of appearance, so that the spelling of a name does not change a split.
    people, _ = pd.factorize(pd.Series([face.person for face in kept]))
    return FaceSet(
        names=[face.name for face in kept],
        ages=np.array([face.age for face in kept], dtype=np.float32),
        split=None if kept[0].split is None else np.array([f.split for f in kept], dtype=np.int8),
        people=None if kept[0].person is None else people,
        skipped=skipped,
        notes=notes,
        digest=digest.hexdigest(),
        images=[face.image for face in kept],
    )
