"""Controls: each circle beside a stretch of the genome that is like it, but is no known circle."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..io import Circle, Fragment, ReadOptions, SkipLog, reverse_complement
from ..io.circle import chromosome_group
from ..io.genome import WRONG_GENOME, Genome, warn_of_forced_genome
from ..io.reader import read_loci
from ..io.skips import Problem, Reason
from ..options import ControlsOptions
from .intervals import Coverage
from .placement import Chromosome

CIRCLE_LABEL, PSEUDO_LABEL = "eccdna", "pseudo"
_SPARE_CHROMOSOMES = 3  # the longest ones take the controls that do not fit on their circle's own


def with_controls(circles: Sequence[Circle], exclude: Any, options: ControlsOptions, skipped: SkipLog) -> list[Circle]:
    """Each circle, followed by its control. A circle that was `skipped`, as for its length, is still a known one."""
    assert options.genome is not None
    with Genome(options.genome) as genome:
        known = _known_loci(circles, skipped.loci or [], exclude, genome, options)
        _check_assembly(circles, genome, options.force)
        places = _place(circles, genome, known, options.match == "gc", np.random.default_rng(options.seed))
        return _paired(circles, places, genome, skipped, options)


def control_loci(circles: Sequence[Circle], genome: Genome, seed: int) -> dict[int, Fragment]:
    """A GC-matched control for each circle that one can be found for, by the circle's index."""
    known = Coverage(fragment for circle in circles for fragment in circle.fragments)
    return _place(circles, genome, known, True, np.random.default_rng(seed))


def _known_loci(
    circles: Sequence[Circle], skipped: list[Fragment], exclude: Any, genome: Genome, settings: ReadOptions
) -> Coverage:
    loci = [*skipped, *(fragment for circle in circles for fragment in circle.fragments)]
    if exclude is not None:
        # Widened by a base each way, in case --coordinates was meant for the input alone.
        others = read_loci(
            exclude, genome, ReadOptions(genome=genome.path, coordinates=settings.coordinates, force=settings.force)
        )
        loci += (Fragment(chrom, start - 1, end + 1) for chrom, start, end, _ in others)
    elif unplaced := next((circle for circle in circles if not circle.fragments), None):
        raise InputError(
            f"circle {unplaced.id!r} has no genome coordinates, so a control could overlap it; "
            "give the circles as coordinates, or their loci with --exclude"
        )
    return Coverage(locus for locus in loci if locus.start < locus.end)


def _check_assembly(circles: Sequence[Circle], genome: Genome, force: bool) -> None:
    """Circles that came with both sequence and coordinates show whether the genome is the right one."""

    def is_there(circle: Circle) -> bool:
        if genome.check(circle.fragments):
            return False
        locus = genome.fetch(circle.fragments)
        probes = (locus[at : at + 20] for at in range(0, len(locus), len(locus) // 4 + 1))
        return any(probe in circle.sequence or reverse_complement(probe) in circle.sequence for probe in probes)

    located = [circle for circle in circles if circle.fragments]
    sample = located[:: len(located) // 100 + 1]
    if 2 * len(wrong := [circle for circle in sample if not is_there(circle)]) > len(sample):
        sign = f"{genome.path}: most circles, such as {wrong[0].id!r}, are not at their coordinates in this genome"
        if not force:
            raise InputError(f"{sign}; {WRONG_GENOME}")
        warn_of_forced_genome(f"{sign}; {WRONG_GENOME}")


def _place(
    circles: Sequence[Circle], genome: Genome, known: Coverage, match_gc: bool, rng: np.random.Generator
) -> dict[int, Fragment]:
    """Each circle's control, where there is one. Chromosomes are read one at a time."""
    places: dict[int, Fragment] = {}
    taken: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def fill(name: str, wanted: list[int]) -> None:
        chromosome = Chromosome(genome, name, known.blocks(name), taken[name])
        for index in sorted(wanted, key=lambda index: -len(circles[index].sequence)):  # the hardest to fit go first
            sequence = circles[index].sequence
            start = chromosome.place(len(sequence), _gc(sequence) if match_gc else None, rng)
            if start is not None:
                places[index] = Fragment(name, start, start + len(sequence))

    own = _by_chromosome(circles, genome, rng)
    for name, wanted in own.items():
        fill(name, wanted)
    for name in sorted(genome.lengths, key=lambda name: -genome.lengths[name])[:_SPARE_CHROMOSOMES]:
        tried = set(own.get(name, ()))
        if wanted := [index for index in range(len(circles)) if index not in places and index not in tried]:
            fill(name, wanted)
    return places


def _by_chromosome(circles: Sequence[Circle], genome: Genome, rng: np.random.Generator) -> dict[str, list[int]]:
    """A circle's own chromosome; for one without coordinates, a chromosome drawn by length."""
    names, lengths = list(genome.lengths), np.array(list(genome.lengths.values()))
    drawn = rng.choice(len(names), len(circles), p=lengths / lengths.sum())
    wanted = defaultdict(list)
    for index, circle in enumerate(circles):
        own = genome.contig(circle.fragments[0].chrom) if circle.fragments else None
        wanted[own or names[drawn[index]]].append(index)
    return wanted


def _gc(sequence: str) -> float:
    strong = sequence.count("G") + sequence.count("C")
    return strong / max(strong + sequence.count("A") + sequence.count("T"), 1)


def _paired(
    circles: Sequence[Circle], places: dict[int, Fragment], genome: Genome, skipped: SkipLog, settings: ReadOptions
) -> list[Circle]:
    """A circle without a control is left out too, so that the classes stay matched."""
    if 2 * len(places) < len(circles):
        raise InputError(
            f"{genome.path}: no control fits for {len(circles) - len(places):,} of {len(circles):,} circles; "
            f"{Reason.NO_CONTROL.advice}"
        )
    records = []
    for index, circle in enumerate(circles):
        if index not in places:
            detail = f"{len(circle.sequence):,} bp, {_gc(circle.sequence):.1%} GC"
            skipped.add("", None, circle.id, Problem(Reason.NO_CONTROL, detail))
            continue
        locus = (places[index],)
        group = chromosome_group(locus) if settings.groups_by_chromosome else circle.group
        records.append(replace(circle, label=CIRCLE_LABEL))
        records.append(Circle(f"{circle.id}_pseudo", genome.fetch(locus), PSEUDO_LABEL, locus, group, circle.sample))
    return records
