"""The AdaPRL loss, as a function and as a module."""

import torch
from torch import Tensor, nn

from adaprl.checks import (
    check_choice,
    check_integers,
    check_like_prediction,
    check_positive,
    check_range,
    check_tensor,
)
from adaprl.distributed import gather_rows
from adaprl.gradients import differentiable_loss
from adaprl.kernels import is_transformed
from adaprl.kernels.portable import Inputs, Options
from adaprl.pointwise import BASES, pointwise_loss, spread_weight
from adaprl.sparsity import draw_groups, intersect_groups

KINDS = ("mae", "rmse")
BACKENDS = ("auto", "torch", "triton")


def pairwise_loss(
    prediction: Tensor,
    target: Tensor,
    variance: Tensor | None = None,
    *,
    kind: str = "mae",
    threshold: float = 0.0,
    mask: Tensor | None = None,
    groups: Tensor | None = None,
    pairs: Tensor | None = None,
    sparsity: float = 0.0,
    across_targets: bool = False,
    generator: torch.Generator | None = None,
    across_ranks: bool = False,
    backend: str = "auto",
) -> Tensor:
    """Return the confidence-weighted loss over all valid pairs, exactly, in O(n) memory.

    Parameters
    ----------
    prediction, target : (B,), (B, N) or (B, T, N)
        With two or more dimensions the last is the target, and pairs stay within a target.
    variance : same shape, optional
        Predicted variances, which get no gradient. None weights all pairs alike (PRL).
    kind : "mae" or "rmse"
        The mean absolute, or the root mean squared, error of the pairs' differences.
    threshold : float
        A pair is valid when its labels differ by more than this.
    mask : boolean, same shape, optional
        True where a value counts. The others may hold anything, and get zero gradient.
    groups : integers, (B,) or (B, T), optional
        Only pairs within a group count.
    pairs : integers, (P, 2), optional
        Only these pairs count, each as often as it is listed, in either order. They index the
        B·T rows, or all B·T·N values with ``across_targets``.
    sparsity : float in [0, 1)
        Drop each pair with this probability, by drawing random groups from ``generator``.
    across_targets : bool
        Treat all values as one target (equation 16).
    across_ranks : bool
        Take the pairs across all processes of the default process group.
    backend : "auto", "torch" or "triton"
        "torch" sorts in pure torch on any device, and "triton" forces the GPU kernel. "auto" runs
        the numba kernel on a CPU, the GPU kernel on CUDA where it pays, and otherwise sorts.

    Returns
    -------
    A scalar, float32 or wider. It is 0 if no pair is valid, and NaN if a value that counts is
    not finite.

    Examples
    --------
    >>> pairwise_loss(torch.tensor([0.0, 3.0]), torch.tensor([0.0, 1.0]))
    tensor(2.)
    """
    check_tensor("target", target)
    check_like_prediction(prediction, target=target, variance=variance, mask=mask)
    if not 1 <= prediction.dim() <= 3:
        raise ValueError(
            f"prediction must be shaped (B,), (B, N) or (B, T, N); got {tuple(prediction.shape)}"
        )
    _check_options(kind, threshold, sparsity, backend)
    if groups is not None:
        groups = _group_per_row(groups, target, across_targets)
    targets = _count_targets(target, across_targets)
    rows = target.numel() // targets
    if pairs is not None:
        if groups is not None or sparsity or across_ranks:
            raise ValueError("pairs cannot be combined with groups, sparsity or across_ranks")
        if backend == "triton":
            raise ValueError('pairs cannot be combined with backend="triton"')
        _check_pairs(pairs, rows)

    drawn = draw_groups(rows, sparsity, generator, prediction.device) if sparsity else None
    if across_ranks:
        parts = prediction, target, None if variance is None else variance.detach(), mask
        tables = (None if part is None else part.reshape(rows, targets) for part in parts)
        prediction, target, variance, mask, groups, drawn = gather_rows(*tables, groups, drawn)
    if drawn is not None:
        groups = drawn if groups is None else intersect_groups(groups, drawn)
    options = Options(targets, kind == "rmse", float(threshold), backend)
    return differentiable_loss(Inputs(prediction, target, variance, mask, groups, pairs), options)


def stacked_pairwise_loss(
    prediction: Tensor,
    target: Tensor,
    variance: Tensor | None = None,
    *,
    kind: str = "mae",
    threshold: float = 0.0,
    groups: Tensor | None = None,
    mask: Tensor | None = None,
    backend: str = "auto",
) -> Tensor:
    """Return :func:`pairwise_loss` for each of K networks on one batch, in one call.

    ``prediction`` is (K, B), (K, B, N) or (K, B, T, N). ``target``, ``mask`` and ``groups`` are
    shared, and have no K axis; ``variance`` has the shape of ``target`` or of ``prediction``.
    The result is (K,). A member that is not finite gives NaN for itself only.

    Examples
    --------
    >>> stacked_pairwise_loss(torch.tensor([[0.0, 3.0], [1.0, 2.0]]), torch.tensor([0.0, 1.0]))
    tensor([2., 0.])
    """
    check_tensor("prediction", prediction)
    check_tensor("target", target)
    if not 2 <= prediction.dim() <= 4:
        raise ValueError(
            "prediction must be shaped (K, B), (K, B, N) or (K, B, T, N); "
            f"got {tuple(prediction.shape)}"
        )
    check_like_prediction(prediction, stacked=True, target=target, mask=mask)
    shared = isinstance(variance, Tensor) and variance.dim() < prediction.dim()
    check_like_prediction(prediction, stacked=shared, variance=variance)
    _check_options(kind, threshold, 0.0, backend)
    if groups is not None:
        groups = _group_per_row(groups, target)
    options = Options(_count_targets(target), kind == "rmse", float(threshold), backend)
    return differentiable_loss(Inputs(prediction, target, variance, mask, groups), options)


class AdaPRLLoss(nn.Module):
    """A pointwise loss plus ``alpha`` times :func:`pairwise_loss` (equation 15).

    ``base`` is "l2", "l1" or "huber". Sample weights apply to that term alone. The auxiliary
    network's likelihood is not included: see :func:`adaprl.gaussian_nll`. The other arguments
    are those of :func:`pairwise_loss`.
    """

    backend = "auto"  # a stored module may have none of its own

    def __init__(
        self,
        alpha: float = 0.1,
        base: str = "l2",
        kind: str = "mae",
        *,
        threshold: float = 0.0,
        sparsity: float = 0.0,
        across_targets: bool = False,
        huber_delta: float = 1.0,
        generator: torch.Generator | None = None,
        across_ranks: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        check_range("alpha", alpha)
        check_choice("base", base, BASES)
        check_positive("huber_delta", huber_delta)
        _check_options(kind, threshold, sparsity, backend)
        self.alpha = alpha
        self.base = base
        self.kind = kind
        self.threshold = threshold
        self.sparsity = sparsity
        self.across_targets = across_targets
        self.huber_delta = huber_delta
        self.generator = generator
        self.across_ranks = across_ranks
        self.backend = backend

    def forward(
        self,
        prediction: Tensor,
        target: Tensor,
        variance: Tensor | None = None,
        *,
        mask: Tensor | None = None,
        weight: Tensor | None = None,
        groups: Tensor | None = None,
        pairs: Tensor | None = None,
    ) -> Tensor:
        check_tensor("target", target)
        check_like_prediction(prediction, target=target, variance=variance, mask=mask)
        is_plain = mask is None and weight is None and groups is None and pairs is None
        if is_plain and self._can_fuse(target):
            # One kernel for both terms runs a small batch in a third of the time.
            targets = _count_targets(target, self.across_targets)
            squared, threshold = self.kind == "rmse", float(self.threshold)
            options = Options(targets, squared, threshold, self.backend, float(self.alpha), True)
            return differentiable_loss(Inputs(prediction, target, variance), options)
        pointwise = self._pointwise(prediction, target, mask, weight)
        if self.alpha == 0:
            return pointwise
        return pointwise + self.alpha * pairwise_loss(
            prediction,
            target,
            variance,
            kind=self.kind,
            threshold=self.threshold,
            mask=mask,
            groups=groups,
            pairs=pairs,
            sparsity=self.sparsity,
            across_targets=self.across_targets,
            generator=self.generator,
            across_ranks=self.across_ranks,
            backend=self.backend,
        )

    def _can_fuse(self, target: Tensor) -> bool:
        """Return whether one kernel can compute both terms. Bad values take the checked path."""
        return (
            self.base == "l2"
            and isinstance(self.alpha, (float, int))
            and self.alpha > 0
            and self.kind in KINDS
            and self.threshold >= 0
            and 1 <= target.dim() <= 3
            and not (self.sparsity or self.across_ranks or target.requires_grad or is_transformed())
        )

    def _pointwise(
        self, prediction: Tensor, target: Tensor, mask: Tensor | None, weight: Tensor | None
    ) -> Tensor:
        if self.across_ranks:
            weight = None if weight is None else spread_weight(weight, prediction)
            prediction, target, mask, weight = gather_rows(prediction, target, mask, weight)
        return pointwise_loss(
            prediction,
            target,
            base=self.base,
            mask=mask,
            weight=weight,
            huber_delta=self.huber_delta,
        )

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}, base={self.base!r}, kind={self.kind!r}"


def _check_options(kind: str, threshold: float, sparsity: float, backend: str) -> None:
    check_choice("kind", kind, KINDS)
    check_range("threshold", threshold)
    check_range("sparsity", sparsity, below=1)
    check_choice("backend", backend, BACKENDS)


def _count_targets(target: Tensor, across_targets: bool = False) -> int:
    return 1 if across_targets or target.dim() == 1 else max(1, target.shape[-1])


def _group_per_row(groups: Tensor, target: Tensor, across_targets: bool = False) -> Tensor:
    """Return one group for each row that a kernel reads."""
    check_integers("groups", groups)
    row_shape = target.shape[: max(1, target.dim() - 1)]
    if groups.shape not in (row_shape[:1], row_shape):
        allowed = " or ".join(dict.fromkeys(map(str, [tuple(row_shape[:1]), tuple(row_shape)])))
        raise ValueError(f"groups must be shaped {allowed}; got {tuple(groups.shape)}")
    shape = target.shape if across_targets else row_shape
    column = groups.reshape(*groups.shape, *[1] * (len(shape) - groups.dim()))
    return column.expand(shape).reshape(-1).to(target.device, torch.int64)


def _check_pairs(pairs: Tensor, rows: int) -> None:
    check_integers("pairs", pairs)
    if pairs.dim() != 2 or pairs.shape[1] != 2:
        raise ValueError(f"pairs must be shaped (P, 2); got {tuple(pairs.shape)}")
    # Reading the values would stall a GPU and split a compiled graph; there, torch checks them.
    readable = pairs.is_cpu and not (torch.compiler.is_compiling() or is_transformed())
    if readable and len(pairs) and not 0 <= int(pairs.min()) <= int(pairs.max()) < rows:
        raise ValueError(
            f"pairs must index the {rows} rows; got indices from {pairs.min()} to {pairs.max()}"
        )
