"""The bundled classifier's data, and other studies' circles and controls, which are for scoring only."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from blocks import BLOCK, split_of

import eccdnamamba
from eccdnamamba import Circle
from eccdnamamba.data.pseudo_circles import CIRCLE_LABEL, PSEUDO_LABEL
from eccdnamamba.io import Fragment
from eccdnamamba.io.genome import Genome
from eccdnamamba.io.regions import format_location

SPLITS = ("train", "dev", "test")
STUDIES = {
    "moller": "Møller et al.'s study (the source of a few of its training circles)",
    "medulloblastoma": "a study of medulloblastoma",
}
OWN = "own"
LONGEST = 10_000
# These are the labels of `controls`, so that its output can be given to `evaluate`.
_LABELS = {"authentic": CIRCLE_LABEL, "pseudo": PSEUDO_LABEL}


@dataclass(frozen=True)
class Studies:
    data: Path
    genome: Path

    def labelled(self, split: str) -> list[Circle]:
        """A split of `authentic_gc`."""
        circles = eccdnamamba.read_circles(self.data / "authentic_gc" / f"{split}.tsv.gz", labelled=True)
        return [replace(circle, label=_LABELS[str(circle.label)]) for circle in circles]

    def supported(self, study: str) -> list[Circle]:
        """Another study's calls with two or more split reads, or our own study's circles in the test blocks."""
        return self._own("test") if study == OWN else self._calls(study, "split_reads>=2")

    def with_controls(self, study: str) -> list[Circle]:
        """Each supported call outside the train blocks, and then its GC-matched control, which overlaps no call."""
        held_out = [circle for circle in self.supported(study) if _is_held_out(circle.fragments[0])]
        known = (circle.fragments[0] for circle in self._own(*SPLITS) + ([] if study == OWN else self._calls(study)))
        excluded = [format_location([locus]) for locus in (*self.blocks("train"), *filter(_is_held_out, known))]
        return eccdnamamba.controls(held_out, genome=self.genome, exclude=excluded)

    def blocks(self, *splits: str) -> list[Fragment]:
        with Genome(self.genome) as genome:
            return [
                Fragment(chrom, low, min(low + BLOCK, length))
                for chrom, length in genome.lengths.items()
                for low in range(0, length, BLOCK)
                if split_of(low) in splits
            ]

    @cache  # noqa: B019
    def _calls(self, study: str, where: str | None = None) -> list[Circle]:
        folder = self.data / "cohorts" / study
        return _distinct(
            eccdnamamba.read_circles(folder, genome=self.genome, max_length=LONGEST, where=where, without_n=True)
        )

    @cache  # noqa: B019
    def _own(self, *splits: str) -> list[Circle]:
        files = [self.data / "circles" / f"{split}.tsv.gz" for split in splits]
        return _distinct(eccdnamamba.read_circles(files, max_length=LONGEST))


def _distinct(circles: Iterable[Circle]) -> list[Circle]:
    """A circle that several samples have is given once."""
    return list({circle.fragments: circle for circle in circles}.values())


def _is_held_out(locus: Fragment) -> bool:
    return "train" not in (split_of(locus.start), split_of(locus.end - 1))
