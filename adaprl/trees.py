"""Boosted trees from a saved model, whichever scikit-learn wrote them and whichever is installed.

scikit-learn may change its trees' layout in any minor release. So their arrays are read straight
from the skops archive, and walked here.
"""

import io
import json
import zipfile
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags


class StoredTrees(RegressorMixin, BaseEstimator):
    """Predicts as the `HistGradientBoostingRegressor` that was saved; it cannot be fitted."""

    trees_: list[np.ndarray]
    baseline_: float
    n_features_in_: int

    def fit(self, X: Any, y: Any) -> Self:
        raise TypeError("These trees only predict. Fit the saved model's constructor instead.")

    def predict(self, X: Any) -> np.ndarray:
        X = np.asarray(X, np.float64)
        total = np.full(len(X), self.baseline_)
        for nodes in self.trees_:
            at = np.zeros(len(X), np.intp)
            while len(rows := np.flatnonzero(nodes["is_leaf"][at] == 0)):
                node = nodes[at[rows]]
                value = X[rows, node["feature_idx"]]
                left = np.where(
                    np.isnan(value), node["missing_go_to_left"], value <= node["num_threshold"]
                )
                at[rows] = np.where(left, node["left"], node["right"])
            total += nodes["value"][at]
        return total

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def read_trees(content: bytes, most_bytes: int) -> Any:
    """`StoredTrees`, or the PDL regressor that wraps them."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > most_bytes:
            raise ValueError("its trees unpack to too much")

        def plain(node: dict[str, Any]) -> Any:
            if "file" in node:
                return np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False)
            inner = node["content"]
            return json.loads(inner) if isinstance(inner, str) else list(map(plain, inner))

        state = _attributes(json.loads(archive.read("schema.json")))
        boosting = _attributes(state["estimator_"]) if "estimator_" in state else state
        trees = StoredTrees()
        trees.baseline_ = plain(boosting["_baseline_prediction"]).item()
        trees.n_features_in_ = plain(boosting["n_features_in_"])
        rounds = (each["content"] for each in boosting["_predictors"]["content"])
        trees.trees_ = [plain(_attributes(tree)["nodes"]) for (tree,) in rounds]
        for nodes in trees.trees_:
            check_nodes(nodes, trees.n_features_in_)
        if boosting is state:
            return trees
        from adaprl.pdl import PairwiseDifferenceRegressor

        paired = PairwiseDifferenceRegressor(StoredTrees())
        paired.estimator_ = trees
        for name in ("n_features_in_", "categories_", "X_anchors_", "y_anchors_", "sample_weight_"):
            setattr(paired, name, plain(state[name]))
        return paired


def _attributes(node: dict[str, Any]) -> dict[str, Any]:
    return node["content"]["content"]


def check_nodes(nodes: np.ndarray, features: int) -> None:
    """scikit-learn follows these indices without checking them."""
    inner = np.flatnonzero(nodes["is_leaf"] == 0)
    children = np.stack([nodes["left"][inner], nodes["right"][inner]])
    read = nodes["feature_idx"][inner]
    in_range = (children > inner) & (children < len(nodes)) & (read >= 0) & (read < features)
    if not len(nodes) or not in_range.all() or nodes["is_categorical"].any():
        raise ValueError("a tree points outside itself")
