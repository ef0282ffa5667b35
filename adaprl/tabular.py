"""The embeddings + MLP backbone for tables."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from adaprl.network import Dropout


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
        self.embedding = nn.Embedding(max(1, sum(cardinalities)), embedding)
        # Small, so that a category that training never saw reads as "nothing known".
        nn.init.normal_(self.embedding.weight, std=0.01)
        self.layers = mlp(len(cardinalities) * embedding + numbers, hidden, dropout)

    def forward(self, codes: Tensor, numbers: Tensor | None = None) -> Tensor:
        rows = codes + self.starts
        if rows.device.type == "cpu":  # the same numbers, with a backward pass three times faster
            columns = self.embedding.weight.index_select(0, rows.flatten())
        else:
            columns = self.embedding(rows)
        columns = columns.view(len(rows), rows.shape[1] * self.embedding.embedding_dim)
        return self.layers(columns if numbers is None else torch.cat([columns, numbers], dim=1))
