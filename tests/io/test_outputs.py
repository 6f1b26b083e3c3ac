"""Writers, and the `extract` command."""

import csv
import gzip
import random
import subprocess
import sys
import tracemalloc
from collections import Counter
from dataclasses import fields
from pathlib import Path

import anndata
import numpy as np
import pyarrow.parquet as pq
import pytest
from Bio import SeqIO

from eccdnamamba import extract
from eccdnamamba.cli import build_parser
from eccdnamamba.io import Circle, Fragment, ReadOptions, read_circles, write_table
from eccdnamamba.io.embedding_writers import write_embeddings

GENOME = "".join(random.Random(3).choices("ACGT", k=5_000))
IDS = ["=1+1", "caf\xe9 \U0001f9ec", 'tab\tand "quote"', "-5"]


@pytest.fixture(autouse=True)
def genome(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("genome.fa").write_text(f">chr1\n{GENOME}\n")


def command(*arguments, stdin=b""):
    done = subprocess.run([sys.executable, "-m", "eccdnamamba", *arguments], input=stdin, capture_output=True)
    return done.returncode, done.stderr.decode()


def peak_memory(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("name", ["t.tsv", "t.CSV", "t.tsv.gz", "t.csv.gz"])
def test_text_tables_are_formula_safe(name):
    rows = [["=1+1", -1.5], ["+cmd", "-2e-3"], ["-1+1", None], ["@x", "a,b\tc"], ["+", "-"]]
    assert write_table(name, ["=id", "value"], iter(rows)) == 5
    with (gzip.open if name.endswith(".gz") else open)(name, "rt", newline="") as handle:
        found = list(csv.reader(handle, delimiter="\t" if "tsv" in name else ","))
    assert found == [
        ["'=id", "value"],
        ["'=1+1", "-1.5"],
        ["'+cmd", "-2e-3"],
        ["'-1+1", ""],
        ["'@x", "a,b\tc"],
        ["+", "-"],
    ]


def test_parquet_tables_keep_types_across_row_groups():
    rows = [["=a", i, i / 2, None if i < 9_000 else "late"] for i in range(10_000)]
    assert write_table("t.parquet", ["id", "n", "p", "label"], iter(rows)) == 10_000
    assert [list(row.values()) for row in pq.read_table("t.parquet").to_pylist()] == rows
    assert write_table("t.parquet", ["id"], []) == 0


@pytest.mark.parametrize("suffix", ["npz", "parquet", "tsv", "h5ad"])
def test_embeddings_come_back_exactly(suffix):
    vectors = np.random.default_rng(0).normal(size=(4, 7)).astype("float32")
    circles = [Circle(name, "AC") for name in IDS]
    circles[1].sample, circles[1].fragments = "=P 1", (Fragment("chr1", 0, 2, "-"),)
    batches = [(circles[:1], vectors[:1].astype("float64")), (circles[1:], np.asfortranarray(vectors[1:]))]
    assert write_embeddings(Path(f"e.{suffix}"), iter(batches), {"cut": "known"}) == 4
    if suffix == "npz":
        with np.load("e.npz", allow_pickle=False) as data:
            ids, found = data["ids"].tolist(), data["embeddings"]
            samples, locations = data["sample"], data["location"]
        assert found.dtype == np.float32
    elif suffix == "parquet":
        ids, found, samples, locations = pq.read_table("e.parquet").to_pydict().values()
    elif suffix == "h5ad":
        data = anndata.read_h5ad("e.h5ad")
        (ids, samples, locations), found = data.obs.to_dict("list").values(), data.X
        assert data.uns["provenance"] == {"cut": "known"}
    else:
        header, *rows = csv.reader(Path("e.tsv").read_text("utf-8").splitlines(), delimiter="\t")
        assert len(header) == 10 and rows[0][0] == "'=1+1"
        ids, found = [row[0].lstrip("'") for row in rows], [row[1:-2] for row in rows]
        samples, locations = [row[-2].lstrip("'") for row in rows], [row[-1] for row in rows]
    assert (list(samples), list(locations)) == (["", "=P 1", "", ""], ["", "chr1:1-2(-)", "", ""])
    assert ids == IDS
    assert np.array_equal(np.array(found, "float32"), vectors)


def test_embeddings_are_streamed():
    batches = (([Circle("circle", "A")] * 100, np.ones((100, 128), "float32")) for _ in range(200))
    assert peak_memory(lambda: write_embeddings(Path("e.npz"), batches, {})) < 2_000_000  # of 10 MB


@pytest.mark.parametrize("name", ["o.fa", "o.fasta.gz", "o.tsv", "o.csv.gz", "o.parquet"])
def test_extracted_circles_read_back_whole(name):
    circles = [
        Circle("=1+1", "ACGTAC", "head & neck", (Fragment("chr1", 0, 6, "-"),), "patient 1"),
        Circle("b", "GGGTT", "-", (Fragment("2", 1000, 1003), Fragment("chrX", 5, 7, "-")), "p2"),
        Circle("b", "TTAA", None, (), "p2"),
    ]
    assert extract(circles, name, group_by="Sample ID") == 3
    assert list(read_circles(name, group_by="Sample ID")) == circles


def test_extract_filters_and_samples():
    Path("x.bed").write_text("".join(f"chr1\t0\t{length}\n" for length in range(1, 21)))

    def lengths(**options):
        return [len(circle.sequence) for circle in extract("x.bed", genome="genome.fa", **options)]

    assert lengths(min_length=4, max_length=6) == [4, 5, 6]
    assert lengths(sample=5) == lengths(sample=5) == sorted(lengths(sample=5)) != lengths(sample=5, seed=1)
    drawn = Counter(length for seed in range(100) for length in lengths(sample=10, seed=seed))
    assert len(drawn) == 20 and all(30 < count < 70 for count in drawn.values())
    assert [circle.sequence for circle in extract(["ACNT", "ANNT", "ACGT"], without_n=True)] == ["ACGT"]


@pytest.mark.slow
def test_extract_memory_is_flat():
    def peak(rows):
        Path("x.bed").write_text(
            "".join(f"chr1\t{i % 4000}\t{i % 4000 + 50 * (i % 4 > 0)}\tc{i}\n" for i in range(rows))
        )
        return peak_memory(lambda: extract("x.bed", "o.fa", genome="genome.fa"))

    peak(2_000)
    assert peak(20_000) < peak(5_000) + 100_000


def test_the_command_from_a_pipe():
    rows = b"chr1\t10\t1510\ta\nchr1\t4990\t5010\tb\nchr1\t0\t2000\tc\n1\t0\t50\td\n"
    status, log = command("extract", "-", "--genome", "genome.fa", "--max-length", "1.5kb", "-o", "o.fa", stdin=rows)
    assert status == 0
    assert [(r.id, r.seq) for r in SeqIO.parse("o.fa", "fasta")] == [("a", GENOME[10:1510]), ("d", GENOME[:50])]
    for phrase in ("read as bed; coordinates are 0-based, half-open", "Skipped 2 records", "Wrote 2 circles to o.fa"):
        assert phrase in log


def test_the_command_fails_in_one_line_and_keeps_the_earlier_output():
    Path("o.fa").write_text("earlier")
    Path("x.fa").write_text(">a\nACGT\n>b\nMEEPQSDLSIEL\n")
    status, log = command("extract", "x.fa", "-o", "o.fa")
    assert status == 1 and len(log.splitlines()) == 1 and "x.fa, line 3 (b): this looks like protein" in log
    assert Path("o.fa").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["genome.fa", "o.fa", "x.fa"]


def test_every_reader_option_is_a_flag_that_defaults_to_none():
    options = vars(build_parser().parse_args(["extract", "x", "-o", "y"]))
    assert [options[field.name] for field in fields(ReadOptions)] == [None] * len(fields(ReadOptions))


def test_help_imports_no_heavy_library():
    code = "import sys, eccdnamamba.cli as c, eccdnamamba.io; c.build_parser().format_help(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "torch", "Bio", "pyarrow", "openpyxl", "datasets", "pyfaidx"} & set(loaded)
