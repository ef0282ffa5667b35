"""A fitted `AdaPRLRegressor` as plain values and weights, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

from adaprl.columns import ColumnEncoder
from adaprl.estimator import AdaPRLRegressor
from adaprl.network import OnFeatures
from adaprl.randomness import Stream

_NETWORKS = {"network.safetensors": "network_", "auxiliary.safetensors": "auxiliary_"}


def take_apart(estimator: AdaPRLRegressor) -> tuple[dict[str, Any], dict[str, bytes]]:
    networks = {name: getattr(estimator, attribute) for name, attribute in _NETWORKS.items()}
    return {
        "type": "network",
        "parameters": estimator.get_params(),
        "target_mean": estimator.target_mean_.tolist(),
        "target_scale": estimator.target_scale_.tolist(),
        "sigma_factor": estimator.sigma_factor_.tolist(),
        "best_epoch": estimator.best_epoch_,
        "history": estimator.history_,
    }, {name: _weights(network) for name, network in networks.items() if network is not None}


def _weights(network: nn.Module) -> bytes:
    own = network.head if isinstance(network, OnFeatures) else network
    return safetensors.torch.save({key: x.float() for key, x in own.state_dict().items()})


def restore(
    state: dict[str, Any], encoder: ColumnEncoder, read: Callable[[str], bytes]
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
        with Stream(0, "unused", torch.device("cpu")):
            network: Any = model.build_network(gaussian=attribute == "auxiliary_")
            network = network.variance_head() if is_head else network
        network.load_state_dict(safetensors.torch.load(read(name)))
        network = OnFeatures(model.network_, network) if is_head else network
        setattr(model, attribute, network.double().eval())
    return model
