"""A third party's copy of CLAP2016: 99% of its faces, cropped anew, in the official split."""

import hashlib
import zipfile
from pathlib import Path, PurePosixPath

from data_prep.faces import Face, FaceSet, ImageFile, collect, subset
from data_prep.generators import write_clap2016_copy
from data_prep.source import OPEN_DOWNLOAD, Download, Source, find
from data_prep.tables import numbers, read_table

_URL = (
    "https://github.com/DeusNexus/sd-1.5-reinforcement-learning-human-feedback/archive/"
    "a7e2c07b00934b6cddbef77fd0746ac8dcd7c2a1.zip"
)
_PARTS = ("train", "valid", "test")
_LABELS = tuple(f"labels_metadata_{part}.csv" for part in _PARTS)
_CROPS = tuple(f"{part}_data/*.jpg" for part in _PARTS)
_MEMBERS = tuple(f"appa-real-dataset_v2/{pattern}" for pattern in _LABELS + _CROPS)


def load(data_dir: Path, limit: int | None = None) -> FaceSet:
    """The apparent ages, by split and id. `limit` applies to each split."""
    faces = [face for split in range(3) for face in subset(_list_faces(data_dir, split), limit)]
    return collect(SOURCE, data_dir / SOURCE.folder, faces, {}, {})


def _list_faces(data_dir: Path, split: int) -> list[Face]:
    path = SOURCE.path(data_dir, _LABELS[split])
    table = read_table(SOURCE, path, ["imageId", "age"])
    # Ids start again in each part, and a spreadsheet drops their leading zeros.
    ids = numbers(SOURCE, path, table[["imageId"]], "int32")["imageId"]
    if ids.duplicated().any():
        raise SOURCE.damaged(path, "it does not have exactly one row per image")
    ages = numbers(SOURCE, path, table[["age"]])["age"]
    folder = path.parent / f"{_PARTS[split]}_data"
    if not any(folder.glob("*.jpg")):
        raise SOURCE.missing(data_dir, _CROPS[split])
    return [
        Face(f"{folder.name}/{number:06d}.jpg", age, ImageFile(folder / f"{number:06d}.jpg"), split)
        for number, age in sorted(zip(ids, ages, strict=True))
    ]


def hash_of_members(path: Path) -> str:
    """GitHub does not promise an archive's bytes, so the files in it are checked."""
    digest = hashlib.sha256()
    try:
        with zipfile.ZipFile(path) as archive:
            for name in sorted(archive.namelist()):
                if any(map(PurePosixPath(name).match, _MEMBERS)):
                    digest.update(hashlib.sha256(archive.read(name)).digest())
    except zipfile.BadZipFile as error:
        raise ValueError(error) from error
    return digest.hexdigest()


SOURCE = Source(
    name="clap2016-copy",
    title="CLAP2016 (a third party's crops)",
    licence="the copy states none; ChaLearn's terms are not confirmed",
    credit="ChaLearn Looking at People, APPA-REAL (Agustsson et al., FG 2017), and its raters; "
    "cropped by the GitHub user DeusNexus",
    access=OPEN_DOWNLOAD,
    folder="clap2016_copy",
    generate=write_clap2016_copy,
    manual=f"Download {_URL} and move its datasets/appa-real-dataset_v2 into {{folder}}.",
    count=lambda data_dir: load(data_dir).counts(),
    required=_LABELS,
    locate=lambda folder: [path for pattern in _CROPS for path in find(folder, pattern)],
    official_counts={"images": 7_525},
    downloads=(
        Download(
            _URL,
            "archive.zip",
            "0dc8b517c848d957c3d5f0221571a4e006ef5f70d8c0eb93ff3c0bfb73340cf6",
            members=_MEMBERS,
            convert=hash_of_members,
        ),
    ),
    download_mb=130,
)
