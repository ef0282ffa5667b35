"""The estimator's network, for any method and backbone of the catalog."""

from copy import copy
from typing import Self

from torch import nn

from adaprl.estimator import AdaPRLRegressor
from adaprl.network import Regressor
from adaprl.rows import Rows
from adaprl.samples import TensorSamples
from adaprl.saved import constructor
from adaprl.training import Objective
from adaprl.uncertainty import GaussianHead
from benchmarks.core.dataset import Backbone
from benchmarks.core.method import Method
from benchmarks.core.protocol import Values


class TableModel(AdaPRLRegressor):
    """It is never cloned, so these may stand beside the constructor's parameters."""

    method: Method
    values: Values
    backbone: Backbone | None = None

    def using(self, method: Method, values: Values, backbone: Backbone | None) -> Self:
        self.method, self.values, self.backbone = method, values, backbone
        self.uncertainty = method.auxiliary
        self.auxiliary = "head" if method.on_features else "network"
        return self

    def encode(self, parts: list[Rows]) -> list[TensorSamples]:
        """In the units of the first part."""
        self._learn_units(parts[0])
        return [self._samples(rows) for rows in parts]

    def build_network(self, gaussian: bool) -> nn.Module:
        network = super().build_network(gaussian)
        if self.backbone and self.backbone.for_tables:
            inputs = len(self.encoder_.cardinalities) * self.embedding + self.encoder_.n_numbers
            network.trunk.layers = self.backbone.for_tables(inputs, self.hidden[-1])  # type: ignore[union-attr]
        return network

    def plain(self) -> AdaPRLRegressor:
        """The same predictions from the library's own class, if neither head nor trunk is new."""
        model = AdaPRLRegressor(**self.get_params())
        for fitted in (key for key in vars(self) if key.endswith("_")):
            setattr(model, fitted, getattr(self, fitted))
        network = next(x for x in self.network_.modules() if isinstance(x, Regressor))
        if isinstance(network.head, GaussianHead):
            network = copy(network)
            network._modules = {**network._modules, "head": network.head.mean}  # type: ignore[dict-item]
        model.network_ = network
        return model

    def __repr__(self, **_: int) -> str:
        text = constructor(AdaPRLRegressor(**self.get_params()))
        backbone = f" with the backbone {self.backbone.name}" if self.backbone else ""
        return f"{text}  # but trained on {self.method.name}{backbone}"

    def _objective(self) -> Objective:
        return self.method.objective(self.values)
