"""An exact argsort within segments, several times faster than the general ones.

NumPy sorts plain integers with SIMD. So a key is a value's place on an even grid over its row's
range, with its index in the low bits; values that share a place are then put in order one by one.
"""

import numpy as np

from adaprl.jit import jit

_MOST_ROWS_FOR_SHORT_KEYS = 4096  # which leaves 19 bits for the grid
_LONGEST_INSERTION = 24
_CACHED_KEYS = 2**14


def order(values: np.ndarray) -> np.ndarray:
    """Return flat indices that sort each target, for finite (arrays, targets, rows) values."""
    short = values.shape[2] <= _MOST_ROWS_FOR_SHORT_KEYS
    keys = np.empty(values.shape, np.int32 if short else np.int64)
    index_bits = (values.shape[2] - 1).bit_length()
    _pack(values, index_bits, 31 if short else 62, keys)
    keys.sort()
    return _unpack(keys, values, index_bits)


def by_rank(rows: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Replace each float32 row's least value by `given[0]`, and so on. Ties keep their order."""
    bits = rows.reshape(-1, rows.shape[-1]).view(np.int32)
    result = np.empty(bits.shape, given.dtype)
    keys = np.empty((min(len(bits), 1 + _CACHED_KEYS // bits.shape[1]), bits.shape[1]), np.int64)
    for start in range(0, len(bits), len(keys)):
        some = keys[: len(bits) - start]
        _pack_bits(bits[start:], some)
        some.sort()
        _place(some, given, result[start:])
    return result.reshape(rows.shape)


@jit
def _pack_bits(bits: np.ndarray, keys: np.ndarray) -> None:
    """Write each float as an integer of the same order, above its column's number."""
    for row in range(len(keys)):
        line, packed = bits[row], keys[row]
        for column in range(len(line)):
            size = np.int64(line[column]) & 0x7FFFFFFF
            packed[column] = (-size if line[column] < 0 else size) << 32 | column


@jit
def _place(keys: np.ndarray, given: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(keys)):
        line, placed = keys[row], result[row]
        for rank in range(len(line)):
            placed[np.uint32(line[rank])] = given[rank]


def segments(
    shape: tuple[int, ...], mask: np.ndarray | None, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Number the sets of values that may pair up: one for each target and group.

    Returns each value's set (−1 if it is masked), and the sets' bounds once they are sorted.
    """
    targets, rows = shape
    ids = np.unique(np.zeros(rows) if groups is None else groups, return_inverse=True)[1]
    segment = np.arange(targets)[:, None] * (ids.max() + 1) + ids
    segment = (segment if mask is None else np.where(mask.T, segment, -1)).ravel()
    return segment, np.concatenate([[0], np.bincount(segment + 1)[1:].cumsum()])


@jit
def _pack(values: np.ndarray, index_bits: int, key_bits: int, keys: np.ndarray) -> None:
    places = float(1 << (key_bits - index_bits - 1))
    for array in range(values.shape[0]):
        for target in range(values.shape[1]):
            line, packed = values[array, target], keys[array, target]
            low = high = line[0]
            for row in range(len(line)):
                low, high = min(low, line[row]), max(high, line[row])
            scale = min(places / (high / 4 - low / 4), 1e300)  # in quarters, against overflow
            for row in range(len(line)):
                packed[row] = np.int64((line[row] / 4 - low / 4) * scale) << index_bits | row


@jit
def _unpack(keys: np.ndarray, values: np.ndarray, index_bits: int) -> np.ndarray:
    arrays, targets, rows = keys.shape
    result, mask = np.empty((arrays, targets * rows), np.uint64), (1 << index_bits) - 1
    for array in range(arrays):
        for target in range(targets):
            line, exact = keys[array, target], values[array, target]
            position, previous = 1, exact[np.uint64(line[0] & mask)]
            while position < rows:
                value = exact[np.uint64(line[position] & mask)]
                if value < previous:
                    position = _order_run(line, position, exact, index_bits) - 1
                    value = exact[line[position] & mask]
                position, previous = position + 1, value
            flat = result[array, target * rows :]
            for position in range(rows):
                flat[position] = (line[position] & mask) + target * rows
    return result


@jit
def _order_run(line: np.ndarray, inside: int, values: np.ndarray, index_bits: int) -> int:
    """Sort the keys that share a place with this one, and return where they end."""
    place, mask = line[inside] >> index_bits, (1 << index_bits) - 1
    start = stop = inside
    while start > 0 and line[start - 1] >> index_bits == place:
        start -= 1
    while stop < len(line) and line[stop] >> index_bits == place:
        stop += 1
    if stop - start > _LONGEST_INSERTION:
        run, exact = line[start:stop].copy(), np.empty(stop - start)
        for k in range(len(run)):
            exact[k] = values[run[k] & mask]
        for k, source in enumerate(np.argsort(exact, kind="mergesort")):
            line[start + k] = run[source]
        return stop
    for position in range(start + 1, stop):
        key = line[position]
        while position > start and values[line[position - 1] & mask] > values[key & mask]:
            line[position] = line[position - 1]
            position -= 1
        line[position] = key
    return stop


@jit
def split(order: np.ndarray, segment: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Sort each order by segment, stably, and drop the masked values."""
    result = np.empty((len(order), bounds[-1]), np.uint64)
    for array in range(len(order)):
        cursor = bounds.copy()
        for index in order[array]:
            if segment[index] >= 0:
                result[array, cursor[segment[index]]] = index
                cursor[segment[index]] += 1
    return result
