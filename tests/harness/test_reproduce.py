"""`adaprl reproduce`, with its runs in this process."""

import json
import shutil

import pytest

from adaprl.trainer import LIKELIHOOD, Trainer
from benchmarks import errors
from benchmarks.catalog.index import BUILT_IN
from benchmarks.errors import UserError
from benchmarks.harness import data_access
from benchmarks.harness import training as harness_training
from benchmarks.harness.backlog import Backlog
from benchmarks.harness.options import StudyOptions, name_run
from benchmarks.harness.records import Records
from benchmarks.harness.store import read_records
from benchmarks.report import writer
from benchmarks.studies.index import gather_needs
from data_prep import DataError, catalog

TABLE6 = ("reproduce", "table6", "--only", "etth1")


def page(tmp_path, name):
    return (tmp_path / "out" / "reports" / f"{name}.md").read_text()


def test_a_dry_run_lists_what_a_run_then_stores_and_a_rerun_skips(smoke, stored_runs, tmp_path):
    listed = smoke(*TABLE6, "--dry-run").stdout
    assert "etth1 l2+adaprl backbone=itransformer horizon=96 alpha=64 kind=mae epochs=" in listed
    assert "5 to run" in listed and not (tmp_path / "out").exists()

    assert smoke(*TABLE6).exit_code == 0
    first = stored_runs(tmp_path / "out")
    assert len(first) == len({record["id"] for record in first}) == 5
    assert "nothing to train" in smoke(*TABLE6, "--dry-run").stdout
    smoke(*TABLE6)
    assert stored_runs(tmp_path / "out") == first
    assert str(tmp_path.parent) not in json.dumps(first)
    assert f"table6 --only etth2 --profile smoke --out {tmp_path / 'out'}`" in page(
        tmp_path, "table6"
    )


def test_overrides_enter_the_id_and_the_report(smoke, stored_runs, tmp_path):
    smoke(*TABLE6)
    plain = page(tmp_path, "table6")
    smoke(*TABLE6, "--set", "Learning-Rate=0.01", "--set", "alpha=2", "--seeds", 3)
    changed = stored_runs(tmp_path / "out")[5:]
    assert [record["spec"]["settings"]["learning_rate"] for record in changed] == [0.01] * 6
    rebuilt = writer.study_page(read_records(tmp_path / "out"), "smoke", "table6").markdown()
    assert "--seeds 3 --set alpha=2 --set learning_rate=0.01" in rebuilt
    smoke(*TABLE6)
    assert page(tmp_path, "table6") == plain and len(stored_runs(tmp_path / "out")) == 11


def test_records_of_other_data_never_enter_a_table(smoke, stored_runs, generated_dir, tmp_path):
    file = shutil.copytree(generated_dir / "ett", tmp_path / "data" / "ett") / "ETTh1.csv"
    smoke(*TABLE6, data_dir=tmp_path / "data")
    before, content = page(tmp_path, "table6"), file.read_text()
    shutil.copy(file.with_name("ETTh2.csv"), file)
    smoke(*TABLE6, data_dir=tmp_path / "data")
    assert page(tmp_path, "table6") != before
    file.write_text(content.replace("\n", "\r\n"))
    smoke(*TABLE6, data_dir=tmp_path / "data")
    assert page(tmp_path, "table6") == before and len(stored_runs(tmp_path / "out")) == 10


def test_a_diverged_run_is_stored_shown_and_never_chosen(smoke, stored_runs, tmp_path):
    result = smoke(*TABLE6, "--set", "alpha=1,1e300")
    assert result.exit_code == 1 and "1 of 5 runs failed" in result.stderr
    (failure,) = [record for record in stored_runs(tmp_path / "out") if record["status"] != "ok"]
    assert "diverged" in failure["error"]
    assert "Failed: etth1 l2+adaprl" in page(tmp_path, "table6")
    assert "L2 + AdaPRL: α = 1†." in page(tmp_path, "table6")


def test_a_rerun_retries_only_what_ran_out_of_memory(smoke, stored_runs, tmp_path, monkeypatch):
    train = harness_training.train_together

    def short_of_memory(build, members, *arguments, seed, **options):
        if seed == 1 and not all(member.objective.auxiliary for member in members):
            raise MemoryError(f"while reading {tmp_path}/big.npy")
        return train(build, members, *arguments, seed=seed, **options)

    with monkeypatch.context() as patch:
        patch.setattr(harness_training, "train_together", short_of_memory)
        assert smoke(*TABLE6).exit_code == 1
    assert "out of memory: while reading big.npy" in page(tmp_path, "table6")
    assert "| 1 of 2 |" in page(tmp_path, "table6")
    assert smoke(*TABLE6).exit_code == 0
    assert len(stored_runs(tmp_path / "out")) == 6 and "Failed" not in page(tmp_path, "table6")


@pytest.mark.parametrize("part", ["main", "auxiliary"])
def test_a_run_that_diverges_after_a_good_epoch_is_not_ok(
    smoke, stored_runs, tmp_path, monkeypatch, part
):
    step, calls = Trainer.step, []

    def then_nan(trainer, batch, progress):
        if (trainer.runs[0].objective is LIKELIHOOD) == (part == "auxiliary"):
            calls.append(1)
            if len(calls) == 10:  # an epoch has 6 steps
                batch = batch._replace(target=batch.target * float("nan"))
        step(trainer, batch, progress)

    monkeypatch.setattr(Trainer, "step", then_nan)
    with pytest.raises(UserError, match=r"diverged: .* in epoch 2"):
        smoke("run", "etth1", "--method", "l2+adaprl", "--set", "epochs=3")
    assert [record["status"] for record in stored_runs(tmp_path / "out")] == ["failed"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("reproduce", "tabel4"), "Did you mean table4"),
        (("reproduce", "table4", "--only", "etth1"), "not in table4"),
        (("reproduce", "table4", "--set", "epochs"), "KEY=VALUE"),
        (("reproduce", "table4", "--set", "epochs=0"), "whole number from 1"),
        (("reproduce", "table4", "--set", "alpha=nan"), "alpha must be"),
        (("reproduce", "table4", "--set", "width=8"), "None of these runs"),
        (("reproduce", "table4", "--method", "fredf"), "applies to none"),
        (("reproduce", "table4", "--method", "adaprl"), r"try l2\+adaprl"),
        (("reproduce", "table4", "--device", "tpu"), "not available"),
        (("reproduce", "table4", "--jobs", 2, "--scheduler", "x"), "not both"),
        (("run", "ml-1m", "--horizon", 96), "for forecasting"),
        (("run", "ml-1m", "--alpha", 1), "None of these runs"),
        (("run", "etth1", "--backbone", "lstm"), "no backbone"),
        (("run", "etth1", "--method", "l2+ranksim"), "does not apply"),
        (("run", "davidsen"), "no data set 'davidsen'. Did you mean davidson"),
        (("run", "ml-1m", "--backbone", "minusformer"), "does not apply"),
        (("reproduce", "table4", "--backbone", "minusformer"), "applies to none"),
        (("run", "hillstrom"), "No network"),
    ],
)
def test_bad_options_are_explained(smoke, words, message):
    with pytest.raises(UserError, match=message):
        smoke(*words)


def test_a_failed_download_skips_only_its_data_set(smoke, generated_dir, tmp_path, monkeypatch):
    def fail(name, *_, **__):
        raise DataError(f"the server has no {name}")

    monkeypatch.setattr(catalog, "fetch", fail)
    monkeypatch.setattr(data_access, "obstacle", lambda *_: None)
    (tmp_path / "data" / "ett").mkdir(parents=True)
    shutil.copy(generated_dir / "ett" / "ETTh2.csv", tmp_path / "data" / "ett")
    result = smoke(*TABLE6, "--only", "etth2", data_dir=tmp_path / "data")
    assert result.exit_code == 1 and "the server has no etth1" in result.stderr
    assert "Our choices" in page(tmp_path, "table6").partition("## ETTh2")[2]


def test_missing_data_and_missing_extras_say_what_to_do(smoke, tmp_path, monkeypatch):
    result = smoke("reproduce", "table10", data_dir=tmp_path)
    assert result.exit_code == 1
    assert "agedb: it needs a password" in result.stderr and "--offline forbids" in result.stderr
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    assert 'pip install ".[text]"' in smoke("reproduce", "table11").stderr


def test_a_smoke_run_fails_if_a_cell_with_data_stays_empty(smoke, monkeypatch):
    monkeypatch.setattr("benchmarks.harness.backlog.Backlog._plan", lambda *_: None)
    result = smoke(*TABLE6)
    assert result.exit_code == 1 and "empty cell" in result.stderr


def test_a_smoke_run_makes_no_large_download(tmp_path):
    assert "large" in data_access.obstacle(
        BUILT_IN.dataset("kuairec"), "smoke", tmp_path, offline=False
    )
    assert data_access.obstacle(BUILT_IN.dataset("kuairec"), "cpu", tmp_path, offline=False) is None
    assert data_access.obstacle(BUILT_IN.dataset("etth1"), "smoke", tmp_path, offline=False) is None


def test_only_tables_takes_no_faces_or_text(smoke):
    with pytest.raises(UserError, match="tables is not in table10, table11"):
        smoke("reproduce", "table10", "table11", "--only", "tables", "--dry-run")


def test_faces_are_tuned_and_judged_by_their_absolute_error(smoke, tmp_path, stored_runs):
    smoke("reproduce", "table10", "--only", "utkface", "--set", "alpha=0.01,1,100")
    runs = [x for x in stored_runs(tmp_path / "out") if x["spec"]["method"] == "l1+adaprl"]
    best = min((x for x in runs if not x["spec"]["seed"]), key=lambda x: x["validation"]["mae"])
    chosen = {x["spec"]["settings"]["alpha"] for x in runs if x["spec"]["seed"]}
    assert chosen == {best["spec"]["settings"]["alpha"]}
    assert {x["spec"]["settings"]["monitor"] for x in runs} == {"mae"}
    assert "In MAE, adding AdaPRL" in (tmp_path / "out" / "reports" / "table10.md").read_text()


@pytest.mark.parametrize("study", ["leaderboard", "table1"])
def test_no_two_runs_have_one_name(study):
    for needs in gather_needs([study], StudyOptions("cpu"), []):
        runs = list(Backlog(needs, Records()).ready())
        assert len(set(map(name_run, runs))) == len(runs)
