"""The file that `adaprl compare --save` writes: a zip archive that runs no code when it is read."""

import io
import json
import os
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import sklearn
import torch
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from torch import nn

from adaprl.columns import ColumnEncoder
from adaprl.estimator import AdaPRLRegressor
from adaprl.files import write_whole
from adaprl.labels import unify
from adaprl.network import OnFeatures
from adaprl.trees import check_nodes, read_trees

FORMAT, VERSION = "adaprl-model", 1
MOST_BYTES = 1_000_000_000
_DESCRIPTION, _TREES = "model.json", "trees.skops"
_NETWORKS = {"network.safetensors": "network_", "auxiliary.safetensors": "auxiliary_"}
# Beyond the types that skops itself trusts.
_TRUSTED = [
    "adaprl.pdl.regressor.PairwiseDifferenceRegressor",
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

    @property
    def encoder(self) -> ColumnEncoder | None:
        if isinstance(self.estimator, DummyRegressor):
            return None
        is_network = isinstance(self.estimator, AdaPRLRegressor)
        return self.estimator.encoder_ if is_network else self.estimator[0]

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """One value per row. The frame needs the model's features, in any order."""
        return self.estimator.predict(self.features(frame)[0])

    def features(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """The features in training's order and spelling, and notes on what training never met."""
        if absent := [name for name in self.kinds if name not in frame]:
            raise ValueError(f"The frame lacks the model's columns {absent}; it has {list(frame)}")
        features = frame[list(self.kinds)].copy()
        notes: list[str] = []
        if self.encoder is None:
            return features, notes
        for name, known in zip(self.kinds, self.encoder.columns_, strict=True):
            if known["kind"] == "text":
                texts = features[name].astype(object).map(_as_text, na_action="ignore")
                column, changes = unify(texts, known["categories"])
                features[name] = column
                notes += changes
                unknown = column[column.notna() & ~column.isin(known["categories"])]
                if len(unknown):
                    examples = ", ".join(map(repr, unknown.unique()[:3]))
                    notes.append(
                        f"Column {name!r}: {len(unknown):,} rows hold values that training saw "
                        f"once or never (such as {examples}), read as unknown."
                    )
            elif not known["flag"] and (missing := features[name].isna().sum()):
                notes.append(
                    f"Column {name!r}: {missing:,} rows have no value, which training never met. "
                    "They are read as its mean."
                )
            if known["kind"] == "number" and known["deviation"]:
                notes += _out_of_range(features[name].astype(float), known)
        return features, notes


def _out_of_range(column: pd.Series, known: Mapping[str, Any]) -> list[str]:
    """At most 4% of the training rows can lie beyond five standard deviations."""
    far = (column - known["mean"]).abs() > 5 * known["deviation"]
    if far.mean() < 0.2:
        return []
    return [
        f"Warning: column {column.name!r} is far outside its training range in {far.sum():,} rows, "
        f"such as {column[far].iloc[0]:g}, where training had {known['mean']:.4g} ± "
        f"{known['deviation']:.4g}. Is it in other units?"
    ]


def _as_text(value: Any) -> str:
    """pandas reads a column of codes as numbers, and as floats if one is missing."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def constructor(model: Any) -> str:
    """Python, on one line, that builds the model unfitted."""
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
    }
    members[_DESCRIPTION] = json.dumps(description, indent=1, allow_nan=False).encode()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
    write_whole(path, content.getvalue())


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
    if not isinstance(estimator, AdaPRLRegressor):
        import skops.io

        state = {"type": "trees", "scikit-learn": sklearn.__version__}
        return state, {_TREES: skops.io.dumps(estimator[-1])}
    networks = {name: getattr(estimator, attribute) for name, attribute in _NETWORKS.items()}
    parameters = estimator.get_params()
    if parameters["auxiliary"] == "network":
        del parameters["auxiliary"]  # so that releases without it still open the file
    return {
        "type": "network",
        "parameters": parameters,
        "target_mean": estimator.target_mean_.tolist(),
        "target_scale": estimator.target_scale_.tolist(),
        "sigma_factor": estimator.sigma_factor_.tolist(),
        "best_epoch": estimator.best_epoch_,
        "history": estimator.history_,
    }, {name: _weights(network) for name, network in networks.items() if network is not None}


def _weights(network: nn.Module) -> bytes:
    own = network.head if isinstance(network, OnFeatures) else network
    return safetensors.torch.save({key: x.float() for key, x in own.state_dict().items()})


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
    state, kinds = description["estimator"], dict(description["features"])
    encoder = ColumnEncoder()
    encoder.columns_ = description["encoder"]
    if state["type"] == "constant":
        estimator = DummyRegressor(strategy=state["strategy"]).fit([[0]], [state["value"]])
        _name_columns(estimator, list(kinds))
    elif state["type"] == "network":
        estimator = _network_model(state, encoder, archive)
        _name_columns(estimator, list(kinds))
    else:
        _name_columns(encoder, list(kinds))
        estimator = make_pipeline(encoder, _trees(state, archive))
    return SavedModel(estimator, description["target"], kinds, dict(description.get("units", {})))


def _name_columns(estimator: Any, names: list[str]) -> None:
    estimator.feature_names_in_, estimator.n_features_in_ = np.array(names, object), len(names)


def _network_model(
    state: dict[str, Any], encoder: ColumnEncoder, archive: zipfile.ZipFile
) -> AdaPRLRegressor:
    model = AdaPRLRegressor(
        **state["parameters"] | {"hidden": tuple(state["parameters"]["hidden"])}
    )
    model.encoder_, model.auxiliary_ = encoder, None
    model.target_mean_ = np.asarray(state["target_mean"])
    model.target_scale_ = np.asarray(state["target_scale"])
    model.sigma_factor_ = np.asarray(state["sigma_factor"])
    model.best_epoch_, model.history_ = state["best_epoch"], state["history"]
    for name, attribute in list(_NETWORKS.items())[: 2 if model.uncertainty else 1]:
        is_head = attribute == "auxiliary_" and model.auxiliary == "head"
        with torch.random.fork_rng(devices=[]):
            network: Any = model.build_network(gaussian=attribute == "auxiliary_")
            network = network.variance_head() if is_head else network
        network.load_state_dict(safetensors.torch.load(archive.read(name)))
        network = OnFeatures(model.network_, network) if is_head else network
        setattr(model, attribute, network.double().eval())
    return model


def _trees(state: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    """scikit-learn's own estimator only under the minor version that wrote it."""
    if state["scikit-learn"].split(".")[:2] != sklearn.__version__.split(".")[:2]:
        return read_trees(archive.read(_TREES), MOST_BYTES)
    import skops.io

    model = skops.io.loads(archive.read(_TREES), trusted=_TRUSTED)
    boosting = getattr(model, "estimator_", model)
    for (tree,) in boosting._predictors:
        check_nodes(tree.nodes, boosting.n_features_in_)
    return model
