"""The reference: that it is the calls' assembly, and that its index is its own."""

import gzip
import os
from pathlib import Path

import pytest
from Bio import bgzf
from small_genome import GENOME, fasta, read, skips

from eccdnamamba import controls
from eccdnamamba.errors import InputError
from eccdnamamba.io import assemblies

pytestmark = pytest.mark.usefixtures("beside_genome")

CHR1, CHR2 = GENOME["chr1"], GENOME["chr2"]


@pytest.fixture
def as_hg19(monkeypatch):
    monkeypatch.setitem(assemblies.BY_LENGTH, ("chr1", len(CHR1)), "hg19")


def sequences(content, **options):
    return [circle.sequence for circle in read(content, **options)]


def write_genome(path, text):
    with (bgzf.open if str(path).endswith(".gz") else open)(path, "wb") as handle:
        handle.write(text.encode())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("calls.GRCh38.bed", "chr1 0 10\n", "the file's name says hg38, but genome.fa is hg19"),
        ("liver_mm10.bed", "chr1 0 10\n", "the file's name says mm10"),
        ("calls.tsv", "eccid chr_hg38 start_hg38 end_hg38\ne chr1 1 10\n", "the coordinates are on hg38"),
        ("calls.bed", "chr start end build\nchr1 0 10 GRCh38\n", "the coordinates are on hg38"),
        ("calls.bed", "chr start end build\nchr1 0 10 38\n", "the coordinates are on hg38"),
        ("calls.bed", "chr start end mapped_to\nchr1 0 10 hg38\n", "the coordinates are on hg38"),
        ("calls.bed", "track~name=x~db=hg38\nchr1 0 10\n", "the coordinates are on hg38"),
        ("calls.bed", "NC_000001.11 0 10\n", "the coordinates are on hg38"),
        (
            "calls.bed",
            "chr1 0 10\n" + "chr2 20001 20100\n",
            "line 2 .* starts at 20,001, but chr2 of genome.fa ends at",
        ),
    ],
)
def test_another_assembly_stops_the_run_unless_forced(as_hg19, name, content, message, caplog):
    with pytest.raises(InputError, match=f"^{name}.*{message}.* --force"):
        read(content, name=name)
    assert sequences(content, name=name, force=True) == [CHR1[:10]]
    assert caplog.text.count("may be wrong, but --force") == 1


@pytest.mark.parametrize("name", ["calls.hg19.bed", "MM10.bed", "hg38ToHg19.bed", "HG384.bed"])
def test_names_that_claim_no_other_assembly(as_hg19, name):
    assert sequences("chr1 0 10\nNC_000001.10 0 10\n", name=name) == [CHR1[:10]] * 2


def test_a_genome_of_unknown_lengths_is_known_by_its_name():
    Path("genome.fa").rename("hg19.chr1.fa")
    with pytest.raises(InputError, match=r"name says hg38, but hg19.chr1.fa is hg19"):
        read("chr1 0 10\n", name="calls.hg38.bed", genome="hg19.chr1.fa")


def test_regions_to_exclude_are_checked_too(as_hg19):
    Path("calls.bed").write_text("chr1\t0\t100\n")
    for assembly in ("hg19", "hg38"):
        Path(f"blacklist.{assembly}.bed").write_text(
            "chr1\t200\t9000\tLow Mappability\nchr1\t9000\t19000\tLow Mappability\n"
        )
    _, control = controls("calls.bed", genome="genome.fa", match="length", exclude="blacklist.hg19.bed")
    assert control.fragments[0].start > 19_000 and control.sample == "calls"
    with pytest.raises(InputError, match=r"blacklist.hg38.bed, line 1: the file's name says hg38"):
        controls("calls.bed", genome="genome.fa", exclude="blacklist.hg38.bed")


def test_columns_are_chosen_to_suit_the_genome(monkeypatch):
    both = "ecc_id,chr_hg19,start_hg19,end_hg19,chr_hg38,start_hg38,end_hg38\ne,chr1,1,10,chr2,21,30\n"
    with pytest.raises(InputError, match="several assemblies"):
        read(both)
    assert sequences(both, start_column="start_hg19") == [CHR1[:10]]
    monkeypatch.setitem(assemblies.BY_LENGTH, ("chr1", len(CHR1)), "hg38")
    assert sequences(both, name="hg19.csv") == [CHR2[20:30]]


def test_many_rows_in_gaps_stop_the_run_but_overshooting_ends_do_not():
    Path("genome.fa").write_text(fasta(chr1="N" * 1000 + CHR1))
    good = "".join(f"chr1 {start} {start + 99}\n" for start in range(1000, 1100))
    kept, skipped = skips(good + "chr1 0 99\nchr1 950 1050\n" + "".join(f"chr1 2099{n} 21050\n" for n in range(9)))
    assert len(kept) == 101 and len(skipped) == 10
    gaps = good + "chr1 0 99\nchr1 200 300\nchr1 400 500\n"
    with pytest.raises(InputError, match=r"3 of 103 circles, such as that of line 101, lie where genome.fa has only N"):
        read(gaps)
    assert len(read(gaps, force=True)) == 100


@pytest.mark.parametrize("name", ["genome.fa", "genome.fa.gz"])
@pytest.mark.parametrize(
    "replacement",
    [
        fasta(chr2=CHR1 * 4, chr1=CHR2 * 4),
        fasta(chr1=CHR2 * 4, chr2=CHR1 * 5),
        fasta(chr1=CHR2 * 3, chr2=CHR1 * 4),
        fasta(chr0="ACGT", chr1=CHR2 * 4, chr2=CHR1 * 4),
        fasta(chr1=CHR2 * 4) + fasta(61, chr2=CHR1 * 4),
        fasta(chr1=CHR2 * 4, chr2=CHR1 * 4).replace("\n", "\r\n"),
        fasta(chr1=CHR2 * 4, chr2=CHR1 * 4),
    ],
    ids=["swapped", "longer", "shorter", "one more", "rewrapped", "CRLF", "same shape"],
)
def test_an_index_of_another_file_is_rebuilt_whatever_its_date(name, replacement):
    write_genome(name, fasta(chr1=CHR1 * 4, chr2=CHR2 * 4))
    read("chr1 0 10\n", genome=name)
    write_genome(name, replacement)
    os.utime(name, (0, 0))
    assert sequences("chr1 100 300\nchr2 60100 60300\n", genome=name) == [CHR2[100:300], CHR1[100:300]]


@pytest.mark.parametrize("name", ["genome.fa", "genome.fa.gz"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\n\n"])
def test_a_true_index_is_kept(name, ending):
    text = fasta(chr1=CHR1 * 9, one_line="ACGT", full_lines=CHR2[:120], last=CHR2[:61])
    write_genome(name, text.replace("\n>", "\n\n>") if ending == "\n\n" else text.replace("\n", ending).rstrip())
    read("chr1 0 10\n", genome=name)
    built = Path(f"{name}.fai").stat().st_ino
    assert sequences("last 1 61\n", genome=name) == [CHR2[1:61]]
    assert Path(f"{name}.fai").stat().st_ino == built


@pytest.mark.parametrize("name", ["genome.fa", "genome.fa.gz"])
def test_a_genome_in_a_read_only_folder(name, tmp_path, monkeypatch):
    folder = tmp_path / "reference"
    folder.mkdir()
    write_genome(folder / name, fasta(chr1=CHR1))
    (folder / f"{name}.fai").write_text("chr1\t900\t40\t60\t61\n")
    folder.chmod(0o555)
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != folder)  # root may write anywhere
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for _ in range(2):
        assert sequences("chr1 100 900\n", genome=folder / name) == [CHR1[100:900]]
    assert len(list(folder.iterdir())) == 2
    assert len(list(tmp_path.glob("cache/eccdnamamba/*.fai"))) == 1
    folder.chmod(0o755)


def test_an_index_older_than_its_genome_is_rebuilt():
    read("chr1 0 10\n")
    Path("genome.fa").write_text(fasta(chr2=CHR1, chr1=CHR2))
    os.utime("genome.fa.fai", (0, 0))
    assert sequences("chr1 0 10\n") == [CHR2[:10]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("none.fa", None, "no such genome file"),
        ("empty.fa", b"", "cannot index"),
        ("text.fa", b"chr1\t0\t10\n", "cannot index"),
        ("plain.fa.gz", gzip.compress(b">chr1\nACGTACGTACGT\n", mtime=0), "plain or bgzip"),
    ],
)
def test_a_bad_genome_is_named(name, content, message):
    if content is not None:
        Path(name).write_bytes(content)
    with pytest.raises(InputError, match=f"^{name}: .*{message}"):
        read("chr1 0 10\n", genome=name)
