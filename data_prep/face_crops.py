"""Crops photographs to their largest face, with the cascade detector in scikit-image."""

import functools
import hashlib
import importlib.metadata
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from data_prep.errors import DataError
from data_prep.faces import decode

CROP_SIZE = 256
# Raise this when a change here alters the crops.
_VERSION = 1
_SEARCH_SIZE = 256
# The cascade's box is tight around the eyes and mouth; age also shows in the hair and the chin.
_MARGIN = 0.15


def cached_crop(content: bytes, cache_dir: Path) -> tuple[Path, bool]:
    """The file of this image's crop, and whether a face was found. If not, it is the centre."""
    folder = cache_dir / _cache_name()
    key = hashlib.sha256(content).hexdigest()
    paths = {True: folder / f"{key}.jpg", False: folder / f"{key}-no-face.jpg"}
    for found, path in paths.items():
        if path.is_file():
            return path, found
    image = decode(content)
    box = find_face(image)
    found = box is not None
    crop = ImageOps.fit(image.crop(box), (CROP_SIZE, CROP_SIZE), Image.Resampling.BICUBIC)
    partial = folder / f"{key}.{os.getpid()}.part"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        crop.save(partial, "JPEG", quality=95)
        partial.replace(paths[found])
    except OSError as error:
        raise DataError(f"Cannot write face crops to {folder}: {error.strerror}.") from error
    return paths[found], found


def find_face(image: Image.Image) -> tuple[int, int, int, int] | None:
    """The largest face with a margin, as (left, top, right, bottom)."""
    small = image.convert("L")
    small.thumbnail((_SEARCH_SIZE, _SEARCH_SIZE))
    side = min(small.size)
    smallest = max(24, side // 6)  # 24 pixels is the cascade's own window
    if side <= smallest:
        return None
    faces = _detector().detect_multi_scale(
        img=np.array(small),
        scale_factor=1.2,
        step_ratio=1,
        min_size=(smallest, smallest),
        max_size=(side, side),
    )
    if not faces:
        return None
    face = max(faces, key=lambda face: face["width"] * face["height"])
    scale, margin = image.width / small.width, _MARGIN * face["width"]
    return (
        max(0, round((face["c"] - margin) * scale)),
        max(0, round((face["r"] - margin) * scale)),
        min(image.width, round((face["c"] + face["width"] + margin) * scale)),
        min(image.height, round((face["r"] + face["height"] + margin) * scale)),
    )


@functools.cache
def _cache_name() -> str:
    try:
        return f"face-crops-v{_VERSION}-skimage-{importlib.metadata.version('scikit-image')}"
    except importlib.metadata.PackageNotFoundError:
        raise DataError(
            'Cropping faces needs scikit-image. In a clone, run `pip install ".[vision]"`, '
            "or supply crops of your own (see docs/data.md)."
        ) from None


@functools.cache
def _detector() -> Any:
    from skimage import data, feature

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())
