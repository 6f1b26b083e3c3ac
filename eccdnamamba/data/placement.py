"""Finding room for pseudo-circles on one chromosome."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..io.circle import Fragment
from ..io.genome import Genome
from .intervals import merged

GC_TOLERANCE = 0.005

_CHUNK = 1 << 22  # bases read at a time; a multiple of 64
_DRAWS = (256, 4_096)  # most circles are matched in the first round
_TRIES = 64  # candidates a round that are tested against earlier pseudo-circles
_CROWDING = 0.05  # the share of the free bases that pseudo-circles may take before the free stretches are listed anew

# The fuller a chromosome, the more circles need a very large draw. Those of about one length therefore share one.
_POOL_DRAWS, _FROM_POOL = 262_144, 1_024
_POOL_LENGTHS = 1.07  # the longest circle that a pool serves, over the shortest
_POOL_GC = 0.02  # how far a window's GC content at the pool's length may be from the circle's
_GC_STEPS = 10_000
_WORTH_DRAWING = 4  # the similar windows that a round must expect, or else it is left to the pool


class _Pool(NamedTuple):
    """Random starts, with the free bases after each, sorted by the GC content of the first `length` of those."""

    length: int
    gc: np.ndarray
    starts: np.ndarray
    room: np.ndarray

    def similar(self, length: int, gc: float | None) -> tuple[int, int]:
        """The range of starts that could match a circle."""
        if gc is None:
            return 0, len(self.gc)
        reach = max(_POOL_GC, 1.5 / length)
        return int(self.gc.searchsorted(gc - reach)), int(self.gc.searchsorted(gc + reach))


class Chromosome:
    """A chromosome's free stretches, and the GC count of any window in constant time, at two bits a base.

    `taken` holds the pseudo-circles so far, sorted, and is added to.
    """

    def __init__(
        self, genome: Genome, name: str, known: Iterable[tuple[int, int]], taken: list[tuple[int, int]]
    ) -> None:
        self._length = length = genome.lengths[name]
        self._gc_bits = np.zeros(length // 64 + 1, "<u8")
        blocked = [(max(start, 0), min(end, length)) for start, end in known if start < length]
        for offset in range(0, length, _CHUNK):
            text = genome.fetch((Fragment(name, offset, min(offset + _CHUNK, length)),))
            bases = np.frombuffer(text.encode("ascii", "replace"), np.uint8)
            strong = (bases == ord("G")) | (bases == ord("C"))
            packed = np.packbits(strong, bitorder="little")
            self._gc_bits.view(np.uint8)[offset // 8 : offset // 8 + len(packed)] = packed
            unknown = ~(strong | (bases == ord("A")) | (bases == ord("T")))
            edges = (np.flatnonzero(np.diff(unknown, prepend=False, append=False)) + offset).tolist()
            blocked += zip(edges[::2], edges[1::2], strict=True)
        counts = np.bitwise_count(self._gc_bits)
        self._gc_before = np.cumsum(counts, dtype=np.int64) - counts
        self._blocked, self._taken = np.array(merged(blocked), np.int64).reshape(-1, 2), taken
        self._pool: _Pool | None
        self._list_free_stretches()

    def place(self, length: int, gc: float | None, rng: np.random.Generator) -> int | None:
        """The start of a window drawn from those that qualify, or None. Give the longest circles first."""
        if self._newly_taken > _CROWDING * self._bases_through[-1]:
            self._list_free_stretches()
        for starts, room in self._candidates(length, gc, rng) if length <= -self._negated_sizes[0] else ():
            starts = starts[room >= length]
            if gc is not None:
                starts = starts[np.abs(self._gc_count(starts, length) - gc * length) <= max(GC_TOLERANCE * length, 0.5)]
            for start in starts[:_TRIES].tolist():
                index = bisect_left(self._taken, (start + length,))
                if index == 0 or self._taken[index - 1][1] <= start:
                    self._taken.insert(index, (start, start + length))
                    self._newly_taken += length
                    return start
        return None

    def _candidates(self, length: int, gc: float | None, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
        """Rounds of starts, in random order, with the free bases after each."""
        if self._pool is None or not self._pool.length <= length <= self._pool.length * _POOL_LENGTHS + 1:
            yield from (self._draw(length, count, rng) for count in _DRAWS)
            self._pool = self._new_pool(max(int(length / _POOL_LENGTHS), 1), rng)
            first, last = self._pool.similar(length, gc)
        else:
            first, last = self._pool.similar(length, gc)
            if (last - first) * _DRAWS[0] > _WORTH_DRAWING * _POOL_DRAWS:
                yield self._draw(length, _DRAWS[0], rng)
        if count := last - first:
            chosen = first + (rng.permutation(count) if count <= _FROM_POOL else rng.integers(count, size=_FROM_POOL))
            yield self._pool.starts[chosen], self._pool.room[chosen]

    def _draw(self, length: int, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Starts, drawn evenly from the stretches that could hold `length` bases, and the free bases after each."""
        fitting = np.searchsorted(self._negated_sizes, -length, side="right")
        picks = rng.integers(self._bases_through[fitting - 1], size=count)
        if count == _POOL_DRAWS:
            picks.sort()  # the searches then stay in the cache
        gaps = np.searchsorted(self._bases_through[:fitting], picks, side="right")
        room = self._bases_through[gaps] - picks
        return self._gap_ends[gaps] - room, room

    def _new_pool(self, length: int, rng: np.random.Generator) -> _Pool:
        starts, room = self._draw(length, _POOL_DRAWS, rng)
        starts, room = starts[room >= length], room[room >= length]
        steps = (self._gc_count(starts, length) * _GC_STEPS // length).astype(np.uint16)
        order = steps.argsort(kind="stable")  # a radix sort, for numbers this small
        return _Pool(length, steps[order] / _GC_STEPS, starts[order], room[order])

    def _list_free_stretches(self) -> None:
        blocks = np.concatenate([self._blocked, np.array(self._taken, np.int64).reshape(-1, 2)])
        gaps = np.r_[0, blocks[blocks[:, 0].argsort()].ravel(), self._length].reshape(-1, 2)
        sizes = gaps[:, 1] - gaps[:, 0]
        order = np.argsort(-sizes, kind="stable")  # longest first, so those that fit a length are a prefix
        self._gap_ends, self._negated_sizes, self._bases_through = gaps[order, 1], -sizes[order], sizes[order].cumsum()
        self._newly_taken = 0
        self._pool = None

    def _gc_count(self, starts: np.ndarray, length: int) -> np.ndarray:
        return self._gc_up_to(starts + length) - self._gc_up_to(starts)

    def _gc_up_to(self, positions: np.ndarray) -> np.ndarray:
        words, bits = positions >> 6, (positions & 63).astype(np.uint64)
        return self._gc_before[words] + np.bitwise_count(self._gc_bits[words] & ((np.uint64(1) << bits) - np.uint64(1)))
