"""Regression by predicting the difference between a row's target and each anchor's."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.ensemble import ExtraTreesRegressor

from adaprl.pdl import inputs
from adaprl.pdl.base import PairwiseEstimator
from adaprl.pdl.weights import AbsoluteError


class PairwiseDifferenceRegressor(RegressorMixin, PairwiseEstimator):
    """Learn g(a, b) = y_a - y_b from [a, b, a - b], and predict by way of anchors.

    Anchor i predicts y_i + (g(x, x_i) - g(x_i, x)) / 2, and the anchors' predictions are averaged.

    Parameters
    ----------
    estimator : regressor, default=None
        The base learner g, which is cloned. None means `ExtraTreesRegressor(n_jobs=-1)`.
    max_anchors : int or None, default=500
        The most training rows to keep as anchors, drawn at random. None keeps all.
    max_pairs : int, "auto" or None, default="auto"
        The most pairs to train on, drawn at random. "auto" is 100,000, or fewer where they would
        hold over 2**26 feature values. None takes all.
    random_state : int, RandomState or None, default=None
        Seeds the sampling, and the base learner if it has no seed.
    anchor_weighting : str or None, default=None
        One of `WEIGHTING_METHODS`, to learn anchor weights inside `fit`.
    weighting_params : dict or None, default=None
        Options of that method, as for `learn_anchor_weights`.
    validation_fraction : float, default=0.3
        The share of rows that `fit` holds out for `anchor_weighting`.

    Attributes
    ----------
    estimator_ : the fitted base learner
    X_anchors_ : ndarray of shape (n_anchors, n_features)
    y_anchors_ : ndarray of shape (n_anchors,)
    sample_weight_ : ndarray of shape (n_anchors,), or None for equal weights

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> model = PairwiseDifferenceRegressor(LinearRegression()).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[10]]).round()
    array([21.])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        max_anchors: int | None = 500,
        max_pairs: int | str | None = "auto",
        random_state: Any = None,
        anchor_weighting: str | None = None,
        weighting_params: dict[str, Any] | None = None,
        validation_fraction: float = 0.3,
    ) -> None:
        self.estimator = estimator
        self.max_anchors = max_anchors
        self.max_pairs = max_pairs
        self.random_state = random_state
        self.anchor_weighting = anchor_weighting
        self.weighting_params = weighting_params
        self.validation_fraction = validation_fraction

    def predict(self, X: Any, force_symmetry: bool = True, *, return_std: bool = False) -> Any:
        """Return the weighted mean over anchors and, with `return_std`, their standard deviation.

        Without `force_symmetry`, anchor i predicts y_i + g(x, x_i), at half the cost.
        """
        X = inputs.rows(self, X)
        active, weight = self._active_anchors()

        def moments(rows: np.ndarray) -> np.ndarray:
            samples = self._by_anchor(rows, active, force_symmetry)
            mean = samples @ weight
            if not return_std:
                return mean
            return np.column_stack([mean, np.sqrt(np.square(samples - mean[:, None]) @ weight)])

        result = self._in_chunks(X, len(active), moments)
        return tuple(result.T) if return_std else result

    def predict_samples(self, X: Any) -> np.ndarray:
        """Return every anchor's prediction, whatever its weight, shaped (rows, anchors)."""
        return self._by_all_anchors(inputs.rows(self, X))

    def loop_violation(self, X: Any) -> np.ndarray:
        """Return the root mean square of g(x, a) + g(a, b) + g(b, x) over anchors; ideally 0."""
        return np.sqrt(self._mean_over_loops(X, lambda xa, ab, bx: np.square(xa + ab + bx)))

    def _by_anchor(
        self, rows: np.ndarray, anchors: np.ndarray, symmetric: bool = True
    ) -> np.ndarray:
        X_anchors = self.X_anchors_[anchors]
        difference = self._g_with_anchors(rows, X_anchors)
        if symmetric:
            difference = (difference - self._g_with_anchors(rows, X_anchors, anchor_first=True)) / 2
        return self.y_anchors_[anchors] + difference

    def _default_learner(self) -> Any:
        return ExtraTreesRegressor(n_jobs=-1)

    def _groups(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y), dtype=int)

    def _pair_targets(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first - second

    def _pair_output(self, features: np.ndarray) -> np.ndarray:
        return self.estimator_.predict(features)

    def _start_weights(self) -> np.ndarray:
        return np.full(len(self.y_anchors_), 1 / len(self.y_anchors_))

    def _validation_loss(self, X: np.ndarray, y: np.ndarray, weight: Any) -> AbsoluteError:
        return AbsoluteError(self._by_all_anchors(X), y, weight)
