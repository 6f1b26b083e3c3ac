"""Each folder of `cases` holds a file in a real tool's layout, on hg19, and the circles that it stands for."""

import csv
import random
from pathlib import Path

import pytest
from Bio import SeqIO
from small_genome import minus

from eccdnamamba.cli import main
from eccdnamamba.io import read_circles

CASES = sorted((Path(__file__).parent / "cases").iterdir())
WITH_SEQUENCES = ("dnabert-kmers", "unicycler-fasta", "unicycler-gfa")
FOOTPRINTS = ("ac-intervals-bed", "ac-result-table", "fled-mulseg", "nanocircle-chimeric")


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """Random chromosomes that reach as far as the cases do."""
    path, rng = tmp_path_factory.mktemp("genome") / "genome.fa", random.Random(0)
    path.write_bytes(
        b"".join(b">%b\n%b\n" % (c, rng.randbytes(13_000_000).translate(b"ACGT" * 64)) for c in (b"chr20", b"chrX"))
    )
    return path


def extracted(case, genome, output):
    (source,) = (path for path in case.iterdir() if path.name not in ("convention.txt", "expected.tsv"))
    assert main(["extract", str(source), "--genome", str(genome), "-o", str(output)]) == 0
    with (case / "expected.tsv").open() as handle:
        expected = list(csv.DictReader(handle, delimiter="\t"))
    for row in expected:
        parts = (text.replace("-", ":", 1).split(":") for text in row["fragments"].split(","))
        row["fragments"] = tuple((chrom, int(start), int(end), strand) for chrom, start, end, strand in parts)
    return list(read_circles(output)), expected


@pytest.mark.parametrize("output", ["out.tsv", "out.fa"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_needs_no_flag_but_the_genome(case, output, stand_in, tmp_path):
    circles, expected = extracted(case, stand_in, tmp_path / output)
    assert [len(circle.sequence) for circle in circles] == [int(row["length"]) for row in expected]
    assert [circle.id.removesuffix("(-)") for circle in circles] == [row["id"] for row in expected]
    assert {circle.footprint for circle in circles} == {case.name in FOOTPRINTS}
    if case.name not in WITH_SEQUENCES:
        assert [circle.fragments for circle in circles] == [row["fragments"] for row in expected]


def test_the_cases_give_the_bases_of_hg19(hg19, tmp_path):
    genome = {record.id: str(record.seq).upper() for record in SeqIO.parse(hg19, "fasta")}
    for case in CASES:
        circles, expected = extracted(case, hg19, tmp_path / "out.fa")
        cut = [
            [minus(genome[c][a:b]) if s == "-" else genome[c][a:b] for c, a, b, s in r["fragments"]] for r in expected
        ]
        assert [circle.sequence for circle in circles] == [*map("".join, cut)], case.name
