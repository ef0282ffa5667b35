"""The embeddings + MLP backbone for tables. Pickled estimators name this module."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from adaprl.network import Dropout, Embedding


def mlp(inputs: int, hidden: Sequence[int], dropout: float = 0.0) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in hidden:
        layers += [nn.Linear(inputs, width), nn.ReLU(), Dropout(dropout)]
        inputs = width
    return nn.Sequential(*layers)


class TabularMLP(nn.Module):
    """Maps category codes (B, fields) and numbers (B, columns) to ``hidden[-1]`` features.

    Field k holds codes below ``cardinalities[k]``.
    """

    starts: Tensor

    def __init__(
        self,
        cardinalities: Sequence[int],
        numbers: int = 0,
        *,
        embedding: int = 16,
        hidden: Sequence[int] = (256, 128),
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        sizes = torch.tensor(list(cardinalities), dtype=torch.int64)
        self.register_buffer("starts", sizes.cumsum(0) - sizes, persistent=False)
        self.embedding = Embedding(max(1, sum(cardinalities)), embedding)
        # Small, so that a category that training never saw reads as "nothing known".
        nn.init.normal_(self.embedding.weight, std=0.01)
        self.layers = mlp(len(cardinalities) * embedding + numbers, hidden, dropout)

    def forward(self, codes: Tensor, numbers: Tensor | None = None) -> Tensor:
        columns = [self.embedding(codes + self.starts).flatten(1)] if len(self.starts) else []
        if numbers is None:
            return self.layers(columns[0])
        return self.layers(torch.cat([*columns, numbers], dim=1))
