"""The strands of a circle that a model reads, and one spelling for a circle that was cut anywhere."""

import re
from collections.abc import Sequence
from itertools import pairwise

IUPAC = "ACGTNRYKMSWBDHV"
_PAIRED = "TGCANYRMKSWVHDB"
_COMPLEMENT = str.maketrans(IUPAC + IUPAC.lower() + "Uu", _PAIRED + _PAIRED.lower() + "Aa")


def reverse_complement(sequence: str) -> str:
    return sequence.translate(_COMPLEMENT)[::-1]


def strands_of(sequences: Sequence[str], stranded: bool, cut: str) -> list[list[str]]:
    """For each strand that a model reads, the text of each sequence. An unknown cut leaves the strand unknown too."""
    forward = [*map(canonical_rotation, sequences)] if cut == "unknown" else [*sequences]
    return [forward] if stranded and cut == "known" else [forward, [*map(reverse_complement, forward)]]


def canonical_rotation(sequence: str) -> str:
    """The least rotation of either strand. Two circles are the same molecule exactly when these are equal."""
    return min(_rotated(strand, least_rotation(strand)) for strand in (sequence, reverse_complement(sequence)))


def least_rotation(sequence: str) -> int:
    """The first offset at which the sequence's alphabetically least rotation starts.

    Candidates are compared on prefixes of doubling width. Of two that tie and lie within that width of each other, the
    later cannot be the first to win, so a round compares O(n) letters; ordinary DNA needs one round, and repeats at
    most log n. All the work on letters is done by string methods, which makes this far faster than Booth's loop.
    """
    if not sequence:
        return 0
    twice = sequence * 2
    period = twice.find(sequence, 1)
    twice = twice[: 2 * period]
    run = "A" if "A" in twice and twice.isalpha() else min(twice)
    while run * 2 in twice:
        run *= 2
    starts = [match.start() for match in re.compile(f"{re.escape(run[0])}{{{len(run)},}}").finditer(twice)]
    starts = [start for start in starts if start < period]
    width = 32
    while len(starts) > 1:
        width = min(width, period)
        least = min(twice[start : start + width] for start in starts)
        tied = [start for start in starts if twice.startswith(least, start)]
        starts = [tied[0], *(later for earlier, later in pairwise(tied) if later - earlier > width)]
        width *= 2
    return starts[0]


def _rotated(sequence: str, offset: int) -> str:
    return sequence[offset:] + sequence[:offset]
