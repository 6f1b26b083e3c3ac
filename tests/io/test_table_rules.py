"""The rules that hold for every table, known or not. In these files a space stands for a tab, and `~` for a space."""

import logging
from pathlib import Path

import pytest
from small_genome import GENOME, loci, minus, read, skips

from eccdnamamba.errors import InputError
from eccdnamamba.io import read_circles

pytestmark = pytest.mark.usefixtures("beside_genome")

ZERO = {"coordinates": "0-based"}
TWO = ["chr1:100-200+", "chr2:300-450-"]
JOINED = [" ".join(TWO)]


@pytest.mark.parametrize(
    ("plus", "minus"),
    [
        *(("+", dash) for dash in "-\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}"),
        ("Forward", "REVERSE"),
        ("sense", "antisense"),
        ("(+)", "(-)"),
        ("plus~strand", "minus~strand"),
        ("*", "'-"),
    ],
)
@pytest.mark.parametrize(
    "layout",
    [
        "chr start end strand\nchr1 100 200 {}\nchr2 300 450 {}\n",
        "way chr start end\n{} chr1 100 200\n{} chr2 300 450\n",
        "chr1 100 200 a 0 {}\nchr2 300 450 b 0 {}\n",
        "chr1 100 200 17 0.5 x 3 {}\nchr2 300 450 4 0.7 x 9 {}\n",
        "region Orientation\nchr1:100-200 {}\nchr2:300-450 {}\n",
    ],
)
def test_a_strand_is_read_in_any_column_and_in_the_usual_words(layout, plus, minus):
    assert loci(layout.format(plus, minus), **ZERO) == TWO


@pytest.mark.parametrize(
    "content",
    [
        "chr start end strand\nchr1 100 200 +\nchr2 300 450 both\n",
        "chr start end strand\nchr1 100 200 1\nchr2 300 450 0\n",
        "chr start end way\nchr1 100 200 +\nchr2 300 450 both\n",
        "chr1 100 200 a 0 +\nchr2 300 450 b 0 both\n",
        "chr1 100 200 a 0 up\nchr2 300 450 b 0 down\n",
        "chr1 100 200 a -\nchr2 300 450 b +/-\n",
        "region\nchr1:100-200(+)\nchr2:300-450(both)\n",
        "chr start end strand sequence\nchr1 0 4 both ACGT\n",
    ],
)
def test_a_strand_that_is_not_understood_is_never_plus(content):
    with pytest.raises(InputError, match=r"^calls.txt, line \d: the strand '\S+' is not understood"):
        read(content, **ZERO)


@pytest.mark.parametrize("values", [("1", "-1"), ("F", "R"), ("positive", "negative")])
def test_values_that_may_mean_something_else_are_strands_only_in_the_strands_column(values):
    layout = "chr start end {}\nchr1 100 200 {}\nchr2 300 450 {}\n"
    assert loci(layout.format("strand", *values), **ZERO) == loci(layout.format("dir", *values), **ZERO) == TWO
    assert loci("chr1 100 200 a 0 {}\nchr2 300 450 b 0 {}\n".format(*values)) == TWO
    with pytest.raises(InputError, match="'HPV' may be the strand"):
        read(layout.format("HPV", *values), **ZERO)
    plus, other = values
    lists = f"regions way\nchr1:1-9 {plus}\nchr1:1-9;chr2:1-9 {plus};{plus}\nchr1:1-9 {plus}\nchr2:1-9 {other}\n"
    with pytest.raises(InputError, match="'way' may be the strand"):
        read(lists, **ZERO)


def test_a_dash_in_a_windows_encoding_is_not_plus():
    Path("calls.bed").write_bytes("chr1\t100\t200\ta\t\N{EN DASH}\n".encode("cp1252"))
    with pytest.raises(InputError, match="line 1: the strand is not UTF-8"):
        list(read_circles("calls.bed", genome="genome.fa"))


def test_columns_that_only_resemble_strands_are_left_alone():
    content = "chr start end who direction\nchr1 100 200 F up\nchr2 300 450 M down\n"
    assert loci(content, **ZERO) == ["chr1:100-200+", "chr2:300-450+"]
    assert loci("chr start end n\n" + "chr1 100 200 1\n" * 2 + "chr1 100 200 -\n", **ZERO) == TWO[:1] * 3
    assert loci("chr start end is_reverse\nchr1 100 200 FALSE\nchr2 300 450 TRUE\n", **ZERO) == TWO


@pytest.mark.parametrize(("first", "later"), [(".", "-"), ("1", "-1")])
def test_a_strand_that_appears_late_is_not_missed(first, later):
    content = "".join(f"chr1 300 450 c{n} {first if n < 1100 else later}\n" for n in range(1101))
    with pytest.raises(InputError, match=r"line 1101: .* may be the strand"):
        read(content)
    assert loci(content, strand_column="column_5")[-1] == "chr1:300-450-"


def test_a_strand_in_doubt_is_asked_for():
    content = "chr start end a b\nchr1 100 200 + -\nchr2 300 450 - -\n"
    with pytest.raises(InputError, match=r"'a' or 'b' may be the strand; .* --strand-column"):
        read(content, **ZERO)
    assert loci(content, strand_column="a", **ZERO) == TWO
    assert loci(content, strand_column="none", **ZERO) == ["chr1:100-200+", "chr2:300-450+"]
    with pytest.raises(InputError, match="'hit' may be the strand"):
        read("chr start end hit\nchr1 100 200 -\n", **ZERO)
    assert loci("chr start end gene gene_strand\nchr1 100 200 - -\n", **ZERO) == TWO[:1]
    assert loci("chr start end name\nchr2 300 450 chr2:301-450(-)\n", **ZERO) == TWO[1:]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("chr1:100-200;chr2:300-450 -", "each of them or the whole circle"),
        ("chr1:100-200;chr2:300-450 +;-;+", "3 strands are given for 2 regions"),
        ("chr1:100-200(+) -", "contradicts"),
        ("chr1:100-200|chr2:300-450 +|-", "alternative loci of one repeat; give --format table"),
    ],
)
def test_regions_that_could_mean_two_things_are_refused(row, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read(f"regions strand\n{row}\n", **ZERO)


def test_regions_outrank_the_first_fragments_columns():
    content = "chr start end {}\nchr1 100 200 chr1:101-200(+),chr2:301-450(-)\nchrX 5 50 chrX:6-50(-)\n"
    for name in ("location", "structure"):
        assert loci(content.format(name), **ZERO) == [*JOINED, "chrX:5-50-"]
    second = "chr start end partner\nchr1 100 200 chr2:300-450(-)\n"
    with pytest.raises(InputError, match=r"'partner' holds other regions.* --regions-column none"):
        read(second, **ZERO)
    assert loci(second, regions_column="none", **ZERO) == TWO[:1]
    assert loci(second, regions_column="partner", **ZERO) == TWO[1:]


@pytest.mark.parametrize(
    ("header", "rows", "column"),
    [
        ("", ["x 0 +", "x 0 -"], "column_4"),
        ("", ["f1 1 +", "f2 1 -", "f3 2 +"], "column_5"),
        ("", ["+ 3 m1", "- 8 m1"], "column_6"),
        ("chr start end name strand", ["x +", "x -"], "name"),
        ("chr start end id strand parent", ["f1 + 7", "f2 - 7"], "parent"),
        ("chr start end strand thing", ["+ 4", "- 4", "+ 9"], "thing"),
        ("chr start end strand thing", ["+ B", "- B", "+ A"], "thing"),
    ],
)
def test_rows_that_look_like_fragments_stop_and_name_the_flag(header, rows, column):
    starts = ["chr1 100 200", "chr2 300 450", "chrX 5 50"]
    content = "\n".join([header, *(f"{start} {row}" for start, row in zip(starts, rows, strict=False))]) + "\n"
    with pytest.raises(InputError, match=f"line 3: .* --join-by {column} to join such rows, or --join-by none"):
        read(content, **ZERO)
    assert loci(content, join_by=column, **ZERO)[:1] == JOINED
    assert loci(content, join_by="none", **ZERO)[:2] == loci(content, format="bed")[:2] == TWO


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("chr1 0 9 c1\nchr1 20 30 c2\nchr2 0 9 c1\n", "line 3: this row shares 'c1'"),
        ("chr1 0 9 9 S1\nchr1 20 30 10 S1\n", "line 2: this row shares 'S1'"),
        ("chr1 0 9 1\nchr1 20 30 1\nchr2 0 9 2\n", "line 2: this row shares '1'"),
        ("".join(f"chr1 {n} {n + 50} c{min(n, 1500)}\n" for n in range(1502)), "line 1502: this row shares"),
        ("chr1 0 9 c1_1\nchr1 20 30 c1_2\nchr2 0 9 c2_1\n", "'c1_1' and 'c1_2' may be fragments"),
        ("chr1 0 9 a|frag1\nchr1 20 30 a|frag2\n", "may be fragments"),
        ("id,chr,start,end\nc1,chr1,0,9\n,chr2,0,9\n", "line 3: the row has no id"),
        ("chr1 0 9 chr2 20 30\n", "'column_4' belongs to a second locus"),
        ("chr start end start2 end2\n1 0 9 12000 13000\n", "'start2' belongs to a second locus"),
        ("1 0 9 2 12000 13000 c1\n", "'column_4' belongs to a second locus"),
        ("chr1 0 9 circle1.1\nchr1 20 30 circle1.2\n", "may be fragments"),
        ("chr1 0 9 e1_a\nchr1 20 30 e1_b\nchr2 0 9 e2_a\n", "may be fragments"),
        ("eccDNA,chr,start,end\nc1,chr1,0,9\n,chr2,0,9\n", "line 3: the row has no id"),
        ("chr start end sample_amplicon\nchr1 0 9 x\nchr2 0 9 x\n", "shares 'x' under 'sample_amplicon'"),
        ("chr start end part\nchr1 0 9 1/2\nchr1 20 30 2/2\nchr2 0 9 1/1\n", "'part' numbers the fragments"),
        ("".join(f"chr1 {n} {n + 50} 50 CRC{n // 40}\n" for n in range(120)), "shares 'CRC0'"),
        ("chr start end seg_index\nchr1 0 9 1\nchr1 20 30 2\nchr2 0 9 1\n", "'seg_index' numbers the fragments"),
        ("chr start end n_fragments\nchr1 0 9 3\n", "said to have 3 fragments, but the file gives 1"),
    ],
    ids=lambda value: value[:40],
)
def test_other_signs_of_fragments(content, message):
    with pytest.raises(InputError, match=f"{message}.*--join-by none"):
        read(content, **ZERO)
    assert len(read(content, join_by="none", **ZERO)) == content.count("\n") - ("start" in content)


@pytest.mark.parametrize(
    "content",
    [
        "chr1 0 10 3 sampleA\nchr1 50 70 4 sampleA\n",
        "chr1 0 10 .\nchr1 50 70 .\n",
        "chr1 0 10 2\nchr1 20 30 2\nchr1 50 70 3\n",
        "chr1 0 900 a 900 +\n" * 9 + "chr1 0 1500 b 1000 +\n",
        "id chr start end group\na chr1 0 9 case\nb chr1 20 30 case\nc chr2 0 9 control\n",
        "".join(f"chr1 {n} {n + 50} ecc{n} {n // 20} +\n" for n in range(40)),
        "chr1 0 10 a\nchr1 0 10 a\n",
        "chr1 0 10 1\nchr1 20 30 1\nchr1 50 70 15\n",
        "".join(f"chr1 {n} {n + 50} eccDNA\n" for n in range(150)),
        "".join(f"chr1 {n} {n + 50} {200 - n // 3}\n" for n in range(150)),
        "".join(f"chr1 {n} {n + 50} S1_{n}\n" for n in range(150)),
        "id sample chr start end\nc1 P1 chr1 0 10\nc1 P2 chr1 50 70\n",
        "chr start end gene tissue reads build\nchr1 0 9 TP53 T1 1 hg19\nchr1 20 30 TP53 T1 1 hg19\n"
        "chr2 0 9 MYC T2 2 hg19\n",
    ],
    ids=lambda value: value[:40],
)
def test_shared_values_that_are_no_sign_of_fragments(content):
    assert len(read(content, **ZERO)) == content.count("\n") - ("start" in content)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a chr1 0 9 1 1 x\nb chr1 20 30 1 1 x\na chr2 0 9 1 1 x", "line 4: .* not on neighbouring rows"),
        ("a chr1 0 9 1 3 x\na chr2 0 9 3 3 x", "numbered 1, 3; is one missing"),
        ("a chr1 0 9 1 3 x\na chr2 0 9 2 3 x", "said to have 3 fragments, but the file gives 2"),
        ("a chr1 0 9 1 2 x\na chr2 0 9 2 2 y", "the labels x;y"),
        ("a chr1 0 9 1 1 x\n{header}a chr2 0 9 1 1 x", "goes on below a repeated header"),
        ("a chr1 0 9 1 1 x\nNA chr2 0 9 1 1 x", "line 3: the row has no id"),
    ],
)
def test_fragments_that_do_not_make_a_whole_circle_are_refused(rows, message):
    header = "id chr start end seg_index seg_total label\n"
    with pytest.raises(InputError, match=message):
        read(header + rows.format(header=header) + "\n", join_by="id", **ZERO)


def test_fragments_follow_their_numbers():
    content = "id chr start end strand {}\na chr2 300 450 - 8\na chr1 100 200 + 7\nb chrX 5 50 + NA\n"
    assert loci(content.format("order"), join_by="id", **ZERO) == [*JOINED, "chrX:5-50+"]
    with pytest.raises(InputError, match=r"'k' may number each circle's fragments.* --order-column none"):
        read(content.format("k"), join_by="id", **ZERO)
    assert loci(content.format("k"), join_by="id", order_column="k", **ZERO)[:1] == JOINED
    assert loci(content.format("k"), join_by="id", order_column="none", **ZERO)[0] == " ".join(TWO[::-1])


@pytest.mark.parametrize("first", ["chr1 100", "chr1~100~200~c1"])
def test_a_bad_first_row_is_listed_and_not_taken_for_a_title(first):
    kept, skipped = skips(f"{first}\nchr1 100 200 c2\nchr2 300 450 c3\n")
    assert kept == ["c2", "c3"] and len(skipped) == 1


def test_a_blank_sample_is_unknown():
    content = "sample sequence\nP1 ACGT\n GGCC\n"
    assert [circle.sample for circle in read(content)] == ["P1", None]
    with pytest.raises(InputError, match="line 3: the row has no sample"):
        read(content, where="sample=P1")


def test_where_never_takes_a_fragment_out_of_a_circle():
    content = "id chr start end strand depth\na chr1 100 200 + 9\na chr2 300 450 - 2\nb chrX 5 50 + 7\n"
    assert loci(content, join_by="id", where="depth>5", **ZERO) == ["chrX:5-50+"]
    (first, _) = read(content, join_by="id", where="depth>1", **ZERO)
    assert first.columns == {"depth": "9;2"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("granges.bed", "seqnames start end width strand\nchr1 101 200 100 *\nchr2 301 450 150 -\n"),
        ("granges.bed", "chr1 101 200 100 *\nchr2 301 450 150 -\n"),
        ("calls.bed", "chr start~(1-based) end strand\nchr1 101 200 +\nchr2 301 450 -\n"),
        ("calls.txt", "chr start0 end0 strand\nchr1 100 200 +\nchr2 300 450 -\n"),
        ("calls.txt", "chr start end Length~(bp) strand\nchr1 100 200 100 +\nchr2 300 450 NA -\n"),
        ("calls.txt", "region extent\nchr1:101-200 100\nchr2:301-450(-) 150\n"),
        ("calls.bed", "#~coordinates~are~1-based\nchr1 101 200 a 0 +\nchr2 301 450 b 0 -\n"),
        ("calls.txt", "chr start end width strand\nx chr1 101 200 100 +\ny chr2 301 450 150 -\n"),
        ("calls.txt", "#ref from to way\nchr1 100 200 +\nchr2 300 450 -\n"),
    ],
)
def test_a_length_or_the_header_settles_the_convention(name, content):
    assert loci(content, name=name) == TWO


def test_a_length_is_checked(caplog):
    caplog.set_level(logging.INFO, "eccdnamamba")
    granges = "seqnames start end width\nchr1 101 200 100\n"
    assert loci(granges) == TWO[:1] and "1-based, closed, as 'width' shows" in caplog.text
    for content, options, message in [
        (granges + "chr1 101 200 99\n" + "chr1 101 200 100\n", {}, "line 3: the length is given as 99, but .* 100 bp"),
        (granges, ZERO, "--coordinates says .* 0-based, half-open, but 'width' fits 1-based"),
        (granges.replace("start", "chromStart"), {}, "the header says"),
        ("id sequence length\na ACGTACGT 500\n", {}, "given as 500, but the sequence has 8 bp"),
    ]:
        with pytest.raises(InputError, match=f"{message}.*--length-column none"):
            read(content, **options)
        assert read(content, length_column="none", **ZERO)
    with pytest.raises(InputError, match="say how they count"):
        read("seqnames start end\nchr1 101 200\n", name="granges.bed")
    assert loci("chr start end size\nchr1 100 200 small\n", **ZERO) == TWO[:1]


@pytest.mark.parametrize(
    ("column", "circle", "other"),
    [
        ("is_circular", "TRUE", "FALSE"),
        ("circ.", "Y", "N"),
        ("is_linear", "0", "1"),
        ("anything", "circular", "Linear"),
        ("amplicon_type", "ecDNA", "Complex~non-cyclic"),
    ],
)
def test_what_is_marked_as_not_circular_is_skipped_and_listed(column, circle, other):
    content = f"id sequence {column}\na ACGT {circle}\nb GGCC {other}\nc TTAA NA\n"
    assert skips(content) == (["a", "c"], {"b": f"not circular: {column} is {other.replace('~', ' ')}"})
    assert skips(content, keep_linear=True) == (["a", "b", "c"], {})


def test_a_label_or_a_file_may_be_called_linear():
    assert len(read("sequence label sample source_file\nACGT linear linear linear.fa\n")) == 1
    assert len(read("sequence shape\nACGT linear\n", label_column="shape")) == 1
    with pytest.raises(InputError, match="'maybe' under 'circular' is neither true nor false"):
        read("sequence circular\nACGT maybe\n")


@pytest.mark.parametrize(
    "content",
    [
        "chr1 1,100 1,200\nchr2 13,300 13,450\n",
        "chr1;1,100;1,200\nchr2;13,300;13,450\n",
        "chr1~1,100~1,200\nchr2~13,300~13,450\n",
        "0 chr1 1100 1200\n1 chr2 13300 13450\n",
        "7 chr1 1100 1200\n19 chr2 13300 13450\n",
        ",0,1,2\n0,chr1,1100,1200\n1,chr2,13300,13450\n",
        "0 1 2\nchr1 1100 1200\nchr2 13300 13450\n",
        "0 1 1100 1200\n1 2 13300 13450\n",
        '"","V1","V2","V3"\n"1","chr1",1100,1200\n"2","chr2",13300,13450\n',
        ",,chr1,1100,1200,\n,,chr2,13300,13450,\n",
        "NC_000001.11 1100 1200\nNC_000002.12 13300 13450\n",
    ],
)
def test_a_bed_file_as_people_save_it(content, caplog):
    assert [circle.sequence for circle in read(content)] == [GENOME["chr1"][1100:1200], GENOME["chr2"][13300:13450]]
    assert "Skipped" not in caplog.text


def test_rising_lengths_before_a_locus_are_not_row_numbers():
    with pytest.raises(InputError, match="say how they count"):
        read("100 chr1 101 200 +\n150 chr2 301 450 -\n")


def test_later_rows_cannot_bring_columns_that_go_unread():
    with pytest.raises(InputError, match="line 1201: 6 cells where the first rows have 3"):
        read("chr1 0 10\n" * 1200 + "chr1 0 10 a 0 -\n")


def test_blocks_are_read_under_a_header_too():
    (circle,) = read("chrom chromStart chromEnd strand blockSizes blockStarts\nchr1 100 200 - 10,20 0,80\n")
    assert circle.sequence == minus(GENOME["chr1"][100:110] + GENOME["chr1"][180:200])
    assert not circle.footprint


@pytest.mark.parametrize("separator", [" ", ",", "~"])
def test_ids_and_sequences_need_no_header(separator):
    circles = read("a ACGTTT\nb2 ggccaa\n".replace(" ", separator))
    assert [(circle.id, circle.sequence) for circle in circles] == [("a", "ACGTTT"), ("b2", "GGCCAA")]
    assert [c.label for c in read("ACGTTT 1\nGGCCAA 0\n".replace(" ", separator), label_column="column_2")] == [
        "1",
        "0",
    ]


@pytest.mark.parametrize(
    "content",
    [
        "chr1 5 {}\n",
        "chr start end\nchr1 {} 9\n",
        "region\nchr1:5-{}\n",
        "chr1 5 {}.0\n",
        "Segment 1 chr1 0 {}\nCycle=1;Segments=1+\n",
        "chr1 x eccDNA 5 {} . + . ID=a\n",
    ],
)
def test_an_endless_coordinate_gets_one_short_line(content):
    with pytest.raises(InputError, match=r"^calls.txt, line \d: the position 9+... is 5,00\d characters long$"):
        read(content.format("9" * 5000), **ZERO)


def test_where_compares_numbers_in_a_headerless_format():
    rows = "".join(
        f"chr1 {n} 90 0 {reads} 190.0 8.8 1.0 0.99 1.0 0.0\n" for n, reads in enumerate(["1", "2", "10", "NA"])
    )

    def kept(*where):
        return [circle.columns["split_reads"] for circle in read(rows, where=where)]

    assert kept("split_reads>=2") == kept("Split reads > 1.5") == ["2", "10"]
    assert kept("split_reads>=2", "split_reads<10") == kept("split_reads=2.0") == kept("column_5==2") == ["2"]
    assert kept("split_reads<=2", "start!=0") == ["2"]
    for where, message in [
        ("reads>1", "no column 'reads' for --where; the columns are: chrom, start, end, discordants, split_reads"),
        ("chrom>1", "line 1: 'chr1' under 'chrom' is not a number"),
        ("split_reads>two", "takes a number"),
    ]:
        with pytest.raises(InputError, match=message):
            kept(where)
    assert len(read("seq n\nAC 1,500\nAC 0,5\n", where="n>1")) == 1
    with pytest.raises(InputError, match="'1,500' under 'n' may be a decimal or a whole number"):
        read("seq n\nAC 1,500\n", where="n>2")
