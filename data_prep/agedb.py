"""AgeDB: photographs of well-known people, with the age and the person in each file's name.

Unless the user supplies crops, scikit-image's cascade detector crops each to its largest face.
"""

import functools
import hashlib
import importlib.metadata
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from data_prep import DataError
from data_prep.faces import (
    MAX_AGE,
    UNREADABLE,
    Face,
    FaceSet,
    ImageFile,
    collect,
    decode,
    image_files,
    subset,
    why_unreadable,
)
from data_prep.generators import write_agedb
from data_prep.source import Source
from data_prep.tables import read_table

_NAME = re.compile(r"(\d+)_(.+?)_(\d{1,3})_[mf](?![a-z])", re.IGNORECASE)
_LEADING_ID = re.compile(r"\d+")
_MALFORMED = "the name does not read <id>_<person>_<age>_<m|f>"
NO_FACE = "images with no face found"
CROP_SIZE = 256
# Raise this when a change here alters the crops.
_VERSION = 1
_SEARCH_SIZE = 256
# The cascade's box is tight around the eyes and mouth; age also shows in the hair and the chin.
_MARGIN = 0.15


class Label(NamedTuple):
    id: int
    person: str
    age: int


def parse_name(name: str) -> Label | None:
    """Parse a file name such as "12_Person_31_f.jpg", or return None if it has another form."""
    match = _NAME.match(name)
    if not match or int(match[3]) > MAX_AGE:
        return None
    # Some names hold stray spaces, or accented letters that unzip tools garble.
    person = re.sub(r"[^a-z0-9]", "", match[2].lower())
    return Label(int(match[1]), person, int(match[3]))


def load(data_dir: Path, cache_dir: Path, limit: int | None = None) -> FaceSet:
    """Load the faces by id, from agedb/crops/ or else agedb/AgeDB/, cropped into `cache_dir`."""
    faces, skipped, are_crops = _list_faces(data_dir)
    faces = subset(faces, limit)
    notes: dict[str, int] = {}
    if not are_crops:
        faces, notes[NO_FACE] = _crop(faces, cache_dir, skipped)
    return collect(SOURCE, data_dir / SOURCE.folder, faces, skipped, notes)


def _list_faces(data_dir: Path) -> tuple[list[Face], dict[str, str], bool]:
    folder = data_dir / SOURCE.folder
    originals, crops = image_files(folder / "AgeDB"), image_files(folder / "crops")
    if not (originals or crops):
        raise SOURCE.missing(data_dir, "images in AgeDB/ or crops/")
    # A crop may be named by its id alone; the original's name then gives its age and person.
    known_names = [path.name for path in originals] + (_listed_names(folder) if crops else [])
    known = {label.id: label for label in map(parse_name, known_names) if label}

    faces: dict[int, Face] = {}
    skipped = {}
    for path in crops or originals:
        label = parse_name(path.name)
        if crops and (start := _LEADING_ID.match(path.name)):
            label = known.get(int(start[0]), label)
        if label is None:
            skipped[path.name] = _MALFORMED + (", and no original has its id" if crops else "")
        elif label.id in faces:
            skipped[path.name] = f"{faces[label.id].name} has the same id"
        else:
            faces[label.id] = Face(path.name, label.age, ImageFile(path), person=label.person)
    for name in known_names:
        if (label := parse_name(name)) and label.id not in faces:
            skipped[name] = "crops/ has no image with its id"
    return [faces[image_id] for image_id in sorted(faces)], skipped, bool(crops)


def _listed_names(folder: Path) -> list[str]:
    """Return the file names in AgeDB-DIR's agedb.csv, if the user has it."""
    path = folder / "agedb.csv"
    if not path.is_file():
        return []
    paths = read_table(SOURCE, path, ["path"], dtype=str)["path"].dropna()
    return [listed.rpartition("/")[2] for listed in paths]


def _crop(faces: list[Face], cache_dir: Path, skipped: dict[str, str]) -> tuple[list[Face], int]:
    cropped, without_face = [], 0
    for face in tqdm(faces, desc="Cropping AgeDB", unit="image", delay=2):
        try:
            path, found = cached_crop(face.image.read(), cache_dir)
        except UNREADABLE as error:
            skipped[face.name] = why_unreadable(error)
            continue
        cropped.append(replace(face, image=ImageFile(path)))
        without_face += not found
    return cropped, without_face


def cached_crop(content: bytes, cache_dir: Path) -> tuple[Path, bool]:
    """Return the path of the image's crop, and whether it shows a face or only the centre."""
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
    """Return the largest face with a margin, as (left, top, right, bottom)."""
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


def _locate(folder: Path) -> list[Path]:
    originals, crops = image_files(folder / "AgeDB"), image_files(folder / "crops")
    listing = [folder / "agedb.csv"] if crops and (folder / "agedb.csv").is_file() else []
    return crops + originals + listing


def _count(data_dir: Path) -> dict[str, int]:
    faces, skipped, _ = _list_faces(data_dir)
    return collect(SOURCE, data_dir / SOURCE.folder, faces, skipped, {}).counts()


SOURCE = Source(
    name="agedb",
    title="AgeDB",
    licence="non-commercial research; confirm with its authors",
    credit="Moschoglou, Papaioannou, Sagonas, Deng, Kotsia and Zafeiriou, CVPR Workshops 2017",
    access="needs a password from its authors",
    folder="agedb",
    generate=write_agedb,
    manual=(
        "Download the zip from https://ibug.doc.ic.ac.uk/resources/agedb/, ask the authors for "
        "its password as that page describes, and unpack it so that the images lie in "
        "{folder}/AgeDB/. To use a face detector of your own, put its crops in {folder}/crops/ "
        "under the original file names."
    ),
    count=_count,
    locate=_locate,
    official_counts={"images": 16_488},
    exact_counts=False,  # a detector may miss faces
)
