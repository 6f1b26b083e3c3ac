"""A numba kernel for float32 matrix products on x86.

The BLAS in torch's wheels reaches a third to a half of an AMD processor's speed at a small model's shapes. This is the
usual method: a tile of the result stays in registers while a panel of one factor streams from the cache. Each sum has
a fixed order, so results do not depend on the number of threads, or on a row's place.
"""

import numpy as np

from .simd_eccdnamamba import LANES, Vector, inlined, inner, item, load, load_like, prefetch, store, zeros

try:  # transformers would otherwise make numba a requirement of the Hub files
    from numba import prange
except ImportError:  # the caller falls back to plain torch
    raise

Array = np.ndarray
ROWS, COLUMNS = 6, 64 if LANES == 16 else 16  # of a tile, which takes three quarters of the registers
_DEPTH, _HEIGHT = 256, 16 * ROWS  # of the block of `a` that stays in the cache


@inlined
def _tile(a: Array, panel: Array, out: Array, i: int, j: int, column: int, low: int, high: int, zero: Vector) -> None:
    """The terms `low` to `high` of `out[i:, j + column:]`, for as many columns as `zero` has lanes."""
    last = len(a) - 1  # it stands in for any rows past the end
    i1, i2, i3, i4, i5 = min(i + 1, last), min(i + 2, last), min(i + 3, last), min(i + 4, last), min(i + 5, last)
    for row in range(ROWS):
        for ahead in range(0, COLUMNS, 16):
            prefetch(out, i + row, j + ahead)
    s0 = s1 = s2 = s3 = s4 = s5 = zero
    for k in range(low, high):
        b = load_like(panel, k, column, zero)
        s0, s1, s2 = s0 + item(a, i, k) * b, s1 + item(a, i1, k) * b, s2 + item(a, i2, k) * b
        s3, s4, s5 = s3 + item(a, i3, k) * b, s4 + item(a, i4, k) * b, s5 + item(a, i5, k) * b
    _put(out, i, j + column, s0, low)
    _put(out, i + 1, j + column, s1, low)
    _put(out, i + 2, j + column, s2, low)
    _put(out, i + 3, j + column, s3, low)
    _put(out, i + 4, j + column, s4, low)
    _put(out, i + 5, j + column, s5, low)


@inlined
def _put(out: Array, i: int, j: int, sums: Vector, earlier_terms: int) -> None:
    store(out, i, j, sums + load_like(out, i, j, sums) if earlier_terms else sums)


@inner
def _block(a: Array, panel: Array, out: Array, top: int, bottom: int, j: int, low: int, high: int) -> None:
    if j + COLUMNS <= out.shape[1]:
        for i in range(top, bottom, ROWS):
            _tile(a, panel, out, i, j, 0, low, high, zeros(COLUMNS))
    else:
        for column in range(0, out.shape[1] - j, LANES):
            for i in range(top, bottom, ROWS):
                _tile(a, panel, out, i, j, column, low, high, zeros(LANES))


@inner
def _pack(b: Array, j: int, panel: Array) -> None:
    width = min(COLUMNS, b.shape[1] - j)
    for k in range(len(b)):
        if width == COLUMNS and b.strides[1] == 4:
            for column in range(0, COLUMNS, LANES):
                store(panel, k, column, load(b, k, j + column))
        else:
            store(panel, k, 0, zeros(COLUMNS))
            for column in range(width):
                panel[k, column] = item(b, k, j + column)


def multiply(a: Array, b: Array, panels: Array, parts: int, out: Array) -> None:
    """`out = a @ b`, filled to whole tiles' rows and whole vectors. `panels` is room for b: (count, depth, COLUMNS)."""
    for index in prange(len(panels)):
        _pack(b, index * COLUMNS, panels[index])
    tiles, depth = len(out) // ROWS, len(b)
    for part in prange(parts):
        share = np.intp(part)
        start, end = tiles * share // parts * ROWS, tiles * (share + 1) // parts * ROWS
        for top in range(start, end, _HEIGHT):
            for low in range(0, depth, _DEPTH):
                for panel in range(len(panels)):
                    bottom, high = min(end, top + _HEIGHT), min(depth, low + _DEPTH)
                    _block(a, panels[panel], out, top, bottom, panel * COLUMNS, low, high)
