"""The forecasting backbones. Each module has a ``TITLE``, a ``Network`` and its settings."""

from torch import nn

from adaprl.network import NetworkBuilder
from benchmarks.harness.domain import Settings
from benchmarks.timeseries import itransformer, minusformer
from benchmarks.timeseries.layers import Forecaster

BACKBONES = {"itransformer": itransformer, "minusformer": minusformer}
TITLES = {name: module.TITLE for name, module in BACKBONES.items()}


def builder(settings: Settings) -> NetworkBuilder:
    def build(gaussian: bool) -> nn.Module:
        outputs = settings["horizon"] * (2 if gaussian else 1)
        return Forecaster(BACKBONES[settings["backbone"]].Network(outputs, settings), gaussian)

    return build
