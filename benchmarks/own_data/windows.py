"""Rolling origins in a user's series, and their windows as the networks read them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from adaprl.samples import Batch
from benchmarks.own_data.history import History
from benchmarks.timeseries import data

_VALUES_AT_ONCE = 2**18


class Joined:
    """Histories end to end, each less its training mean and in its own `units`."""

    def __init__(
        self, histories: Sequence[History], units: np.ndarray, lookback: int, horizon: int
    ) -> None:
        self.histories, self.lookback, self.horizon = histories, lookback, horizon
        self.means, self.units = np.stack([each.mean for each in histories]), units
        lengths = np.array(list(map(len, histories)))
        self.starts = lengths.cumsum() - lengths
        scaled = [(x.values - x.mean) / unit for x, unit in zip(histories, units, strict=True)]
        self.values = torch.tensor(np.concatenate(scaled), dtype=torch.float32)
        self.observed = torch.tensor(np.concatenate([each.observed for each in histories]))
        self.calendar = data.calendar(histories[0].times.append([x.times for x in histories[1:]]))

    def windows(self, span: Callable[[History], tuple[int, int, int]], most: int) -> "Windows":
        """`span` gives a history's first and last origin, and the step where its targets stop."""
        first, last, stop = np.array(list(map(span, self.histories))).T
        counts = np.maximum(last - first + 1, 0)
        share = min(1.0, most / counts.sum())
        generator = np.random.default_rng(0)
        # At random, since a stride could keep meeting the same hour of the day.
        origins = [
            start + np.sort(generator.permutation(count)[: max(1, round(share * count))])
            for start, count in zip(first, counts, strict=True)
        ]
        series = np.repeat(np.arange(len(origins)), list(map(len, origins)))
        joined = np.concatenate(origins)
        return Windows(self, series, joined, stop[series], np.ones(len(series)), int(counts.sum()))

    def for_training(self, part: int, earliest: int, most: int) -> "Windows":
        """Whole horizons up to the end of a part, from step `earliest` where there is room."""

        def span(history: History) -> tuple[int, int, int]:
            last = history.ends[part] - self.horizon
            return max(1, min(earliest, last)), last, history.ends[part]

        return self.windows(span, most)

    def for_scoring(self, part: int, most: int) -> "Windows":
        """A part shorter than the horizon has one origin. Each series weighs the same in all."""

        def span(history: History) -> tuple[int, int, int]:
            start, stop = history.ends[part - 1 : part + 1]
            return start, max(start, stop - self.horizon), stop

        windows = self.windows(span, most)
        scored = np.bincount(
            windows.series, (windows.stops - windows.origins).clip(0, self.horizon)
        )
        return replace(windows, weights=scored.mean() / scored[windows.series])

    def latest(self) -> "Windows":
        return self.windows(lambda history: (len(history),) * 3, len(self.histories))


@dataclass(frozen=True)
class Windows:
    """They overlap, so they are copied only batch by batch. They are sorted by series."""

    joined: Joined
    series: np.ndarray
    origins: np.ndarray  # the first step that is forecast
    stops: np.ndarray
    weights: np.ndarray
    possible: int  # how many there were to draw from

    def __len__(self) -> int:
        return len(self.origins)

    def batch(self, rows: Tensor) -> Batch:
        joined, at = self.joined, rows.numpy()
        start, origin, stop = (
            each[:, None]
            for each in (joined.starts[self.series[at]], self.origins[at], self.stops[at])
        )
        # Before its start, a series repeats its first season, or else its first value.
        season, past = joined.histories[0].season, origin + np.arange(-joined.lookback, 0)
        past = start + np.where(past < 0, past % np.where(origin >= season, season, 1), past)
        ahead = origin + np.arange(joined.horizon)
        future = start + np.minimum(ahead, stop - 1)
        share = torch.tensor((ahead < stop) * self.weights[at, None], dtype=torch.float32)
        inputs = tuple(_rows(each, past).mT for each in (joined.values, joined.calendar))
        weight = _rows(joined.observed, future) * share[..., None]
        return Batch(inputs, _rows(joined.values, future), weight)

    def whole(self) -> Batch:
        return self.batch(torch.arange(len(self)))

    def chunks(self) -> Iterator["Windows"]:
        joined = self.joined
        size = _VALUES_AT_ONCE // ((joined.lookback + joined.horizon) * joined.values.shape[1])
        for start in range(0, len(self), size):
            parts = (self.series, self.origins, self.stops, self.weights)
            series, origins, stops, weights = (each[start : start + size] for each in parts)
            yield Windows(joined, series, origins, stops, weights, self.possible)

    def by_series(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each series' number and origins."""
        numbers, starts = np.unique(self.series, return_index=True)
        return zip(numbers, np.split(self.origins, starts[1:]), strict=True)

    def in_own_units(self, values: np.ndarray) -> np.ndarray:
        return values * self.joined.units[self.series, None] + self.joined.means[self.series, None]


def _rows(table: Tensor, positions: np.ndarray) -> Tensor:
    return table.index_select(0, torch.from_numpy(positions.ravel())).view(*positions.shape, -1)
