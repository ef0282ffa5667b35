import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from adaprl.pdl import PairwiseDifferenceClassifier, PairwiseDifferenceRegressor


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def regression():
    """X, y, X_val, y_val."""
    X, y = make_friedman1(70, 5, noise=1, random_state=0)
    return X[:30], y[:30], X[30:], y[30:]


@pytest.fixture
def classification():
    """X, y, X_val, y_val, with three overlapping classes of unequal size."""
    X, y = make_blobs([35, 25, 15], cluster_std=6, random_state=0)
    return X[:35], y[:35], X[35:], y[35:]


@pytest.fixture
def regressor():
    return PairwiseDifferenceRegressor(DecisionTreeRegressor(max_depth=7), random_state=0)


@pytest.fixture
def classifier():
    return PairwiseDifferenceClassifier(DecisionTreeClassifier(max_depth=5), random_state=0)


@pytest.fixture(params=[("regressor", "regression"), ("classifier", "classification")], ids=min)
def case(request):
    """An unfitted model of either kind, then its X, y, X_val, y_val."""
    model, data = map(request.getfixturevalue, request.param)
    return model, *data


@pytest.fixture
def output():
    """A model's most informative prediction."""
    return lambda model, X: getattr(model, "predict_proba", model.predict)(X)


@pytest.fixture
def g():
    """The fitted base learner on one pair."""

    def evaluate(model, a, b):
        pair = [np.concatenate([a, b, a - b])]
        if hasattr(model, "classes_"):
            return model.estimator_.predict_proba(pair)[0, 1]
        return model.estimator_.predict(pair)[0]

    return evaluate
