"""Gradient boosting and a constant, on the networks' own inputs."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingRegressor
from torch import Tensor

from adaprl.samples import TensorSamples

# Five trials, as for a loss. Each also stops at its best round on the validation rows.
_LEAVES = (4, 8, 16, 32, 64)
_MOST_ROUNDS, _MOST_CATEGORIES = 400, 255


def yardsticks(
    parts: Sequence[TensorSamples], cardinalities: Sequence[int]
) -> dict[str, Callable[[], Tensor]]:
    training, validation, test = parts

    def boosting() -> Tensor:
        known, held_out, tested = (torch.cat(part.inputs, dim=1).numpy() for part in parts)
        categorical = [k for k, size in enumerate(cardinalities) if size <= _MOST_CATEGORIES]
        least, best = np.inf, None
        for leaves in _LEAVES:
            trees = HistGradientBoostingRegressor(
                learning_rate=0.05,
                max_iter=_MOST_ROUNDS,
                max_leaf_nodes=leaves,
                categorical_features=categorical or None,
                early_stopping=False,
                random_state=0,
            ).fit(known, training.target.numpy())
            for checked, predicted in zip(
                *map(trees.staged_predict, (held_out, tested)), strict=True
            ):
                if (error := np.square(checked - validation.target.numpy()).mean()) < least:
                    least, best = error, predicted.copy()
        return torch.from_numpy(best)

    return {"boosting": boosting, "constant": lambda: training.target.mean().expand(len(test))}
