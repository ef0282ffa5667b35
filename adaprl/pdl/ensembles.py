"""Predict for every pair of a row and an anchor with an ensemble of trees, in compiled code.

scikit-learn walks each pair down each tree. Here all of a row's anchors go down together: a split
on the row's own value is decided once, and a node is read once for all the anchors that reach it.
The leaves are added in the same order, so the result is the same to the last bit.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

from adaprl.kernels.jit import jit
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
    is_forest = type(learner) in FORESTS
    if is_forest:
        trees = [_forest_tree(member.tree_) for member in learner.estimators_]
        start, threads = 0.0, effective_n_jobs(learner.n_jobs)
    else:
        trees = [_boosted_tree(member.nodes) for (member,) in learner._predictors]
        start, threads = learner._baseline_prediction.item(), _openmp_effective_n_threads()
    columns = np.ascontiguousarray(anchors.T)

    def sum_leaves(block: np.ndarray) -> np.ndarray:
        total = np.full((len(block), len(anchors)), start)
        for tree in trees:
            _add_leaves(total, block, columns, tree, anchor_first, is_forest)
        return total

    with ThreadPoolExecutor(threads) as pool:
        blocks = np.array_split(np.ascontiguousarray(rows), threads)
        total = np.concatenate(list(pool.map(sum_leaves, blocks)))
    return total / len(trees) if is_forest else total


def _forest_tree(tree: Any) -> _Tree:
    splits = (tree.children_left, tree.children_right, tree.feature, tree.threshold)
    return _Tree(*splits, tree.missing_go_to_left, tree.value[:, 0, -1])


def _boosted_tree(nodes: np.ndarray) -> _Tree:
    names = ("left", "right", "feature_idx", "num_threshold", "missing_go_to_left", "value")
    return _Tree(*(np.ascontiguousarray(nodes[name]) for name in names))


@jit
def _goes_right(value: float, threshold: float, missing_goes_left: int, as_float32: bool) -> int:
    if as_float32:
        value = np.float32(value)  # type: ignore[assignment]
    return int((value > threshold) | (np.isnan(value) & (missing_goes_left == 0)))


@jit
def _add_leaves(
    total: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    tree: _Tree,
    anchor_first: bool,
    as_float32: bool,
) -> None:
    """Add the tree's leaf for each row and anchor to `total`. `columns` is the anchors, transposed.

    The anchors at a node are `order[low:high]`, which each split partitions as quicksort would.
    """
    width, n_anchors = columns.shape
    order, to_right = np.empty(n_anchors, np.uint32), np.empty(n_anchors, np.uint32)
    waiting = np.empty((n_anchors, 3), np.int64)  # node, low and high of the branches left to do
    for row in range(len(rows)):
        for anchor in range(n_anchors):
            order[anchor] = anchor
        waiting[0, 0], waiting[0, 1], waiting[0, 2], n_waiting = 0, 0, n_anchors, 1
        while n_waiting:
            n_waiting -= 1
            node, low, high = waiting[n_waiting, 0], waiting[n_waiting, 1], waiting[n_waiting, 2]
            while tree.left[node] > 0:
                # The features are three blocks: the first of the pair, the second, the difference.
                block = (tree.feature[node] >= width) + (tree.feature[node] >= 2 * width)
                column = tree.feature[node] - block * width
                threshold, missing_left = tree.threshold[node], tree.missing_goes_left[node]
                own = rows[row, column]
                if block == anchor_first:
                    right = _goes_right(own, threshold, missing_left, as_float32)
                    node = tree.right[node] if right else tree.left[node]
                    continue
                shift = own if block == 2 else 0.0
                sign = -1.0 if block == 2 and not anchor_first else 1.0
                middle, n_right = low, 0
                # Writing to both sides, and advancing one, avoids an unpredictable branch.
                for place in range(low, high):
                    anchor = order[np.uint64(place)]
                    value = sign * (columns[np.uint64(column), anchor] - shift)
                    right = _goes_right(value, threshold, missing_left, as_float32)
                    order[np.uint64(middle)], to_right[np.uint64(n_right)] = anchor, anchor
                    middle, n_right = middle + 1 - right, n_right + right
                for place in range(n_right):
                    order[np.uint64(middle + place)] = to_right[place]
                if middle == low:
                    node = tree.right[node]
                    continue
                if n_right:
                    waiting[n_waiting, 0] = tree.right[node]
                    waiting[n_waiting, 1], waiting[n_waiting, 2] = middle, high
                    n_waiting += 1
                node, high = tree.left[node], middle
            for place in range(low, high):
                total[row, order[np.uint64(place)]] += tree.value[node]
