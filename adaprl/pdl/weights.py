"""The anchor weighting methods, by name."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from sklearn.cluster import KMeans

from adaprl.pdl.losses import ValidationLoss
from adaprl.pdl.simplex import Penalty, optimal_weights

PENALTIES = {
    "L2": Penalty(l2_lambda=0.1),
    "KLD": Penalty(kld_lambda=0.05),
    "L1": Penalty(l1_lambda=0.1),
    "L1L2": Penalty(l1_lambda=0.05, l2_lambda=0.025),
    "Optimize": Penalty(),
    "ExtremeWeightPruning": Penalty(l1_lambda=0.8),
}
CLUSTERING = "KMeansClusterCenters"


def _negative_error(errors: np.ndarray) -> np.ndarray:
    margins = errors.max() - errors
    return margins if margins.any() else np.ones(len(errors))


def _inverse_error(errors: np.ndarray) -> np.ndarray:
    return 1 / (errors + 1e-4)


def _ordered_voting(errors: np.ndarray) -> np.ndarray:
    return len(errors) - errors.argsort(kind="stable").argsort()


_ERROR_RULES = {
    "NegativeError": _negative_error,
    "InverseError": _inverse_error,
    "OrderedVoting": _ordered_voting,
}
WEIGHTING_METHODS = (*PENALTIES, *_ERROR_RULES, CLUSTERING)


def check_method(method: str, options: dict[str, Any], argument: str = "method") -> None:
    """Refuse an unknown method or a bad option, before any work is done."""
    if method not in WEIGHTING_METHODS:
        raise ValueError(
            f"{argument} must be one of {', '.join(WEIGHTING_METHODS)}; got {method!r}."
        )
    allowed = [field.name for field in fields(Penalty)] if method in PENALTIES else []
    for name in options:
        if name not in allowed:
            raise ValueError(
                f"{name} is not an option of {method}, which takes {', '.join(allowed) or 'none'}."
            )
    Penalty(**options)


def learn_weights(
    loss: ValidationLoss, X_anchors: np.ndarray, method: str, **options: Any
) -> np.ndarray:
    """Anchor weights that sum to 1. `options` override the fields of the method's `Penalty`."""
    check_method(method, options)
    if method == CLUSTERING:
        return cluster_weights(X_anchors, loss.groups, loss.start)
    if method in _ERROR_RULES:
        weights = np.empty(len(loss.start))
        for members in _members(loss.groups):
            votes = _ERROR_RULES[method](loss.anchor_errors[members])
            weights[members] = loss.start[members].sum() * votes / votes.sum()
        return weights
    penalty = replace(PENALTIES[method], **options)
    if method == "ExtremeWeightPruning":
        return _pruned_weights(loss, penalty)
    return optimal_weights(loss, penalty)


def _pruned_weights(loss: ValidationLoss, penalty: Penalty) -> np.ndarray:
    weights = optimal_weights(loss, penalty)
    while np.mean(weights == 0) > 0.9 and penalty.l1_lambda / 2 >= 1e-4:
        penalty = replace(penalty, l1_lambda=penalty.l1_lambda / 2)
        weights = optimal_weights(loss, penalty)
    return weights


def cluster_weights(X_anchors: np.ndarray, groups: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Within each group, equal weights on the anchors nearest to its k-means centroids."""
    weights = np.zeros(len(start))
    for members in _members(groups):
        rows = X_anchors[members]
        n_clusters = min(max(3, len(rows) // 10), len(np.unique(rows, axis=0)))
        distances = KMeans(n_clusters, random_state=0).fit_transform(rows)
        nearest = members[np.unique(distances.argmin(axis=0))]
        weights[nearest] = start[members].sum() / len(nearest)
    return weights


def _members(groups: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(groups == group) for group in np.unique(groups)]
