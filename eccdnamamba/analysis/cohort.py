"""A cohort's circles, summarised by sample as they stream past."""

import random
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.pseudo_circles import control_loci
from ..data.samples import Origin
from ..errors import InputError
from ..io import Circle
from ..io.assemblies import chromosome_key
from ..io.cells import numbers
from ..io.columns import column_key
from ..io.genome import Genome
from ..io.regions import format_location
from ..prediction_eccdnamamba import describe_sequence
from .microhomology import microhomology

CIRCLE_COLUMNS = ("id", "length", "gc", "reads", "microhomology", "label", "sample", "location")
LONGEST_EMBEDDED = 10_000
NUCLEOSOME, LADDER_RANGE = 190, (95, 1045)  # five whole periods
LEAST_HOMOLOGY = 2

# Best first: reads that span the junction, and then any count of reads.
_READ_COLUMNS = (
    "splitreads",
    "reads",
    "numreads",
    "fullpassreads",
    "linkreads",
    "readcount",
    "nreads",
    "supportingreads",
)


@dataclass
class Sample:
    """The numbers of all its circles, and a random few of the circles themselves."""

    name: str
    label: str | None
    group: str | None = None
    lengths: array = field(default_factory=lambda: array("l"))
    gc: array = field(default_factory=lambda: array("f"))
    reads: array = field(default_factory=lambda: array("f"))
    homology: array = field(default_factory=lambda: array("b"))
    chromosomes: Counter[str] = field(default_factory=Counter)
    embeddable: int = 0
    subsample: list[Circle] = field(default_factory=list)
    control_homology: list[int] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        """Its row of samples.tsv. What cannot be measured is None."""
        lengths = np.array(self.lengths)
        short = lengths[(lengths >= LADDER_RANGE[0]) & (lengths < LADDER_RANGE[1])]
        return {
            **{"sample": self.name, "label": self.label, "circles": len(lengths), "bases": int(lengths.sum())},
            "median_reads": _statistic(np.median, self.reads),
            "median_length": _statistic(np.median, lengths),
            "under_1kb": _statistic(np.mean, lengths < 1_000),
            "over_10kb": _statistic(np.mean, lengths > 10_000),
            "ladder": _statistic(np.mean, np.cos(2 * np.pi * short / NUCLEOSOME) > 0),
            "mean_gc": _statistic(np.mean, self.gc),
            "microhomology": _statistic(np.mean, np.array(self.homology) >= LEAST_HOMOLOGY),
            "control_microhomology": _statistic(np.mean, np.array(self.control_homology) >= LEAST_HOMOLOGY),
            "embedded": len(self.subsample),
        }


def _statistic(function: Any, values: Any) -> float | None:
    return float(function(values)) if len(values) else None


def read_support(circle: Circle) -> float | None:
    cells = {column_key(name): cell.strip() for name, cell in circle.columns.items()}
    counts = (max(numbers(cell), default=None) for name in _READ_COLUMNS if (cell := cells.get(name)))
    return next((count for count in counts if count is not None), None)


class Cohort:
    def __init__(self, genome: Genome | None, subsample: int, seed: int, labelled: bool) -> None:
        self.genome, self.subsample, self.seed, self.labelled = genome, subsample, seed, labelled
        self.samples: dict[str, Sample] = {}
        self._rng = random.Random(seed)

    def rows(self, circles: Iterable[Circle]) -> Iterator[list[Any]]:
        """Take in the circles, and give the rows of circles.tsv."""
        for circle in circles:
            sample, (length, gc, _) = self._sample_of(circle), describe_sequence(circle.sequence)
            reads, homology = read_support(circle), self.genome and microhomology(circle.fragments, self.genome)
            for values, value in (
                (sample.lengths, length),
                (sample.gc, gc),
                (sample.reads, reads),
                (sample.homology, homology),
            ):
                if value is not None:
                    values.append(value)
            sample.chromosomes.update(chromosome_key(fragment.chrom) for fragment in circle.fragments)
            if length <= LONGEST_EMBEDDED:
                self._offer(sample, circle)
            cells = [circle.id, length, round(gc, 4), reads if reads is None else f"{reads:.7g}", homology]
            yield [*cells, circle.label, sample.name, format_location(circle.fragments)]

    def _sample_of(self, circle: Circle) -> Sample:
        if circle.sample is None:
            raise InputError(f"profile needs each circle's sample, and that of {circle.id} is unknown; give files")
        if (sample := self.samples.get(circle.sample)) is None:
            sample = self.samples[circle.sample] = Sample(
                circle.sample, circle.label, Origin.of(circle).patient or circle.group
            )
        if circle.label != sample.label:
            if self.labelled:
                raise InputError(
                    f"{circle.source_file}: the sample {sample.name} has circles labelled {sample.label!r} and "
                    f"{circle.label!r}, and profile compares samples; give each sample one label"
                )
            sample.label = None
        return sample

    def _offer(self, sample: Sample, circle: Circle) -> None:
        """Reservoir sampling."""
        sample.embeddable += 1
        if len(sample.subsample) < self.subsample:
            sample.subsample.append(circle)
        elif (place := self._rng.randrange(sample.embeddable)) < self.subsample:
            sample.subsample[place] = circle

    def add_controls(self) -> None:
        """The microhomology of a stretch of the genome that matches each subsampled circle in length and GC content."""
        located = [(sample, c) for sample in self.samples.values() for c in sample.subsample if len(c.fragments) == 1]
        if self.genome and located:
            for index, locus in control_loci([circle for _, circle in located], self.genome, self.seed).items():
                if (homology := microhomology((locus,), self.genome)) is not None:
                    located[index][0].control_homology.append(homology)
