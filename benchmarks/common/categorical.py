"""Tables whose every field is a category, and the paper's model for them: embeddings and an MLP."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import nn

from adaprl.network import Regressor
from adaprl.samples import TensorSamples
from adaprl.tabular import TabularMLP
from benchmarks.common.provenance import fingerprint
from benchmarks.core.dataset import Description, Problem
from benchmarks.core.profiles import ProfileOverrides
from benchmarks.core.protocol import Settings

UNSEEN = 0  # the code of a value that the training rows lack


@dataclass(frozen=True, kw_only=True)
class EmbeddingSettings(Settings):
    embedding: int
    hidden: Sequence[int]


def smoke_overrides(rows: int) -> ProfileOverrides:
    return ProfileOverrides({"rows": rows, "embedding": 4, "hidden": [16, 8], "batch_size": 256})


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

    def problem(self, settings: EmbeddingSettings) -> Problem:
        training, validation, test = self.parts
        width, hidden, dropout = settings.embedding, settings.hidden, settings.dropout
        label_mean = float(training.target.mean())

        def build(gaussian: bool) -> nn.Module:
            trunk = TabularMLP(self.cardinalities, embedding=width, hidden=hidden, dropout=dropout)
            return Regressor(trunk, hidden[-1], gaussian, offset=label_mean)

        return Problem(training, validation, test, build)


def encode(
    fields: Iterable[np.ndarray | pd.Series], target: np.ndarray, split: list[np.ndarray]
) -> CodedTable:
    """Number each field's training values from 1; any other value gets `UNSEEN`.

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
    """Return each value's bin, with edges from the training rows alone."""
    levels = np.linspace(0, 1, bins + 1)[1:-1]
    edges = np.unique(np.quantile(values[training_rows], levels, method="lower"))
    return np.searchsorted(edges, values)
