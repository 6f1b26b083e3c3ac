"""Time and peak memory of `eccdnamamba extract`, at 100,000 records and at a million.

    python benchmarks/extract.py [--genome hg19.fa] [--rows 100000 1000000]

Each size is extracted from BED rows, and the resulting FASTA is then converted to a table. Circles have random places
and log-normal lengths (median 350 bp, mean about 570), and one row in 200 is impossible. Without --genome, a random
genome of 100 Mb is made. Exits with 1 if a target is missed. Needs a Unix, and about 2 GB of temporary space.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from eccdnamamba.io.genome import Genome

SECONDS_A_MILLION = 60
MEMORY_GROWTH = 1.1


def write_genome(path: Path, rng: random.Random) -> None:
    letters = bytes(b"ACGT"[byte % 4] for byte in range(256))
    with path.open("wb") as handle:
        for number in range(1, 5):
            handle.write(b">chr%d\n" % number)
            handle.writelines(rng.randbytes(50).translate(letters) + b"\n" for _ in range(500_000))


def write_bed(path: Path, rows: int, lengths: dict[str, int], rng: random.Random) -> None:
    names, weights = list(lengths), list(lengths.values())
    with path.open("w") as handle:
        for row in range(rows):
            (chrom,) = rng.choices(names, weights)
            start = rng.randrange(lengths[chrom]) if row % 200 != 199 else lengths[chrom]
            handle.write(f"{chrom}\t{start}\t{start + int(rng.lognormvariate(5.86, 1)) + 1}\tecc{row}\n")


def measure(*arguments: str | Path) -> tuple[float, float]:
    """Seconds and peak resident megabytes of one command, start-up included."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "eccdnamamba", "extract", *arguments], stderr=subprocess.PIPE)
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
    results: dict[str, list[tuple[float, float]]] = {"BED to FASTA": [], "FASTA to TSV": []}
    with tempfile.TemporaryDirectory() as folder:
        bed, fasta, table, genome = (Path(folder, name) for name in ("in.bed", "out.fa", "out.tsv", "genome.fa"))
        if options.genome is None:
            write_genome(genome, rng)
        with Genome(genome := options.genome or genome) as reference:  # indexes it, which is not timed
            lengths = reference.lengths
        print("| task | records | seconds | peak MB |\n|---|---|---|---|")
        for rows in sorted(options.rows):
            write_bed(bed, rows, lengths, rng)
            results["BED to FASTA"].append(measure(bed, "--genome", genome, "-o", fasta))
            results["FASTA to TSV"].append(measure(fasta, "-o", table))
            for task, runs in results.items():
                print(f"| {task} | {rows:,} | {runs[-1][0]:.1f} | {runs[-1][1]:.0f} |", flush=True)
    fast = results["BED to FASTA"][-1][0] < SECONDS_A_MILLION * max(options.rows) / 1e6
    flat = all(runs[-1][1] < MEMORY_GROWTH * runs[0][1] for runs in results.values())
    print(f"\nUnder {SECONDS_A_MILLION} s a million BED rows: {fast}. Memory flat: {flat}.")
    return 0 if fast and flat else 1


if __name__ == "__main__":
    sys.exit(main())
