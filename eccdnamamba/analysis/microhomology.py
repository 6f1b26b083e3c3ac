"""Direct repeats at a circle's junction."""

from ..io import Fragment
from ..io.genome import Genome

REACH = 50  # bases compared on each side of a breakpoint


def microhomology(fragments: tuple[Fragment, ...], genome: Genome) -> int | None:
    """The bases that match after the two breakpoints, plus those that match before them.

    A caller may place an ambiguous breakpoint anywhere within the repeat, which changes each part but not their sum. It
    is None for a circle of several fragments, and for one at a chromosome's end.
    """
    if len(fragments) != 1:
        return None
    chrom, start, end, _ = fragments[0]
    windows = tuple(Fragment(chrom, point - REACH, point + REACH) for point in (start, end))
    if genome.check(windows):
        return None
    bases = genome.fetch(windows)
    first, second = bases[: 2 * REACH], bases[2 * REACH :]
    return _matching(first[REACH:], second[REACH:]) + _matching(first[REACH - 1 :: -1], second[REACH - 1 :: -1])


def _matching(first: str, second: str) -> int:
    return next(
        (at for at, (one, other) in enumerate(zip(first, second, strict=True)) if one != other or one == "N"), REACH
    )
