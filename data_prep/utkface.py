"""UTKFace's aligned faces: 7,000 of them stand in for AgeDB and CLAP2016."""

import hashlib
import random
import re
import tarfile
from collections import defaultdict
from pathlib import Path, PurePosixPath

from data_prep.faces import (
    MAX_AGE,
    Face,
    FaceSet,
    ImageFile,
    collect,
    image_files,
    is_image_name,
    subset,
    why_unreadable,
)
from data_prep.generators import write_utkface
from data_prep.source import Source, find
from data_prep.transfer import KaggleResource

SAMPLE_SIZE = 7_000
_TAR = "utkface_sample.tar"
# Only the first field is checked: a few real names lack a later one.
_AGE = re.compile(r"(\d{1,3})_")


def load(data_dir: Path, limit: int | None = None) -> FaceSet:
    """Load distinct faces by name, from the sample's tar or from a folder of the images.

    A folder with more than `SAMPLE_SIZE` is cut down by the rule that made the tar.
    """
    faces, skipped = [], {}
    for name, image in _list_images(data_dir):
        if (age := _AGE.match(name)) and int(age[1]) <= MAX_AGE:
            faces.append(Face(name, int(age[1]), image))
        else:
            skipped[name] = "the name does not start with an age and an underscore"
    faces = _distinct(faces, skipped)
    notes = {}
    if len(faces) > SAMPLE_SIZE:
        notes["images outside the sample"] = len(faces) - SAMPLE_SIZE
        faces = sorted(random.Random(0).sample(faces, SAMPLE_SIZE), key=lambda face: face.name)
    return collect(SOURCE, data_dir / SOURCE.folder, subset(faces, limit), skipped, notes)


def _list_images(data_dir: Path) -> list[tuple[str, ImageFile]]:
    files = SOURCE.require_files(data_dir, f"images and no {_TAR}")
    if files[0].name != _TAR:
        return [(path.name, ImageFile(path)) for path in files]
    path = files[0]
    try:
        with tarfile.open(path, "r:") as archive:
            members = archive.getmembers()
            # tarfile takes a cut between two members for the end; a whole tar ends in empty blocks.
            if path.stat().st_size < archive.offset + tarfile.BLOCKSIZE:
                raise tarfile.ReadError("no end marker")
    except (tarfile.TarError, OSError) as error:
        raise SOURCE.damaged(path, f"it is cut short or not a plain tar ({error})") from error
    images = [
        (name, ImageFile(path, member.offset_data, member.size))
        for member in members
        if member.isfile() and is_image_name(name := PurePosixPath(member.name).name)
    ]
    return sorted(images, key=lambda image: image[0])


def _distinct(faces: list[Face], skipped: dict[str, str]) -> list[Face]:
    """Keep one face per picture, so that none lands on both sides of a split."""
    by_content = defaultdict(list)
    for face in faces:
        try:
            by_content[hashlib.sha256(face.image.read()).digest()].append(face)
        except OSError as error:
            skipped[face.name] = why_unreadable(error)
    kept = []
    for first, *copies in by_content.values():
        if any(copy.age != first.age for copy in copies):
            why = "the same picture occurs under different ages"
            skipped |= {face.name: why for face in (first, *copies)}
        else:
            kept.append(first)
            why = f"a copy of {first.name}"
            skipped |= {face.name: why for face in copies if face.name != first.name}
    return kept


def _locate(folder: Path) -> list[Path]:
    # The Kaggle copy has other folders of faces beside UTKFace/.
    return find(folder, _TAR)[:1] or image_files(folder / "UTKFace") or image_files(folder)


SOURCE = Source(
    name="utkface",
    title="UTKFace (7,000 faces)",
    licence="non-commercial research only",
    credit="Zhang, Song and Qi, Age Progression/Regression by Conditional Adversarial "
    "Autoencoder, CVPR 2017",
    access="needs the Kaggle client",
    folder="utkface",
    generate=write_utkface,
    manual="Download the aligned and cropped faces from https://susanqq.github.io/UTKFace/ and "
    "unpack them in {folder}.",
    count=lambda data_dir: load(data_dir).counts(),
    locate=_locate,
    official_counts={"images": SAMPLE_SIZE},
    checksums={_TAR: "00cedab5a69f45db965340043f74e47f3a16c4f854f81041e5e6c384365a4e8a"},
    on_kaggle=KaggleResource("jangedoo/utkface-new", members=("UTKFace/*.jpg",)),
)
