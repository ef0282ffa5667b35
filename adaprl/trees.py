"""Boosted trees from a saved model, whichever scikit-learn wrote them and whichever is installed.

scikit-learn may change its trees' layout in any minor release. So their arrays are stored plainly,
or read straight from a skops archive, and walked here.
"""

import io
import json
import zipfile
from typing import Any, Self

import numpy as np
from numpy.lib.recfunctions import repack_fields
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

_FIELDS = [
    "is_leaf",
    "value",
    "feature_idx",
    "num_threshold",
    "missing_go_to_left",
    "left",
    "right",
]


class StoredTrees(RegressorMixin, BaseEstimator):
    """Predicts as the `HistGradientBoostingRegressor` that was saved. Clone it to fit it again."""

    trees_: list[np.ndarray]
    baseline_: float
    n_features_in_: int

    def __init__(self, parameters: dict[str, Any] | None = None) -> None:
        self.parameters = parameters

    def __sklearn_clone__(self) -> Any:
        from sklearn.ensemble import HistGradientBoostingRegressor

        return HistGradientBoostingRegressor(**self.parameters or {})

    def fit(self, X: Any, y: Any) -> Self:
        raise TypeError("These trees only predict. Fit the saved model's constructor instead.")

    def predict(self, X: Any) -> np.ndarray:
        columns = np.asarray(X, np.float64).T.copy()
        total, everyone = np.full(len(X), self.baseline_), np.arange(len(X))
        for tree in self.trees_:
            nodes, waiting = tree[_FIELDS].tolist(), [(0, everyone)]
            while waiting:
                at, rows = waiting.pop()
                is_leaf, value, feature, threshold, missing_left, left, right = nodes[at]
                if is_leaf:
                    total[rows] += value
                elif len(rows):
                    cells = columns[feature][rows]
                    goes_left = ~(cells > threshold) if missing_left else cells <= threshold
                    waiting += [
                        (left, rows.compress(goes_left)),
                        (right, rows.compress(~goes_left)),
                    ]
        return total

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def take_apart(model: Any) -> tuple[dict[str, Any], bytes]:
    """Of fitted boosting or of `StoredTrees`: plain values, and all nodes as one NumPy file."""
    if isinstance(model, StoredTrees):
        trees, baseline, parameters = model.trees_, model.baseline_, model.parameters
    else:
        trees = [tree.nodes for (tree,) in model._predictors]
        baseline, usual = model._baseline_prediction.item(), type(model)().get_params()
        parameters = {key: x for key, x in model.get_params().items() if x != usual[key]}
    content = io.BytesIO()
    np.save(content, repack_fields(np.concatenate(trees)[[*_FIELDS, "is_categorical"]]))
    state = {"parameters": parameters, "baseline": baseline, "features": model.n_features_in_}
    return state | {"sizes": list(map(len, trees))}, content.getvalue()


def restore(state: dict[str, Any], content: bytes) -> StoredTrees:
    trees = StoredTrees(state["parameters"])
    trees.baseline_, trees.n_features_in_ = float(state["baseline"]), state["features"]
    nodes = np.load(io.BytesIO(content), allow_pickle=False)
    trees.trees_ = np.split(nodes, np.cumsum(state["sizes"])[:-1])
    for tree in trees.trees_:
        check_nodes(tree, trees.n_features_in_)
    return trees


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
