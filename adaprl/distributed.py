"""Gather every rank's rows into one batch, so that pairs can cross processes."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


class _GatherRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, local: Tensor, counts: list[int]) -> Tensor:
        # Collectives need equal shapes, so shorter batches travel padded.
        padded = local.new_zeros(max(counts), *local.shape[1:])
        padded[: len(local)] = local
        parts = [torch.empty_like(padded) for _ in counts]
        dist.all_gather(parts, padded)
        ctx.start, ctx.rows, ctx.ranks = sum(counts[: dist.get_rank()]), len(local), len(counts)
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # Every rank holds the whole loss, and DistributedDataParallel averages where a sum is due.
        return gradient[ctx.start : ctx.start + ctx.rows] * ctx.ranks, None


def gather_rows(*tensors: Tensor | None) -> list[Any]:
    """Concatenate each tensor over all ranks along its first dimension; None stays None.

    Under DistributedDataParallel, a loss that every rank computes from the results gives the
    parameter gradients of one process on the whole batch. Ranks may hold different numbers of
    rows. Without a process group the tensors are returned as they are.
    """
    if not (dist.is_available() and dist.is_initialized()):
        return list(tensors)
    first = next(tensor for tensor in tensors if tensor is not None)
    rows = torch.tensor([len(first)], device=first.device)
    everyone = [torch.empty_like(rows) for _ in range(dist.get_world_size())]
    dist.all_gather(everyone, rows)
    counts = torch.cat(everyone).tolist()
    return [None if tensor is None else _GatherRows.apply(tensor, counts) for tensor in tensors]
