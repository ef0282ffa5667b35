"""What the forecasters share: each channel's window is one token."""

import torch
from torch import Tensor, nn

from adaprl.network import Dropout

HEADS = 8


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
