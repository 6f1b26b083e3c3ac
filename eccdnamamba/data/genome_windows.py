"""Windows along a genome. They lie on a grid that starts with each chromosome, whichever regions are asked for."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import InputError
from ..io import Circle, Fragment
from ..io.genome import Genome
from ..io.regions import regions
from .intervals import merged

_PART_BASES = 1_000_000  # what is read, scored and saved at a time
_PLAIN_DNA = re.compile("[ACGT]+")


class Part(NamedTuple):
    """Consecutive windows of one region. Each circle's fragment is the interval of the track that it stands for."""

    circles: list[Circle]
    left_out: int  # windows that hold an N or another ambiguous base, or that are longer than their chromosome
    bases: int  # how much of the region this covers


def chosen_regions(genome: Genome, names: Sequence[str] | None) -> list[Fragment]:
    """The named regions, or else all chromosomes: merged where they overlap, and in the genome's order."""
    intervals: dict[str, list[tuple[int, int]]] = {chrom: [] for chrom in genome.lengths}
    if names is not None and not names:
        raise InputError("--region is empty")
    for name in genome.lengths if names is None else names:
        for chrom, start, end, _ in _parsed(genome, name):
            intervals[str(genome.contig(chrom))].append((start, end))
    return [Fragment(chrom, *interval) for chrom, own in intervals.items() for interval in merged(own)]


def _parsed(genome: Genome, name: str) -> list[Fragment]:
    if contig := genome.contig(name):
        return [Fragment(contig, 0, genome.lengths[contig])]
    if not (written := regions(name)):
        raise InputError(f"--region {name!r} is neither a chromosome of {genome.path} nor like chr20:101-5000")
    if any(fragment.strand == "-" for fragment in written):
        raise InputError(f"--region {name}: a track has no strand; leave it out")
    fragments = [Fragment(chrom, start - 1, end) for chrom, start, end, _ in written]
    if problem := genome.check(tuple(fragments)):
        raise InputError(f"--region {name}: {problem.detail}")
    return fragments


def parts(genome: Genome, region: Fragment, window: int, step: int) -> Iterator[Part]:
    """Each step of the grid gets the window around its middle, which is moved inwards at a chromosome's ends."""
    steps = range(region.start // step * step, region.end, step)
    count = max(1, _PART_BASES // max(window, step))
    for first in range(0, len(steps), count):
        yield _part(genome, region, steps[first : first + count], window)


def _part(genome: Genome, region: Fragment, steps: range, window: int) -> Part:
    chrom, length, step = region.chrom, genome.lengths[region.chrom], steps.step
    covered = min(steps[-1] + step, region.end) - max(steps[0], region.start)
    if length < window:
        return Part([], len(steps), covered)
    starts = [min(max(0, low + (step - window) // 2), length - window) for low in steps]
    text = genome.fetch((Fragment(chrom, starts[0], starts[-1] + window),))
    circles, left_out = [], 0
    for low, start in zip(steps, starts, strict=True):
        shown = Fragment(chrom, max(low, start, region.start), min(low + step, start + window, region.end))
        sequence = text[start - starts[0] : start - starts[0] + window]
        if shown.start >= shown.end:  # the region ends between two windows
            continue
        if _PLAIN_DNA.fullmatch(sequence):
            circles.append(Circle(f"{chrom}:{start + 1}-{start + window}", sequence, fragments=(shown,)))
        else:
            left_out += 1
    return Part(circles, left_out, covered)
