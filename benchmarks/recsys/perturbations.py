"""Label noise, test corruption and smaller training sets (Figures 5 to 7).

Each follows the run's seed and nothing else, so every method meets the same damage.
"""

from dataclasses import replace

import torch

from adaprl.randomness import derive_generator
from adaprl.samples import TensorSamples

CORRUPTED_COLUMNS = 0.2
CORRUPTION_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5)


def add_label_noise(samples: TensorSamples, level: float, seed: int) -> TensorSamples:
    """Gaussian noise of ``level`` times the labels' standard deviation."""
    noise = torch.randn(len(samples), generator=derive_generator(seed, "label noise"))
    return replace(samples, target=samples.target + level * samples.target.std() * noise)


def take_fraction(samples: TensorSamples, fraction: float, seed: int) -> TensorSamples:
    """A random share of the samples; a smaller share is a subset of a larger one."""
    order = torch.randperm(len(samples), generator=derive_generator(seed, "fraction"))
    return samples.take(order[: max(1, round(fraction * len(samples)))])


def corrupt(samples: TensorSamples, share: float, seed: int) -> TensorSamples:
    """Copies of the samples, in each of which a fifth of the columns are shuffled among ``share``
    of the rows. Every column is hit in one copy, since which one is hit decides the error."""
    generator, (clean,) = derive_generator(seed, "corruption"), samples.inputs
    count, fields = clean.shape
    groups = round(fields / max(1, round(CORRUPTED_COLUMNS * fields)))
    copies = clean.repeat(groups, 1, 1)
    columns = torch.randperm(fields, generator=generator).tensor_split(groups)
    for codes, group in zip(copies, columns, strict=True):
        rows = torch.randperm(count, generator=generator)[: round(share * count)]
        for column in group:
            codes[rows, column] = clean[
                rows[torch.randperm(len(rows), generator=generator)], column
            ]
    return TensorSamples((copies.flatten(0, 1),), samples.target.repeat(groups))
