import errno
import gzip
import json
import os
import resource
import signal
from pathlib import Path

import pytest

from benchmarks.core.spec import RunSpec
from benchmarks.errors import UserError
from benchmarks.harness.records import new_record
from benchmarks.harness.store import open_store, read_records

SCORES = {"mse": 1.0, "mae": 1.0}


def record(seed):
    spec = RunSpec("ml-1m", 1, method="l2", seed=seed)
    run = {"device": "cpu", "precision": "float32", "epochs": 3, "training_seconds": 1.5}
    return new_record(spec, "cpu", "data", test=SCORES, validation=SCORES, **run)


@pytest.fixture
def file(tmp_path):
    with open_store(tmp_path, "cpu") as store:
        for seed in range(3):
            store.append(record(seed))
    return tmp_path / "runs" / "ml-1m.jsonl"


def seeds(file):
    return [json.loads(line)["spec"]["seed"] for line in file.read_text().splitlines()]


@pytest.mark.parametrize(("cut", "left"), [(20, [0, 1, 7]), (1, [0, 1, 2, 7])])
def test_a_write_that_was_killed_loses_at_most_itself(file, tmp_path, cut, left):
    file.write_bytes(file.read_bytes()[:-cut])
    with open_store(tmp_path, "cpu") as store:
        store.append(record(7))
    assert seeds(file) == left


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"spec":{', '"spec":', "Line 2 of .* is damaged"),
        ('"seed":1', '"seed":5', "Line 2 of .* is damaged"),
        ('"test":', '"tost":', "Line 2 of .* is damaged"),
        ('"device":"cpu",', "", "Line 2 of .* is damaged"),
        ('"epochs":3', '"epochs":"3"', "Line 2 of .* is damaged"),
        ('"mae":1.0', '"mae":1.0,"kendall_tau":"high"', "Line 2 of .* is damaged"),
        ('"mse":1.0', '"mse":NaN', "Line 2 of .* is damaged"),
        ('"test":{', '"test":3,"other":{', "Line 2 of .* is damaged"),
        ('"format":1', '"format":2', "format 2, and this release reads up to 1"),
        ('"profile":"cpu"', '"profile":"smoke"', "holds one profile"),
    ],
)
def test_a_record_that_cannot_be_used_is_named_and_nothing_changes(
    file, tmp_path, old, new, message
):
    lines = file.read_text().splitlines(keepends=True)
    content = "".join([lines[0], lines[1].replace(old, new), lines[2]])
    file.write_text(content)
    with pytest.raises(UserError, match=message), open_store(tmp_path, "cpu"):
        pass
    assert file.read_text() == content


def test_a_folder_with_compressed_records_is_appended_to_beside_them(file, tmp_path):
    packed = file.with_name(f"{file.name}.gz")
    packed.write_bytes(content := gzip.compress(file.read_bytes()))
    file.unlink()
    with open_store(tmp_path, "cpu") as store:
        store.append(record(7))
    assert sorted(each["spec"]["seed"] for each in read_records(tmp_path)) == [0, 1, 2, 7]
    assert packed.read_bytes() == content and seeds(file) == [7]


@pytest.mark.parametrize("damage", [lambda x: x[:-20], lambda x: x[2:], lambda x: x[:30] + x[40:]])
def test_a_damaged_compressed_file_is_named(file, tmp_path, damage):
    file.with_name("old.jsonl.gz").write_bytes(damage(gzip.compress(file.read_bytes())))
    with pytest.raises(UserError, match=r"Cannot read .*old\.jsonl\.gz"):
        read_records(tmp_path)


def test_a_disk_that_fills_in_the_middle_of_a_record_harms_no_other(file, tmp_path):
    before, limits = file.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with open_store(tmp_path, "cpu") as store, pytest.raises(UserError, match="unharmed"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 30, limits[1]))
        try:
            store.append(record(7))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
    assert file.read_bytes() == before


def test_a_read_only_folder_is_refused_and_can_still_be_read(file, tmp_path, monkeypatch):
    def refuse(*_, **__):  # permissions would not stop root, as whom CI may run
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(os, "open", refuse)
    monkeypatch.setattr(Path, "mkdir", refuse)
    with pytest.raises(UserError, match=r"Cannot write.*Read-only"), open_store(tmp_path, "cpu"):
        pass
    assert read_records(tmp_path).profile == "cpu"


def test_a_second_command_is_refused_until_the_first_ends(tmp_path):
    with open_store(tmp_path, "cpu"), pytest.raises(UserError, match="Another command"):
        open_store(tmp_path, "cpu").__enter__()
    with open_store(tmp_path, "cpu") as store:
        assert store.records.profile is None
