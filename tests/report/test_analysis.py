"""The table of runs, and the functions that read it."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from benchmarks.analysis import compare, leaderboard, load_runs
from benchmarks.cli import app
from benchmarks.errors import UserError

HERE, ROOT = Path(__file__).parent, Path(__file__).parents[2]


@pytest.fixture(scope="module")
def manual():
    """The names that the manual's examples define."""
    page, names = (ROOT / "docs" / "analysis.md").read_text(), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    return names


@pytest.fixture(scope="module")
def golden():
    return load_runs(HERE / "golden")


def published(name):
    return pd.read_csv(ROOT / "results" / "reports" / f"{name}.csv")


def published_ranking():
    rows = published("leaderboard").query("metric == 'mse' and baseline == 'l2'")
    return rows.fillna({"verdict": ""}).reset_index(drop=True)


def test_the_manuals_five_lines_give_a_published_gain(manual):
    rows = published_ranking().set_index(["suite", "method"])
    expected = rows.loc[("tables", "l2+adaprl"), "mean_gain"]
    assert manual["gain"] == pytest.approx(expected, 1e-5)


def test_the_leaderboard_is_the_published_one(manual):
    both = pd.concat([manual["ranking"], leaderboard(manual["runs"], "series")], ignore_index=True)
    pd.testing.assert_frame_equal(both, published_ranking(), check_dtype=False, rtol=1e-5)


def test_compare_gives_the_published_verdicts(manual):
    gains = manual["gains"]
    main = gains["study"].isin(["table6", "table7", "table8", "table9"])
    main |= (gains["study"] == "table1") & (gains["backbone"] == "")
    ours = gains[main].set_index((gains["dataset"] + " " + gains["backbone"])[main].str.strip())
    theirs = published("verdicts").query("claim == 'beats-l2' and metric == 'mse'")
    theirs = theirs[~theirs["data"].str.startswith("pooled")].set_index("data")
    columns = ["gain", "low", "high", "units", "verdict"]
    assert len(theirs) > 10
    ours = ours.loc[theirs.index, columns]
    expected = theirs[columns].rename_axis(None)
    pd.testing.assert_frame_equal(ours.rename_axis(None), expected, check_dtype=False, rtol=1e-5)


def test_a_reference_model_can_be_compared_like_a_loss(manual):
    runs = manual["runs"].query("study == 'leaderboard' and dataset == 'saratoga-houses'")
    mse = runs.query("role == 'result'").pivot_table("test_mse", "repeat", "method")
    (row,) = compare(runs, "constant").itertuples()
    assert (row.units, row.verdict) == (5, "hurts")
    ratios = mse["constant"] / mse["l2"]
    assert ratios.min() < 1 - row.gain / 100 < ratios.max()


def test_the_trials_that_lost_are_no_results(golden):
    # Their test error is 0.1, far below that of the runs that validation chose.
    rows = golden.query("study == 'table4' and method == 'l2+adaprl'")
    assert rows.groupby("role")["test_mse"].agg(list).to_dict() == {
        "result": [0.7406, 0.7414, 0.7425, 0.7434, 0.7446],
        "trial": [0.1] * 5,
    }
    assert not golden.duplicated(["study", "id"]).any()


def test_each_fixed_setting_is_compared_by_itself(golden):
    rows = compare(golden.query("study == 'figure2'"), "l2+adaprl").set_index("fixed")
    assert len(rows) == 3 and sorted(rows["units"])[:2] == [1, 1]
    assert rows.loc[rows.index.str.startswith("alpha=0.02"), "gain"].item() == pytest.approx(
        100 * (1 - 0.1 / 0.748)
    )


def test_a_seed_counts_only_with_every_shared_horizon(golden):
    short = golden.query("study == 'table6' and role == 'result'")
    long = short.query("seed < 2").assign(horizon=192, test_mse=1.0)
    unshared = long.query("method == 'l2'").assign(horizon=336)
    (row,) = compare(pd.concat([short, long, unshared]), "l2+adaprl").itertuples()
    assert (row.units, row.verdict, row.complete) == (2, "undecided", False)
    assert abs(row.gain) < 0.001  # +0.0001 and -0.0001 in sums of 1.32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"method": "adaprl"}, "Did you mean l2.adaprl"), ({"metric": "rmse"}, "no score")],
)
def test_an_unknown_name_is_refused(golden, arguments, message):
    with pytest.raises(UserError, match=message):
        compare(golden, **{"method": "l1"} | arguments)


def test_a_folder_without_the_leaderboard_has_an_empty_one(golden):
    assert leaderboard(golden).empty and "mean_rank" in leaderboard(golden)


def test_every_record_of_an_early_release_has_a_row():
    """The fixture is as an early release wrote it, and is never regenerated."""
    lines = (HERE / "format1" / "runs" / "early.jsonl").read_text().splitlines()
    runs = load_runs(HERE / "format1")
    assert set(runs["id"]) == {json.loads(line)["id"] for line in lines}
    table6 = runs.query("study == 'table6'").fillna({"alpha": 0})
    assert dict(zip(table6["alpha"], table6["role"], strict=True)) == {
        0: "result",
        1: "trial",
        4: "result",
    }
    (old,) = runs.query("dataset == 'utkface' and task == 'train'").itertuples()
    assert (old.role, old.protocol, old.test_mse) == ("unused", 1, pytest.approx(124.352, 1e-5))


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_the_command_writes_the_table_and_no_report(name, read, golden, tmp_path):
    shutil.copytree(HERE / "golden" / "runs", tmp_path / "runs")
    file = tmp_path / "runs" / "ml-1m.jsonl"
    *lines, last = file.read_text().splitlines()
    failure = json.loads(last) | {"status": "failed", "error": "=1+1"}
    file.write_text("\n".join([*lines, json.dumps(failure)]))
    words = ["report", "--out", str(tmp_path), "--runs", str(tmp_path / name)]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    table = read(tmp_path / name)
    assert list(table["id"]) == list(golden["id"]) and not (tmp_path / "reports").exists()
    errors = set(table.loc[table["status"] == "failed", "error"])
    assert errors == {"'=1+1" if name == "a.csv" else "=1+1"}


def test_another_file_type_is_refused():
    with pytest.raises(UserError, match=r"\.csv or \.parquet"):
        CliRunner().invoke(app, ["report", "--runs", "a.xlsx"], catch_exceptions=False)
