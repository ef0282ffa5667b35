"""Turn similarities to the anchors, shaped (rows, anchors), into class probabilities."""

import numpy as np


def _other_classes(prior: np.ndarray) -> np.ndarray:
    """Row c holds the prior given that the class is not c."""
    others = prior * (1 - np.eye(len(prior)))
    return others / others.sum(axis=1, keepdims=True)


def anchor_posteriors(
    similarity: np.ndarray, anchor_classes: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Each anchor's posterior, shaped (rows, anchors, classes)."""
    posteriors = (1 - similarity)[:, :, None] * _other_classes(prior)[anchor_classes]
    posteriors[:, np.arange(len(anchor_classes)), anchor_classes] = similarity
    return posteriors


def _class_sums(
    similarity: np.ndarray, weights: np.ndarray, anchor_classes: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Per class: the weighted sum of similarities, and the sum of the weights."""
    by_class = weights[:, None] * (anchor_classes[:, None] == np.arange(n_classes))
    return similarity @ by_class, by_class.sum(axis=0)


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)


def class_probabilities(
    similarity: np.ndarray,
    weights: np.ndarray,
    anchor_classes: np.ndarray,
    prior: np.ndarray,
    use_prior: bool,
) -> np.ndarray:
    """The mean of the anchors' posteriors, or else each class's mean similarity, normalised."""
    same, mass = _class_sums(similarity, weights, anchor_classes, len(prior))
    if use_prior:
        # Rounding can put `same` a hair above `mass`.
        return same + np.maximum(mass - same, 0) @ _other_classes(prior)
    means = _divide(same, mass)
    total = means.sum(axis=1, keepdims=True)
    return np.where(total > 0, _divide(means, total), prior)


def weight_gradient(
    similarity: np.ndarray,
    weights: np.ndarray,
    anchor_classes: np.ndarray,
    prior: np.ndarray,
    use_prior: bool,
    upstream: np.ndarray,
) -> np.ndarray:
    """Gradient of sum(upstream * class_probabilities) in the weights, at fixed class totals."""
    if use_prior:
        by_class_sum = upstream - upstream @ _other_classes(prior).T
    else:
        same, mass = _class_sums(similarity, weights, anchor_classes, len(prior))
        means = _divide(same, mass)
        total = means.sum(axis=1, keepdims=True)
        centred = upstream - (upstream * _divide(means, total)).sum(axis=1, keepdims=True)
        by_class_sum = _divide(centred, total * mass)
    return (by_class_sum.T @ similarity)[anchor_classes, np.arange(len(weights))]
