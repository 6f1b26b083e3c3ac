"""Time of `controls` for more and more circles, on a roomy genome and on one that they fill.

    python benchmarks/controls.py --genome hg19.fa --circles data/circles/train.tsv.gz

Short circles at random places leave room. Copies of the real circles, with ragged ends, are GC-rich and use up the
stretches that could match them, until the command refuses. Exits with 1 if a circle's time grows by more than half.
"""

import argparse
import logging
import random
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from eccdnamamba import Circle, InputError, controls, read_circles
from eccdnamamba.io import Fragment
from eccdnamamba.io.genome import Genome

COUNTS = (20_000, 50_000, 100_000, 200_000)
GROWTH = 1.5


def scattered(genome: Genome, rng: random.Random) -> Iterator[Fragment]:
    while True:
        (chrom,) = rng.choices(list(genome.lengths), list(genome.lengths.values()))
        start = rng.randrange(genome.lengths[chrom])
        yield Fragment(chrom, start, start + rng.randint(80, 300))


def ragged(real: list[Circle], rng: random.Random) -> Iterator[Fragment]:
    while True:
        chrom, start, end, _ = rng.choice(real).fragments[0]
        yield Fragment(chrom, start + rng.randint(-20, 20), end + rng.randint(-20, 20))


def cut(genome: Genome, loci: Iterator[Fragment]) -> Iterator[Circle]:
    for locus in loci:
        if not genome.check((locus,)) and "N" not in (sequence := genome.fetch((locus,))):
            yield Circle("circle", sequence, fragments=(locus,))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--genome", type=Path, required=True)
    parser.add_argument("--circles", type=Path, required=True)
    options, rng, linear = parser.parse_args(), random.Random(0), True
    logging.disable(logging.WARNING)
    real = list(read_circles(options.circles, max_length=10_000))
    print("| circles | count | matched | s | microseconds a circle |\n|---|---|---|---|---|")
    with Genome(options.genome) as genome:
        for kind, loci in (("short, at random", scattered(genome, rng)), ("real, repeated", ragged(real, rng))):
            each = []
            for count in COUNTS:
                circles = list(islice(cut(genome, loci), count))
                began = time.perf_counter()
                try:
                    matched = f"{len(controls(circles, genome=options.genome)) // 2:,}"
                except InputError:
                    matched = "under half, refused"
                each.append((seconds := time.perf_counter() - began) / count)
                print(f"| {kind} | {count:,} | {matched} | {seconds:.1f} | {each[-1] * 1e6:.0f} |", flush=True)
            linear &= max(each) < GROWTH * each[0]
    return 0 if linear else 1


if __name__ == "__main__":
    sys.exit(main())
