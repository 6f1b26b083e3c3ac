"""Sequence files, sources in memory, labels and bad input."""

import bz2
import gzip
import io
import lzma
import random
import sys
import tracemalloc
import zipfile
from pathlib import Path

import pytest
from Bio import SeqIO
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord

from eccdnamamba import extract
from eccdnamamba.errors import InputError
from eccdnamamba.io import Circle, Fragment, SkipLog, label_key, read_circles, reverse_complement
from eccdnamamba.io.skips import Reason

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
PAIRS = [("a", "ACGTTGCA" * 30), ("b", "GGATCCNNRY"), ("c", "TTTACG")]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def pairs(source, **options):
    return [(circle.id, circle.sequence) for circle in read_circles(source, **options)]


def labels(source, **options):
    return [circle.label for circle in read_circles(source, labelled=True, **options)]


def zipped(**files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return data.getvalue()


def formatted(format):
    records = [
        SeqRecord(
            Seq(sequence),
            name,
            name,
            "a circle",
            annotations={"molecule_type": "DNA", "topology": "circular"},
            letter_annotations={"phred_quality": [31] * len(sequence)},  # written as @, like a FASTQ header
        )
        for name, sequence in PAIRS
    ]
    return "".join(record.format(format) for record in records).encode()


@pytest.mark.parametrize("format", ["fasta", "fastq", "genbank"])
@pytest.mark.parametrize(
    "saved",
    [
        bytes,
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda data: zipped(**{"calls/x": data, "__MACOSX/calls/._x": b"\0"}),
        lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
        lambda data: b"\xfe\xff" + data.decode().encode("utf-16-be"),
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\n\n" + data.rstrip(),
    ],
)
def test_what_biopython_writes_is_read_whatever_the_name(format, saved):
    assert pairs(write("circles.dat", saved(formatted(format)))) == PAIRS


@pytest.mark.parametrize("saved", [bytes, gzip.compress, lambda data: zipped(x=data)])
def test_standard_input(saved, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(saved(formatted("fasta"))))))
    assert pairs("-") == PAIRS
    assert not sys.stdin.closed


def test_one_sequence_a_line():
    assert pairs(write("x.txt", "# mine\nacgu\n\nGG CC\n")) == [("circle_1", "ACGT"), ("circle_2", "GGCC")]


def test_folder_is_read_in_order_without_what_is_no_input():
    write("in/2.csv", "id,seq\nc,TTTACG\n")
    write("in/1.fa.gz", gzip.compress(b">a\nAC\n"))
    for other in ("README.txt", ".hidden.fa", "x.fa.fai", "out.fa.skipped.tsv", "~$lock.xlsx"):
        write(f"in/{other}", "not DNA")
    assert pairs("in") == [("a", "AC"), ("c", "TTTACG")]
    assert pairs([Path("in/2.csv"), "in/1.fa.gz"]) == [("c", "TTTACG"), ("a", "AC")]


def test_examples_are_the_plasmids_that_biopython_reads():
    with gzip.open(EXAMPLES / "plasmids.fa.gz", "rt") as handle:
        expected = [(record.id, str(record.seq)) for record in SeqIO.parse(handle, "fasta")]
    assert pairs(EXAMPLES) == expected
    assert max(len(sequence) for _, sequence in expected) > 200_000


def test_sources_in_memory():
    circle = Circle("mine", "acgt", "x", (Fragment("chr1", 0, 4),), "g")
    found = list(read_circles(iter(["ggcc" * 100, circle, SeqRecord(Seq("TTAA"), "r"), Seq("CAT")])))
    assert [(c.id, c.sequence) for c in found] == [
        ("circle_1", "GGCC" * 100),
        ("mine", "ACGT"),
        ("r", "TTAA"),
        ("circle_4", "CAT"),
    ]
    assert found[1] == Circle("mine", "ACGT", "x", circle.fragments, "g")
    assert circle.sequence == "acgt"
    assert pairs("ACGTRYKM") == [("circle_1", "ACGTRYKM")]


@pytest.mark.parametrize("name", ["data", "DATA", "circles.fa", "results/circles.bed"])
def test_a_mistyped_name_is_not_taken_for_dna(name):
    with pytest.raises(InputError, match=f"{name}: no such file"):
        pairs(name)


def test_data_sets_and_hub_ids(monkeypatch):
    import datasets

    features = datasets.Features({"Sequence": datasets.Value("string"), "label": datasets.ClassLabel(names=["h", "c"])})
    train = datasets.Dataset.from_dict({"Sequence": ["ACGT", "GGA"], "label": [1, 0]}, features)
    assert labels(train) == labels(train.to_iterable_dataset()) == ["c", "h"]
    both = datasets.DatasetDict(train=train, test=train.select([1]))
    hub = {"lab/one": datasets.DatasetDict(train=train), "lab/two": both}
    monkeypatch.setattr(datasets, "load_dataset", lambda name, split: hub[name][split] if split else hub[name])
    assert pairs("lab/one") == [("circle_1", "ACGT"), ("circle_2", "GGA")]
    assert labels("lab/two:test") == ["h"]
    for source in ("lab/two", both):
        with pytest.raises(InputError, match="splits train, test; choose one"):
            pairs(source)
    with pytest.raises(InputError, match="lab/none: no such file, and not a Hub data set"):
        pairs("lab/none")


def test_reverse_complement_agrees_with_biopython():
    sequence = "".join(random.Random(0).choices("ACGTNRYKMSWBDHVacgtn", k=500))
    assert reverse_complement(sequence) == str(Seq(sequence).reverse_complement())


def test_repeated_ids_lose_no_record():
    assert pairs(write("x.fa", ">a\nAC\n>a\nGT\n>a\nAC\n")) == [("a", "AC"), ("a", "GT"), ("a", "AC")]


def test_labels_from_a_column_are_unified():
    write("x.csv", "seq,Class\nAC,Cancer\nAC, cancer\xa0\nAC,1.0\nAC,1\nAC,1.5\n")
    assert labels("x.csv") == ["Cancer", "Cancer", "1", "1", "1.5"]
    assert label_key(" Cancer") == label_key("CANCER") != label_key("healthy")
    assert label_key(1.0) == label_key("1")


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("Label,note,ID\nhealthy,,b\nCancer,,a\ncancer,,c\nextra,,z\n", {}),
        ("a\tCancer\nb\thealthy\nc\tCANCER\n", {}),
        ("My labels\n\nid;diagnosis\na;Cancer\nb;healthy\nc;Cancer\nc;cancer\n", {}),
        ("key,x,dx\na,1,Cancer\nb,1,healthy\nc,1,Cancer\n", {"id_column": "key", "label_column": "DX"}),
    ],
)
def test_labels_from_a_table_joined_by_id(table, options):
    source = write("x.fa", formatted("fasta"))
    assert labels(source, labels=write("labels.csv", table), **options) == ["Cancer", "healthy", "Cancer"]


def test_labels_from_one_file_a_class():
    write("in/cancer.fa", ">a\nAC\n>b\nGG\n")
    write("in/healthy.tsv.gz", gzip.compress(b"seq\tlabel\nTT\tignored\n"))
    assert labels("in", label_by_file=True) == ["cancer", "cancer", "healthy"]


def test_groups():
    write("x.csv", "id,seq,Sample,chr\na,AC,P1,1\nb,GG,p1 ,chr1\n")
    write("labels.csv", "id,label,donor\na,x,d1\nb,y,d2\n")

    def groups(by, **options):
        return [circle.group for circle in read_circles("x.csv", group_by=by, **options)]

    assert groups("sample") == ["P1", "P1"]
    assert groups("chrom") == ["chr1", "chr1"]
    assert groups("file") == ["x", "x"]
    assert groups("donor", labels="labels.csv") == ["d1", "d2"]
    with pytest.raises(InputError, match="no column 'donor' for --group-by"):
        groups("donor")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("id,seq\na,AC\n", {}, "x.txt, line 1: no label column.*the columns are: id, seq"),
        ("id,seq,label\na,AC,x\nb,GG,\n", {}, r"x.txt, line 3 \(b\): the label is missing"),
        ("id,seq,label\na,AC,#N/A\n", {}, "the label is missing"),
        ("id,seq,label,Label\na,AC,x,y\n", {}, "'label' and 'Label' mean the same"),
        ("id,seq\na,AC\n", {"label_column": "dx"}, "no column 'dx'"),
        ("id,seq,label\na,AC,caf\xe9\n".encode("cp1252"), {}, "not UTF-8"),
        (">a\nAC\n", {}, "no label; give"),
        (">z\nAC\n", {"labels": "labels.csv"}, "labels.csv has no label for this id"),
    ],
)
def test_label_trouble_is_an_error_only_where_labels_are_needed(content, options, message):
    write("labels.csv", "id,label\na,x\n")
    assert pairs(write("x.txt", content), **options)
    with pytest.raises(InputError, match=message):
        labels("x.txt", **options)


def test_an_id_with_two_labels_is_refused():
    with pytest.raises(InputError, match="line 3: 'a' is labelled both 'x' and 'y'"):
        labels(write("x.fa", ">a\nAC\n"), labels=write("l.csv", "id,label\na,x\na,y\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("\n \n", "the file is empty"),
        ("id,sequence\n", "holds no records"),
        (">a\nACGT\n>p\nMKVLAAGIVPLEFQW*\n", r"line 3 \(p\): this looks like protein"),
        (">p\nMKVHSWRDYMKVHSWRDYA\n", "looks like protein"),
        (">a\nACG-T\n", "'-' at base 4 is not a DNA letter"),
        (">a\nACGT\n>b", "line 3: the file ends inside a header"),
        ("ACGT\n>a\nACGT\n", "line 1: text before the first '>'"),
        (">a\nNNNN\n>b\n\n>c\nnn\n>d\nAC\n", "3 of 4 records cannot be used.*all N"),
        (formatted("fastq")[:-4], "line 9: the qualities do not match.*truncated"),
        (formatted("genbank")[:-10], "no closing '//'"),
        (formatted("genbank").replace(b"240 bp", b"999 bp"), "line 1: the record is incomplete"),
        (gzip.compress(formatted("fasta"))[:-12], "compressed file .* is truncated"),
        ("id,seq,label\na,ACGT,x\nb,AC", "line 3: the file ends in mid-row"),
        ("id,seq\na,ACGT\nb,c,ACGT\n", "line 3: 3 cells under a header of 2"),
        ('id,seq\n"a,ACGT\nb,ACGT\n', "line 2: a quotation mark"),
        ('id\tseq\tnote\na\tAC\t"x\nb\tGG\ty\n', "line 2: a quotation mark"),
        ("id,bases\na,ACGT\n", "line 1: no sequence column.*the columns are: id, bases"),
        ("id,reads,score,bases\na,1,2,ACGT\n", "line 1: no sequence column"),
        ("id,region,bases\na,exon,ACGT\n", "line 1: no sequence column"),
        (b"\xd0\xcf\x11\xe0\0\0", "an old .xls"),
        (bz2.compress(formatted("fasta"))[:-12], "compressed file .* is truncated"),
        (b"BZh9 damaged", "compressed file .* damaged"),
        (lzma.compress(formatted("fasta"))[:-12], "compressed file .* is truncated"),
        (zipped(a=b">a\nAC\n", b=b">b\nAC\n"), "holds 2 files; unpack it"),
        (b"PK\x03\x04broken", "workbook is truncated"),
        (b"PAR1broken", "not a readable parquet file"),
        ("chr1\t5\t50\n", "--genome"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_bad_input_names_file_place_and_cause(content, message):
    with pytest.raises(InputError, match=f"^bad.txt.*{message}"):
        pairs(write("bad.txt", content))


def test_bad_options_fail_at_the_call():
    with pytest.raises(TypeError, match="genom"):
        read_circles("ACGT", genom="x")
    with pytest.raises(InputError, match="--format 'sam'"):
        read_circles("ACGT", format="sam")
    with pytest.raises(InputError, match="put quotes around it"):
        read_circles("ACGT", where="reads")
    with pytest.raises(InputError, match="no sequences were given"):
        pairs([])


def test_skipped_records_are_listed_beside_the_output(caplog):
    write("x.fa", ">a\nACGT\n>=empty\n>n\nNNNN\n>long\nACGT\nACGT\n>b\nGG\n>c\nTT\n")
    assert extract("x.fa", "out.fa", max_length=7) == 3
    assert Path("out.fa.skipped.tsv").read_text().splitlines() == [
        "file\tline\tid\treason",
        "x.fa\t3\t'=empty\tempty",
        "x.fa\t4\tn\tall N",
        "x.fa\t6\tlong\tover the length limit: 8 bp; the limit is 7",
    ]
    assert "Skipped 3 records" in caplog.text
    with pytest.raises(InputError):
        extract("missing.fa", "out.fa")
    assert Path("out.fa.skipped.tsv").exists()  # it still describes the earlier output
    extract("ACGT", "out.fa")
    assert not Path("out.fa.skipped.tsv").exists()


def test_skips_are_never_silent(caplog):
    assert len(pairs(["ACGT", "", "GG"])) == 2
    assert "Skipped 1 record (1 empty); first: circle_2" in caplog.text


def test_a_record_over_the_limit_is_not_held_in_memory():
    write("x.fa", ">huge\n" + ("ACGT" * 250 + "\n") * 5_000 + ">small\nACGT\n")
    tracemalloc.start()
    found = pairs("x.fa", max_length=1_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == [("small", "ACGT")]
    assert peak < 1_000_000


@pytest.mark.parametrize(
    "layout",
    [">huge\n{}\n>small\nACGT\n", "@huge\n{0}\n+\n{0}\n@small\nACGT\n+\nIIII\n", "id,seq\nhuge,{}\nsmall,ACGT\n"],
)
def test_a_line_over_the_limit_is_not_held_in_memory(layout):
    write("x.gz", gzip.compress(layout.format("ACGT" * 15_000_000).encode(), 1))
    tracemalloc.start()
    with SkipLog() as skipped:
        found = pairs("x.gz", max_length=1_000, skipped=skipped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == [("small", "ACGT")]
    assert skipped.reasons == {Reason.TOO_LONG: 1}
    assert peak < 20_000_000


def test_a_line_longer_than_one_read_is_whole():
    for length in (2**20 - 1, 2**20, 2**21 + 5):
        sequence = ("ACGGT" * length)[:length]
        assert pairs(write("x.fa", f">a\n{sequence}\n>b\n{sequence}")) == [("a", sequence), ("b", sequence)]
