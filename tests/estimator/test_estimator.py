import pickle
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import adaprl
from adaprl import AdaPRLRegressor
from adaprl.columns import ColumnEncoder
from adaprl.saved import SavedModel, save_model

quick = partial(AdaPRLRegressor, hidden=(16,), max_epochs=4, learning_rate=0.02, random_state=0)


def linear(rows=200):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    return X, X @ [1.0, -2.0, 0.0]


def test_it_passes_scikit_learns_checks():
    reason = "pairs and batches differ between a weighted row and a repeated one"
    check_estimator(
        quick(learning_rate=0.05),
        expected_failed_checks={
            f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")
        },
        on_skip=None,
    )


def test_the_encoder_passes_scikit_learns_checks():
    check_estimator(ColumnEncoder(), on_skip=None)


def test_it_learns_from_text_dates_and_missing_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "plan": rng.choice(np.array(["free", "pro", None]), 600),
            "size": pd.array(rng.choice(np.array([1, 2, None]), 600), dtype="Int64"),
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(900, size=600), "h"),
        }
    )
    y = 5 * (X.plan == "pro") - 5 * X.plan.isna() + 4 * X["size"].isna()
    y += 3 * np.sin(2 * np.pi * X.when.dt.hour / 24)
    model = quick(max_epochs=10).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.95
    unseen = X[:2].assign(plan=["new", "other"], size=np.nan, when=pd.NaT)
    first, second = model.predict(unseen)
    assert np.isfinite(first) and first == second


def test_the_encoder_gives_hand_worked_values():
    frame = pd.DataFrame({"c": ["b", "a", "a", "a", "b", "z"], "x": [1, 3, 1, 3, None, None]})
    new = pd.DataFrame({"c": ["a", "b", "z", None], "x": [2, 3, None, 1]})
    one = 3 * np.arcsinh(1 / 3)
    expected = [[2, 0, 0], [3, one, 0], [0, 0, 1], [1, -one, 0]]
    np.testing.assert_allclose(ColumnEncoder().fit(frame).transform(new), expected)


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-600, 0), (2.0**600, 0), (1, 1e9)])
def test_predictions_and_sigma_follow_the_targets_units(scale, offset):
    X, y = linear()
    mean, sigma = quick().fit(X, y).predict(X, return_std=True)
    moved, wider = quick().fit(X * scale, y * scale + offset).predict(X * scale, return_std=True)
    np.testing.assert_allclose((moved - offset) / scale, mean, atol=0.01)
    np.testing.assert_allclose(wider / scale, sigma, rtol=0.01)


def test_sigma_finds_the_noise_of_each_target():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(3000, 1))
    noise = np.array([[1.0, 400.0], [3.0, 100.0]])
    model = quick(max_epochs=8).fit(X, rng.normal([10, -5000], noise[X[:, 0]]))
    mean, sigma = model.predict([[0], [1]], return_std=True)
    np.testing.assert_allclose(sigma, noise, rtol=0.2)
    assert (np.abs(mean - [10, -5000]) < 0.3 * noise).all()


def test_sigma_holds_on_new_rows_when_the_networks_overfit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 20))
    y = X.sum(axis=1) + 0.3 * rng.normal(size=1300)
    model = quick(hidden=(64,), max_epochs=80, patience=80, learning_rate=0.005)
    model.fit(X[:60], y[:60], X_val=X[60:300], y_val=y[60:300])
    mean, sigma = model.predict(X[300:], return_std=True)
    assert model.sigma_factor_ > 1.5
    assert np.mean(np.abs(mean - y[300:]) < 2 * sigma) == pytest.approx(0.95, abs=0.04)


def test_weights_move_the_prediction_to_the_weighted_mean():
    X, y = np.zeros((400, 1)), np.tile([0.0, 10.0], 200)
    model = quick(alpha=0, validation_fraction=0).fit(X, y, np.where(y > 0, 9, 1))
    assert model.predict(X[:1]) == pytest.approx(9, abs=0.3)


def test_rows_of_weight_zero_have_no_effect():
    X, y = linear()
    weighted = quick().fit(X, np.r_[y[:150], y[150:] + 1e6], np.arange(200) < 150)
    np.testing.assert_allclose(
        weighted.predict(X), quick().fit(X[:150], y[:150]).predict(X), atol=1e-4
    )


def test_it_stops_early_and_keeps_the_best_epoch():
    X, y = linear()
    model = quick(max_epochs=50, patience=2).fit(X, y, X_val=X, y_val=-y)
    assert len(model.history_) == model.best_epoch_ + 2 < 50
    best = min(epoch["validation"] for epoch in model.history_)
    assert np.mean((model.predict(X) + y) ** 2) / y.var() == pytest.approx(best, rel=1e-4)


def test_a_grid_search_over_a_pipeline_survives_pickling():
    X, y = linear()
    grid = {"adaprlregressor__learning_rate": [1e-6, 0.05]}
    search = GridSearchCV(make_pipeline(StandardScaler(), quick()), grid, cv=2).fit(X, y)
    assert search.best_params_ == {"adaprlregressor__learning_rate": 0.05}
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_array_equal(
        copy.predict(X, return_std=True), search.best_estimator_.predict(X, return_std=True)
    )


def test_fitting_leaves_torchs_random_state_alone():
    before = torch.get_rng_state()
    quick(sparsity=0.5, dropout=0.2).fit(*linear())
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alpha", -1),
        ("base", "l3"),
        ("hidden", ()),
        ("hidden", 64),
        ("batch_size", "big"),
        ("max_epochs", 0),
        ("dropout", 1),
        ("validation_fraction", 1),
        ("uncertainty", "no"),
        ("monitor", "r2"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        quick(**{name: value}).fit(*linear())


def test_bad_data_is_named():
    X, y = linear()
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = quick(uncertainty=False).fit(frame, y)
    with pytest.raises(ValueError, match="uncertainty=True"):
        model.predict(frame, return_std=True)
    with pytest.raises(ValueError, match="'b' of X must hold numbers"):
        model.predict(frame.assign(b="text"))
    with pytest.raises(ValueError, match="'c' of X contains infinity"):
        model.predict(frame.assign(c=np.inf))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["c", "b", "a"]])
    with pytest.raises(ValueError, match="X_val and y_val"):
        quick().fit(X, y, X_val=X)


def test_a_variance_head_learns_the_noise_and_leaves_l2s_weights_alone(tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(size=(2000, 2)), columns=["signal", "noise"])
    y = 100 * (3 * X.signal + X.noise * random.normal(size=2000))
    usual = {"alpha": 0, "max_epochs": 15, "random_state": 0}
    headed = AdaPRLRegressor(auxiliary="head", **usual).fit(X, y)
    plain = AdaPRLRegressor(uncertainty=False, **usual).fit(X, y)
    weights = [model.network_.state_dict() for model in (headed, plain)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    sigma = headed.predict(X, return_std=True)[1]
    assert np.corrcoef(sigma, X.noise)[0, 1] > 0.8 and 40 < sigma.mean() < 65

    save_model(SavedModel(headed, "y", dict.fromkeys(X, "number")), tmp_path / "model")
    for copy in (adaprl.load(tmp_path / "model").estimator, pickle.loads(pickle.dumps(headed))):
        np.testing.assert_allclose(copy.predict(X, return_std=True)[1], sigma)


def test_a_frame_of_another_library_may_have_text_columns():
    frame = pd.DataFrame({"plan": ["a", "b"] * 20, "size": np.arange(40.0)})
    arrow, y = pa.Table.from_pandas(frame), np.arange(40.0)
    np.testing.assert_array_equal(
        quick().fit(arrow, y).predict(arrow), quick().fit(frame, y).predict(frame)
    )


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_fits_the_same_where_gradients_are_off(mode):
    X, y = linear()
    with mode():
        model = quick().fit(X, y)
        assert not torch.is_grad_enabled()
    np.testing.assert_array_equal(model.predict(X), quick().fit(X, y).predict(X))


def test_a_sparse_matrix_fits_as_its_dense_copy():
    codes = np.arange(90)[:, None] % 6
    X, y = OneHotEncoder().fit_transform(codes), codes[:, 0]
    dense = quick().fit(X.toarray(), y).predict(X.toarray())
    np.testing.assert_array_equal(quick().fit(X, y).predict(X), dense)


@pytest.mark.parametrize("copies", [1, 20, 300])
@pytest.mark.parametrize("far", ["9999-12-31", "1900-01-01", 1e7, -99_999])
def test_a_far_value_leaves_the_others_encoded_as_without_it(far, copies):
    usual = np.random.default_rng(0).integers(20_000, 20_700, 100)
    kind = "datetime64[D]" if isinstance(far, str) else float
    clean = pd.DataFrame({"x": usual.astype(kind)})
    mixed = pd.DataFrame({"x": np.r_[usual.astype(kind), np.full(copies, far, kind)]})
    encoded = ColumnEncoder().fit_transform(mixed)
    np.testing.assert_array_equal(encoded[:100], ColumnEncoder().fit_transform(clean))
    assert abs(encoded[-1, -1]) > abs(encoded[:100, -1]).max()


def test_a_long_tail_counts_in_the_scale():
    values = np.random.default_rng(0).lognormal(0, 2, (5000, 1))
    assert ColumnEncoder().fit(values).columns_[0]["deviation"] == pytest.approx(values.std())
