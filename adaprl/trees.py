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

from adaprl.jit import jit

_FIELDS = [
    "is_leaf",
    "value",
    "feature_idx",
    "num_threshold",
    "missing_go_to_left",
    "left",
    "right",
]
# The others, such as Poisson's, predict a function of the trees' sum.
_LOSSES_WITHOUT_LINK = ("squared_error", "absolute_error", "quantile")
_BLOCK_ROWS = 1024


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
        rows = np.asarray(X, np.float64)
        if rows.ndim != 2 or rows.shape[1] != self.n_features_in_:
            raise ValueError(f"X has shape {rows.shape}; expected {self.n_features_in_} columns.")
        nodes, ends = np.concatenate(self.trees_), np.cumsum(list(map(len, self.trees_)))
        cells, limits = _rank(rows, nodes)
        # Each feature has a second row of ranks, in which missing values go left.
        read = 2 * nodes["feature_idx"].astype(np.int64) + (nodes["missing_go_to_left"] != 0)
        read[nodes["is_leaf"] != 0] = -1
        splits = np.column_stack([limits, nodes["left"], nodes["right"]])
        small = np.min_scalar_type(max(splits.max(), cells.max(initial=0)))
        splits, values = splits.astype(small), nodes["value"].astype(np.float64)
        total = np.full(len(rows), self.baseline_)
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            _add_leaves(total[block], cells[:, block].astype(small), read, splits, values, ends)
        return total

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _rank(rows: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells and the nodes' thresholds as ranks among each feature's thresholds.

    Ranks compare as the numbers do, and usually fit in a byte.
    """
    cells, limits = np.zeros((2 * rows.shape[1], len(rows)), np.int32), np.zeros(len(nodes), int)
    features = np.where(nodes["is_leaf"], -1, nodes["feature_idx"].astype(int))
    for feature in np.unique(features[features >= 0]):
        own, column = features == feature, rows[:, feature]
        thresholds, limits[own] = np.unique(nodes["num_threshold"][own], return_inverse=True)
        cells[2 * feature] = np.searchsorted(thresholds, column)  # NaN ranks last
        cells[2 * feature + 1] = np.where(np.isnan(column), 0, cells[2 * feature])
    return cells, limits


@jit
def _add_leaves(
    total: np.ndarray,
    cells: np.ndarray,
    read: np.ndarray,
    splits: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Add each tree's leaf to each row's total. Node k compares the row `read[k]` of `cells`.

    Every split is tried on all rows, parents first. That is more comparisons than walking each row
    down, but the loop has no branch to mispredict and runs on vector instructions.
    """
    reached, start = np.empty(len(total), cells.dtype), 0
    for end in ends:
        reached[:] = 0
        for node in range(start, end):
            if read[node] < 0:
                continue
            ranks, here = cells[read[node]], cells.dtype.type(node - start)
            limit, left, right = splits[node, 0], splits[node, 1], splits[node, 2]
            for row in range(len(total)):
                child = left if ranks[row] <= limit else right
                # A child's number is above its parent's; `max` avoids a slow masked store.
                reached[row] = max(reached[row], cells.dtype.type(child * (reached[row] == here)))
        leaves, start = values[start:end], end
        for row in range(len(total)):
            total[row] += leaves[reached[row]]


def take_apart(model: Any) -> tuple[dict[str, Any], bytes]:
    """Return fitted boosting or `StoredTrees` as values for JSON and a NumPy file of nodes."""
    if isinstance(model, StoredTrees):
        trees, baseline, parameters = model.trees_, model.baseline_, model.parameters
    else:
        _check_loss(model.loss)
        trees = [tree.nodes for (tree,) in model._predictors]
        baseline, usual = model._baseline_prediction.item(), type(model)().get_params()
        parameters = {key: x for key, x in model.get_params().items() if x != usual[key]}
    content = io.BytesIO()
    np.save(content, repack_fields(np.concatenate(trees)[[*_FIELDS, "is_categorical"]]))
    state = {"parameters": parameters, "baseline": baseline, "features": model.n_features_in_}
    return state | {"sizes": list(map(len, trees))}, content.getvalue()


def restore(state: dict[str, Any], content: bytes) -> StoredTrees:
    nodes = np.load(io.BytesIO(content), allow_pickle=False)
    trees = np.split(nodes, np.cumsum(state["sizes"])[:-1])
    return _checked(trees, float(state["baseline"]), state["features"], state["parameters"])


def _checked(
    trees: list[np.ndarray], baseline: float, features: int, parameters: dict[str, Any] | None
) -> StoredTrees:
    _check_loss((parameters or {}).get("loss", "squared_error"))
    for nodes in trees:
        check_nodes(nodes, features)
    model = StoredTrees(parameters)
    model.trees_, model.baseline_, model.n_features_in_ = trees, baseline, features
    return model


def read_trees(content: bytes, most_bytes: int) -> Any:
    """Read a skops archive as `StoredTrees`, or as the PDL regressor that wraps them."""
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
        rounds = (each["content"] for each in boosting["_predictors"]["content"])
        nodes = [plain(_attributes(tree)["nodes"]) for (tree,) in rounds]
        baseline, loss = plain(boosting["_baseline_prediction"]).item(), plain(boosting["loss"])
        trees = _checked(nodes, baseline, plain(boosting["n_features_in_"]), {"loss": loss})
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


def _check_loss(loss: Any) -> None:
    if loss not in _LOSSES_WITHOUT_LINK:
        raise ValueError(
            f"Trees fitted with loss={loss!r} cannot be stored, since its link function would be "
            f"lost. Use one of {', '.join(_LOSSES_WITHOUT_LINK)}."
        )


def check_nodes(nodes: np.ndarray, features: int) -> None:
    """Refuse indices that are out of range, since prediction follows them unchecked."""
    inner = np.flatnonzero(nodes["is_leaf"] == 0)
    children = np.stack([nodes["left"][inner], nodes["right"][inner]])
    read = nodes["feature_idx"][inner]
    in_range = (children > inner) & (children < len(nodes)) & (read >= 0) & (read < features)
    if not len(nodes) or not in_range.all() or nodes["is_categorical"].any():
        raise ValueError("a tree points outside itself")
