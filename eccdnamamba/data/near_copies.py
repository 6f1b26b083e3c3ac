"""Circles with nearly the same sequence, found by MinHash in about linear time.

A sketch holds the least value of each of 32 hash functions over a circle's 20-mers, on either strand and across the
junction. The fraction of values that two sketches share estimates the fraction of 20-mers that the circles share.
"""

from collections.abc import Iterable

import numpy as np

from ..compiling import compiled
from .codes import UNKNOWN, base_codes

_K, _HASHES, _NEIGHBOURS = 20, 32, 16
_LEAST_SHARED = 8  # two readings of a locus with ragged ends and 1% errors share about half
# Saved sketches depend on these, so they must not change.
_MULTIPLIERS = np.array([pow(0x9E3779B1, power + 1, 2**32) for power in range(_HASHES)], np.uint32)
_EMPTY = np.uint32(2**32 - 1)


@compiled
def _sketch(codes: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    sketch, run = np.full(_HASHES, _EMPTY, np.uint32), 0
    plus = minus = np.int64(0)
    for i in range(len(codes) + _K - 1):
        base = np.int64(codes[i if i < len(codes) else i % len(codes)])
        run = 0 if base == UNKNOWN else run + 1
        plus, minus = (plus << 2 | base & 3) & (4**_K - 1), minus >> 2 | (3 - base & 3) << (2 * _K - 2)
        if run >= _K:
            mixed = np.uint64(min(plus, minus) + 1) * np.uint64(0xBF58476D1CE4E5B9)
            word = np.uint32((mixed ^ mixed >> np.uint64(29)) * np.uint64(0x94D049BB133111EB) >> np.uint64(32))
            for index in range(_HASHES):
                sketch[index] = min(sketch[index], np.uint32(word * multipliers[index]))
    return sketch


def sketches(sequences: Iterable[str]) -> np.ndarray:
    """(circles, 32). The same for every rotation and either strand."""
    return np.fromiter((_sketch(base_codes(text), _MULTIPLIERS) for text in sequences), (np.uint32, _HASHES))


def _are_near(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return ((first == second) & (first != _EMPTY)).sum(1) >= _LEAST_SHARED


def near_pairs(sketched: np.ndarray) -> np.ndarray:
    """(pairs, 2): enough pairs of near copies to link them.

    Circles that share a hash's value are compared, each with the next few, which bounds the work on a common repeat.
    """
    pairs = np.zeros(0, int)
    for values in sketched.T:
        order = values.argsort(kind="stable")
        places, found = np.arange(len(order)), [pairs]
        for step in range(1, _NEIGHBOURS + 1):
            places = places[places + step < len(order)]
            places = places[values[order[places]] == values[order[places + step]]]
            first, second = order[places], order[places + step]
            found.append((first * len(sketched) + second)[near := _are_near(sketched[first], sketched[second])])
            places = places[~near]  # a near neighbour carries the comparison on
        pairs = np.unique(np.concatenate(found))
    return np.column_stack(np.divmod(pairs, max(1, len(sketched))))


class SketchIndex:
    """For asking whether a circle is a near copy of any in a set."""

    def __init__(self, sketched: np.ndarray) -> None:
        self.sketches = sketched
        self._orders = [values.argsort(kind="stable").astype(np.int32) for values in sketched.T]
        self._sorted = [values[order] for values, order in zip(sketched.T, self._orders, strict=True)]

    def holds(self, queries: np.ndarray) -> np.ndarray:
        found = np.zeros(len(queries), bool)
        for values, order, column in zip(self._sorted, self._orders, queries.T, strict=True):
            starts, ends = values.searchsorted(column, "left"), values.searchsorted(column, "right")
            for places in (starts, ends - 1):  # the first and last that share the value, which bounds the work
                asked = np.flatnonzero((starts < ends) & ~found)
                found[asked] = _are_near(self.sketches[order[places[asked]]], queries[asked])
        return found
