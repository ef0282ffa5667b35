import json
import re
import shutil

import pytest

from benchmarks.errors import UserError

TABLE6 = ("reproduce", "table6", "--only", "etth1")
ADDED = ("--method", "l1")


@pytest.fixture
def published(smoke, tmp_path):
    smoke(*TABLE6, out=tmp_path / "published")
    return tmp_path / "published"


def contents(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


def test_only_the_new_method_trains_and_the_report_is_that_of_a_full_run(
    smoke, published, tmp_path
):
    before = contents(published)
    listed = smoke(*TABLE6, *ADDED, "--reuse", published, "--dry-run").stdout
    assert "5 stored runs are taken" in listed and "ETTh1: 2 to run" in listed
    progress = smoke(*TABLE6, *ADDED, "--reuse", published).stderr
    assert progress.count("validation MSE") == progress.count("etth1 l1 ") == 2
    assert contents(published) == before
    smoke(*TABLE6, *ADDED, out=tmp_path / "whole")
    ours, whole = ((tmp_path / x / "reports" / "table6.md").read_text() for x in ("out", "whole"))
    assert ours.partition("## Missing")[0] == whole.partition("## Missing")[0]
    assert "| L1 | L2 + AdaPRL | MSE" in ours
    assert re.search(r"--method l1 --reuse \S+published --out \S+out`", ours)


def test_runs_on_other_data_are_not_taken(smoke, published, generated_dir, tmp_path):
    folder = shutil.copytree(generated_dir / "ett", tmp_path / "data" / "ett")
    shutil.copy(folder / "ETTh2.csv", folder / "ETTh1.csv")
    progress = smoke(*TABLE6, "--reuse", published, data_dir=folder.parent).stderr
    assert "its data differs from yours" in progress and progress.count("validation MSE") == 5


def test_it_says_why_nothing_pairs(smoke, published):
    def said(*words):
        return smoke("reproduce", "table6", *words, "--reuse", published, "--dry-run").stderr

    assert "Nothing of" not in said("--only", "etth1")
    assert "its runs have other settings" in said("--only", "etth1", "--set", "epochs=2")
    assert "it has no runs on this data set" in said("--only", "etth2")


def test_records_from_a_device_that_is_not_here_are_refused_before_training(
    smoke, published, stored_runs, tmp_path
):
    file = published / "runs" / "etth1.jsonl"
    moved = [json.loads(line) | {"device": "xpu"} for line in file.read_text().splitlines()]
    file.write_text("".join(json.dumps(record) + "\n" for record in moved))
    with pytest.raises(UserError, match=r"trained on xpu.*would pair"):
        smoke(*TABLE6, *ADDED, "--reuse", published)
    assert not stored_runs(tmp_path / "out")


def test_a_folder_that_cannot_give_runs_is_refused(smoke, published, tmp_path):
    for words, message in [
        (("--reuse", tmp_path / "typo"), "no such folder.*repository"),
        (("--reuse", published / "reports"), "holds no records"),
        (("--reuse", published, "--profile", "cpu"), "of the smoke profile"),
        (("--reuse", published, "--out", published), "never writes"),
    ]:
        with pytest.raises(UserError, match=message):
            smoke(*TABLE6, *words)
