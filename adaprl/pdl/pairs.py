"""Choose rows and pairs, and build pair features within a memory budget."""

from typing import Any

import numpy as np
import psutil
from sklearn import ensemble
from sklearn.tree import BaseDecisionTree

AUTO_MAX_PAIRS = 100_000
AUTO_MAX_VALUES = 2**26
CHUNK_VALUES = 2**22
# Fewer pairs than this do not repay the time that compiled code takes to load.
COMPILED_FROM_PAIRS = 20_000

FORESTS = (
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
)


def feature_dtype(learner: Any) -> type:
    """Return float32 for trees, which work in it: that saves a copy and changes no result."""
    return np.float32 if isinstance(learner, (BaseDecisionTree, *FORESTS)) else np.float64


def chunks(n_items: int, values_per_item: int) -> list[slice]:
    """Cut the items into slices of about `CHUNK_VALUES` values, and at least one item each."""
    step = max(1, CHUNK_VALUES // values_per_item)
    return [slice(start, start + step) for start in range(0, n_items, step)]


def pair_features(first: np.ndarray, second: np.ndarray, dtype: type) -> np.ndarray:
    """Build the rows [a, b, a - b]. The leading axes of the arrays broadcast and are flattened."""
    *leading, width = np.broadcast_shapes(first.shape, second.shape)
    features: np.ndarray = np.empty((*leading, 3, width), dtype=dtype)
    _fill(features, first, second)
    return features.reshape(-1, 3 * width)


def _fill(features: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    features[..., 0, :] = first
    features[..., 1, :] = second
    features[..., 2, :] = first - second


def indexed_pair_features(
    X: np.ndarray, first: np.ndarray, second: np.ndarray, dtype: type
) -> np.ndarray:
    """Build the features of the pairs (X[first], X[second]), one chunk at a time."""
    width = X.shape[1]
    columns = np.ascontiguousarray(X.T)
    # Stored column by column, which is how learners read their training data fastest.
    features: np.ndarray = np.empty((3, width, len(first)), dtype=dtype).transpose(2, 0, 1)
    for chunk in chunks(len(first), 3 * width):
        a, b = columns.take(first[chunk], axis=1), columns.take(second[chunk], axis=1)
        _fill(features[chunk], a.T, b.T)
    return features.reshape(-1, 3 * width)


def choose_pairs(
    n_rows: int, n_features: int, max_pairs: int | str | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Choose all ordered pairs, self-pairs included, or a uniform sample without repeats."""
    n_all = n_rows**2
    if max_pairs == "auto":
        max_pairs = min(AUTO_MAX_PAIRS, max(1, AUTO_MAX_VALUES // (3 * n_features)))
    n_pairs = n_all if max_pairs is None else min(n_all, int(max_pairs))
    _check_memory(n_pairs, n_features)
    if n_pairs == n_all:
        return np.divmod(np.arange(n_all), n_rows)
    return np.divmod(np.sort(rng.choice(n_all, n_pairs, replace=False, shuffle=False)), n_rows)


def _check_memory(n_pairs: int, n_features: int) -> None:
    # Besides its features, a pair has two indices, a target and a weight.
    needed = 8 * n_pairs * (3 * n_features + 4)
    if needed > psutil.virtual_memory().total / 2:
        raise ValueError(
            f"{n_pairs:,} pairs need up to {needed / 1e9:,.1f} GB, over half of this machine's "
            "memory. Lower max_pairs, or set it to 'auto'."
        )


def stratified_subset(groups: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the sorted indices of `size` rows: one from each group, the rest in proportion."""
    if size >= len(groups):
        return np.arange(len(groups))
    # Taking the smallest within-group quantiles takes the same share of every group.
    quantile = np.empty(len(groups))
    for group in np.unique(groups):
        members = rng.permutation(np.flatnonzero(groups == group))
        quantile[members] = (np.arange(len(members)) + 0.5) / len(members)
        quantile[members[0]] = 0
    size = max(size, int(np.count_nonzero(quantile == 0)))
    return np.sort(np.argsort(quantile, kind="stable")[:size])
