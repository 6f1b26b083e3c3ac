"""Callers' outputs and databases, cut from a small genome."""

import logging
import random
from pathlib import Path

import pytest
from small_genome import fasta, minus

from eccdnamamba.errors import InputError
from eccdnamamba.io import Fragment, SkipLog, read_circles
from eccdnamamba.io import genome as genome_module

RNG = random.Random(2)
CHR1, CHR2, CHRM = ("".join(RNG.choices("ACGT", k=length)) for length in (1000, 700, 90))
CRESIL = "id\tmerge_region\tmerge_len\tnum_region\tctc\tnumreads\ttotalbase\tcoverage\n"


@pytest.fixture(autouse=True)
def genome(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("genome.fa").write_text(fasta(chr1=CHR1, chr2=CHR2.lower(), chrM=CHRM, gap="N" * 100))


def read(content, name="calls.txt", genome="genome.fa", **options):
    Path(name).write_text(content)
    return list(read_circles(name, genome=genome, **options))


def sequences(content, **options):
    return [circle.sequence for circle in read(content, **options)]


# Each writes the 0-based, half-open stretch [a, b) of chr1 in its own way.
WRITERS = {
    "bed": lambda a, b: f"track name=x\nchr1\t{a}\t{b}\tname\t0\t+\n",
    "circle-map": lambda a, b: f"chr1\t{a}\t{b}\t0\t2\t190.0\t8.8\t1.0\t0.99\tNA\t0.0\n",
    "circle-finder": lambda a, b: f"chr1\t{a}\t{b}\t15\n",
    "ecc-finder": lambda a, b: f"1\t{a}\t{b}\t3\t12\t{b - a}\n",
    "fragments": lambda a, b: f"chr1\t{a}\t{b}\t{b - a}\tchim1\n",
    "cresil": lambda a, b: f"{CRESIL}ec1\tchr1:{a + 1}-{b}_+\t{b - a}\t1\tTrue\t9\t900\t9.0\n",
    "amplicon-architect": lambda a, b: f"Segment\t1\tchr1\t{a}\t{b - 1}\nCycle=1;Copy_count=9.5;Segments=1+\n",
    "circlebase": lambda a, b: f"eccid\tchr_hg19\tstart_hg19\tend_hg19\ttissue\necc1\tchr1\t{a + 1}\t{b}\tBrain\n",
    "eccdna-atlas": lambda a, b: f"Chr\tStart\tEnd\teccDNA type\nchr1\t{a + 1}.0\t{b}.0\teccDNA\n",
}


@pytest.mark.parametrize("format", WRITERS)
def test_no_convention_is_off_by_one(format, caplog):
    caplog.set_level(logging.INFO, "eccdnamamba")
    for a, b in [(0, 1), (0, 1000), (999, 1000), (59, 61), (60, 120), (100, 350)]:
        for options in ({}, {"format": format}):
            (circle,) = read(WRITERS[format](a, b), **options)
            assert circle.sequence == CHR1[a:b]
            assert [fragment[1:] for fragment in circle.fragments] == [(a, b, "+")]
            assert format in caplog.messages[-1] and "-based" in caplog.messages[-1]
    with pytest.raises(InputError, match="past the chromosome's end"):
        read(WRITERS[format](990, 1001))


@pytest.mark.parametrize(("extra", "name"), [("-", "chr1:10-40(-)"), ("a\t-", "a"), ("-\t\t", "chr1:10-40(-)")])
def test_a_strand_may_stand_where_the_name_or_score_would(extra, name):
    (circle,) = read(f"chr1\t10\t40\t{extra}\n")
    assert (circle.id, circle.sequence) == (name, minus(CHR1[10:40]))


def test_only_bed_has_names_and_strands():
    (bed,) = read("chr1\t10\t30\t7\t0\t-\n")
    assert (bed.id, bed.sequence, bed.fragments) == ("7", minus(CHR1[10:30]), (Fragment("chr1", 10, 30, "-"),))
    repeats_mode = "chr1\t10\t30\t7\t0\t-1\t1\t1\t1\t0.5\n"
    for row in (repeats_mode, "chr1\t10\t30\t7\n", "chr1 10 30\n"):
        assert [(circle.id, circle.sequence) for circle in read(row)] == [("chr1:10-30", CHR1[10:30])]


def test_one_odd_row_does_not_change_the_format():
    rows = WRITERS["circle-map"](10, 30) * 2 + WRITERS["circle-map"](10, 30).replace("\t0\t", "\t#VALUE!\t")
    assert {circle.id for circle in read(rows)} == {"chr1:10-30"}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("chr2\t100\t150\t50\tc1\t+\nchr1\t10\t40\t30\tc1\t-\nchr2\t0\t5\t5\tc1\t+\n", {}),
        ("chr2\t100\t150\tc1\t0\t+\nchr1\t10\t40\tc1\t0\t-\nchr2\t0\t5\tc1\t0\t+\n", {"format": "fragments"}),
        ("id,chr,start,end,strand\nc,chr2,100,150,+\nc,chr1,10,40,-\nc,chr2,0,5,+\n", {"format": "fragments"}),
        (f"{CRESIL}ec1\tchr2:101-150_+,chr1:11-40_-,chr2:1-5_+\t85\t3\tTrue\t9\t9\t9\n", {}),
        ("chr2:101-150,chr1:11-40(-),chr2:1-5\n", {"coordinates": "1-based"}),
        (
            "Interval\t1\tchr1\t0\t999\nList of cycle segments\nSegment\t1\tchr1\t10\t39\nSegment\t2\tchr2\t0\t4\n"
            "Segment\t3\tchr2\t100\t149\nCycle=1;Copy_count=2;Segments=0+,1+,0-\nCycle=2;Copy_count=2;Segments=0+,2+,0-\n"
            "Cycle=3;Copy_count=5.1;Length=85;IsCyclicPath=True;Segments=3+,1-,2+\n",
            {},
        ),
    ],
)
def test_fragments_are_joined_in_order_with_strands(content, options):
    (circle,) = read(content, **options)
    assert circle.sequence == CHR2[100:150] + minus(CHR1[10:40]) + CHR2[:5]
    assert circle.fragments == (("chr2", 100, 150, "+"), ("chr1", 10, 40, "-"), ("chr2", 0, 5, "+"))


def test_bed12_blocks():
    row = "chr1\t100\t200\tc\t0\t{}\t100\t200\t0\t2\t10,20,\t0,80,\n"
    joined = CHR1[100:110] + CHR1[180:200]
    assert sequences(row.format("+") + row.format("-").replace("\tc\t", "\td\t")) == [joined, minus(joined)]


def test_an_unknown_convention_is_asked_for():
    table = "Chr,Start,End\nchr1,10,20\n"
    with pytest.raises(InputError, match=r"calls.txt: .*--coordinates 0-based .* --coordinates 1-based"):
        read(table)
    with pytest.raises(InputError, match="--coordinates"):
        read("chr1:10-20\n")
    assert sequences(table, coordinates="0-based") == sequences(table, name="calls.bed") == [CHR1[10:20]]
    assert sequences(table, coordinates="1-based") == sequences(table, format="circlebase") == [CHR1[9:20]]
    assert sequences(table, coordinates="0-based-closed") == [CHR1[10:21]]
    assert sequences("chr1\t10\t20\n", coordinates="1-based") == [CHR1[9:20]]


def test_chromosome_spellings_match():
    Path("ensembl.fa").write_text(fasta(**{"1": CHR1, "MT": CHRM}))
    rows = "".join(f"{name}\t5\t25\n" for name in ("chr1", "1", "Chr1", "1.0", "chrM", "MT", "chrMT"))
    assert sequences(rows) == sequences(rows, genome="ensembl.fa") == [CHR1[5:25]] * 4 + [CHRM[5:25]] * 3


def test_impossible_rows_are_listed_with_line_and_reason():
    bad = {
        "chr1\tNA\t20": "bad coordinates",
        "chr1\t990\t1001": "past the chromosome's end",
        "chr9\t1\t20": "unknown contig",
        "chr1\t20\t20": "empty",
        "gap\t0\t50": "all N",
        "chr1\t30\t20": "bad coordinates",
        "chr1\t-5\t20": "bad coordinates",
        "chr1\t0\t501": "over the length limit",
    }
    with SkipLog(Path()) as skipped:
        found = sequences("\n".join([*bad, *["chr1\t0\t500"] * 9]), skipped=skipped, max_length=500)
        listed = list(skipped.rows())
    assert found == [CHR1[:500]] * 9
    assert [(int(line), reason.split(":")[0]) for _, line, _, reason in listed] == list(enumerate(bad.values(), 1))


def test_most_rows_failing_names_the_likely_cause():
    with pytest.raises(InputError, match=r"calls.txt: 2 of 3 records .* line 2.*--genome the assembly"):
        read("chr1\t0\t10\nchr1\t900\t1100\nchr2\t600\t1100\n")
    with pytest.raises(InputError, match=r"1 of 1 records .* raise --max-length"):
        read("chr1\t0\t100\n", max_length=99)


def test_the_limit_is_applied_before_fetching(monkeypatch):
    fetched = []
    monkeypatch.setattr(genome_module.Genome, "fetch", lambda _, fragments: fetched.append(fragments) or "ACGT")
    read("chr1\t0\t900\nchr1\t0\t4\nchr2\t0\t600\n", max_length=100)
    assert fetched == [(("chr1", 0, 4, "+"),)]


def test_a_damaged_cycles_file_is_refused():
    with pytest.raises(InputError, match="line 2: an incomplete segment or cycle"):
        read("Segment\t1\tchr1\t0\t9\nCycle=1;Copy_count=2;Segments=1+,")
    with pytest.raises(InputError, match="line 2: segment 2 is not listed"):
        read("Segment\t1\tchr1\t0\t9\nCycle=1;Copy_count=2;Segments=2+\n")
