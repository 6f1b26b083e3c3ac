"""Time and peak memory of `eccdnamamba extract`, at 100,000 records and at a million, and on one endless line.

    python benchmarks/extract.py [--genome hg19.fa] [--rows 100000 1000000]

Circles have random places outside gaps and log-normal lengths (median 350 bp, mean about 570), and one row in 200
overshoots its chromosome. Without --genome, a random genome of 100 Mb is made. Exits with 1 if a target is missed.
Needs a Unix, and about 3 GB of temporary space.
"""

import argparse
import gzip
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from eccdnamamba.io import Fragment
from eccdnamamba.io.genome import Genome

SECONDS_A_MILLION = 30
MEMORY_GROWTH = 1.1
MEGABYTES_FOR_ENDLESS_LINE = 500


def write_genome(path: Path, rng: random.Random) -> None:
    letters = bytes(b"ACGT"[byte % 4] for byte in range(256))
    with path.open("wb") as handle:
        for number in range(1, 5):
            handle.write(b">chr%d\n" % number)
            handle.writelines(rng.randbytes(50).translate(letters) + b"\n" for _ in range(500_000))


def random_loci(genome: Genome, count: int, rng: random.Random) -> Iterator[str]:
    names, weights = list(genome.lengths), list(genome.lengths.values())
    while count:
        (chrom,) = rng.choices(names, weights)
        start = rng.randrange(genome.lengths[chrom]) if count % 200 else genome.lengths[chrom]
        if not count % 200 or genome.fetch((Fragment(chrom, start, start + 1),)) != "N":
            yield f"{chrom}\t{start}\t{start + int(rng.lognormvariate(5.86, 1)) + 1}"
            count -= 1


def write_calls(bed: Path, circle_map: Path, loci: Iterator[str], rng: random.Random) -> None:
    with bed.open("w") as named, circle_map.open("w") as measured:
        for row, locus in enumerate(loci):
            named.write(f"{locus}\tecc{row}\n")
            measures = "\t".join(str(rng.random()) for _ in range(6))
            measured.write(f"{locus}\t{rng.randrange(9)}\t{rng.randrange(9)}\t{measures}\n")


def write_endless_line(path: Path) -> None:
    """A record of 4 Gb on one line, and a short one after it."""
    bases = gzip.compress(b"ACGT" * 2**22)
    path.write_bytes(gzip.compress(b">endless\n") + bases * 256 + gzip.compress(b"\n>short\nACGT\n"))


def measure(*arguments: str | Path) -> tuple[float, float]:
    """Seconds and peak resident megabytes of one command, start-up included."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "eccdnamamba", *arguments], stderr=subprocess.PIPE)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(process.communicate()[1].decode())
    return time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--genome", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    options = parser.parse_args()
    rng = random.Random(0)
    results: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def run(task: str, records: int, *arguments: str | Path) -> None:
        seconds, megabytes = measure("extract", *arguments)
        results[task].append((seconds, megabytes))
        print(f"| {task} | {records:,} | {seconds:.1f} | {megabytes:.0f} |", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        names = ("in.bed", "circle-map.bed", "endless.fa.gz", "out.fa", "out.tsv", "genome.fa")
        bed, circle_map, endless, fasta, table, genome = (Path(folder, name) for name in names)
        if options.genome is None:
            write_genome(genome, rng)
        print("| task | records | seconds | peak MB |\n|---|---|---|---|")
        for rows in sorted(options.rows):
            with Genome(genome := options.genome or genome) as reference:  # indexes it, which is not timed
                write_calls(bed, circle_map, random_loci(reference, rows, rng), rng)
            run("Circle-Map to FASTA", rows, circle_map, "--genome", genome, "-o", fasta)
            run("BED to TSV", rows, bed, "--genome", genome, "-o", table)
            run("BED to FASTA", rows, bed, "--genome", genome, "-o", fasta)
            run("FASTA to TSV", rows, fasta, "-o", table)
        fast = all(runs[-1][0] < SECONDS_A_MILLION * max(options.rows) / 1e6 for runs in results.values())
        flat = all(runs[-1][1] < MEMORY_GROWTH * runs[0][1] for runs in results.values())
        write_endless_line(endless)
        run("skipping a 4 Gb line", 2, endless, "-o", fasta)
        run("the same, with `--max-length 10Mb`", 2, endless, "--max-length", "10Mb", "-o", fasta)
    bounded = all(megabytes < MEGABYTES_FOR_ENDLESS_LINE for runs in results.values() for _, megabytes in runs)
    print(f"\nUnder {SECONDS_A_MILLION} s a million records: {fast}. Memory flat: {flat}, and bounded: {bounded}.")
    return 0 if fast and flat and bounded else 1


if __name__ == "__main__":
    sys.exit(main())
