"""Standardised series, and their windows as views of one tensor."""

from itertools import pairwise

import numpy as np
import pandas as pd
import torch

from adaprl.samples import TensorSamples
from data_prep.errors import DataError


def training_scale(frame: pd.DataFrame, training_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and population standard deviation (1 if it is constant)."""
    training = frame.to_numpy(np.float64)[:training_rows]
    deviation = training.std(axis=0)
    return training.mean(axis=0), np.where(np.ptp(training, axis=0) > 0, deviation, 1.0)


def calendar(times: pd.DatetimeIndex) -> torch.Tensor:
    """(rows, 4) features in [−0.5, 0.5]. As in the backbones' own code, none has the minute."""
    shares = [
        times.hour / 23,
        times.day_of_week / 6,
        (times.day - 1) / 30,
        (times.day_of_year - 1) / 365,
    ]
    return torch.tensor(np.stack(shares, axis=1) - 0.5, dtype=torch.float32)


def windows(
    frame: pd.DataFrame, ends: tuple[int, ...], lookback: int, horizon: int
) -> list[TensorSamples]:
    """One set of samples per stretch of rows, where ``ends[0]`` closes the training rows.

    Inputs are the values (B, N, lookback) and the calendar (B, 4, lookback); the target is
    (B, horizon, N). A later stretch's inputs reach back before it, and its targets never do.
    """
    stretches = list(pairwise((lookback, *ends)))
    if len(frame) < ends[-1] or any(stop - start < horizon for start, stop in stretches):
        raise DataError(
            f"The series has {len(frame):,} rows, too few for a split at rows "
            f"{', '.join(map(str, ends))} with {lookback} steps in and {horizon} out."
        )
    mean, deviation = training_scale(frame, ends[0])
    values = torch.tensor((frame.to_numpy(np.float64) - mean) / deviation, dtype=torch.float32)
    # With time as the last axis, each window of a channel is one contiguous run of memory.
    values, marks = values.T.contiguous().T, calendar(frame.index).T.contiguous().T
    return [
        TensorSamples(
            tuple(
                series[start - lookback : stop - horizon].unfold(0, lookback, 1)
                for series in (values, marks)
            ),
            values[start:stop].unfold(0, horizon, 1).transpose(1, 2),
        )
        for start, stop in stretches
    ]
