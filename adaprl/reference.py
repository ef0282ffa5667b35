"""The paper's equations as written, with their n × n matrices. For tests and benchmarks."""

import torch
from torch import Tensor


def dense_pairwise_loss(
    prediction: Tensor,
    target: Tensor,
    variance: Tensor | None = None,
    *,
    kind: str = "mae",
    threshold: float = 0.0,
    mask: Tensor | None = None,
    area: Tensor | None = None,
    dtype: torch.dtype = torch.float64,
) -> Tensor:
    """Compute :func:`adaprl.pairwise_loss` in O(n²) time and memory.

    ``area`` is the boolean matrix S of equation 19, over the B·T rows.
    """
    targets = 1 if prediction.dim() == 1 else prediction.shape[-1]
    mask = torch.ones_like(target, dtype=torch.bool) if mask is None else mask
    variance = torch.ones_like(prediction) if variance is None else variance.detach()
    labels = target if target.is_floating_point() else target.double()
    labels = labels.to(torch.promote_types(labels.dtype, torch.float32))

    total = prediction.flatten()[:0].sum(dtype=dtype)
    pair_count = torch.zeros((), dtype=torch.int64, device=prediction.device)
    for k in range(targets):  # (17), (18): pairs stay within a target
        kept = mask.reshape(-1, targets)[:, k]
        s, y, v = (x.reshape(-1, targets)[:, k][kept] for x in (prediction, labels, variance))
        if len(s) == 0:
            continue
        valid = y[:, None] - y[None, :] > threshold  # (2)
        if area is not None:
            valid = valid & area[kept][:, kept]  # (19)
        u = v.to(dtype)[:, None] + v.to(dtype)[None, :]  # (11)
        high, low = u.max(), u.min()
        confidence = 2 * (high - u) / (high - low) if high > low else torch.ones_like(u)  # (12)
        residual = s.to(dtype) - y.to(dtype)
        error = residual[:, None] - residual[None, :]  # Δs − Δy, (3)
        penalty = error.abs() if kind == "mae" else error.square()
        total = total + (confidence * valid * penalty).sum()  # (13), (14)
        pair_count = pair_count + valid.sum()

    if total == 0:
        return total * 0
    return total / pair_count if kind == "mae" else (total / pair_count).sqrt()
