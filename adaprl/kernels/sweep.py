"""The MAE type's pull for θ > 0: a sweep in label order over a tree of residual ranks.

The tree does a Fenwick tree's job with eight children a node. Its loops then have fixed lengths,
which a processor neither mispredicts nor runs one number at a time.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from adaprl.kernels.jit import jit

_BITS = 3
_FAN = 1 << _BITS
# What a value under child a adds to sibling b: +1 if b ranks higher, and −1 if lower.
_SIGNS = np.sign(np.arange(_FAN) - np.arange(_FAN)[:, None]).astype(np.float64)


@intrinsic
def _add_row(_: Any, tree: Any, row: Any, signs: Any, child: Any, factor: Any) -> Any:
    """``tree[row] += factor * signs[child]`` as one vector, which numba would do by the number."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), _FAN)

        def address(at: int) -> Any:
            data = context.make_array(signature.args[at])(context, builder, given[at]).data
            return builder.gep(builder.bitcast(data, vector.as_pointer()), [given[at + 1]])

        factors = vector(None)
        for lane in range(_FAN):
            factors = builder.insert_element(factors, given[4], ir.IntType(32)(lane))
        target, added = address(0), builder.fmul(builder.load(address(2), align=8), factors)
        builder.store(builder.fadd(builder.load(target, align=8), added), target, align=8)

    return types.void(tree, types.int64, signs, types.int64, types.float64), generate


@jit
def sweep(
    residuals: np.ndarray,
    confidence: np.ndarray,
    order: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    rising: np.ndarray,
    scratch: np.ndarray,
    pull: np.ndarray,
) -> None:
    """With P(t) a value's signed weight against the first t values in label order, its pull is
    P(lower) − P(upper) + P(n). The nodes on a rank's path sum to that weight's two parts."""
    n = len(order)
    highest = 0  # equal residuals share a rank, and so add nothing to each other
    scratch[rising[0]] = 0
    for k in range(1, n):
        highest += residuals[rising[k]] != residuals[rising[k - 1]]
        scratch[rising[k]] = highest
    rank, share, result = np.empty(n, np.int64), np.empty(n), np.zeros(n)
    for k in range(n):
        rank[k], share[k] = scratch[order[k]], confidence[order[k]]

    below = np.zeros((highest + 2, 2))  # the count and Σc under each rank, for P(n)
    running = 0.0
    for k in range(n):
        running += confidence[rising[k]]
        below[scratch[rising[k]] + 1, 0], below[scratch[rising[k]] + 1, 1] = k + 1, running

    starts, levels = np.zeros(24, np.int64), 0
    while highest:
        highest >>= _BITS
        starts[levels + 1] = starts[levels] + highest + 1
        levels += 1
    tree = np.zeros((starts[levels], 2, _FAN))  # per family of siblings: counts, then Σc

    def signed_weight(k: int) -> float:
        count = weight = 0.0
        node = rank[k]
        for level in range(levels):
            family, child = np.uint64(starts[level] + (node >> _BITS)), np.uint64(node & (_FAN - 1))
            count += tree[family, 0, child]
            weight += tree[family, 1, child]
            node >>= _BITS
        return share[k] * count + weight

    next_lower = next_upper = 0
    for inserted in range(n):
        while next_lower < n and lower[next_lower] == inserted:
            result[next_lower] += signed_weight(next_lower)
            next_lower += 1
        while upper[next_upper] == inserted:
            result[next_upper] -= signed_weight(next_upper)
            next_upper += 1
        node, c = rank[inserted], share[inserted]
        for level in range(levels):
            family, child = starts[level] + (node >> _BITS), node & (_FAN - 1)
            _add_row(tree, 2 * family, _SIGNS, child, 1.0)
            _add_row(tree, 2 * family + 1, _SIGNS, child, c)
            node >>= _BITS
    for k in range(next_upper):  # where upper is n, P(upper) and P(n) cancel
        under, through = below[rank[k]], below[rank[k] + 1]
        result[k] += share[k] * (under[0] + through[0] - n) + (under[1] + through[1] - below[-1, 1])
    for k in range(n):
        pull[order[k]] = result[k]
