"""The linear passes of the CPU kernel. Arrays are flat and finite; ``bounds`` cuts the segments.

In label order, a value's partners are a prefix [0, lower) and a suffix [upper, n) of its segment.
Indices are unsigned, which spares numba's check for negative ones.
"""

import numpy as np

from adaprl.kernels.jit import jit
from adaprl.kernels.sweep import sweep


@jit
def _find_partners(
    labels: np.ndarray,
    order: np.ndarray,
    threshold: float,
    single: bool,
    lower: np.ndarray,
    upper: np.ndarray,
) -> int:
    """Fill ``lower`` and ``upper`` for one segment, and return its number of valid pairs."""
    pairs = end = 0
    for k in range(len(order)):
        label = labels[order[k]]
        while True:
            gap = label - labels[order[end]]
            # Rounding the float64 gap gives exactly what a float32 subtraction would.
            if not (np.float64(np.float32(gap)) if single else gap) > threshold:
                break
            upper[end] = k
            end += 1
        lower[k] = end
        pairs += end
    for k in range(end, len(order)):
        upper[k] = len(order)
    return pairs


@jit
def pulls(
    labels: np.ndarray,
    residuals: np.ndarray,
    confidence: np.ndarray,
    orders: np.ndarray,
    bounds: np.ndarray,
    squared: bool,
    threshold: float,
    single: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return each member's pulls, sum over pairs and size of that sum's terms; and the pairs.

    ``orders`` sorts the labels and then, for the MAE type, each member's residuals.
    """
    longest = 0
    for segment in range(len(bounds) - 1):
        longest = max(longest, bounds[segment + 1] - bounds[segment])
    lower, upper = np.empty(longest, np.uint32), np.empty(longest, np.uint32)
    slot, sums = np.empty(len(labels), np.uint32), np.empty((longest + 1, 3))
    pull, pairs = np.zeros(residuals.shape), 0
    totals, magnitudes = np.zeros(len(residuals)), np.zeros(len(residuals))
    for segment in range(len(bounds) - 1):
        start, stop = bounds[segment], bounds[segment + 1]
        order = orders[0, start:stop]
        found = _find_partners(labels, order, threshold, single, lower, upper)
        if found == 0:
            continue
        pairs += found
        for member in range(len(residuals)):
            r, c, own = residuals[member], confidence[member % len(confidence)], pull[member]
            if squared:
                total, magnitude = _scan_squares(r, c, order, lower, upper, sums, own)
                magnitudes[member] += magnitude
            else:
                rising = orders[1 + member, start:stop]
                if threshold == 0:
                    _scan_past_ties(r, c, order, lower, rising, slot, sums, own)
                else:
                    sweep(r, c, order, lower, upper, rising, slot, own)
                total, centre = 0.0, r[rising[len(rising) // 2]]
                for index in rising:
                    total += own[index] * (r[index] - centre)
            totals[member] += total
    return pull, totals, magnitudes, pairs


@jit
def _scan_squares(
    residuals: np.ndarray,
    confidence: np.ndarray,
    order: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    sums: np.ndarray,
    pull: np.ndarray,
) -> tuple[float, float]:
    """Fill the RMSE type's pull. Return the sum over pairs, and the size of its terms."""
    n = len(order)
    centre = 0.0  # without it, a large common offset cancels the answer
    for index in order:
        centre += residuals[index]
    centre /= n
    r_sum = c_sum = cr_sum = total = magnitude = 0.0
    sums[0] = 0.0  # running Σr, Σc and Σc·r
    for k in range(n):
        r, c = residuals[order[k]] - centre, confidence[order[k]]
        r_sum, c_sum, cr_sum = r_sum + r, c_sum + c, cr_sum + c * r
        sums[k + 1, 0], sums[k + 1, 1], sums[k + 1, 2] = r_sum, c_sum, cr_sum
    for k in range(n):
        r, c = residuals[order[k]] - centre, confidence[order[k]]
        low, high = lower[k], upper[k]
        partners = low + n - high
        their_r = sums[low, 0] + (r_sum - sums[high, 0])
        their_c = sums[low, 1] + (c_sum - sums[high, 1])
        their_cr = sums[low, 2] + (cr_sum - sums[high, 2])
        value = c * (partners * r - their_r) + r * their_c - their_cr
        pull[order[k]] = value
        total += value * r
        magnitude += partners * r * r
    return total, magnitude


@jit
def _scan_past_ties(
    residuals: np.ndarray,
    confidence: np.ndarray,
    order: np.ndarray,
    lower: np.ndarray,
    rising: np.ndarray,
    label_class: np.ndarray,
    tied: np.ndarray,
    pull: np.ndarray,
) -> None:
    """θ = 0: one pass in residual order, against everyone less those tied in label.

    The balances hold (what lies below) − (what lies above), as a count and as Σc. They start
    with everything above. A run of equal residuals leaves the upper side, is read, and joins
    the lower side, so that its members add nothing to each other.
    """
    n = len(order)
    count, weight = -float(n), 0.0
    for k in range(n):
        index, own = order[k], lower[k]
        tied[k, 0] = tied[k, 1] = 0.0
        label_class[index] = own
        tied[own, 0] -= 1
        tied[own, 1] -= confidence[index]
        weight -= confidence[index]

    start = 0
    while start < n:
        index, stop = rising[start], start + 1
        while stop < n and residuals[rising[stop]] == residuals[index]:
            stop += 1
        if stop == start + 1:  # the usual case, and twice as fast on its own
            c, own = confidence[index], label_class[index]
            pull[index] = c * (count - tied[own, 0]) + (weight - tied[own, 1])
            count, weight = count + 2, weight + 2 * c
            tied[own, 0] += 2
            tied[own, 1] += 2 * c
        else:
            for read in (True, False):
                for k in range(start, stop):
                    c, own = confidence[rising[k]], label_class[rising[k]]
                    count, weight = count + 1, weight + c
                    tied[own, 0] += 1
                    tied[own, 1] += c
                for k in range(start, stop if read else start):
                    c, own = confidence[rising[k]], label_class[rising[k]]
                    pull[rising[k]] = c * (count - tied[own, 0]) + (weight - tied[own, 1])
        start = stop
