"""An exact argsort within segments, several times faster than the general ones.

NumPy sorts plain integers with SIMD, so each value's index rides in the low bits of its key.
"""

import numpy as np

from adaprl.kernels.jit import jit


class Segments:
    """The sets of values that may pair up: one per target and group, without masked values."""

    def __init__(
        self, shape: tuple[int, ...], kept: np.ndarray | None, groups: np.ndarray | None
    ) -> None:
        targets, rows = shape
        if kept is None and groups is None:
            self._segment = None
            self.bounds = np.arange(targets + 1) * rows
            return
        ids = np.unique(np.zeros(rows) if groups is None else groups, return_inverse=True)[1]
        segment = np.arange(targets)[:, None] * (ids.max() + 1) + ids
        self._segment = (segment if kept is None else np.where(kept, segment, -1)).ravel()
        self.bounds = np.concatenate([[0], np.bincount(self._segment + 1)[1:].cumsum()])

    def order(self, values: np.ndarray) -> np.ndarray:
        """Flat indices, segment after segment, each in ascending order of its values."""
        index_mask = (1 << (values.shape[1] - 1).bit_length()) - 1
        keys = _pack(values.view(np.int64), index_mask)
        keys.sort(axis=1)
        _unpack(keys, values, index_mask)
        order = keys.ravel()
        if self._segment is not None:
            order = _split(order, self._segment, self.bounds)
        return order.view(np.uint64)


@jit
def _pack(bits: np.ndarray, index_mask: int) -> np.ndarray:
    keys = np.empty_like(bits)
    for target in range(bits.shape[0]):
        for row in range(bits.shape[1]):
            raw = bits[target, row]
            # Flipping a negative float's magnitude makes integer order equal float order.
            ordered = raw ^ ((raw >> 63) & 0x7FFFFFFFFFFFFFFF)
            keys[target, row] = (ordered & ~index_mask) | row
    return keys


@jit
def _unpack(keys: np.ndarray, values: np.ndarray, index_mask: int) -> None:
    """Turn sorted keys into flat indices, ordering what the shortened keys could not."""
    rows = keys.shape[1]
    for target in range(keys.shape[0]):
        line = keys[target]
        start = 0
        for stop in range(1, rows + 1):
            if stop == rows or (line[stop] ^ line[start]) & ~index_mask:
                if stop - start > 1:
                    _order_run(line, start, stop, values[target], index_mask)
                start = stop
        for position in range(rows):
            line[position] = (line[position] & index_mask) + target * rows


@jit
def _order_run(line: np.ndarray, start: int, stop: int, values: np.ndarray, mask: int) -> None:
    for position in range(start + 1, stop):
        if values[line[position] & mask] < values[line[position - 1] & mask]:
            run = line[start:stop].copy()
            exact = np.empty(len(run))
            for k in range(len(run)):
                exact[k] = values[run[k] & mask]
            for k, source in enumerate(np.argsort(exact, kind="mergesort")):
                line[start + k] = run[source]
            return


@jit
def _split(order: np.ndarray, segment: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """A stable counting sort by segment, which drops the masked values."""
    result = np.empty(bounds[-1], np.int64)
    cursor = bounds.copy()
    for index in order:
        if segment[index] >= 0:
            result[cursor[segment[index]]] = index
            cursor[segment[index]] += 1
    return result
