"""Predict for every pair of a row and an anchor with an ensemble of trees, in compiled code.

scikit-learn walks each pair down each tree, and waits on memory and on mispredicted branches. Here
all pairs go down together, so each node is read once, and the pairs' features are never stored.
The leaves are added in the same order, so the result is the same to the last bit.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

from adaprl.jit import jit
from adaprl.pdl.pairs import FORESTS


class _Tree(NamedTuple):
    """An array for each property of the nodes. A node is a leaf unless `left` is positive."""

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_goes_left: np.ndarray
    value: np.ndarray


def supports(learner: Any) -> bool:
    """Return whether the fitted learner's output is a plain sum or mean of its trees' leaves."""
    if type(learner) is HistGradientBoostingRegressor:
        has_no_link = learner.loss in ("squared_error", "absolute_error", "quantile")
        return has_no_link and learner.is_categorical_ is None
    # A classifier that was shown one label only has no probability for the other.
    return type(learner) in FORESTS and getattr(learner, "n_classes_", 2) == 2


def predict_pairs(
    learner: Any, rows: np.ndarray, anchors: np.ndarray, anchor_first: bool
) -> np.ndarray:
    """Return g(row, anchor), or g(anchor, row), shaped (rows, anchors).

    For a classifier, g is the probability of the second class. It uses the learner's threads.
    """
    if learner.n_features_in_ != 3 * rows.shape[1] or rows.shape[1] != anchors.shape[1]:
        # The compiled code checks no index.
        raise ValueError("The base learner, the rows and the anchors differ in their features.")
    is_forest = type(learner) in FORESTS
    if is_forest:
        trees = [_forest_tree(member.tree_) for member in learner.estimators_]
        start, threads = 0.0, effective_n_jobs(learner.n_jobs)
    else:
        trees = [_boosted_tree(member.nodes) for (member,) in learner._predictors]
        start, threads = learner._baseline_prediction.item(), _openmp_effective_n_threads()
    # Each feature of a pair is a part from its row minus a part from its anchor.
    x, a = rows.T, anchors.T
    no_x, no_a = np.zeros_like(x), np.zeros_like(a)
    row_parts = np.vstack([no_x, x, -x] if anchor_first else [x, no_x, x])
    anchor_parts = np.vstack([-a, no_a, -a] if anchor_first else [no_a, -a, a]).copy()

    def sum_leaves(block: np.ndarray) -> np.ndarray:
        total = np.full((block.shape[1], len(anchors)), start)
        work = np.empty((2, total.size), np.uint64)
        for tree in trees:
            _add_leaves(total, block, anchor_parts, tree, is_forest, work)
        return total

    with ThreadPoolExecutor(threads) as pool:
        blocks = [block.copy() for block in np.array_split(row_parts, threads, axis=1)]
        total = np.concatenate(list(pool.map(sum_leaves, blocks)))
    return total / len(trees) if is_forest else total


def _forest_tree(tree: Any) -> _Tree:
    splits = (tree.children_left, tree.children_right, tree.feature, tree.threshold)
    return _Tree(*splits, tree.missing_go_to_left, tree.value[:, 0, -1])


def _boosted_tree(nodes: np.ndarray) -> _Tree:
    names = ("right", "feature_idx", "num_threshold", "missing_go_to_left", "value")
    left = np.where(nodes["is_leaf"], 0, nodes["left"])
    return _Tree(left, *(np.ascontiguousarray(nodes[name]) for name in names))


@jit
def _add_leaves(
    total: np.ndarray,
    row_parts: np.ndarray,
    anchor_parts: np.ndarray,
    tree: _Tree,
    as_float32: bool,
    work: np.ndarray,
) -> None:
    """Add the tree's leaf for each row and anchor to `total`.

    A pair is one integer, with its row in the upper 32 bits. The pairs at a node are
    `pairs[low:high]`, which each split partitions as quicksort would. Indices are unsigned, which
    spares numba's check for negative ones.
    """
    pairs, to_right = work[0], work[1]
    zero, one, bits, lower = np.uint64(0), np.uint64(1), np.uint64(32), np.uint64(2**32 - 1)
    size = zero
    for row in range(total.shape[0]):
        for anchor in range(total.shape[1]):
            pairs[size] = row << 32 | anchor
            size += one
    waiting = [(np.int64(0), zero, size)]
    while waiting:
        node, low, high = waiting.pop()
        while tree.left[node] > 0 and low < high:
            feature, threshold = np.uint64(tree.feature[node]), tree.threshold[node]
            missing_goes_right = tree.missing_goes_left[node] == 0
            middle, n_right = low, zero
            for place in range(low, high):
                pair = pairs[place]
                value = row_parts[feature, pair >> bits] - anchor_parts[feature, pair & lower]
                value = np.float32(value) if as_float32 else value
                is_right = not value <= threshold if missing_goes_right else value > threshold
                # Writing to both sides, and advancing one, avoids an unpredictable branch.
                pairs[middle] = to_right[n_right] = pair
                middle, n_right = middle + one - np.uint64(is_right), n_right + np.uint64(is_right)
            for place in range(n_right):
                pairs[middle + place] = to_right[place]
            if n_right:
                waiting.append((np.int64(tree.right[node]), middle, high))
            node, high = np.int64(tree.left[node]), middle
        for place in range(low, high):
            total[pairs[place] >> bits, pairs[place] & lower] += tree.value[node]
