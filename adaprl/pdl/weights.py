"""Learn the anchors' weights, by a rule of thumb or by optimisation.

The optimising methods minimise L(w) + L(u) * penalty(w) over weights w that are non-negative and
sum to 1. L-BFGS-B moves non-negative variables that are normalised into weights, so unwanted
anchors end at exactly zero. The loss's kinks are rounded off, less at each stage.
"""

from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Protocol

import numpy as np
from scipy.optimize import Bounds, minimize
from sklearn.cluster import KMeans

# (smoothing, tolerance), both relative to the objective at the start of the stage.
_ROUGH_STAGE = (3e-2, 1e-5)
_FINE_STAGES = ((3e-3, 1e-8), (3e-4, 1e-8))
_MAX_RUNS_PER_STAGE = 3
# Keeps the gradient of the KL term finite at a weight of zero.
_LOG_FLOOR = 1e-9


class ValidationLoss(Protocol):
    """A model's loss on its validation rows, as a function of the anchor weights."""

    start: np.ndarray
    """The weights before learning, u."""
    groups: np.ndarray
    """A group number per anchor. Every group keeps the total weight it has in `start`."""
    anchor_errors: np.ndarray
    """Each anchor's own mean absolute error."""

    def __call__(self, weights: np.ndarray, smoothing: float = 0.0) -> tuple[float, np.ndarray]:
        """Return the loss and its gradient, with kinks rounded over the width `smoothing`."""


def row_shares(n_rows: int, row_weight: np.ndarray | None) -> np.ndarray:
    return np.full(n_rows, 1 / n_rows) if row_weight is None else row_weight / row_weight.sum()


class AbsoluteError:
    """Mean absolute error of the weighted mean of `predictions`, shaped (rows, anchors)."""

    def __init__(
        self, predictions: np.ndarray, y: np.ndarray, row_weight: np.ndarray | None = None
    ) -> None:
        n_rows, n_anchors = predictions.shape
        # The weights sum to 1, so the mean's residual is the mean of the residuals.
        self.residuals = predictions - y[:, None]
        self.shares = row_shares(n_rows, row_weight)
        self.start = np.full(n_anchors, 1 / n_anchors)
        self.groups = np.zeros(n_anchors, dtype=int)
        self.anchor_errors = self.shares @ np.abs(self.residuals)

    def __call__(self, weights: np.ndarray, smoothing: float = 0.0) -> tuple[float, np.ndarray]:
        residual = self.residuals @ weights
        size = np.sqrt(residual**2 + smoothing**2)
        slope = residual / size if smoothing else np.sign(residual)
        return self.shares @ size, (self.shares * slope) @ self.residuals


@dataclass(frozen=True)
class Penalty:
    """The regularisation term on the weights w of k anchors, which start at u.

    It is l1_lambda * (1 - max w) + l2_lambda * |w| + kld_lambda * KL(w, u) / k.
    With `penalty_form="talk"` the norm is squared and KL is not divided by k.
    """

    l1_lambda: float = 0.0
    l2_lambda: float = 0.0
    kld_lambda: float = 0.0
    penalty_form: str = "pdll"

    def __post_init__(self) -> None:
        for name in ("l1_lambda", "l2_lambda", "kld_lambda"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
                raise ValueError(f"{name} must be a finite number, 0 or more; got {value!r}.")
        if self.penalty_form not in ("pdll", "talk"):
            raise ValueError(f"penalty_form must be 'pdll' or 'talk'; got {self.penalty_form!r}.")

    def __call__(
        self, weights: np.ndarray, start: np.ndarray, heaviest: int | None
    ) -> tuple[float, np.ndarray]:
        """Return the value and gradient. `heaviest` indexes max w; None drops that term."""
        talk = self.penalty_form == "talk"
        value, gradient = 0.0, np.zeros(len(weights))
        if heaviest is not None:
            value += self.l1_lambda * (1 - weights[heaviest])
            gradient[heaviest] -= self.l1_lambda
        if self.l2_lambda:
            norm = np.sqrt(weights @ weights)
            value += self.l2_lambda * (norm**2 if talk else norm)
            gradient += self.l2_lambda * (2 if talk else 1 / norm) * weights
        if self.kld_lambda:
            strength = self.kld_lambda if talk else self.kld_lambda / len(weights)
            ratio = weights / start + _LOG_FLOOR
            log_ratio = np.log(ratio)
            value += strength * (weights @ log_ratio)
            gradient += strength * (log_ratio + 1 - _LOG_FLOOR / ratio)
        return value, gradient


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
    """Learn anchor weights that sum to 1. `options` override fields of the method's `Penalty`."""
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
    """Within each group, weigh equally the anchors nearest to its k-means centroids."""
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


class _Problem:
    def __init__(self, loss: ValidationLoss, penalty: Penalty) -> None:
        self.loss = loss
        self.penalty = penalty
        self.start_loss = loss(loss.start)[0]
        self.group_mass = np.bincount(loss.groups, loss.start)

    def objective(self, weights: np.ndarray) -> float:
        penalty, _ = self.penalty(weights, self.loss.start, int(weights.argmax()))
        return self.loss(weights)[0] + self.start_loss * penalty

    def descend(
        self, weights: np.ndarray, heaviest: int | None, smoothing: float, tolerance: float
    ) -> np.ndarray:
        scale = max(self.objective(weights), 1e-9 * self.start_loss)
        groups = self.loss.groups

        def scaled_objective(variables: np.ndarray) -> tuple[float, np.ndarray]:
            weights, factor = self._normalise(variables)
            loss, loss_gradient = self.loss(weights, smoothing * scale)
            penalty, penalty_gradient = self.penalty(weights, self.loss.start, heaviest)
            gradient = loss_gradient + self.start_loss * penalty_gradient
            gradient -= (np.bincount(groups, gradient * weights) / self.group_mass)[groups]
            return (loss + self.start_loss * penalty) / scale, gradient * factor / scale

        result = minimize(
            scaled_objective,
            weights,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(0, np.inf),
            options={"ftol": tolerance, "gtol": 1e-8, "maxiter": 1000},
        )
        return self._normalise(result.x)[0]

    def _normalise(self, variables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scale each group's variables to its total, and return the weights and the factors."""
        groups = self.loss.groups
        totals = np.bincount(groups, variables)
        if not totals.all():
            # A trial step emptied a group, which then counts as unweighted.
            return self._normalise(np.where(totals[groups] > 0, variables, self.loss.start))
        factor = (self.group_mass / totals)[groups]
        return variables * factor, factor


def optimal_weights(loss: ValidationLoss, penalty: Penalty) -> np.ndarray:
    """Minimise the penalised loss. The result is never worse than `loss.start`."""
    problem = _Problem(loss, penalty)
    if problem.start_loss == 0 or len(loss.start) == 1:
        return loss.start
    weights = problem.descend(loss.start, None, *_ROUGH_STAGE)
    heaviest = None
    if penalty.l1_lambda:
        # 1 - max w is not convex, but it is linear once the heaviest anchor is named.
        candidates = {*np.argsort(-weights)[:3].tolist(), int(loss.anchor_errors.argmin())}
        trials = [problem.descend(weights, anchor, *_ROUGH_STAGE) for anchor in sorted(candidates)]
        weights = min(trials, key=problem.objective)
        heaviest = int(weights.argmax())
    for smoothing, tolerance in _FINE_STAGES:
        # L-BFGS-B can stall short of the optimum, so a stage that gained much runs again.
        for _ in range(_MAX_RUNS_PER_STAGE):
            before = problem.objective(weights)
            weights = problem.descend(weights, heaviest, smoothing, tolerance)
            if problem.objective(weights) > before * (1 - smoothing):
                break
    return min(loss.start, weights, key=problem.objective)
