import os
import random
from itertools import combinations
from pathlib import Path

import pytest

from eccdnamamba import controls
from eccdnamamba.cli import main
from eccdnamamba.data import placement
from eccdnamamba.data.splits import shared_between, split_circles
from eccdnamamba.errors import InputError
from eccdnamamba.io import Circle, Fragment, read_circles

RNG = random.Random(4)


def block(gc):
    return "".join(RNG.choices("ACGT", [1 - gc, gc, gc, 1 - gc], k=1000))


# Every fourth kilobase is GC-rich, and the circles come from those, as real ones tend to. Some N lie between.
GENOME = {
    name: "".join(block(0.6) if i % 4 == 0 else block(0.35)[:900] + "N" * 100 for i in range(size))
    for name, size in (("chr1", 120), ("chr2", 80), ("chrM", 1))
}
LOCI = [(chrom, i * 8000 + 50, i * 8000 + 50 + RNG.randint(40, 500)) for chrom in ("chr1", "chr2") for i in range(10)]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(placement, "_CHUNK", 64 * 61)  # so that windows and runs of N cross chunks
    Path("genome.fa").write_text("".join(f">{name}\n{text.lower()}\n" for name, text in GENOME.items()))
    bed("circles.bed", LOCI)


def bed(name, loci):
    Path(name).write_text("".join(f"{chrom}\t{start}\t{end}\n" for chrom, start, end in loci))
    return name


def gc(circle):
    return (circle.sequence.count("G") + circle.sequence.count("C")) / len(circle.sequence)


def overlap(a, b):
    return a[0] == b[0] and a[1] < b[2] and b[1] < a[2]


def pseudo_loci(source="circles.bed", **options):
    return [circle.fragments[0] for circle in controls(source, genome="genome.fa", **options)[1::2]]


@pytest.mark.parametrize("match", ["gc", "length"])
@pytest.mark.parametrize("seed", range(4))
def test_controls_are_matched_and_clear_of_circles_and_n(seed, match):
    records = controls("circles.bed", genome="genome.fa", seed=seed, **({} if match == "gc" else {"match": match}))
    real, pseudo = records[::2], records[1::2]
    assert [circle.fragments[0][:3] for circle in real] == LOCI
    for circle, control in zip(real, pseudo, strict=True):
        chrom, start, end, _ = control.fragments[0]
        assert (circle.label, control.label, control.id) == ("eccdna", "pseudo", f"{circle.id}_pseudo")
        assert control.sequence == GENOME[chrom][start:end] and "N" not in control.sequence
        assert (chrom, end - start) == (circle.fragments[0].chrom, len(circle.sequence))
        assert match == "length" or abs(gc(circle) - gc(control)) <= 0.005 + 1e-9
    assert not any(overlap(a.fragments[0], b.fragments[0]) for a, b in combinations(records, 2))
    assert match == "gc" or sum(map(gc, real)) / 20 - sum(map(gc, pseudo)) / 20 > 0.1


def test_controls_stay_matched_and_apart_on_a_crowded_genome():
    rng = random.Random(0)
    starts = [(chrom, 4000 * rng.randrange(20) + rng.randrange(200)) for chrom in ("chr1", "chr2") * 400]
    records = controls(bed("many.bed", [(c, a, a + rng.randint(40, 90)) for c, a in starts]), genome="genome.fa")
    real, pseudo = records[::2], records[1::2]
    assert 400 < len(real) < 800  # the GC-rich stretches are used up
    for circle, control in zip(real, pseudo, strict=True):
        assert len(circle.sequence) == len(control.sequence) and "N" not in control.sequence
        assert abs(gc(circle) - gc(control)) * len(circle.sequence) <= 0.5
        assert not any(overlap(control.fragments[0], other.fragments[0]) for other in records if other is not control)


def test_the_seed_alone_decides():
    assert pseudo_loci() == pseudo_loci(seed=0) != pseudo_loci(seed=1)


def test_every_free_window_can_be_drawn_and_no_other():
    Path("genome.fa").write_text(">chr1\n" + "ACGT" * 5 + "N" + "ACGTA" + "R" + "ACG\n")
    source = bed("one.bed", [("chr1", 4, 8)])
    starts = {pseudo_loci(source, match="length", seed=seed)[0].start for seed in range(150)}
    assert starts == {0, *range(8, 17), 21, 22}


def test_long_and_excluded_circles_are_known_too():
    long, other = ("chr1", 0, 90_000), ("chr2", 0, 60_000)
    source = bed("all.bed", [*LOCI, long])
    found = pseudo_loci(source, max_length=1000, exclude=[bed("other.bed", [("2", 0, 60_000)])], match="length")
    assert len(found) == 20 and not any(overlap(locus, known) for locus in found for known in (long, other))


def test_a_circle_that_fills_its_chromosome_gets_a_control_elsewhere():
    records = controls(bed("m.bed", [("MT", 0, 800)]), genome="genome.fa", match="length", group_by="chrom")
    assert [circle.group for circle in records] == ["chrM", "chr1"]


def test_circles_without_a_control_are_listed_and_left_out():
    source = bed("all.bed", [*LOCI, ("chr2", 10_000, 15_000)])  # no stretch this long is free of N
    assert len(controls(source, "out.tsv", genome="genome.fa")) == 40
    assert "chr2:10000-15000\twithout a matching control: 5,000 bp" in Path("out.tsv.skipped.tsv").read_text()
    with pytest.raises(InputError, match="no control fits for 1 of 1 circles"):
        controls(bed("one.bed", [("chr2", 10_000, 15_000)]), "none.tsv", genome="genome.fa")
    assert not Path("none.tsv").exists()


def test_sequences_need_their_loci():
    sequences = [GENOME[chrom][start:end] for chrom, start, end in LOCI]
    with pytest.raises(InputError, match=r"no genome coordinates.*--exclude"):
        controls(sequences, genome="genome.fa")
    found = pseudo_loci(sequences, exclude="circles.bed")
    assert len(found) == 20 and not any(overlap(a, b) for a in found for b in LOCI)


def test_a_missing_or_wrong_genome_is_refused():
    with pytest.raises(InputError, match="--genome"):
        controls("circles.bed")
    lifted = [Circle("c", GENOME[chrom][a:b], None, (Fragment(chrom, a + 4000, b + 4000),)) for chrom, a, b in LOCI]
    with pytest.raises(InputError, match="not at their coordinates in this genome"):
        controls(lifted, genome="genome.fa")


@pytest.mark.parametrize("output", ["out.tsv", "out.fa.gz", "out.parquet"])
def test_the_output_is_ready_for_training(output):
    rows = (f"{chrom},{start},{end},s{i % 5}\n" for i, (chrom, start, end) in enumerate(LOCI))
    Path("in.csv").write_text("chr,start,end,sample\n" + "".join(rows))
    arguments = f"controls in.csv --coordinates 0-based --genome genome.fa --group-by sample --seed 3 -o {output}"
    assert main(arguments.split()) == 0
    circles = list(read_circles(output, labelled=True, group_by="sample"))
    assert circles == controls("in.csv", coordinates="0-based", genome="genome.fa", group_by="sample", seed=3)
    splits = split_circles(circles, {"train": 0.8, "test": 0.2}, seed=0)
    assert [len(members) for members in splits.values()] == [32, 8]
    assert not any(shared_between(splits)["train/test"].values())


def test_gc_tells_real_circles_only_from_length_matched_controls(shared):
    genome = os.environ.get("ECCDNAMAMBA_HG19") or pytest.skip("set ECCDNAMAMBA_HG19 to hg19's chr20 and chrX")
    circles = [c for c in read_circles(shared / "data/circles/dev.tsv.gz") if c.fragments[0].chrom == "chr20"]

    def accuracy_of_gc(match):
        records = sorted(controls(circles, genome=genome, match=match), key=gc)
        return sum(circle.label == "pseudo" for circle in records[: len(records) // 2]) / (len(records) // 2)

    assert accuracy_of_gc("length") > 0.7
    assert abs(accuracy_of_gc("gc") - 0.5) < 0.02
