"""Files from real callers and databases, where they are at hand."""

import csv
import gzip
from collections import Counter
from itertools import groupby
from types import SimpleNamespace

import pytest
from Bio import SeqIO

from eccdnamamba.errors import InputError
from eccdnamamba.io import SkipLog, read_circles
from eccdnamamba.io import genome as genome_module
from eccdnamamba.io.skips import Reason

HG38 = (
    "248956422 242193529 198295559 190214555 181538259 170805979 159345973 145138636 138394717 133797422 135086622 "
    "133275309 114364328 107043718 101991189 90338345 83257441 80373285 58617616 64444167 46709983 50818468 156040895 "
    "57227415 16569"
)
CHROMOSOMES = [f"chr{name}" for name in [*range(1, 23), "X", "Y", "M"]]


@pytest.fixture
def formats(shared):
    return shared / "formats"


@pytest.fixture
def read(formats, monkeypatch):
    """Read a file against a stand-in genome of the right size, all A."""

    def read(name, lengths=None, **options):
        lengths = lengths or dict.fromkeys([*CHROMOSOMES, "hpv16ref_1"], 300_000_000)
        index = {chrom: SimpleNamespace(rlen=length) for chrom, length in lengths.items()}
        faidx = SimpleNamespace(index=index, from_file=lambda _, a, b: "A" * (b - a + 1), close=lambda: None)
        monkeypatch.setattr(genome_module, "open_indexed", lambda path: faidx)
        with SkipLog() as skipped:
            circles = read_circles(formats / name, genome="genome.fa", skipped=skipped, **options)
            return [(circle.id, circle.fragments, circle.label) for circle in circles], skipped.reasons

    return read


def rows(path):
    return [line.split("\t") for line in path.read_text().splitlines()]


@pytest.mark.parametrize("caller", ["circle-map", "circle-finder", "ecc-finder"])
def test_callers(read, formats, caller):
    written = rows(formats / f"{caller}.hg38.bed")
    found, _ = read(f"{caller}.hg38.bed", {row[0]: 300_000_000 for row in written}, max_length=50_000)
    assert found == [
        (f"{chrom}:{a}-{b}", ((chrom, int(a), int(b), "+"),), None)
        for chrom, a, b, *_ in written
        if int(b) - int(a) <= 50_000
    ]


def test_circle_map_rows_beyond_their_chromosome(read):
    lengths = dict(zip(CHROMOSOMES, map(int, HG38.split()), strict=True))
    _, skipped = read("circle-map.hg38.bed", lengths, max_length=50_000)
    assert skipped[Reason.PAST_END] == 35


def test_cresil_agrees_with_its_own_columns(read, formats):
    written = rows(formats / "cresil.hg38.txt")[1:]
    found, skipped = read("cresil.hg38.txt")
    sizes = [(name, sum(b - a for _, a, b, _ in fragments), len(fragments)) for name, fragments, _ in found]
    assert sizes == [(row[0], int(row[2]), int(row[3])) for row in written if row[4] == "cyclic"]
    assert len(found) + skipped.total() == len(written) == 200


@pytest.mark.parametrize("caller", ["circle-map", "circle-finder", "ecc-finder"])
def test_hg38_calls_are_refused_on_hg19_whatever_the_files_name(formats, hg19, caller, tmp_path):
    calls = [row for row in rows(formats / f"{caller}.hg38.bed") if row[0] in ("chr20", "20")]
    (tmp_path / "calls.bed").write_text("".join("\t".join(row) + "\n" for row in calls))
    with pytest.raises(InputError, match="--force"):
        list(read_circles(tmp_path / "calls.bed", genome=hg19))


def test_cohorts_are_read_on_their_own_assembly_with_their_columns(shared, hg19):
    for folder in (shared / "data/cohorts/medulloblastoma", shared / "data/cohorts/moller"):
        found = Counter(c.sample for c in read_circles(folder, genome=hg19, where="split_reads>=2"))
        assert found == +Counter({path.stem: sum(float(r[4]) >= 2 for r in rows(path)) for path in folder.iterdir()})


def test_circlebase(read, formats):
    name = "circlebase-cancer-tissue.hg19.tsv"
    found, skipped = read(name, max_length=200_000, label_column="tissue")
    short = [row for row in rows(formats / name)[1:] if int(row[3]) - int(row[2]) < 200_000]
    assert found == [(ecc, ((chrom, int(a) - 1, int(b), "+"),), tissue) for ecc, chrom, a, b, tissue in short]
    assert round(skipped[Reason.TOO_LONG] / 6498, 2) == 0.62


def test_multi_fragment_bed(read, formats):
    written = rows(formats / "multi-fragment.hg19.bed")
    circles = [
        (name, tuple((chrom, int(a), int(b), "+") for chrom, a, b, *_ in group), None)
        for name, group in groupby(written, key=lambda row: row[4])
    ]
    whole = [circle for circle in circles if all(a < b for _, a, b, _ in circle[1])]
    found, skipped = read("multi-fragment.hg19.bed", {row[0]: 300_000_000 for row in written})
    assert found == whole
    assert skipped == {Reason.EMPTY: len(circles) - len(whole)}


def test_amplicon_architect(read):
    found, _ = read("GBM39_FF-4_amplicon1_cycles.txt")
    assert len(found) == 2
    walk = (("chr7", 55222713, 56117063, "+"), ("chr7", 54830972, 55194960, "+"))
    assert found[1] == ("GBM39_FF-4_amplicon1_cycle2", walk, None)
    found, skipped = read("T41_amplicon1_cycles.txt")
    assert [name for name, *_ in found] == ["T41_amplicon1_cycle7", "T41_amplicon1_cycle26"]
    assert found[0][1][1:] == (("hpv16ref_1", 0, 2258, "-"), ("hpv16ref_1", 3951, 7906, "-"))
    assert found[1][1] == (("hpv16ref_1", 0, 7906, "+"),)  # the whole 7,906 bp virus
    assert skipped == {Reason.NOT_CIRCULAR: 38}


def test_eccdna2ca(read, formats):
    found, _ = read("eccdna2ca.fasta.gz", labels=formats / "eccdna2ca.labels.tsv", labelled=True)
    assert Counter(label for *_, label in found) == {"Non-cancer": 253, "Cancer": 212}
    for name in ("eccdna2ca.labels.tsv", "eccdna2ca.xlsx"):
        with pytest.raises(InputError, match="say how they count"):
            read(name)
    table, _ = read("eccdna2ca.labels.tsv", coordinates="1-based", labelled=True)
    book, _ = read("eccdna2ca.xlsx", coordinates="1-based", labelled=True, label_column="type")
    assert len(table) == 465
    assert [circle[1:] for circle in book] == [circle[1:] for circle in table]


@pytest.mark.parametrize("name", ["NC_000932.gb", "NC_005816.gb", "cor6_6.gb", "dups.fasta"])
def test_biopython_files(formats, name):
    records = SeqIO.parse(formats / name, "genbank" if name.endswith(".gb") else "fasta")
    circles = read_circles(formats / name, keep_linear=name == "cor6_6.gb")
    assert [(c.id, c.sequence) for c in circles] == [(r.id, str(r.seq)) for r in records]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("aster.pro", "protein"),
        ("cor6_6.gb", "6 of 6 .* not circular.* --keep-linear"),
        ("LICENSE.biopython.rst", "no sequence column"),
        ("LICENSE.eccdna2ca", "no sequence column"),
    ],
)
def test_files_that_hold_no_circles(formats, name, message):
    with pytest.raises(InputError, match=message):
        list(read_circles(formats / name))


@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_coordinates_give_back_the_published_sequences(shared, hg19, split):
    path = shared / "data" / "circles" / f"{split}.tsv.gz"
    csv.field_size_limit(10**7)
    with gzip.open(path, "rt") as handle:
        expected = [(row["id"], row["sequence"]) for row in csv.DictReader(handle, delimiter="\t")]
    cut = list(read_circles(path, genome=hg19, format="bed"))  # a coordinate format leaves the sequence column unread
    assert [(circle.id, circle.sequence) for circle in cut] == expected
    assert cut == list(read_circles(path))


def test_one_based_coordinates_give_back_eccdna2ca_sequences(formats, hg19):
    published = {circle.id: circle.sequence for circle in read_circles(formats / "eccdna2ca.fasta.gz")}
    cut = list(read_circles(formats / "eccdna2ca.labels.tsv", genome=hg19, coordinates="1-based", where="chrom=chr20"))
    assert cut and all(circle.sequence == published[circle.id] for circle in cut)
