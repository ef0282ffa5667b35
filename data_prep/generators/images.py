"""Generated face sets: noisy discs that grow and pale with the age."""

import io
import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from data_prep.generators.files import new_file, write_csv

_COUNT = 120
_SIZE = 32


def write_agedb(folder: Path) -> None:
    for index, age, jpeg in _faces(seed=5):
        name = f"{index}_Disc{index % 20}_{age}_{'mf'[index % 2]}.jpg"
        new_file(folder / "crops" / name).write_bytes(jpeg)


def write_clap2016(folder: Path) -> None:
    release, faces = folder / "appa-real-release", list(_faces(seed=6))
    columns = ["file_name", "num_ratings", "apparent_age_avg", "apparent_age_std", "real_age"]
    for part, members in {"train": faces[:72], "valid": faces[72:96], "test": faces[96:]}.items():
        rows = []
        for index, age, jpeg in members:
            name = f"{index:06d}.jpg"
            new_file(release / part / name).write_bytes(jpeg)
            (release / part / f"{name}_face.jpg").write_bytes(jpeg)
            rows.append((name, 30, age + 0.25 + index % 3, 3.5, age))
        write_csv(pd.DataFrame(rows, columns=columns), release / f"gt_avg_{part}.csv")


def write_clap2016_copy(folder: Path) -> None:
    faces = list(_faces(seed=8))
    for part, members in {"train": faces[:72], "valid": faces[72:96], "test": faces[96:]}.items():
        rows = [(f"{number:06d}", age + 0.25) for number, (_, age, _) in enumerate(members, 1)]
        for (name, _), (_, _, jpeg) in zip(rows, members, strict=True):
            new_file(folder / f"{part}_data" / f"{name}.jpg").write_bytes(jpeg)
        labels = pd.DataFrame(rows, columns=["imageId", "age"])
        write_csv(labels, folder / f"labels_metadata_{part}.csv")


def write_utkface(folder: Path) -> None:
    with tarfile.open(new_file(folder / "utkface_sample.tar"), "w") as archive:
        for index, age, jpeg in _faces(seed=7):
            member = tarfile.TarInfo(f"{age}_{index % 2}_0_20170101{index:09d}.jpg.chip.jpg")
            member.size = len(jpeg)
            archive.addfile(member, io.BytesIO(jpeg))


def _faces(seed: int) -> Iterator[tuple[int, int, bytes]]:
    rng = np.random.default_rng(seed)
    distance = np.hypot(*(np.indices((_SIZE, _SIZE)) - _SIZE / 2))[..., None]
    for index, age in enumerate(rng.integers(1, 91, _COUNT).tolist()):
        disc = np.where(distance < 7 + age / 12, 70 + 2 * age, 30)
        pixels = np.clip(disc + rng.normal(0, 8, (_SIZE, _SIZE, 3)), 0, 255).astype(np.uint8)
        jpeg = io.BytesIO()
        Image.fromarray(pixels).save(jpeg, "JPEG")
        yield index, age, jpeg.getvalue()
