import numpy as np
import pytest
import skops.io
from sklearn.ensemble import HistGradientBoostingRegressor

from adaprl import trees


def fit(loss="squared_error"):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1300, 4)).round(1)
    y = np.exp(X[:, 0]) + (X[:, 1] > 0.3)
    X[generator.random(X.shape) < 0.1] = np.nan
    y[np.isnan(X[:, 2])] += 5
    quantile = 0.8 if loss == "quantile" else None
    return HistGradientBoostingRegressor(loss, quantile=quantile, max_iter=12).fit(X, y), X


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile"])
def test_stored_trees_predict_exactly_as_scikit_learn(loss):
    model, X = fit(loss)
    X[:2] = [[np.inf], [-np.inf]]
    stored = trees.restore(*trees.take_apart(model))
    np.testing.assert_array_equal(stored.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="expected 4 columns"):
        stored.predict(X[:, :3])


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_a_loss_with_a_link_is_refused(loss):
    model, _ = fit(loss)
    with pytest.raises(ValueError, match="link function"):
        trees.take_apart(model)
    with pytest.raises(ValueError, match="link function"):
        trees.read_trees(skops.io.dumps(model), 10**8)
