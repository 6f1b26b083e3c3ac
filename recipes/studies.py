"""Other studies' circles and their controls, outside the train blocks. They are for scoring only."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from blocks import BLOCK, split_of

import eccdnamamba
from eccdnamamba import Circle
from eccdnamamba.io import Fragment
from eccdnamamba.io.genome import Genome
from eccdnamamba.io.regions import format_location

SPLITS = ("train", "dev", "test")
STUDIES = {"moller": "Møller et al.'s study", "medulloblastoma": "a study of medulloblastoma"}
LONGEST = 10_000


@dataclass(frozen=True)
class Studies:
    data: Path
    genome: Path

    @cache  # noqa: B019
    def calls(self, study: str, where: str | None = None) -> list[Circle]:
        """The calls of up to 10 kb. One that several samples have is given once."""
        folder = self.data / "cohorts" / study
        circles = eccdnamamba.read_circles(folder, genome=self.genome, max_length=LONGEST, where=where, without_n=True)
        return list({circle.fragments: circle for circle in circles}.values())

    def supported(self, study: str) -> list[Circle]:
        return self.calls(study, "split_reads>=2")

    @cache  # noqa: B019
    def own(self) -> list[Circle]:
        """The circles that the bundled models' data sets were drawn from."""
        files = [self.data / "circles" / f"{split}.tsv.gz" for split in SPLITS]
        return list(eccdnamamba.read_circles(files, max_length=LONGEST))

    def blocks(self, *splits: str) -> list[Fragment]:
        with Genome(self.genome) as genome:
            return [
                Fragment(chrom, low, min(low + BLOCK, length))
                for chrom, length in genome.lengths.items()
                for low in range(0, length, BLOCK)
                if split_of(low) in splits
            ]

    def with_controls(self, study: str) -> list[Circle]:
        """Each supported call, followed by a GC-matched control that overlaps no call of this study or of our own."""
        held_out = [circle for circle in self.supported(study) if _is_held_out(circle.fragments[0])]
        known = (circle.fragments[0] for circle in (*self.calls(study), *self.own()))
        excluded = [format_location([locus]) for locus in (*self.blocks("train"), *filter(_is_held_out, known))]
        return eccdnamamba.controls(held_out, genome=self.genome, exclude=excluded)


def _is_held_out(locus: Fragment) -> bool:
    return "train" not in (split_of(locus.start), split_of(locus.end - 1))
