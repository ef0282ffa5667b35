"""The GPU kernel, in Triton: it visits every pair, in tiles that never leave the registers.

Its work is quadratic and its memory linear, and it takes two launches where sorting takes
hundreds. The first sums each value's pull, and the second scales the pulls into the gradient.
"""

# Triton reads annotations as part of a kernel's signature, so only constants carry one.
# mypy: allow-untyped-defs

import struct
from functools import cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from adaprl.kernels.portable import Inputs, Options, label_dtype, loss_dtype, stack_shape

ROWS = 32  # values that one program sums the pulls of
BLOCK = 1024  # values per step of a linear pass
TILES = [  # partners per step; the first is the default
    triton.Config({"PARTNERS": partners}, num_warps=warps)
    for partners, warps in [(32, 4), (32, 2), (64, 4), (128, 8)]
]
_MOST_UNTUNED_ROWS = 512  # up to here a call's time is its launches, whatever the tile
_TYPES = {torch.float32: tl.float32, torch.float64: tl.float64}


def over_all_pairs(inputs: Inputs, options: Options) -> tuple[Tensor, Tensor]:
    """Return the loss over all valid pairs, and its gradient."""
    prediction, target, variance, mask, groups, _ = inputs
    size, targets = target.numel(), options.targets
    members, rows = prediction.numel() // size, size // targets
    programs = targets * triton.cdiv(rows, ROWS)  # per member
    prediction, target = prediction.contiguous(), target.contiguous()
    variance, mask, groups = (x if x is None else x.contiguous() for x in (variance, mask, groups))
    dtype = loss_dtype(prediction, target)
    loss = prediction.new_empty(stack_shape(prediction, target), dtype=dtype)
    gradient = prediction.new_empty(prediction.shape, dtype=dtype)
    sums = prediction.new_empty((members, programs, 3), dtype=torch.float64)

    # Most GPUs are slow in float64, so it is used only if an input needs it.
    precision = torch.promote_types(dtype, label_dtype(target))
    if variance is not None:
        precision = torch.promote_types(precision, label_dtype(variance))
    shared = {"SQUARED": options.squared, "FLOAT": _TYPES[precision]}
    own_variances = variance is not None and variance.dim() > target.dim()
    with torch.cuda.device_of(prediction):
        kernel, tile = pulls, {**TILES[0].kwargs, "num_warps": TILES[0].num_warps}
        if _worth_tuning(rows):
            kernel, tile = _tuner(), {}
        kernel[(members * programs,)](
            *(prediction, target, variance, mask, groups, gradient, sums),
            rows=rows,
            targets=targets,
            variance_stride=size if own_variances else 0,
            threshold_bits=_bits(options.threshold),
            size_class=64 * rows.bit_length() + (members * programs).bit_length(),
            LABEL=_TYPES[label_dtype(target)],
            ROWS=ROWS,
            BLOCK=BLOCK,
            **shared,
            **tile,
        )
        if programs > BLOCK:
            sums = sums.sum(1, keepdim=True)
        finish[(members * triton.cdiv(size, BLOCK),)](
            *(prediction, target, mask, sums, loss, gradient),
            size=size,
            parts=sums.shape[1],
            alpha_bits=_bits(options.alpha),
            WITH_L2=options.with_l2,
            BLOCK=BLOCK,
            **shared,
        )
    return loss, gradient


@cache
def _tuner() -> triton.runtime.Autotuner:
    """Return `pulls` with autotuning. Older versions of Triton need a GPU just to build this."""
    return triton.autotune(TILES, key=["size_class", "SQUARED"])(pulls)


def _worth_tuning(rows: int) -> bool:
    """Return whether to autotune, which waits for the GPU and changes the order of the sums."""
    return (
        rows > _MOST_UNTUNED_ROWS
        and not triton_interprets()
        and not torch.are_deterministic_algorithms_enabled()
        and not torch.cuda.is_current_stream_capturing()
    )


def triton_interprets() -> bool:
    """Return whether the kernels were loaded under TRITON_INTERPRET=1, and so run on a CPU."""
    return not isinstance(pulls, triton.JITFunction)


def _bits(number: float) -> int:
    """Return a float64's bits as an integer; Triton would round a float argument to float32."""
    return struct.unpack("q", struct.pack("d", number))[0]


@triton.jit
def _from_bits(bits):
    return bits.to(tl.int64).to(tl.float64, bitcast=True)


@triton.jit
def _unmasked(mask, at, inside):
    if mask is not None:
        inside = inside & (tl.load(mask + at, inside, 0) != 0)
    return inside


@triton.jit
def _read(
    prediction, target, variance, at, kept, low, high, LABEL: tl.constexpr, FLOAT: tl.constexpr
):
    """Return labels, residuals in two parts, confidences, and which values are finite."""
    predicted = tl.load(prediction + at, kept, 0).to(FLOAT)
    label = tl.load(target + at, kept, 0).to(LABEL)
    residual = predicted - label.to(FLOAT)
    finite = tl.abs(residual) < float("inf")
    remainder = tl.zeros(residual.shape, FLOAT)
    if tl.float32 == FLOAT:  # what rounding lost (Knuth's two-sum), or near-ties would flip signs
        back = residual - predicted
        remainder = (predicted - (residual - back)) - (label + back)
    confidence = tl.full(residual.shape, 0.5, FLOAT)
    if variance is not None:
        spread = tl.load(variance + at, kept, 0).to(FLOAT)
        finite = finite & (tl.abs(spread) < float("inf"))
        confidence = tl.where(high > low, (high - spread) / (high - low), confidence)
    label = tl.where(kept, label, float("nan"))  # a NaN label pairs with nothing
    return label, residual, remainder, confidence, finite


@triton.jit(
    do_not_specialize=["rows", "targets", "variance_stride", "threshold_bits", "size_class"]
)
def pulls(
    prediction,
    target,
    variance,
    mask,
    groups,
    pull,
    sums,
    rows,
    targets,
    variance_stride,
    threshold_bits,
    size_class,  # read by the autotuner only
    SQUARED: tl.constexpr,
    FLOAT: tl.constexpr,
    LABEL: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
    PARTNERS: tl.constexpr,
):
    """Write the pulls of ``ROWS`` values of one member's target, and their part of three sums.

    The sums are the pairs' weighted errors (NaN if a value is not finite), the number of pairs,
    and the squared residuals.
    """
    program = tl.program_id(0).to(tl.int64)
    blocks, stride = tl.cdiv(rows, ROWS), targets.to(tl.int64)
    column, member = program // blocks % stride, program // blocks // stride
    prediction += member * rows * stride
    pull += member * rows * stride
    threshold = _from_bits(threshold_bits).to(LABEL)

    low, high = tl.full((), float("inf"), FLOAT), tl.full((), float("-inf"), FLOAT)
    if variance is not None:
        variance += member * variance_stride
        for start in range(0, rows, BLOCK):
            k = start + tl.arange(0, BLOCK)
            kept = _unmasked(mask, k * stride + column, k < rows)
            spread = tl.load(variance + k * stride + column, kept, 0).to(FLOAT)
            low = tl.minimum(low, tl.min(tl.where(kept, spread, float("inf"))))
            high = tl.maximum(high, tl.max(tl.where(kept, spread, float("-inf"))))

    i = (program % blocks) * ROWS + tl.arange(0, ROWS)
    at_i = i * stride + column
    kept_i = _unmasked(mask, at_i, i < rows)
    y_i, r_i, rest_i, c_i, finite = _read(
        prediction, target, variance, at_i, kept_i, low, high, LABEL, FLOAT
    )
    if groups is not None:
        group_i = tl.load(groups + i, i < rows, 0)
    forces = tl.zeros((PARTNERS, ROWS), FLOAT)
    errors = tl.zeros((PARTNERS, ROWS), FLOAT)
    counts = tl.zeros((PARTNERS, ROWS), tl.int32)
    for start in range(0, rows, PARTNERS):
        j = start + tl.arange(0, PARTNERS)
        at_j = j * stride + column
        kept_j = _unmasked(mask, at_j, j < rows)
        y_j, r_j, rest_j, c_j, _ = _read(
            prediction, target, variance, at_j, kept_j, low, high, LABEL, FLOAT
        )
        valid = tl.abs(y_i[None, :] - y_j[:, None]) > threshold
        if groups is not None:
            valid = valid & (group_i[None, :] == tl.load(groups + j, j < rows, 0)[:, None])
        error = (r_i[None, :] - r_j[:, None]) + (rest_i[None, :] - rest_j[:, None])
        weight = tl.where(valid, c_i[None, :] + c_j[:, None], 0.0)
        if SQUARED:
            force = weight * error
        else:
            force = tl.where(error > 0, weight, tl.where(error < 0, -weight, 0.0))
        forces += force
        errors += force * error  # pull · r would cancel in float32
        counts += valid.to(tl.int32)

    tl.store(pull + at_i, tl.sum(forces, 0), i < rows)
    own_errors = tl.where(finite, tl.sum(errors, 0).to(tl.float64), float("nan"))
    residual = r_i.to(tl.float64) + rest_i.to(tl.float64)
    tl.store(sums + 3 * program, tl.sum(own_errors) / 2)  # each pair is seen from both ends
    tl.store(sums + 3 * program + 1, tl.sum(tl.sum(counts, 0).to(tl.float64)) / 2)
    tl.store(sums + 3 * program + 2, tl.sum(residual * residual))


@triton.jit(do_not_specialize=["size", "parts", "alpha_bits"])
def finish(
    prediction,
    target,
    mask,
    sums,
    loss,
    gradient,
    size,
    parts,
    alpha_bits,
    SQUARED: tl.constexpr,
    FLOAT: tl.constexpr,
    WITH_L2: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Add up one member's sums, scale ``BLOCK`` of its pulls in place, and write its loss."""
    program, blocks = tl.program_id(0).to(tl.int64), tl.cdiv(size, BLOCK)
    member, k = program // blocks, tl.arange(0, BLOCK)
    own = sums + 3 * (member * parts + k)
    total = tl.sum(tl.load(own, k < parts, 0))
    pairs = tl.maximum(tl.sum(tl.load(own + 1, k < parts, 0)), 1.0)
    alpha = _from_bits(alpha_bits)
    value, scale = total / pairs, alpha / pairs
    if SQUARED:
        value = tl.sqrt(value)
        scale = tl.where(value > 0, scale / value, 0.0)
    value = tl.where(total < float("inf"), alpha * value, float("nan"))
    scale = tl.where(total < float("inf"), scale, float("nan"))

    at = (program % blocks) * BLOCK + k
    kept = _unmasked(mask, at, at < size)
    slope = scale.to(FLOAT) * tl.load(gradient + member * size + at, kept, 0).to(FLOAT)
    if WITH_L2:
        value += tl.sum(tl.load(own + 2, k < parts, 0)) / size
        predicted = tl.load(prediction + member * size + at, kept, 0).to(FLOAT)
        slope += 2 * (predicted - tl.load(target + at, kept, 0).to(FLOAT)) / size
    tl.store(gradient + member * size + at, tl.where(kept, slope, 0.0), at < size)
    if program % blocks == 0:
        tl.store(loss + member, value)
