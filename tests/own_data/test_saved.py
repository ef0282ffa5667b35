import io
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from adaprl import AdaPRLRegressor
from adaprl.blend import fit_weighted
from adaprl.columns import ColumnEncoder
from adaprl.pdl import PairwiseDifferenceRegressor
from adaprl.reading import unify
from adaprl.saved import ModelFileError, SavedModel, constructor, load, save_model
from benchmarks.common.runtime import one_thread
from benchmarks.errors import UserError
from benchmarks.own_data.models import TableModels
from benchmarks.own_data.problem import Roles, read_problem
from benchmarks.own_data.selection import USUAL, Methods, Trial
from data_prep import DataError

FIXTURES = Path(__file__).parent / "fixtures"
# Written by format version 1 from the `sales` table. Never regenerate it: releases must open it.
MODEL, ROWS = FIXTURES / "version-1.model", FIXTURES / "version-1.csv"
OTHER_VERSION = {"estimator": {"type": "trees", "scikit-learn": "0.24.1"}}
BUILDERS = [
    AdaPRLRegressor,
    ColumnEncoder,
    DummyRegressor,
    HistGradientBoostingRegressor,
    PairwiseDifferenceRegressor,
    make_pipeline,
]


def scores(run):
    return pd.read_csv(io.StringIO(run.stdout))


def rewrite(source, destination, description=None, **members):
    with zipfile.ZipFile(source) as old:
        content = {name: old.read(name) for name in old.namelist()}
    content["model.json"] = json.dumps(json.loads(content["model.json"]) | (description or {}))
    with zipfile.ZipFile(destination, "w") as new:
        for name, member in (content | members).items():
            new.writestr(name, member)
    return destination


def first_fit(problem, name):
    models = TableModels(problem.training, problem.validation, "mse", 5, Methods(named=[name]))
    candidate = next(each for each in models.candidates() if each.name == name)
    first = {key: values[0] for stage in candidate.stages for key, values in stage.grid.items()}
    return next(candidate.fit([Trial(name, first)], 3)).model


@pytest.mark.parametrize("method", [*USUAL, "boosting", "pdl", "constant"])
@one_thread()
def test_each_winner_is_restored_by_its_file_and_by_its_constructor(method, sales, write, tmp_path):
    parts = read_problem(write(sales(40).assign(w=[1, 3] * 20)), Roles("revenue", weight="w"))
    model = first_fit(parts, method)
    expected, text = model.predict(parts.test.X), constructor(model)

    save_model(SavedModel(model, "revenue", parts.kinds), tmp_path / "m")
    loaded = load(tmp_path / "m").estimator
    assert (type(loaded), constructor(loaded)) == (type(model), text)
    np.testing.assert_array_equal(loaded.predict(parts.test.X), expected)

    rebuilt = eval(text, {builder.__name__: builder for builder in BUILDERS})
    if method in USUAL:
        X_val, y_val, weight = parts.validation
        rebuilt.fit(*parts.training, X_val=X_val, y_val=y_val, sample_weight_val=weight)
    else:
        fit_weighted(rebuilt, *parts.training)
    np.testing.assert_allclose(rebuilt.predict(parts.test.X), expected, rtol=1e-5)


@pytest.mark.parametrize("method", ["beta-nll", "l2+adaprl-head", "l2+ranksim"])
def test_a_network_trained_on_another_loss_is_saved_as_it_predicts(method, sales, write, tmp_path):
    parts = read_problem(write(sales(40)), Roles("revenue"))
    saved = SavedModel(first_fit(parts, method), "revenue", parts.kinds)
    save_model(saved, tmp_path / "m")
    pd.testing.assert_frame_equal(
        load(tmp_path / "m").score(parts.test.X), saved.score(parts.test.X)
    )


def test_a_version_1_model_still_gives_its_predictions(adaprl):
    run = adaprl("predict", MODEL, ROWS)
    np.testing.assert_allclose(scores(run), pd.read_csv(ROWS)[["prediction", "sigma"]], rtol=1e-5)
    assert "'enterprise'" in run.stderr


def test_the_library_alone_opens_a_model_and_scores_a_plain_frame():
    code = f"""
import sys, adaprl, pandas as pd
rows = pd.read_csv({str(ROWS)!r})
found = adaprl.load({str(MODEL)!r}).predict(rows[rows.columns[::-1]])
assert abs(found / rows.prediction - 1).max() < 1e-5
assert not {{"benchmarks", "data_prep"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_loaded_model_names_a_missing_column_and_reads_codes_as_text(tmp_path):
    frame = pd.DataFrame({"code": ["1", "2"] * 30})
    trees = make_pipeline(ColumnEncoder(), HistGradientBoostingRegressor())
    model = SavedModel(trees.fit(frame, [10, 20] * 30), "y", {"code": "text"})
    found = model.predict(pd.DataFrame({"code": [2.0, 1.0, None]}))
    assert found[:2] == pytest.approx([20, 10], abs=0.01)
    with pytest.raises(ValueError, match=r"lacks.*'code'"):
        model.predict(pd.DataFrame({"kode": [1]}))


def test_predict_finds_its_columns_and_copies_ids_as_text(adaprl, write):
    rows = pd.read_csv(ROWS)[:2].assign(plan=["FREE", "Free."])
    shuffled = rows[rows.columns[::-1]].rename(columns=str.upper).assign(**{"=id": ["007", "=1+1"]})
    file = write(shuffled, sep=";", decimal=",")
    result = scores(adaprl("predict", MODEL, file, "--keep", "=id"))
    assert result["'=id"].tolist() == ["007", "'=1+1"]
    np.testing.assert_allclose(result.prediction, rows.prediction, rtol=1e-5)
    with pytest.raises(DataError, match="no column 'size'"):
        adaprl("predict", MODEL, write(rows.drop(columns="size")))


def test_predict_writes_a_file_but_never_over_its_inputs(adaprl, write, tmp_path):
    file, model = write(pd.read_csv(ROWS)), rewrite(MODEL, tmp_path / "m")
    adaprl("predict", model, file, "--output", tmp_path / "scores.csv")
    assert len(pd.read_csv(tmp_path / "scores.csv")) == len(pd.read_csv(ROWS))
    for destination in (file, model):
        with pytest.raises(UserError, match="would overwrite an input"):
            adaprl("predict", model, file, "--output", destination)


def test_damaged_and_foreign_files_get_a_message(tmp_path):
    whole = MODEL.read_bytes()
    flipped = whole[:100] + bytes([whole[100] ^ 1]) + whole[101:]
    for content in (b"", b"a,b\n1,2\n", pickle.dumps([1]), whole[:-200], flipped):
        (tmp_path / "m").write_bytes(content)
        with pytest.raises(ModelFileError, match="damaged, or is not a model"):
            load(tmp_path / "m")


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(ModelFileError, match=r"version 4.*Upgrade"):
        load(rewrite(MODEL, tmp_path / "m", {"version": 4}))


def test_trees_are_refused_if_unlisted_or_out_of_range(sales, tmp_path):
    frame, path = sales(), tmp_path / "m"
    model = make_pipeline(ColumnEncoder(), HistGradientBoostingRegressor(max_iter=1))
    save_model(SavedModel(model.fit(frame[["size"]], frame.revenue), "y", {"size": "number"}), path)
    model[-1]._predictors[0][0].nodes["left"][0] = 10**6
    for content, message in [(FunctionTransformer(print), "Untrusted"), (model[-1], "outside")]:
        with pytest.raises(ModelFileError, match=message):
            load(rewrite(path, tmp_path / "bad", **{"trees.skops": skops.io.dumps(content)}))
    broken = {"trees.skops": skops.io.dumps(model[-1])}
    with pytest.raises(ModelFileError, match="outside"):
        load(rewrite(path, tmp_path / "old", OTHER_VERSION, **broken))


@pytest.mark.parametrize("paired", [False, True])
def test_trees_predict_the_same_under_another_scikit_learn(paired, sales, tmp_path):
    frame, kinds = sales(60), {"plan": "text", "size": "number"}
    frame.loc[::7, "size"] = np.nan
    trees = HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=3)
    model = make_pipeline(ColumnEncoder(), PairwiseDifferenceRegressor(trees) if paired else trees)
    save_model(SavedModel(model.fit(frame[list(kinds)], frame.revenue), "y", kinds), tmp_path / "m")
    loaded = load(rewrite(tmp_path / "m", tmp_path / "other", OTHER_VERSION))
    assert "HistGradient" not in repr(loaded.estimator)
    np.testing.assert_allclose(loaded.predict(frame), model.predict(frame[list(kinds)]), rtol=1e-12)


@pytest.mark.parametrize("description", [None, OTHER_VERSION])
def test_version_1_trees_still_give_their_predictions(description, tmp_path):
    rows = pd.read_csv(FIXTURES / "version-1-trees.csv")
    loaded = load(rewrite(FIXTURES / "version-1-trees.model", tmp_path / "m", description))
    np.testing.assert_allclose(loaded.predict(rows), rows.prediction)


def test_predict_refuses_another_unit_and_warns_of_another_scale(adaprl, write, tmp_path):
    model = rewrite(MODEL, tmp_path / "m", {"units": {"size": "sqm"}})
    rows = pd.read_csv(ROWS).dropna()
    with pytest.raises(UserError, match="in 'sqft' here, and the model learnt it in 'sqm'"):
        adaprl("predict", model, write(rows.assign(size="50 sqft")))
    assert "far outside" not in adaprl("predict", model, write(rows.assign(size="5 sqm"))).stderr
    assert "'size' is far outside" in adaprl("predict", model, write(rows.assign(size=500))).stderr


def test_kept_cells_come_out_as_they_went_in_under_distinct_names(adaprl, write):
    file = write(pd.read_csv(ROWS)[:2].assign(ref=["NA", "1.10"], prediction=["n/a", "x"]))
    lines = adaprl("predict", MODEL, file, "--keep", "ref", "--keep", "prediction").stdout.split(
        "\n"
    )
    assert lines[0] == "ref,prediction (2),prediction,sigma"
    assert [line.split(",")[:2] for line in lines[1:3]] == [["NA", "n/a"], ["1.10", "x"]]


def test_a_code_saved_as_a_decimal_is_that_code_unless_both_are_known():
    assert unify(pd.Series(["1.0", "2.0", "4b"]), ["1", "2", "2.0"])[0].tolist() == [
        "1",
        "2.0",
        "4b",
    ]


def test_a_failed_save_leaves_the_earlier_model(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    path = tmp_path / "m"
    path.write_bytes(b"earlier")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save_model(load(MODEL), path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"earlier", [path])
