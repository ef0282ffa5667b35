"""CLAP2016, in the APPA-REAL release that the paper links to: apparent and real ages."""

from pathlib import Path
from typing import Literal

from data_prep.faces import Face, FaceSet, ImageFile, collect, subset
from data_prep.generators import write_clap2016
from data_prep.source import OPEN_DOWNLOAD, Download, Source, find
from data_prep.tables import numbers, read_table

_URL = "https://data.chalearnlap.cvc.uab.cat/AppaRealAge/appa-real-release.zip"
# Public projects report this for the archive; we could not fetch it to compare.
_REPORTED_SHA256 = "e1c25af4cd36269f69505ad9419fef639bdc92c8fff90280ebad67805553a307"
_PARTS = ("train", "valid", "test")
_LABELS = tuple(f"gt_avg_{part}.csv" for part in _PARTS)
# Each photograph 000000.jpg comes with its crop 000000.jpg_face.jpg.
_CROPS = tuple(f"{part}/*_face.jpg" for part in _PARTS)
_TARGETS = {"apparent": "apparent_age_avg", "real": "real_age"}


def load(
    data_dir: Path, target: Literal["apparent", "real"] = "apparent", limit: int | None = None
) -> FaceSet:
    """The release's own crops, by split and name. `limit` applies to each split."""
    if target not in _TARGETS:
        raise ValueError(f"target must be 'apparent' or 'real', got {target!r}")
    faces = []
    for split in range(len(_PARTS)):
        faces += subset(_list_faces(data_dir, split, _TARGETS[target]), limit)
    return collect(SOURCE, data_dir / SOURCE.folder, faces, {}, {})


def _list_faces(data_dir: Path, split: int, column: str) -> list[Face]:
    path = SOURCE.path(data_dir, _LABELS[split])
    table = read_table(SOURCE, path, ["file_name", column], dtype={"file_name": str})
    if table["file_name"].isna().any() or table["file_name"].duplicated().any():
        raise SOURCE.damaged(path, "it does not have exactly one row per image")
    ages = numbers(SOURCE, path, table[[column]])[column]
    folder = path.parent / _PARTS[split]
    if not any(folder.glob("*_face.jpg")):
        raise SOURCE.missing(data_dir, _CROPS[split])
    return [
        Face(f"{folder.name}/{name}", age, ImageFile(folder / f"{name}_face.jpg"), split)
        for name, age in sorted(zip(table["file_name"], ages, strict=True))
    ]


def _locate(folder: Path) -> list[Path]:
    return [path for pattern in _CROPS for path in find(folder, pattern)]


SOURCE = Source(
    name="clap2016",
    title="CLAP2016 (APPA-REAL)",
    licence="not confirmed; see ChaLearn's page for the data set",
    credit="ChaLearn Looking at People, APPA-REAL (Agustsson et al., FG 2017), and its raters",
    access=OPEN_DOWNLOAD,
    folder="clap2016",
    generate=write_clap2016,
    manual=(
        f"Download {_URL} (described at https://chalearnlap.cvc.uab.cat/dataset/26/description/) "
        "and unpack it in {folder}. The 2016 challenge release, with train_gt.csv, is another set."
    ),
    count=lambda data_dir: load(data_dir).counts(),
    required=_LABELS,
    locate=_locate,
    official_counts={"images": 7_591},
    downloads=(
        Download(
            _URL,
            "appa-real-release.zip",
            "2701c6ec291b242e6b4f8a0a56087a43",
            algorithm="md5",
            members=_LABELS + _CROPS,
            other_sha256=(_REPORTED_SHA256,),
        ),
    ),
    download_mb=885,
)
