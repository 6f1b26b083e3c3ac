"""What is particular to one tool's files. In these a space stands for a tab, and `~` for a space."""

from pathlib import Path

import pytest
from small_genome import loci, read, skips
from support import ROOT, code_blocks

from eccdnamamba.cli import build_parser
from eccdnamamba.errors import InputError
from eccdnamamba.io import headers, read_circles, tables
from eccdnamamba.io.columns import USUAL_NAMES, column_key
from eccdnamamba.io.formats import FORMATS, TABLE_FORMATS, TableFormat, markdown_table
from eccdnamamba.io.options import ReadOptions

pytestmark = pytest.mark.usefixtures("beside_genome")


def test_the_docs_and_the_flag_follow_from_the_records():
    assert markdown_table() in (ROOT / "docs/formats.md").read_text()
    for name in FORMATS:
        assert build_parser().parse_args(["extract", "x", "-o", "y", "--format", name]).format == name
    rows = [line.split("|") for line in (ROOT / "docs/inputs.md").read_text().splitlines() if line.startswith("| `--")]
    documented = {row[1].strip(" `"): [*map(column_key, row[2].split(","))] for row in rows}
    roles = [name.removesuffix("_column") for name in vars(ReadOptions()) if name.endswith("_column")]
    assert len(roles) == 10 and all(documented[f"--{role}-column"] == USUAL_NAMES[role].split() for role in roles)


@pytest.mark.parametrize(
    "content",
    [
        "eccDNA_id,Regions,Strand,Length,Seg_total\nMeccDNA1,chr1:100-200|chr2:300-400,-|+,100,1\n",
        "eccDNA_id,chr,start0,end0,strand,hit_index\nMeccDNA1,chr1,100,200,-,1\nMeccDNA1,chr2,300,400,+,2\n",
        "eccDNA_id,region_idx,chr,start,end,strand,role\nMeccDNA1,1,chr1,100,200,-,primary\nMeccDNA1,2,chr2,300,400,+,candidate\n",
        "chr1 100 200 MeccDNA1|site1/2 1 - 100\nchr2 300 400 MeccDNA1|site2/2 1 + 100\n",
        "chr1 100 200 MeccDNA1|primary 1 -\nchr2 300 400 MeccDNA1|candidate 1 +\n",
    ],
)
def test_circleseekers_alternative_loci_are_not_fragments(content):
    (circle,) = read(content)
    assert (circle.id, circle.fragments) == ("MeccDNA1", (("chr1", 100, 200, "-"),))
    assert circle.columns["alternative_loci"] == "chr2:300-400"


def test_circleseekers_length_is_a_consensus():
    header = "eccDNA_id,chr,start0,end0,strand,length\n"
    kept, skipped = skips(f"{header}a,chr1,100,200,+,101\nb,chr1,100,200,+,97\nc,chr1,100,200,+,400\n")
    assert kept == ["a", "b"] and "given as 400, but the coordinates span 100" in skipped["c"]


def test_amplicon_classifiers_cycle_classes():
    classes = ["ecDNA-like", "BFB-like", "ecDNA-like_BFB-like", "ecDNA-like_Invalid", "Rearranged"]
    content = "Segment 1 chr1 100 199\nCycle=9;Copy_count=1;IsCyclicPath=False;CycleClass=Linear;Segments=0+,1-,0+\n"
    for n, kind in enumerate(classes):
        content += f"Cycle={n};Copy_count={n};Length={99 + n % 2};IsCyclicPath=True;CycleClass={kind};Segments=1+\n"
    kept, skipped = skips(content)
    assert kept == ["cycle0", "cycle2"]
    assert skipped["cycle1"] == "not circular: CycleClass is BFB-like" and len(skipped) == 4
    assert loci(content, keep_linear=True) == ["chr1:100-200-", *["chr1:100-200+"] * 5]
    (circle,) = read(content, name="P_7_amplicon2_annotated_cycles.txt", where="Copy_count>1")
    assert (circle.sample, circle.columns["Copy_count"]) == ("P_7", "2")
    with pytest.raises(InputError, match="line 3: the length is given as 90, but the segments span 100"):
        read(content.replace("Length=99", "Length=90"))


def test_only_ecdna_features_of_a_classification_folder_are_circles():
    Path("beds").mkdir()
    for name in ("s1_amplicon1_ecDNA_1", "s1_amplicon1_unknown_1", "s2_amplicon3_Complex non-cyclic_1"):
        Path(f"beds/{name}_intervals.bed").write_text("chr1\t100\t200\nchr2\t0\t50\n")
    (circle,) = read_circles("beds", genome="genome.fa")
    assert (circle.id, circle.sample, circle.footprint, len(circle.sequence)) == (
        "s1_amplicon1_ecDNA_1",
        "s1",
        True,
        150,
    )


def test_footprints_are_announced(caplog):
    whole, footprint, single = read(
        "regions\nchr1:1-9(+),chr2:1-9(-)\nchr1:1-9,chr2:1-9\nchr1:1-9\n", coordinates="1-based"
    )
    assert (whole.footprint, footprint.footprint, single.footprint) == (False, True, False)
    assert "Only a footprint is known for 1 of 3 circles" in caplog.text


@pytest.mark.parametrize(
    "ending", ["250 ['Chimeric_1',~'Chimeric_2'] Merged_circ_1", "250 1 ['a-read'] complex Merged_circ_1"]
)
def test_nanocircles_other_files(ending):
    (circle,) = read(f"chr1 100 200 100 chr2 300.0 450.0 150.0 nan nan nan nan {ending}\n")
    assert (circle.id, len(circle.sequence), circle.footprint) == ("Merged_circ_1", 250, True)


def test_older_cresil_says_ctc():
    header = "id merge_region merge_len num_region ctc\n"
    assert skips(f"{header}a chr1:1-9_+ 9 1 True\nb chr1:1-9_+ 9 1 False\n") == (
        ["a"],
        {"b": "not circular: ctc is False"},
    )


def test_flye_needs_its_table_of_contigs():
    contigs = ">contig_1\nACGTACGTAC\n>contig_2\nGGCCGGCCAA\n"
    with pytest.raises(InputError, match=r"only in s1.assembly_info.txt; .* --keep-linear"):
        read(contigs, name="s1.assembly.fasta")
    assert len(read(contigs, name="s1.assembly.fasta", keep_linear=True)) == len(read(contigs, name="other.fa")) == 2
    Path("flye").mkdir()
    Path("flye/assembly_graph.gfa").write_text("S\tedge_1\tACGT\nL\tedge_1\t+\tedge_1\t+\t0M\n")
    Path("flye/assembly_info.txt").write_text(
        "#seq_name\tlength\tcov.\tcirc.\ncontig_2\t10\t7\tY\ncontig_1\t10\t9\tN\n"
    )
    assert skips(contigs, name="flye/assembly.fasta")[0] == [c.id for c in read_circles("flye")] == ["contig_2"]
    with pytest.raises(InputError, match=r"line 1: .* is it from another assembly"):
        read(">contig_1\nACGT\n", name="flye/assembly.fasta")


def test_only_a_loop_on_its_own_is_a_circle_in_gfa():
    segments = "H VN:Z:1.0\n" + "".join(f"S {name} ACGTTAC\n" for name in ("loop", "repeat", "hairpin", "other"))
    links = "L loop + loop + 2M\nL repeat + repeat + 0M\nL repeat + other + 0M\nL hairpin + hairpin - 0M\n"
    kept, skipped = skips(segments + links)
    assert kept == ["loop"] and "a repeat" in skipped["repeat"] and len(skipped) == 3
    assert read(segments + links)[0].sequence == "ACGTT"
    with pytest.raises(InputError, match=r"line 6: the overlap '\*'"):
        read(segments + links.replace("2M", "*"))


def test_gff():
    circles = "##gff-version~3\nchr1 x eccDNA 101 200 . + . ID=a;label=lung%20cancer;reads=3\n"
    circles += "chr2 x eccDNA 301 450 . - . ID=b;label=normal\nchr2 x eccDNA 1 9 . - . ID=c;Is_circular=false\n"
    assert loci(circles + "##FASTA\n>chr1\nACGT\n") == ["chr1:100-200+", "chr2:300-450-"]
    (first,) = read(circles, where="reads>=2")
    assert (first.id, first.label, first.columns["reads"]) == ("a", "lung cancer", "3")
    parts = circles + "chr1 x part 101 120 . + . Parent=a\nchr1 x part 181 200 . - . Parent=a\n"
    with pytest.raises(InputError, match=r"line 5: features of the types 'eccDNA' and 'part'.* --where type="):
        read(parts)
    assert len(read(parts, where="type=eccDNA")) == 2
    with pytest.raises(InputError, match="--join-by Parent"):
        read(parts, where="type=part")
    assert loci(parts, where="type=part", join_by="Parent") == ["chr1:100-120+ chr1:180-200-"]


def test_kmers_that_do_not_overlap_are_refused():
    with pytest.raises(InputError, match="line 3: the k-mers do not overlap"):
        read("sequence label\nACG~CGT~GTT 1\nACG~TTT~GTT 0\n")
    assert read("sequence label\nACG~TTT~GTT 0\n")[0].sequence == "ACGTTTGTT"


def test_the_documented_record_is_all_that_a_new_caller_needs(monkeypatch):
    (block,) = code_blocks((ROOT / "docs/formats.md").read_text(), "python")
    record = eval(block, {"TableFormat": TableFormat})
    for module in (headers, tables):
        monkeypatch.setattr(module, "TABLE_FORMATS", [record, *TABLE_FORMATS])
    content = "molecule chr piece_start piece_end strand\nm chr1 101 200 +\nm chr2 301 450 -\n"
    assert loci(content) == ["chr1:100-200+ chr2:300-450-"]
