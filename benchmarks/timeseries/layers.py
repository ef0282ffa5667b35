"""What the forecasters share: each channel's window is one token."""

import torch
from torch import Tensor, nn

from adaprl.network import Dropout, Output
from adaprl.uncertainty import to_variance

HEADS = 8
# A flat window says little about how far the future may stray, so its own scale is not enough.
_LEAST_WINDOW_VARIANCE = 0.1


class Forecaster(nn.Module):
    """Normalises each window, lets ``network`` map tokens to outputs, and undoes the scaling.

    A Gaussian network gives twice the horizon: the means, then the raw variances.
    """

    def __init__(self, network: nn.Module, gaussian: bool) -> None:
        super().__init__()
        self.network, self.gaussian = network, gaussian

    def forward(self, values: Tensor, calendar: Tensor) -> Output:
        mean = values.mean(dim=2, keepdim=True)
        centred = values - mean
        variance = centred.square().mean(dim=2, keepdim=True) + 1e-5
        deviation = variance.sqrt()
        forecast, spread = self.network(centred / deviation, calendar).float(), None
        if self.gaussian:
            forecast, raw = forecast.chunk(2, dim=2)
            spread = (to_variance(raw) * (variance + _LEAST_WINDOW_VARIANCE)).transpose(1, 2)
        return Output((forecast * deviation + mean).transpose(1, 2), spread)


class Attention(nn.Module):
    """Unmasked multi-head attention across tokens."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.query_key_value = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.query_key_value(tokens).unflatten(2, (3, HEADS, -1))
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        weights = torch.softmax(query @ key.mT / query.shape[-1] ** 0.5, dim=-1)
        return self.output((self.dropout(weights) @ value).transpose(1, 2).flatten(2))


def feed_forward(width: int, hidden: int, activation: nn.Module, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Linear(width, hidden),
        activation,
        Dropout(dropout),
        nn.Linear(hidden, width),
        Dropout(dropout),
    )
