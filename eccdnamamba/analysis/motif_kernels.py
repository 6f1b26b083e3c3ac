"""numba loops over circles laid end to end, each followed by `LAP` of its own bases again.

`codes` are 0 to 3 for A, C, G and T, and `BLANK` for any other or erased base. `words[i]` is the base-5 number of the
five codes from `i`, so a matrix is scored with one look-up for each five columns. `tables` holds those scores for both
strands: (blocks, 5**5, 2).
"""

from functools import partial

import numpy as np
from numba import njit, prange

from ..compiling import compiled
from ..data.codes import UNKNOWN

Array = np.ndarray
BLANK, WORD, MAX_WIDTH = UNKNOWN, 5, 20
LAP = MAX_WIDTH - 1
_CHUNKS = 64

parallel = partial(compiled, parallel=True)


@compiled
def _close(codes: Array, words: Array, start: int, length: int) -> None:
    for i in range(start + length, start + length + LAP):
        codes[i] = codes[i - length]
    for i in range(start, start + length + LAP - WORD + 1):
        words[i] = codes[i] * 625 + codes[i + 1] * 125 + codes[i + 2] * 25 + codes[i + 3] * 5 + codes[i + 4]


@compiled
def close_circles(codes: Array, words: Array, starts: Array, lengths: Array) -> None:
    """Fill in the laps and the words."""
    for circle in range(len(starts)):
        _close(codes, words, starts[circle], lengths[circle])


@njit(inline="always")
def _scores(words: Array, tables: Array, i: int) -> tuple[np.float32, np.float32]:
    plus = minus = np.float32(0)
    for block in range(len(tables)):
        word = words[np.uint64(i + WORD * block)]  # unsigned, which spares the check for a negative index
        plus += tables[block, word, 0]
        minus += tables[block, word, 1]
    return plus, minus


@parallel
def best_sites(words: Array, starts: Array, lengths: Array, tables: Array) -> tuple[Array, Array, Array]:
    """Each circle's best score, where that site starts, and whether it is on the minus strand."""
    count = len(starts)
    scores, places, flipped = np.empty(count, np.float32), np.empty(count, np.int64), np.empty(count, np.bool_)
    for chunk in prange(_CHUNKS):
        for circle in range(np.intp(chunk), count, _CHUNKS):
            best, place, flip = np.float32(-np.inf), 0, False
            for i in range(starts[circle], starts[circle] + lengths[circle]):
                plus, minus = _scores(words, tables, i)
                if max(plus, minus) > best:
                    best, place, flip = max(plus, minus), i, minus > plus
            scores[circle], places[circle], flipped[circle] = best, place - starts[circle], flip
    return scores, places, flipped


@compiled
def erase_sites(
    codes: Array, words: Array, starts: Array, lengths: Array, tables: Array, threshold: float, width: int
) -> Array:
    """Blank out every site, and return a row for each: its circle, where it starts, and 1 on the minus strand."""
    sites = []
    for circle in range(len(starts)):
        start, length = starts[circle], lengths[circle]
        for i in range(length):
            plus, minus = _scores(words, tables, start + i)
            if max(plus, minus) >= threshold:
                sites.append((circle, i, np.int64(minus > plus)))
                for j in range(i, i + width):
                    codes[start + j % length] = BLANK
        _close(codes, words, start, length)
    return np.array(sites).reshape(-1, 3)


@compiled
def word_enrichment(codes: Array, starts: Array, lengths: Array, residuals: Array, k: int) -> Array:
    """For each k-mer, on the lesser of its strands: a z-score of the residuals of the circles that hold it."""
    totals = np.zeros((4**k, 4), np.float32)  # the last circle seen, and the sums of 1, the residual and its square
    for circle in range(len(starts)):
        residual, stamp, run = residuals[circle], np.float32(circle % 2**23 + 1), 0
        plus = minus = np.int64(0)
        for i in range(starts[circle], starts[circle] + (lengths[circle] + k - 1 if residual else 0)):
            base = np.int64(codes[i])
            run = 0 if base == BLANK else run + 1
            plus = (plus << 2 | base & 3) & (len(totals) - 1)
            minus = minus >> 2 | (3 - base & 3) << (2 * k - 2)
            word = np.uint64(min(plus, minus))
            if run >= k and totals[word, 0] != stamp:
                totals[word, 0] = stamp
                totals[word, 1] += 1
                totals[word, 2] += residual
                totals[word, 3] += residual * residual
    z, circles = np.empty(len(totals), np.float32), np.count_nonzero(residuals)
    for index in range(len(totals)):
        z[index] = totals[index, 2] / np.sqrt(totals[index, 3] * (1 - totals[index, 1] / circles) + 1)
    return z


@compiled
def best_threshold(
    scores: Array, order: Array, residuals: Array, strata: Array, sizes: Array, unit: Array
) -> tuple[float, float]:
    """Circles are added best first. A stratum of n with m hits has a variance of `unit * m * (n - m)`."""
    hits, excess, variance, best, threshold = np.zeros(len(sizes), np.int64), 0.0, 0.0, 0.0, np.inf
    for rank, circle in enumerate(order):
        if scores[circle] <= 0:
            break
        stratum = strata[circle]
        excess += residuals[circle]
        variance += unit[stratum] * (sizes[stratum] - 2 * hits[stratum] - 1)
        hits[stratum] += 1
        below = scores[order[rank + 1]] if rank + 1 < len(order) else 0.0
        if scores[circle] - below > 1e-4 and excess / np.sqrt(variance + 1) > best:
            best, threshold = excess / np.sqrt(variance + 1), (scores[circle] + max(below, 0.0)) / 2
    return best, threshold
