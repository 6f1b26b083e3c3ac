"""Time and peak memory of `profile` on a large cohort, and of making folds for more and more circles.

    python benchmarks/cohort.py --genome hg19.fa [--samples 50] [--circles 20000]

Circles have random places and log-normal lengths, in Circle-Map's format. Exits with 1 if a target is missed.
"""

import argparse
import logging
import random
import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

from extract import measure, random_loci, write_calls
from measure import print_table, seconds

from eccdnamamba import read_circles
from eccdnamamba.evaluation.folds import make_plan
from eccdnamamba.io.genome import Genome
from eccdnamamba.options import FinetuneOptions

MOST_SECONDS, MOST_MEGABYTES = 600, 2048


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--genome", type=Path, required=True)
    parser.add_argument("--samples", type=int, default=50)
    parser.add_argument("--circles", type=int, default=20_000)
    options, rng = parser.parse_args(), random.Random(0)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, Genome(options.genome) as genome:
        (calls := Path(folder, "calls")).mkdir()
        for sample in range(options.samples):
            write_calls(
                Path(folder, "unused"), calls / f"s{sample}.bed", random_loci(genome, options.circles, rng), rng
            )
        sheet = Path(folder, "sheet.csv")
        sheet.write_text("sample,condition\n" + "".join(f"s{n},{'ab'[n % 2]}\n" for n in range(options.samples)))
        taken, megabytes = measure(
            "profile", calls, "--samples", sheet, "--genome", options.genome, "-o", f"{folder}/out"
        )
        row = [f"{options.samples} x {options.circles:,}", f"{taken:.0f}", f"{megabytes:.0f}"]
        print_table(["`profile` of samples x circles", "s", "peak MB"], [row])

        circles = list(
            islice(read_circles(calls, samples=sheet, genome=options.genome, labelled=True), 10 * options.circles)
        )
        plan = partial(make_plan, options=FinetuneOptions(train=None, output=""), place="")
        subsets = [circles[::step] for step in (100, 10, 1)]  # the first also compiles the kernel
        times = [[f"{len(subset):,}", f"{seconds(partial(plan, {'train': subset})):.1f}"] for subset in subsets]
        print_table(["circles in five folds", "s"], times[1:])
    return 0 if taken < MOST_SECONDS and megabytes < MOST_MEGABYTES else 1


if __name__ == "__main__":
    sys.exit(main())
