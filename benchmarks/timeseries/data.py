"""Standardised series, and their windows as views of one tensor."""

from itertools import pairwise

import numpy as np
import pandas as pd
import torch

from adaprl.samples import TensorSamples
from data_prep.errors import DataError


def training_scale(frame: pd.DataFrame, training_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and population standard deviation.

    One that is flat in the training rows takes the deviation of all rows, or else 1.
    """
    values = frame.to_numpy(np.float64)
    deviation = np.ones(values.shape[1])
    for rows in (values, values[:training_rows]):
        deviation = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), deviation)
    return values[:training_rows].mean(axis=0), deviation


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
