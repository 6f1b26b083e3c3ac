"""A small genome, and ways to read files against it."""

import random
from pathlib import Path

from Bio.Seq import Seq

from eccdnamamba.io import SkipLog, read_circles

_RNG = random.Random(2)
GENOME = {name: "".join(_RNG.choices("ACGT", k=20_000)) for name in ("chr1", "chr2", "chrX")}


def fasta(width=60, **contigs):
    lines = (
        (f">{name} x", *(text[i : i + width] for i in range(0, len(text), width))) for name, text in contigs.items()
    )
    return "".join(f"{line}\n" for record in lines for line in record)


def minus(sequence):
    return str(Seq(sequence).reverse_complement())


def bases(fragments):
    return "".join(minus(GENOME[c][a:b]) if strand == "-" else GENOME[c][a:b] for c, a, b, strand in fragments)


def read(content, name="calls.txt", genome="genome.fa", **options):
    """The circles of a file in the current folder. Spaces in `content` stand for tabs, and `~` for a space."""
    Path(name).write_text(content.replace(" ", "\t").replace("~", " "))
    return list(read_circles(name, genome=genome, **options))


def loci(content, **options):
    """Each circle's fragments, as `chr1:0-10+ chr2:5-9-`, 0-based."""
    circles = read(content, **options)
    assert [circle.sequence for circle in circles] == [bases(circle.fragments) for circle in circles]
    return [" ".join(f"{c}:{a}-{b}{strand}" for c, a, b, strand in circle.fragments) for circle in circles]


def skips(content, **options):
    """The ids that are kept, and the id and reason of each record that is listed as skipped."""
    with SkipLog(Path()) as skipped:
        kept = [circle.id for circle in read(content, skipped=skipped, **options)]
        return kept, dict(row[2:] for row in skipped.rows())
