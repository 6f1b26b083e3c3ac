"""A circle keeps its sample, file, locus, label and columns, from any source and through `extract`."""

import gzip
from pathlib import Path

import pandas as pd
import pytest
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from small_genome import GENOME, minus, read, skips

from eccdnamamba import extract
from eccdnamamba.cli import main
from eccdnamamba.errors import InputError
from eccdnamamba.io import read_circles

pytestmark = pytest.mark.usefixtures("beside_genome")

CIRCLE_MAP = "chr1\t100\t200\t0\t{}\t190.0\t8.8\t1.0\t0.99\tNA\t0.0\n"
NUMBERED = "ORIGIN\n        1 gatcctccat atacaacggt\n       21 atctccacct ca\n//\n"


def write(**files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)


def field(name, source, **options):
    return [getattr(circle, name) for circle in read_circles(source, genome="genome.fa", **options)]


@pytest.mark.parametrize("output", ["o.fa", "o.tsv", "o.csv.gz", "o.parquet"])
def test_extract_keeps_every_files_columns(output):
    other = "name,Sample ID,regions,my note,class,label\nx,P 1,chr1:1-9;chr2:1-9,=a b;c=d [e] 5%,big,\xe9\n"
    write(**{"in/MB_1.bed": CIRCLE_MAP.format(1) + CIRCLE_MAP.format(7), "in/other.csv": other})
    options = {"genome": "genome.fa", "coordinates": "0-based"}
    given = list(read_circles("in", **options))
    assert [(c.sample, c.source_file) for c in given] == [("MB_1", "in/MB_1.bed")] * 2 + [("P 1", "in/other.csv")]
    assert given[2].columns == {"my note": "=a b;c=d [e] 5%", "class": "big"}
    extract("in", output, **options)
    extract(output, again := f"again{output}")
    for back in (list(read_circles(output)), list(read_circles(again))):
        assert back == given and back[2].footprint
        for one, two in zip(back, given, strict=True):
            assert (one.sample, one.source_file) == (two.sample, two.source_file)
            assert {name: value for name, value in one.columns.items() if value} == two.columns
    assert field("sample", output, where="split_reads>=2") == ["MB_1"]
    with pytest.raises(InputError, match="no column 'spilt_reads' for --where"):
        field("id", output, where="spilt_reads!=2")


def test_a_column_with_one_of_our_names_is_renamed_not_lost():
    write(**{"cancer.tsv": "seq\tlabel\nACGT\tlung\n"})
    extract("cancer.tsv", "o.tsv", label_by_file=True)
    (circle,) = read_circles("o.tsv")
    assert (circle.label, circle.columns) == ("cancer", {"input_label": "lung"})


def test_files_of_one_name_are_different_samples():
    write(**{f"{folder}/calls.bed": "chr1\t0\t9\n" for folder in "ab"}, **{"c.bed": "chr1\t0\t9\n"})
    inputs = ["a", "b/calls.bed", "c.bed"]
    assert field("sample", inputs) == field("group", inputs, group_by="sample") == ["a/calls", "b/calls", "c"]


@pytest.mark.parametrize(
    ("title", "strand"),
    [
        ("chr1:100-200", "+"),
        ("chr1:100-200(-)", "-"),
        ("ecc1::chr1:100-200(-)", "-"),
        ("chr1:100-200()", "+"),
        ("chr1:101-200", "+"),
        ("chr1:101-200/rc", "-"),
        ("hg19_dna range=chr1:101-200 5'pad=0 3'pad=0 strand=- repeatMasking=none", "-"),
        ("UeccDNA1|chr1:100-200(-)|length=100", "-"),
        ("chr1:100-900", None),
        ("chr1:100-200_pseudo", None),
        ("a partner=chr1:100-200", None),
    ],
)
def test_a_title_that_is_as_long_as_its_sequence_is_a_locus(title, strand):
    write(**{"x.fa": f">{title}\n{'ACGT' * 25}\n"})
    assert field("fragments", "x.fa") == [(("chr1", 100, 200, strand),) if strand else ()]


@pytest.mark.parametrize(
    "words",
    [
        "label=lung {} sample=P1",
        "sample=P1 label=lung {}",
        'label="lung {}" more sample=P1',
        "[label=lung {}] [sample=P1] x",
    ],
)
def test_a_label_of_several_words_is_whole(words):
    write(**{"x.fa": "".join(f">a {words.format(kind)}\nACGT\n" for kind in ("cancer", "normal"))})
    assert field("label", "x.fa", labelled=True) == ["lung cancer", "lung normal"]
    assert field("sample", "x.fa") == ["P1", "P1"]


def test_label_by_file_takes_several_folders_as_the_classes():
    write(**{f"data/{name}.fa": ">a\nACGT\n" for name in ("tumour/s1", "tumour/s2", "normal/s3")})
    assert field("label", ["data/normal/", "data/tumour"], label_by_file=True) == ["normal", "tumour", "tumour"]
    assert field("label", "data", label_by_file=True) == ["normal", "tumour", "tumour"]
    assert field("label", "data/tumour", label_by_file=True) == ["s1", "s2"]
    assert field("label", ["data/tumour", "data/normal/s3.fa"], label_by_file=True) == ["tumour", "tumour", "s3"]


def test_an_empty_file_among_others_is_a_sample_with_no_circles(caplog):
    write(**{"in/a.bed": "", "in/b.bed": "chr1\t0\t9\n", "in/c.bed": "#chr\tstart\tend\n", "in/d.bed": "# none\n"})
    Path("in/e.bed.gz").write_bytes(gzip.compress(b""))
    assert field("sample", "in") == field("sample", sorted(Path("in").iterdir())) == ["b"]
    assert "No circles were found in in/a.bed, in/c.bed, in/d.bed, in/e.bed.gz" in caplog.text


@pytest.mark.parametrize(
    "widths", [(60, 60, 60, 3), (60, 23), (70, 70), (47, 47, 5), (60, 60, 9, 60, 31), (47,) * 1200 + (5,)], ids=len
)
def test_wrapped_lines_do_not_become_several_circles(widths):
    content = "".join(f"{GENOME['chr1'][:width]}\n" for width in widths)
    with pytest.raises(InputError, match=r"look like one sequence, wrapped; give --format sequence .* --format lines"):
        read(content)
    assert [circle.sequence for circle in read(content, format="sequence")] == [content.replace("\n", "")]
    assert len(read(content, format="lines")) == len(widths)


def test_sequence_copied_from_genbank():
    whole = "GATCCTCCATATACAACGGTATCTCCACCTCA"
    write(
        **{
            "a.txt": NUMBERED,
            "b.txt": NUMBERED[7:-3],
            "c.fa": f">x\n{NUMBERED[7:]}",
            "d.csv": f'id,seq\nx,"{NUMBERED}"\n',
        }
    )
    assert field("sequence", ["a.txt", "b.txt", "c.fa", "d.csv", NUMBERED, NUMBERED[7:-3]]) == [whole] * 6
    with pytest.raises(InputError, match="the line numbered 81 should begin at base 21"):
        field("sequence", NUMBERED.replace("21", "81"))


def test_linear_records_are_skipped_unless_asked_for():
    record = SeqRecord(Seq("ACGT"), "a", "a", annotations={"molecule_type": "DNA", "topology": "circular"})
    linear = SeqRecord(Seq("GGCC"), "b", "b", annotations={"molecule_type": "DNA", "topology": "linear"})
    genbank = (record.format("genbank") + linear.format("genbank")).replace(" ", "~")
    for content in (
        genbank,
        ">a\nACGT\n>b~[topology=linear]\nGGCC\n",
        ">a~circular=true\nACGT\n>b~circular=no\nGGCC\n",
    ):
        kept, skipped = skips(content)
        assert kept == ["a"] and skipped["b"].startswith("not circular")
        assert skips(content, keep_linear=True) == (["a", "b"], {})
    assert field("id", [record, linear]) == ["a"]


def test_a_data_frame_is_a_table():
    frame = pd.DataFrame({"chr": ["chr1", "chr2"], "start": [100.0, 300], "end": [200, 450], "strand": ["+", "-"]})
    frame = frame.assign(width=[100, 150], reads=pd.array([3, None], "Int64"), label=pd.Categorical(["a", "b"]))
    expected = [GENOME["chr1"][100:200], minus(GENOME["chr2"][300:450])]
    assert field("sequence", frame) == field("sequence", frame.set_axis([7, 3])) == expected
    assert field("columns", frame) == [{"reads": "3"}, {"reads": ""}]
    assert field("label", frame, where="reads>=2") == ["a"]
    assert (
        field("id", frame.set_axis(["x", "y"]))
        == field("id", frame.assign(id=["x", "y"]).set_index("id"))
        == ["x", "y"]
    )
    assert field("sequence", pd.DataFrame([["chr1", 100, 200]])) == expected[:1]
    assert field("sequence", pd.DataFrame(expected)) == field("sequence", pd.Series(expected)) == expected
    with pytest.raises(InputError, match=r"the DataFrame, row 2: the strand 'x'"):
        field("id", frame.assign(strand=["+", "x"]))


def test_a_dict_of_sequences():
    given = {"a": "acgt", 2: Seq("GGCC"), "c": SeqRecord(Seq("TTAA"), "other")}
    assert [(c.id, c.sequence) for c in read_circles(given)] == [("a", "ACGT"), ("2", "GGCC"), ("c", "TTAA")]
    with pytest.raises(InputError, match=r"item 1 \(a\): .* is not a DNA letter"):
        field("id", {"a": "genome.fa"})
    assert field("id", pd.Series({"a": "ACGT", "b": "GGCC"})) == ["a", "b"]
    with pytest.raises(TypeError, match="'a' has a list"):
        field("id", {"a": ["ACGT"]})
    with pytest.raises(TypeError, match="pass a DataFrame"):
        field("id", [{"id": "cat", "sequence": "ACGT"}])


def test_a_region_counts_as_in_a_genome_browser():
    assert main(["extract", "chr1:101-500", "chr2:1,001-1,100(-)", "--genome", "genome.fa", "-o", "o.fa"]) == 0
    assert field("sequence", "o.fa") == [GENOME["chr1"][100:500], minus(GENOME["chr2"][1000:1100])]
    assert field("sequence", "chr1:101-500", coordinates="0-based") == [GENOME["chr1"][101:500]]
    with pytest.raises(InputError, match=r"chr1:101-500: this holds coordinates.* --genome"):
        list(read_circles("chr1:101-500"))
