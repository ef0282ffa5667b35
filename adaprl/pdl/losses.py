"""Validation losses as functions of the anchor weights, with analytic gradients."""

from typing import Protocol

import numpy as np

from adaprl.pdl.posterior import class_probabilities, weight_gradient


class ValidationLoss(Protocol):
    """What weight learning needs to know about a model on its validation rows."""

    start: np.ndarray
    """The weights before learning, u."""
    groups: np.ndarray
    """A group number per anchor. Every group keeps the total weight it has in `start`."""
    anchor_errors: np.ndarray
    """Each anchor's own mean absolute error."""

    def __call__(self, weights: np.ndarray, smoothing: float = 0.0) -> tuple[float, np.ndarray]:
        """The loss and its gradient. `smoothing` is the width over which kinks are rounded."""


def _row_shares(n_rows: int, row_weight: np.ndarray | None) -> np.ndarray:
    return np.full(n_rows, 1 / n_rows) if row_weight is None else row_weight / row_weight.sum()


class AbsoluteError:
    """Mean absolute error of the weighted mean of `predictions`, shaped (rows, anchors)."""

    def __init__(
        self, predictions: np.ndarray, y: np.ndarray, row_weight: np.ndarray | None = None
    ) -> None:
        n_rows, n_anchors = predictions.shape
        # The weights sum to 1, so the mean's residual is the mean of the residuals.
        self.residuals = predictions - y[:, None]
        self.shares = _row_shares(n_rows, row_weight)
        self.start = np.full(n_anchors, 1 / n_anchors)
        self.groups = np.zeros(n_anchors, dtype=int)
        self.anchor_errors = self.shares @ np.abs(self.residuals)

    def __call__(self, weights: np.ndarray, smoothing: float = 0.0) -> tuple[float, np.ndarray]:
        residual = self.residuals @ weights
        size = np.sqrt(residual**2 + smoothing**2)
        slope = residual / size if smoothing else np.sign(residual)
        return self.shares @ size, (self.shares * slope) @ self.residuals


class BrierScore:
    """Brier score of the class probabilities that `similarity`, shaped (rows, anchors), gives."""

    def __init__(
        self,
        similarity: np.ndarray,
        y: np.ndarray,
        anchor_classes: np.ndarray,
        start: np.ndarray,
        prior: np.ndarray,
        use_prior: bool,
        row_weight: np.ndarray | None = None,
    ) -> None:
        self.similarity = similarity
        self.truth = y[:, None] == np.arange(len(prior))
        self.prior = prior
        self.use_prior = use_prior
        self.shares = _row_shares(len(y), row_weight)
        self.start = start
        self.groups = anchor_classes
        self.anchor_errors = self.shares @ np.abs(similarity - (y[:, None] == anchor_classes))

    def __call__(self, weights: np.ndarray, smoothing: float = 0.0) -> tuple[float, np.ndarray]:
        model = (self.similarity, weights, self.groups, self.prior, self.use_prior)
        error = class_probabilities(*model) - self.truth
        gradient = weight_gradient(*model, upstream=2 * self.shares[:, None] * error)
        return self.shares @ np.square(error).sum(axis=1), gradient
