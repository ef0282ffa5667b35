"""The settings of a forecasting run, and the network that wraps any backbone."""

from dataclasses import dataclass

from torch import Tensor, nn

from adaprl.network import NetworkBuilder, Output, ScaledVariance
from adaprl.uncertainty import VarianceHead, to_variance
from benchmarks.core.dataset import Backbone
from benchmarks.core.protocol import Settings
from benchmarks.errors import UserError

# A flat window says little about how far the future may stray, so its own scale is not enough.
_LEAST_WINDOW_VARIANCE = 0.1


@dataclass(frozen=True, kw_only=True)
class SeriesSettings(Settings):
    backbone: str = "itransformer"
    backbone_sha256: str | None = None  # a plugin's
    lookback: int = 96
    horizon: int = 96
    layers: int = 1
    width: int = 64
    feed_forward: int = 64
    attention: bool | None = None  # where the backbone can do without
    heads: int | None = None  # of attention, where the backbone's scripts vary them


class Forecaster(nn.Module):
    """Runs a backbone on windows. Most get them standardised, and the forecast is scaled back.

    A Gaussian network gives twice the horizon: the means, then the raw variances.
    """

    def __init__(self, backbone: Backbone, settings: SeriesSettings, gaussian: bool) -> None:
        super().__init__()
        self.backbone, self.settings, self.gaussian = backbone, settings, gaussian
        self._last_input: Tensor | None = None  # kept only for a variance head
        self.widen(2 if gaussian else 1)

    def forward(self, values: Tensor, calendar: Tensor) -> Output:
        mean, deviation = self._scaling(values)
        forecast, spread = self.network((values - mean) / deviation, calendar).float(), None
        if self.gaussian:
            forecast, raw = forecast.chunk(2, dim=2)
            spread = _in_label_units(to_variance(raw), values)
        return Output((forecast * deviation + mean).transpose(1, 2), spread, self._features(values))

    def variance_head(self) -> nn.Module:
        """Build a variance head on the input of the last linear layer: one row per series."""
        last = self._last_linear()
        last.register_forward_pre_hook(self._keep, prepend=True)
        head = VarianceHead(last.in_features, self.settings.horizon)
        return ScaledVariance(head, lambda variance, values, _: _in_label_units(variance, values))

    def last_weight(self) -> Tensor:
        return self._last_linear().weight

    def _last_linear(self) -> nn.Linear:
        layers = [layer for layer in self.network.modules() if isinstance(layer, nn.Linear)]
        if not layers:
            raise UserError(f"This loss needs a linear layer, and {self.backbone.name} has none.")
        return layers[-1]

    def _keep(self, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self._last_input = inputs[0].detach()

    def _features(self, values: Tensor) -> Tensor | None:
        return None if self._last_input is None else self._last_input[:, : values.shape[1]]

    def units(self, values: Tensor, calendar: Tensor) -> tuple[Tensor, Tensor]:
        mean, deviation = self._scaling(values)
        return mean.mT, deviation.mT

    def _scaling(self, values: Tensor) -> tuple[Tensor, Tensor]:
        if not self.backbone.normalises:
            return values.new_zeros(1, 1, 1), values.new_ones(1, 1, 1)
        mean, variance = _moments(values)
        return mean, variance.sqrt()

    def widen(self, outputs: int) -> None:
        assert self.backbone.for_series is not None
        self.network = self.backbone.for_series(outputs * self.settings.horizon, self.settings)

    def last_layer(self, values: Tensor, calendar: Tensor) -> tuple[Tensor, Tensor | None]:
        mean, deviation = self._scaling(values)
        outputs = self.network((values - mean) / deviation, calendar).float()
        by_step = outputs.unflatten(2, (self.settings.horizon, -1)).transpose(1, 2)
        return by_step, self._features(values)


def builder(backbone: Backbone, settings: SeriesSettings) -> NetworkBuilder:
    return lambda gaussian: Forecaster(backbone, settings, gaussian)


def _in_label_units(variance: Tensor, values: Tensor) -> Tensor:
    return (variance * (_moments(values)[1] + _LEAST_WINDOW_VARIANCE)).transpose(1, 2)


def _moments(values: Tensor) -> tuple[Tensor, Tensor]:
    mean = values.mean(dim=2, keepdim=True)
    return mean, (values - mean).square().mean(dim=2, keepdim=True) + 1e-5
