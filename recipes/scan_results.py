"""How well the track of `scan` follows the density of circles in the test blocks, beyond GC content."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata, spearmanr
from studies import OWN, STUDIES, Studies
from tables import print_table

import eccdnamamba
from eccdnamamba import Circle
from eccdnamamba.inference.checkpoint import checksum
from eccdnamamba.io.regions import format_location
from eccdnamamba.io.track_writer import gc_track

_BINS = (10_000, 100_000)
_LEAST_COVERED = 0.9
_RESAMPLED_BASES, _RESAMPLES, _THINNINGS = 500_000, 1_000, 100


class Bins(NamedTuple):
    size: int
    places: list[tuple[str, int]]  # the chromosome, and the bin's number on it
    score: np.ndarray
    gc: np.ndarray

    def counts(self, circles: Sequence[Circle]) -> np.ndarray:
        """The circles whose middle lies in each bin."""
        counts = dict.fromkeys(self.places, 0)
        for chrom, start, end, _ in (circle.fragments[0] for circle in circles):
            if (place := (chrom, (start + end) // 2 // self.size)) in counts:
                counts[place] += 1
        return np.array([*counts.values()])

    def partial(self, counts: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> float:
        """The correlation of ranks that is left when the chromosome and a cubic in GC's rank are regressed out."""
        score, density, gc = (rankdata(values[chosen]) / len(counts) for values in (self.score, counts, self.gc))
        chroms = np.array([chrom for chrom, _ in self.places])[chosen]
        known, both = np.c_[chroms[:, None] == np.unique(chroms), gc, gc**2, gc**3], np.c_[score, density]
        return float(np.corrcoef((both - known @ np.linalg.lstsq(known, both)[0]).T)[0, 1])

    def interval(self, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Neighbouring bins are alike, so whole stretches are resampled."""
        names = np.array([f"{chrom}:{number * self.size // _RESAMPLED_BASES}" for chrom, number in self.places])
        stretches = [np.flatnonzero(names == name) for name in np.unique(names)]
        draws = rng.integers(len(stretches), size=(_RESAMPLES, len(stretches)))
        values = [self.partial(counts, np.concatenate([stretches[index] for index in draw])) for draw in draws]
        return np.quantile(values, [0.025, 0.975])


def _means(track: Path, size: int) -> dict[tuple[str, int], float]:
    """A track's mean in each bin that it nearly covers."""
    sums: dict[tuple[str, int], np.ndarray] = {}
    for chrom, *numbers in map(str.split, track.read_text().splitlines()[1:]):
        start, end, value = map(float, numbers)
        place = chrom, int((start + end) / 2 // size)
        sums[place] = sums.get(place, 0) + (end - start) * np.array([1, value])
    return {place: total / bases for place, (bases, total) in sums.items() if bases >= _LEAST_COVERED * size}


def binned(track: Path, size: int) -> Bins:
    score, gc = _means(track, size), _means(gc_track(track, force=False), size)
    return Bins(size, [*score], np.array([*score.values()]), np.array([gc[place] for place in score]))


def scanned(studies: Studies, output: Path) -> Path:
    """The test blocks' track. One that this classifier made before is kept."""
    track = output / f"scan-{checksum(eccdnamamba.load('authentic').network)[:12]}.bedgraph"
    if not track.exists():
        eccdnamamba.scan(studies.genome, track, region=[format_location([block]) for block in studies.blocks("test")])
    return track


def density(studies: Studies, output: Path) -> None:
    """Few circles give a noisy density, so the last column thins our own study's to the row's number."""
    track, rng = scanned(studies, output), np.random.default_rng(0)

    def rows() -> Iterator[list[str]]:
        for size in _BINS:
            bins = binned(track, size)
            by_study = {name: bins.counts(studies.supported(name)) for name in (OWN, *STUDIES)}
            for name, counts in by_study.items():
                thinned = rng.multivariate_hypergeometric(by_study[OWN], counts.sum(), _THINNINGS)
                yield [
                    f"{len(counts):,} of {size // 1000} kb",
                    name,
                    f"{counts.sum():,}",
                    *(f"{spearmanr(values, counts)[0]:.2f}" for values in (bins.gc, bins.score)),
                    "{:.2f} ({:.2f} to {:.2f})".format(bins.partial(counts), *bins.interval(counts, rng)),
                    f"{np.mean([*map(bins.partial, thinned)]):.2f}",
                ]

    print_table(["bins", "study", "circles", "GC", "score", "score, beyond GC", "own, thinned"], rows())
