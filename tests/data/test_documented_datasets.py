"""The commands in docs/datasets.md, run on small tables of the databases' shapes."""

import gzip
import os
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from eccdnamamba.cli import build_parser
from eccdnamamba.io import read_circles

PAGE = Path(__file__).resolve().parents[2] / "docs" / "datasets.md"
# Data commands are run. Training commands are only noted, to be parsed.
SHELL = """set -e
eccdnamamba() { case $1 in extract | controls) "$PYTHON" -m eccdnamamba "$@" ;; *) echo "$@" ;; esac; }
"""


def write_downloads(folder):
    rng = random.Random(0)
    bases = "".join(rng.choices("ACGT", k=50_000))
    for assembly in ("hg19", "mm10", "galGal4"):
        (folder / f"{assembly}.fa").write_text(f">chr1\n{'N' * 10}{bases * 5}\n")
    for number, name in enumerate(("Cancer_cell_line", "Cancer_tissue", "Healthy_person")):
        loci = [(1, 200), *((100 + 1000 * number, length) for length in (300, 10_000, 10_001, 200_001))]
        rows = "".join(f"ecc{number}{i}\tchr1\t{start}\t{start + n - 1}\n" for i, (start, n) in enumerate(loci))
        (folder / f"{name}.tsv.gz").write_bytes(
            gzip.compress(f"eccid\tchr_hg19\tstart_hg19\tend_hg19\n{rows}".encode())
        )
    for species in ("Homo_sapiens", "Mus_musculus", "Gallus_gallus"):
        rows = "chr1\t501.0\t900.0\teccDNA\nchr1\t2001.0\t2900.0\tecDNA\n"
        (folder / f"{species}.tsv").write_text(f"Chr\tStart\tEnd\teccDNA type\n{rows}")


@pytest.mark.slow
def test_from_downloads_to_corpus_and_tasks(tmp_path):
    write_downloads(tmp_path)
    section = PAGE.read_text().partition("## The paper's corpus and tasks")[2]
    script = SHELL + "".join(re.findall(r"```sh\n(.*?)```", section, re.S))
    environment = {**os.environ, "PYTHON": sys.executable}
    done = subprocess.run(["sh", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    training = [build_parser().parse_args(line.split()).command for line in done.stdout.splitlines()]
    assert training == ["pretrain", "finetune", "finetune", "finetune"]

    def contents(name, **options):
        return Counter((circle.label, len(circle.sequence)) for circle in read_circles(tmp_path / name, **options))

    assert contents("corpus") == {(None, 300): 3, (None, 10_000): 3, (None, 400): 3}
    assert contents("short", label_by_file=True) == {(y, n): 1 for y in ("cancer", "healthy") for n in (300, 10_000)}
    assert contents("long", label_by_file=True) == {("cancer", 10_001): 2, ("healthy", 10_001): 1}
    assert contents("authentic.tsv") == {(y, n): 3 for y in ("eccdna", "pseudo") for n in (300, 10_000)}
