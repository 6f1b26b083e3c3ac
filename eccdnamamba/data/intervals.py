"""The parts of a genome that a set of fragments covers."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from ..io.assemblies import chromosome_key
from ..io.circle import Fragment


class Coverage:
    """Fragments merged into blocks. Two fragments are in one block if a chain of shared bases joins them."""

    def __init__(self, fragments: Iterable[Fragment]) -> None:
        intervals = defaultdict(list)
        for chrom, start, end, _ in fragments:
            intervals[chromosome_key(chrom)].append((start, end))
        self._blocks = {chrom: merged(found) for chrom, found in intervals.items()}

    def blocks(self, chrom: str) -> list[tuple[int, int]]:
        return self._blocks.get(chromosome_key(chrom), [])

    def block_of(self, fragment: Fragment) -> tuple[str, int] | None:
        """A name for the first block that shares a base with the fragment, or None if none does."""
        blocks = self.blocks(fragment.chrom)
        index = bisect_right(blocks, fragment.start, key=lambda block: block[1])
        if index < len(blocks) and blocks[index][0] < fragment.end:
            return chromosome_key(fragment.chrom), index
        return None


def merged(intervals: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Sorted, with overlapping intervals joined. Those that only touch stay apart."""
    blocks: list[tuple[int, int]] = []
    for start, end in sorted(intervals):
        if blocks and start < blocks[-1][1]:
            blocks[-1] = (blocks[-1][0], max(end, blocks[-1][1]))
        else:
            blocks.append((start, end))
    return blocks
