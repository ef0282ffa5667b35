"""Random sparse areas (equation 19), drawn as groups so that the fast kernels still apply."""

import math

import torch
from torch import Tensor


def group_shares(sparsity: float) -> tuple[int, float]:
    """Return the number of groups, and the probability of each but the last, which takes the rest.

    Two samples then share a group with probability 1 − sparsity. Equal groups could only give
    1/2, 1/3 and so on.
    """
    kept = 1 - sparsity
    count = round(1 / kept)
    # 1 / (1 − 0.9) is a shade over 10 in floating point, and must not become 11 groups.
    if count > 1 and math.isclose(count * kept, 1):
        return count, 1 / count
    count = max(2, math.ceil(1 / kept))
    return count, (1 - math.sqrt((count * kept - 1) / (count - 1))) / count


def draw_groups(
    rows: int, sparsity: float, generator: torch.Generator | None, device: torch.device
) -> Tensor:
    """Draw a group for each row, so that two rows share one with probability 1 − sparsity."""
    count, share = group_shares(sparsity)
    source = device if generator is None else generator.device
    uniform = torch.rand(rows, generator=generator, device=source)
    groups = (uniform / share).clamp(max=count - 1).long()
    # Only a copy from the host is safe to use without waiting for it.
    return groups.to(device, non_blocking=groups.is_cpu)


def intersect_groups(first: Tensor, second: Tensor) -> Tensor:
    """Return ids that are equal exactly where both inputs' ids are, whatever their size."""
    return _small_ids(first) * len(first) + _small_ids(second)


def _small_ids(groups: Tensor) -> Tensor:
    # Unlike torch.unique, this has a fixed shape and so needs no host synchronisation.
    return torch.searchsorted(groups.sort().values, groups.contiguous())
