import io
import os
import random
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from data_prep import DataError, agedb, clap2016, utkface

REAL_NAMES = Path(os.environ.get("ADAPRL_DATA_DIR", "absent"), "agedb", "agedb.csv")


def encoded(image, kind="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def grey(level):
    return encoded(Image.new("L", (8, 8), level))


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("0_Teapot_35_f.jpg", (0, "teapot", 35)),
        ("16487_BlueKettle _101_m.jpg", (16487, "bluekettle", 101)),
        ("7_CafКtiere_1_f.JPG", (7, "caftiere", 1)),
        ("7_Mug_2_Handles_40_M_0.png", (7, "mug2handles", 40)),
        ("7_Teapot_f.jpg", None),
        ("7_Teapot_350_f.jpg", None),
        ("Teapot_35_f.jpg", None),
    ],
)
def test_agedb_names(name, label):
    assert agedb.parse_name(name) == label


@pytest.mark.skipif(not REAL_NAMES.is_file(), reason="ADAPRL_DATA_DIR has no agedb/agedb.csv")
def test_every_real_agedb_name():
    listing = pd.read_csv(REAL_NAMES, encoding="utf-8")
    labels = [agedb.parse_name(Path(path).name) for path in listing["path"]]
    ids, people, ages = zip(*labels, strict=True)
    assert len(set(people)) == 567
    assert list(ages) == listing["age"].tolist()
    assert sorted(ids) == list(range(16_488))


def test_agedb_crops_are_matched_by_id(write, tmp_path):
    for name in ("2_Jug_20_f.jpg", "10_CafКtiere_30_m.jpg", "11_Pan_40_m.jpg"):
        write(f"agedb/AgeDB/{name}", b"never opened")
    for level, name in enumerate(["10_Caf_tiere.png", "2.png", "2_1.png", "99.png"]):
        write(f"agedb/crops/{name}", grey(level))
    faces = agedb.load(tmp_path, tmp_path / "cache")
    assert faces.names == ["2.png", "10_Caf_tiere.png"]
    assert faces.ages.tolist() == [20, 30]
    assert set(faces.skipped) == {"2_1.png", "99.png", "11_Pan_40_m.jpg"}
    assert not (tmp_path / "cache").exists()


def test_agedb_numbers_each_person_however_the_name_is_spelt(write, tmp_path, generated_dir):
    for name in ("0_Wok_20_f", "1_CafКtiere_30_m", "2_Wok _45_f", "3_Cafétiere_50_m", "4_Jug_9_f"):
        write(f"agedb/crops/{name}.png", grey(1))
    assert agedb.load(tmp_path, tmp_path / "cache").people.tolist() == [0, 1, 0, 1, 2]
    assert len(set(agedb.load(generated_dir, tmp_path / "cache").people)) == 20
    assert utkface.load(generated_dir, limit=2).people is None


def test_agedb_originals_are_cropped_once(write, tmp_path, monkeypatch):
    photograph = Image.fromarray(pytest.importorskip("skimage.data").astronaut())
    left, top, right, bottom = agedb.find_face(photograph)
    assert left < 200 < 250 < right < 330  # the eyes
    assert top < 100 < 150 < bottom < 230  # the eyes and the mouth
    write("agedb/AgeDB/0_Photo_40_f.jpg", encoded(photograph, "JPEG"))
    blank = write("agedb/AgeDB/1_Blank_50_m.jpg", encoded(Image.new("L", (60, 90), 200), "JPEG"))
    write("agedb/AgeDB/2_Broken_60_m.jpg", b"not an image")
    faces = agedb.load(tmp_path, tmp_path / "cache")
    assert faces.notes == {agedb.NO_FACE: 1}
    assert list(faces.skipped) == ["2_Broken_60_m.jpg"]

    searched = []
    monkeypatch.setattr(agedb, "find_face", searched.append)
    again = agedb.load(tmp_path, tmp_path / "cache")
    assert (again.digest, again.notes, searched) == (faces.digest, faces.notes, [])
    blank.write_bytes(grey(10))
    assert agedb.load(tmp_path, tmp_path / "cache").digest != faces.digest
    assert len(searched) == 1


def test_colour_modes_rotation_and_broken_files(write, tmp_path):
    white_left = Image.new("RGB", (16, 16))
    white_left.paste("white", (0, 0, 8, 16))
    exif = Image.Exif()
    exif[0x0112] = 6  # shown turned a quarter clockwise, which brings the left side to the top
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)
    write("utkface/1_grey.png", grey(77))
    write("utkface/2_alpha.PNG", encoded(Image.new("RGBA", (8, 12), (1, 2, 3, 255))))
    write("utkface/3_turned.jpg", encoded(white_left, "JPEG", exif=exif))
    write("utkface/4_deep.png", encoded(Image.fromarray(np.full((8, 8), 0x4000, np.uint16))))
    write("utkface/5_cut.jpg", encoded(Image.fromarray(noise), "JPEG")[:-500])
    write("utkface/6_empty.jpg", b"")
    write("utkface/no_age.png", grey(1))
    write("utkface/._1_grey.png", b"macOS metadata")

    faces = utkface.load(tmp_path)
    assert faces.ages.tolist() == [1, 2, 3, 4]
    assert set(faces.skipped) == {"5_cut.jpg", "6_empty.jpg", "no_age.png"}
    np.testing.assert_array_equal(faces.pixels(0, 5), np.full((5, 5, 3), 77, np.uint8), strict=True)
    assert (faces.pixels(1, 4) == [1, 2, 3]).all()
    turned = faces.pixels(2, 16)
    assert turned[:6].min() > 200 > 50 > turned[10:].max()
    assert (faces.pixels(3, 4) == 0x40).all()


def test_utkface_tar_and_folder_agree(generated_dir, write, tmp_path):
    with tarfile.open(generated_dir / "utkface" / "utkface_sample.tar") as archive:
        for member in archive:
            write(f"utkface/UTKFace/{member.name}", archive.extractfile(member).read())
    from_tar, from_folder = utkface.load(generated_dir), utkface.load(tmp_path)
    assert (from_tar.names, from_tar.digest) == (from_folder.names, from_folder.digest)
    np.testing.assert_array_equal(from_tar.pixels(7, 16), from_folder.pixels(7, 16))


def test_utkface_drops_copies_and_then_samples(write, tmp_path, monkeypatch):
    names = [f"{age}_1_2017 .jpg.chip.jpg" for age in range(20, 30)]
    for level, name in enumerate(names):
        write(f"utkface/{name}", grey(level))
    write("utkface/20_copy.jpg", grey(0))
    write("utkface/70_conflict.jpg", grey(9))
    monkeypatch.setattr(utkface, "SAMPLE_SIZE", 5)
    faces = utkface.load(tmp_path)
    assert set(faces.skipped) == {"20_copy.jpg", "70_conflict.jpg", names[9]}
    assert faces.names == sorted(random.Random(0).sample(names[:9], 5))


def test_utkface_tar_cut_between_members(copy_of, tmp_path):
    path = copy_of("utkface") / "utkface_sample.tar"
    with tarfile.open(path) as archive:
        boundary = archive.getmembers()[50].offset
    path.write_bytes(path.read_bytes()[:boundary])
    with pytest.raises(DataError, match="cut short"):
        utkface.load(tmp_path)


def test_limit_is_a_fixed_shuffled_subset(generated_dir):
    everything, some = utkface.load(generated_dir), utkface.load(generated_dir, limit=20)
    assert len(some) == 20
    assert set(some.names) < set(everything.names)
    assert some.names != everything.names[:20]
    assert some.digest == utkface.load(generated_dir, limit=20).digest != everything.digest
    assert np.bincount(clap2016.load(generated_dir, limit=5).split).tolist() == [5, 5, 5]


def test_clap2016_by_hand(write, tmp_path):
    header = "file_name,num_ratings,apparent_age_avg,apparent_age_std,real_age\n"
    for index, part in enumerate(["train", "valid", "test"]):
        rows = f"00000{index}.jpg,9,2{index}.5,1.0,3{index}\n9.jpg,9,1,1,1\n"
        write(f"clap2016/gt_avg_{part}.csv", header + rows)
        write(f"clap2016/{part}/00000{index}.jpg", grey(255))
        write(f"clap2016/{part}/00000{index}.jpg_face.jpg", grey(index))
    faces = clap2016.load(tmp_path)
    assert faces.ages.tolist() == [20.5, 21.5, 22.5]
    assert faces.split.tolist() == [0, 1, 2]
    assert (faces.pixels(2, 4) == 2).all()
    assert faces.skipped["valid/9.jpg"] == "the file is missing"
    assert clap2016.load(tmp_path, target="real").ages.tolist() == [30, 31, 32]


@pytest.mark.parametrize("first_id", ["000001", "1"])
def test_the_clap2016_copy_by_hand(write, tmp_path, first_id):
    for index, part in enumerate(["train", "valid", "test"]):
        labels = f"imageId,age,gender\n{first_id},{20.5 + index},male\n"
        write(f"clap2016_copy/labels_metadata_{part}.csv", labels)
        write(f"clap2016_copy/{part}_data/000001.jpg", grey(100 * index))
    faces = clap2016.load_copy(tmp_path)
    assert (faces.ages.tolist(), faces.split.tolist()) == ([20.5, 21.5, 22.5], [0, 1, 2])
    assert [faces.pixels(index, 2).mean() for index in range(3)] == [0, 100, 200]
