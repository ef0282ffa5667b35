"""A paired bootstrap interval for the ratio of two methods' test errors."""

from functools import cached_property

import numpy as np

from adaprl.gains import CONFIDENCE

DRAWS = 2000
MOST_BLOCKS = 20
_LARGEST_LOG = 50.0


class PairedBootstrap:
    """Resamples units (rows, groups or stretches of time), the same ones for every method.

    `losses[method]` holds the weighted sum of each unit's losses, shaped (seeds, units), with one
    row if the method has no randomness. `weights` holds each unit's total weight.

    A plain bootstrap of a handful of values is too narrow. So the seeds' share of each draw comes
    from Student's t, and the units' share is widened by the same law, which matters when few.
    """

    def __init__(self, losses: dict[str, np.ndarray], weights: np.ndarray, seed: int = 0) -> None:
        self.losses, self.weights, self.seed = losses, weights, seed

    def errors(self, method: str) -> np.ndarray:
        """Return the test error of each seed."""
        return self.losses[method].sum(axis=1) / self.weights.sum()

    def change(self, method: str, other: str) -> tuple[float, list[float] | None]:
        """Return `method`'s relative change in error from `other`, and its interval if any."""
        first, second = (self.errors(name) + self._floor for name in (method, other))
        estimate, units = np.log(first.mean() / second.mean()), len(self.weights)
        if units < 2:
            return float(np.expm1(estimate)), None
        generator = np.random.default_rng([self.seed, 1])
        # On the log scale, so that no bound falls below -100%.
        deviations = np.log(self._resampled[method] / self._resampled[other]) - estimate
        deviations *= np.sqrt(units / generator.chisquare(units - 1, DRAWS))
        by_seed = first / first.mean() - second / second.mean()
        if (seeds := len(by_seed)) > 1:
            standard_error = by_seed.std(ddof=1) / np.sqrt(seeds)
            deviations += standard_error * generator.standard_t(seeds - 1, DRAWS)
        tail = (1 - CONFIDENCE) / 2
        bounds = estimate + np.quantile(deviations, [tail, 1 - tail])
        return float(np.expm1(estimate)), np.expm1(bounds.clip(max=_LARGEST_LOG)).tolist()

    @cached_property
    def _floor(self) -> float:
        """A tiny amount to add to every error, so that a perfect method has a finite ratio."""
        return 1e-12 * (max(self.errors(method).max() for method in self.losses) or 1.0)

    @cached_property
    def _resampled(self) -> dict[str, np.ndarray]:
        """Each method's error, averaged over its seeds, in every resample."""
        generator, units = np.random.default_rng([self.seed, 0]), len(self.weights)
        sums = np.stack([self.weights, *(each.mean(axis=0) for each in self.losses.values())])
        totals = []
        for draws in np.array_split(np.arange(DRAWS), 1 + DRAWS * units // 2**20):
            picks = generator.integers(units, size=(len(draws), units))
            picks += units * np.arange(len(draws))[:, None]
            counts = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
            totals.append(sums @ counts.T.astype(float))
        weight, losses = np.split(np.concatenate(totals, axis=1), [1])
        return dict(zip(self.losses, losses / weight + self._floor, strict=True))


def blocks(positions: np.ndarray, shortest: int = 1) -> np.ndarray:
    """Number the stretches of time that positions 0, 1, 2, ... fall in.

    Errors stay correlated from one day to the next, so neighbours are resampled together.
    """
    span = int(positions.max()) + 1
    count = min(MOST_BLOCKS, max(1, span // shortest))
    return np.unique(positions * count // span, return_inverse=True)[1]
