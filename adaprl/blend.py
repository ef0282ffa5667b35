"""A weighted mean of regressors, which is what `adaprl compare --save` writes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.pipeline import Pipeline


class Blend(RegressorMixin, BaseEstimator):
    """Predicts the mean of its `members`, weighted by `shares`; never below 0 if `non_negative`.

    The fitted members are in `members_`. σ is the root mean square over `sigma_members_`:
    those that have one, unless `of_fitted` is given others.
    """

    def __init__(
        self, members: Sequence[Any], shares: Sequence[float], non_negative: bool = False
    ) -> None:
        self.members, self.shares, self.non_negative = members, shares, non_negative

    @classmethod
    def of_fitted(
        cls,
        members: Sequence[Any],
        shares: Sequence[float],
        non_negative: bool,
        sigma_members: Sequence[Any] = (),
    ) -> Self:
        blend = cls(members, shares, non_negative)._keep(members)
        blend.sigma_members_ = list(sigma_members) or blend.sigma_members_
        return blend

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._keep([fit_weighted(clone(x), X, y, sample_weight) for x in self.members])

    def _keep(self, fitted: Sequence[Any]) -> Self:
        self.members_ = list(fitted)
        self.sigma_members_ = list(filter(has_sigma, fitted))
        for name in ("feature_names_in_", "n_features_in_"):
            if hasattr(fitted[0], name):
                setattr(self, name, getattr(fitted[0], name))
        return self

    @property
    def uncertainty(self) -> bool:
        return any(map(has_sigma, self.members))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        mean = np.average([each.predict(X) for each in self.members_], axis=0, weights=self.shares)
        mean = mean.clip(min=0) if self.non_negative else mean
        return (mean, self.predict_std(X)) if return_std else mean

    def predict_std(self, X: Any) -> np.ndarray:
        if not self.uncertainty:
            raise ValueError("σ needs a member that was fitted with uncertainty=True")
        return np.sqrt(np.mean([each.predict_std(X) ** 2 for each in self.sigma_members_], axis=0))


def has_sigma(estimator: Any) -> bool:
    return bool(getattr(estimator, "uncertainty", False))


def fit_weighted(model: Any, X: Any, y: Any, weight: Any) -> Any:
    if weight is None:
        return model.fit(X, y)
    step = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
    # Boosting stops splitting where the weights sum to little, so they are given a mean of 1.
    return model.fit(X, y, **{f"{step}sample_weight": np.asarray(weight) / np.mean(weight)})
