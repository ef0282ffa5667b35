"""Save and load models, as zip archives that run no code when they are read."""

import io
import json
import math
import os
import sys
import warnings
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline, make_pipeline

from adaprl import trees
from adaprl.blend import Blend, has_sigma
from adaprl.columns import ColumnEncoder
from adaprl.files import atomic_write
from adaprl.reading import describe_changes, read_column, respell, unify

FORMAT, VERSION = "adaprl-model", 3
MOST_BYTES = 1_000_000_000
_MOST_ERRORS_KEPT = 1999
_DESCRIPTION, _TREES, _NODES = "model.json", "trees.skops", "nodes.npy"
_NETWORKS = {"network.safetensors": "network_", "auxiliary.safetensors": "auxiliary_"}
_NETWORK_ARRAYS = ("target_mean", "target_scale", "sigma_factor")
# In addition to the types that every version of skops trusts.
_TRUSTED = [
    "adaprl.pdl.regressor.PairwiseDifferenceRegressor",
    "sklearn._loss.link.IdentityLink",
    "sklearn._loss.link.Interval",
    "sklearn._loss.loss.AbsoluteError",
    "sklearn._loss.loss.HalfSquaredError",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
]


class ModelFileError(ValueError):
    """The file is no model that this release can open."""


@dataclass(frozen=True)
class SavedModel:
    """What `adaprl.load` returns: a fitted scikit-learn estimator, and the columns it reads."""

    estimator: Any
    target: str
    kinds: Mapping[str, str]  # of the features, in the estimator's order: "number", "text"…
    units: Mapping[str, str] = field(default_factory=dict)  # of the features that had one
    # Held-out errors' sizes in rising order; as multiples of σ if the estimator has one.
    errors: Sequence[float] = ()
    # How training's file wrote each feature: its missing-value codes, date order and so on.
    formats: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    scores_empty_rows: bool = True  # whether a row with no feature at all counts as data

    @property
    def encoder(self) -> ColumnEncoder | None:
        """The encoder of the columns; of a blend, that of its first member with one."""
        members = getattr(self.estimator, "members_", [self.estimator])
        return next((each for each in map(_encoder_of, members) if each is not None), None)

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """Predict each row. The frame needs the model's features, in any order."""
        return self.score(self._read(frame), sigma=False)["prediction"].to_numpy(copy=True)

    def predict_interval(
        self, frame: pd.DataFrame, level: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return lower and upper bounds that hold about `level` of the rows like training's."""
        scores = self.score(self._read(frame), level)
        return scores["lower"].to_numpy(), scores["upper"].to_numpy()

    def score(
        self, features: pd.DataFrame, level: float | None = None, sigma: bool = True
    ) -> pd.DataFrame:
        """Return `prediction`, `sigma` if there is one and, given a level, `lower` and `upper`."""
        scores = pd.DataFrame(index=features.index)
        if sigma and has_sigma(self.estimator):
            scores["prediction"], scores["sigma"] = self.estimator.predict(
                features, return_std=True
            )
        else:
            scores["prediction"] = self.estimator.predict(features)
        scores.loc[self._is_empty(features)] = np.nan
        if level is None:
            return scores
        reach = self.half_width(level) * scores.get("sigma", 1.0)
        least = 0 if getattr(self.estimator, "non_negative", False) else None
        lower = (scores["prediction"] - reach).clip(lower=least)
        return scores.assign(lower=lower, upper=scores["prediction"] + reach)

    def half_width(self, level: float) -> float:
        """Return half an interval's width by split conformal prediction, in σ if there is one."""
        if not self.errors:
            raise ValueError(
                "This model holds no held-out errors, as none of format 1 does, so it has no "
                "intervals. Save it again with `adaprl compare --save`."
            )
        if not 0 < level < 1:
            raise ValueError(
                f"An interval's level lies between 0 and 1, such as 0.9; got {level:g}."
            )
        count = len(self.errors)
        if conformal_rank(count, level) > count:
            raise ValueError(
                f"The model's {count:,} held-out errors support a level of at most "
                f"{math.floor(1e4 * count / (count + 1)) / 1e4:g}, not {level:g}."
            )
        return self.errors[max(1, conformal_rank(count, level)) - 1]

    def features(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """Put typed features in training's order and spelling, and note what training never met."""
        features, notes = frame[list(self.kinds)].copy(), []
        is_data = ~self._is_empty(features)
        if not is_data.all():
            notes.append(f"No prediction (no feature has a value): {(~is_data).sum():,} rows.")
        for name, known in self._encodings().items():
            if known["kind"] == "text":
                column = respell(features[name], self.formats.get(name, {}).get("spellings", {}))
                column, changes = unify(column, known["categories"])
                features[name] = column
                notes += describe_changes(name, changes)
                unknown = column[column.notna() & ~column.isin(known["categories"])]
                if len(unknown):
                    examples = ", ".join(map(repr, unknown.unique()[:3]))
                    notes.append(
                        f"Column {name!r}: {len(unknown):,} rows hold values that training saw "
                        f"once or never (such as {examples}), read as unknown."
                    )
            elif not known["flag"] and (missing := features[name][is_data].isna().sum()):
                notes.append(
                    f"Column {name!r}: {missing:,} rows have no value, which training never met. "
                    "They are read as its mean."
                )
            if known["kind"] == "number" and known["deviation"] and "outliers" not in known:
                notes += _out_of_range(features[name].astype(float), known)
        return features, notes

    def _read(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Read a caller's frame as `adaprl predict` reads a file, and raise notes as warnings."""
        if absent := [name for name in self.kinds if name not in frame]:
            raise ValueError(f"The frame lacks the model's columns {absent}; it has {list(frame)}")
        typed, encodings = frame[list(self.kinds)].reset_index(drop=True), self._encodings()
        for name, known in encodings.items():
            written, categories = self.formats.get(name, {}), known.get("categories", ())
            typed[name] = read_column(typed[name], self.kinds[name], written, categories)
        features, notes = self.features(typed)
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return features

    def _encodings(self) -> dict[str, dict[str, Any]]:
        return dict(zip(self.kinds, self.encoder.columns_, strict=True)) if self.encoder else {}

    def _is_empty(self, features: pd.DataFrame) -> np.ndarray:
        return features.isna().all(axis=1).to_numpy() & (not self.scores_empty_rows)


def summarise_errors(sizes: np.ndarray) -> list[float]:
    """Sort the sizes of errors. Of many, keep evenly spaced ranks, rounded up."""
    kept = min(len(sizes), _MOST_ERRORS_KEPT)
    ranks = -(-np.arange(1, kept + 1) * (len(sizes) + 1) // (kept + 1))
    return np.sort(sizes)[ranks - 1].tolist()


def conformal_rank(count: int, level: float) -> int:
    """Return the rank, from 1, of the error that bounds a new one with probability `level`."""
    return math.ceil(round((count + 1) * level, 9))


def _encoder_of(estimator: Any) -> ColumnEncoder | None:
    return estimator[0] if isinstance(estimator, Pipeline) else getattr(estimator, "encoder_", None)


def _out_of_range(column: pd.Series, known: Mapping[str, Any]) -> list[str]:
    """Return a note if many values are five deviations out, as at most 4% of training's can be."""
    far = (column - known["mean"]).abs() > 5 * known["deviation"]
    if far.mean() < 0.2:
        return []
    return [
        f"Column {column.name!r} is far outside its training range in {far.sum():,} rows, "
        f"such as {column[far].iloc[0]:g}, where training had {known['mean']:.4g} ± "
        f"{known['deviation']:.4g}. Is it in other units?"
    ]


def constructor(model: Any) -> str:
    """Return Python, on one line, that builds the model unfitted."""
    if isinstance(model, Pipeline):
        return f"make_pipeline({', '.join(constructor(step) for _, step in model.steps)})"
    return " ".join(model.__repr__(N_CHAR_MAX=sys.maxsize).split())


def save_model(model: SavedModel, path: Path) -> None:
    state, members = _take_apart(model.estimator)
    description = {
        "format": FORMAT,
        "version": VERSION,
        "target": model.target,
        "features": list(model.kinds.items()),
        "units": dict(model.units),
        "constructor": constructor(model.estimator),
        "encoder": None if model.encoder is None else model.encoder.columns_,
        "estimator": state,
        "errors": list(model.errors),
        "formats": dict(model.formats),
        "scores_empty_rows": model.scores_empty_rows,
    }
    members[_DESCRIPTION] = json.dumps(description, indent=1, allow_nan=False).encode()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
    atomic_write(path, content.getvalue())


def load(path: str | os.PathLike[str]) -> SavedModel:
    """Open a model that `adaprl compare --save` wrote. A bad file raises a `ValueError`."""
    path = Path(path)
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, path)
        except ModelFileError:
            raise
        except Exception as error:  # each of the four formats fails in ways of its own
            raise ModelFileError(
                f"{path} is damaged, or is not a model from `adaprl compare --save` "
                f"({' '.join(str(error).split())[:200]})."
            ) from error


def _take_apart(estimator: Any) -> tuple[dict[str, Any], dict[str, bytes]]:
    if isinstance(estimator, DummyRegressor):
        value = estimator.constant_.item()
        return {"type": "constant", "strategy": estimator.strategy, "value": value}, {}
    if isinstance(estimator, Pipeline):
        import skops.io

        state = {"type": "trees", "scikit-learn": sklearn.__version__}
        return state, {_TREES: skops.io.dumps(estimator[-1])}
    if not isinstance(estimator, Blend):
        return _take_network_apart(estimator)
    # Any that only give σ follow those that have a share.
    members = estimator.members_
    members = members + [each for each in estimator.sigma_members_ if each not in members]
    states, files = zip(*map(_take_member_apart, members), strict=True)
    for state, encoder in zip(states, map(_encoder_of, members), strict=True):
        state["encoder"] = encoder and encoder.columns_
    own = {"shares": list(estimator.shares), "non_negative": estimator.non_negative}
    return {"type": "blend", "members": states} | own, {
        f"{number}/{name}": each[name] for number, each in enumerate(files) for name in each
    }


def _take_member_apart(member: Any) -> tuple[dict[str, Any], dict[str, bytes]]:
    # Boosting goes without skops, which takes seconds to open a blend's thousands of trees.
    if not isinstance(member, Pipeline) or hasattr(member[-1], "estimator_"):
        return _take_apart(member)
    state, nodes = trees.take_apart(member[-1])
    return {"type": "nodes"} | state, {_NODES: nodes}


def _take_network_apart(model: Any) -> tuple[dict[str, Any], dict[str, bytes]]:
    import safetensors.torch

    files = {}
    for name, attribute in list(_NETWORKS.items())[: 2 if model.uncertainty else 1]:
        network = getattr(model, attribute)
        own = network.head if attribute == "auxiliary_" and model.auxiliary == "head" else network
        files[name] = safetensors.torch.save({k: x.float() for k, x in own.state_dict().items()})
    state = {key: getattr(model, f"{key}_").tolist() for key in _NETWORK_ARRAYS}
    state |= {"best_epoch": model.best_epoch_, "history": model.history_}
    return {"type": "network", "parameters": model.get_params()} | state, files


def _read(archive: zipfile.ZipFile, path: Path) -> SavedModel:
    if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
        raise ValueError(f"it unpacks to over {MOST_BYTES / 1e9:g} GB")
    description = json.loads(archive.read(_DESCRIPTION))
    if description["format"] != FORMAT:
        raise ValueError("it has another format")
    if description["version"] > VERSION:
        raise ModelFileError(
            f"{path} has format version {description['version']}, and this release reads up to "
            f"{VERSION}. Upgrade adaprl to open it."
        )
    kinds, units = dict(description["features"]), dict(description.get("units", {}))
    state = description["estimator"] | {"encoder": description["encoder"]}
    estimator = _restore(state, list(kinds), archive.read)
    errors = list(map(float, description.get("errors", ())))
    reading = dict(description.get("formats", {})), description.get("scores_empty_rows", True)
    return SavedModel(estimator, description["target"], kinds, units, errors, *reading)


def _restore(state: dict[str, Any], columns: list[str], read: Callable[[str], bytes]) -> Any:
    encoder = ColumnEncoder()
    encoder.columns_ = state["encoder"]
    if state["type"] == "blend":

        def member(number: int) -> Any:
            own = state["members"][number]
            return _restore(own, columns, lambda name: read(f"{number}/{name}"))

        members, shares = list(map(member, range(len(state["members"])))), state["shares"]
        count = len(shares)
        return Blend.of_fitted(members[:count], shares, state["non_negative"], members[count:])
    if state["type"] == "nodes":
        return make_pipeline(_name_columns(encoder, columns), trees.restore(state, read(_NODES)))
    if state["type"] == "trees":
        return make_pipeline(_name_columns(encoder, columns), _trees(state, read(_TREES)))
    if state["type"] == "constant":
        constant = DummyRegressor(strategy=state["strategy"]).fit([[0]], [state["value"]])
        return _name_columns(constant, columns)
    return _name_columns(_restore_network(state, encoder, read), columns)


def _restore_network(state: dict[str, Any], encoder: Any, read: Callable[[str], bytes]) -> Any:
    # Imported here, so that a model of trees alone does not wait for torch.
    import safetensors.torch
    import torch

    from adaprl.estimator import AdaPRLRegressor
    from adaprl.network import OnFeatures

    parameters = state["parameters"]
    model = AdaPRLRegressor(**parameters | {"hidden": tuple(parameters["hidden"])})
    model.encoder_, model.auxiliary_ = encoder, None
    model.best_epoch_, model.history_ = state["best_epoch"], state["history"]
    for key in _NETWORK_ARRAYS:
        setattr(model, f"{key}_", np.asarray(state[key]))
    for name, attribute in list(_NETWORKS.items())[: 2 if model.uncertainty else 1]:
        is_head = attribute == "auxiliary_" and model.auxiliary == "head"
        with torch.random.fork_rng(devices=[]):
            network: Any = model.build_network(gaussian=attribute == "auxiliary_")
            network = network.variance_head() if is_head else network
        network.load_state_dict(safetensors.torch.load(read(name)))
        network = OnFeatures(model.network_, network) if is_head else network
        setattr(model, attribute, network.double().eval())
    return model


def _name_columns(estimator: Any, names: list[str]) -> Any:
    estimator.feature_names_in_, estimator.n_features_in_ = np.array(names, object), len(names)
    return estimator


def _trees(state: dict[str, Any], content: bytes) -> Any:
    """Open trees that skops stored: as scikit-learn's own only under the version that wrote it."""
    if state["scikit-learn"].split(".")[:2] != sklearn.__version__.split(".")[:2]:
        return trees.read_trees(content, MOST_BYTES)
    import skops.io

    model = skops.io.loads(content, trusted=_TRUSTED)
    boosting = getattr(model, "estimator_", model)
    for (tree,) in boosting._predictors:
        trees.check_nodes(tree.nodes, boosting.n_features_in_)
    return model
