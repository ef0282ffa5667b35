"""Tables whose every field is a category, as the recommendation and industrial models take."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from adaprl.samples import TensorSamples
from benchmarks.common.fingerprint import fingerprint
from benchmarks.core.dataset import Description

UNSEEN = 0


@dataclass(frozen=True)
class CodedTable:
    """Training, validation and test samples, whose one input is (rows, fields) codes."""

    parts: list[TensorSamples]
    cardinalities: list[int]

    def describe(self) -> Description:
        arrays = (x.numpy() for part in self.parts for x in (*part.inputs, part.target))
        return Description(
            fingerprint(*arrays),
            samples=sum(map(len, self.parts)),
            fields=len(self.cardinalities),
            features=sum(self.cardinalities) - len(self.cardinalities),
        )


def encode(
    fields: Iterable[np.ndarray | pd.Series], target: np.ndarray, split: list[np.ndarray]
) -> CodedTable:
    """Number each field's training values from 1; any other value gets the reserved code.

    Fields are consumed one at a time, so a generator keeps only one of them in memory.
    """
    columns, cardinalities = [], []
    for values in fields:
        ids, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
        seen = np.bincount(ids[split[0]], minlength=len(distinct)) > 0
        codes = np.where(seen, seen.cumsum(), UNSEEN)
        cardinalities.append(int(seen.sum()) + 1)
        columns.append(codes.astype(np.int16 if cardinalities[-1] < 2**15 else np.int32)[ids])
    parts = [
        TensorSamples(
            (torch.from_numpy(np.stack([column[rows] for column in columns], axis=1)),),
            torch.from_numpy(target[rows].astype(np.float32)),
        )
        for rows in split
    ]
    return CodedTable(parts, cardinalities)


def quantile_bins(values: np.ndarray, training_rows: np.ndarray, bins: int) -> np.ndarray:
    """Each value's bin, with edges from the training rows alone."""
    levels = np.linspace(0, 1, bins + 1)[1:-1]
    edges = np.unique(np.quantile(values[training_rows], levels, method="lower"))
    return np.searchsorted(edges, values)
