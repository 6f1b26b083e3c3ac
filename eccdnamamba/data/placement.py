"""Finding room for pseudo-circles on one chromosome."""

from bisect import bisect_left
from collections.abc import Iterable

import numpy as np

from ..io.circle import Fragment
from ..io.genome import Genome
from .intervals import merged

GC_TOLERANCE = 0.005

_CHUNK = 1 << 22  # bases read at a time; a multiple of 64
_DRAWS = (256, 4_096, 32_768, 262_144)  # most circles are matched in the first round, and only extreme ones in the last
_TRIES = 64  # candidates a round that are tested against earlier pseudo-circles


class Chromosome:
    """A chromosome's free stretches, and the GC count of any window in constant time, at two bits a base."""

    def __init__(self, genome: Genome, name: str, known: Iterable[tuple[int, int]]) -> None:
        length = genome.lengths[name]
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

        gaps = np.array([0, *(edge for block in merged(blocked) for edge in block), length]).reshape(-1, 2)
        sizes = gaps[:, 1] - gaps[:, 0]
        order = np.argsort(-sizes, kind="stable")  # longest first, so those that fit a length are a prefix
        self._gap_ends, self._negated_sizes, self._bases_through = gaps[order, 1], -sizes[order], sizes[order].cumsum()

    def place(
        self, length: int, gc: float | None, taken: list[tuple[int, int]], rng: np.random.Generator
    ) -> int | None:
        """The start of a window drawn evenly from those that qualify, or None. It is added to the sorted `taken`."""
        fitting = np.searchsorted(self._negated_sizes, -length, side="right")
        for draws in _DRAWS if fitting else ():
            picks = rng.integers(self._bases_through[fitting - 1], size=draws)
            gaps = np.searchsorted(self._bases_through, picks, side="right")
            room = self._bases_through[gaps] - picks
            starts = (self._gap_ends[gaps] - room)[room >= length]
            if gc is not None:
                found = self._gc_up_to(starts + length) - self._gc_up_to(starts)
                starts = starts[np.abs(found - gc * length) <= max(GC_TOLERANCE * length, 0.5)]
            for start in starts[:_TRIES].tolist():
                index = bisect_left(taken, (start + length,))
                if index == 0 or taken[index - 1][1] <= start:
                    taken.insert(index, (start, start + length))
                    return start
        return None

    def _gc_up_to(self, positions: np.ndarray) -> np.ndarray:
        words, bits = positions >> 6, (positions & 63).astype(np.uint64)
        return self._gc_before[words] + np.bitwise_count(self._gc_bits[words] & ((np.uint64(1) << bits) - np.uint64(1)))
