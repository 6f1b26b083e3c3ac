import random
import re
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from Bio import motifs as biopython_motifs
from scipy.stats import hypergeom
from support import ROOT, random_dna

import eccdnamamba
from eccdnamamba import Circle, InputError
from eccdnamamba.analysis.discovery import discover
from eccdnamamba.analysis.enrichment import Comparison
from eccdnamamba.analysis.factors import Database, factors_of
from eccdnamamba.analysis.motif import Motif, read_meme, write_meme
from eccdnamamba.analysis.sites import site_rows
from eccdnamamba.cli import main
from eccdnamamba.io import Fragment, reverse_complement
from eccdnamamba.io.regions import regions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def jaspar():
    return Database.load(None).motifs


@pytest.fixture(params=["plasmids", "human"])
def real(request):
    """Real circles, or where those are absent, pieces of the example plasmids."""
    if request.param == "human":
        circles = eccdnamamba.read_circles(request.getfixturevalue("shared") / "data/circles/train.tsv.gz")
        short = [Circle(circle.id, circle.sequence) for circle in circles if len(circle.sequence) < 10_000]
        return random.Random(0).sample(short, 4000)
    text = "".join(circle.sequence for circle in eccdnamamba.read_circles(ROOT / "examples"))
    return [Circle(str(start), text[start : start + 100]) for start in range(0, len(text) - 100, 100)]


def halves(circles, seed):
    shuffled = random.Random(seed).sample(circles, len(circles))
    return shuffled[::2], shuffled[1::2]


def planted(circles, matrix, share, rng, across=0.2):
    """Sites are drawn from the matrix, then 3% of their bases are changed at random."""
    for circle in circles:
        if rng.random() >= share:
            yield circle
            continue
        site = "".join(rng.choices("ACGT", 0.96 * column + 0.01)[0] for column in matrix)
        sequence = rng.choice([site, reverse_complement(site)]) + circle.sequence[len(site) :]
        cut = rng.randrange(1, len(site)) if rng.random() < across else rng.randrange(len(site), len(sequence))
        yield Circle(circle.id, sequence[cut:] + sequence[:cut])


def matrix_of(jaspar, name):
    return next(motif.matrix for motif in jaspar if motif.name == name)


@pytest.mark.parametrize(("factor", "share"), [("CTCF", 0.25), ("REST", 0.1), ("SRF", 0.15)])
def test_a_planted_motif_comes_first_and_is_matched_to_its_factor(real, jaspar, factor, share):
    primary, background = halves(real, 0)
    primary = list(planted(primary, matrix_of(jaspar, factor), share, random.Random(0)))
    (contrast,) = eccdnamamba.motifs(primary, background=background)
    assert contrast.motifs[0]["best_match"] == factor == contrast.factors[0]["factor"]


def test_sites_that_all_cross_the_junction_are_found(real, jaspar):
    primary, background = halves(real, 1)
    word = "TTGACCGGATATCGCA"
    first = discover(
        list(planted(primary, np.eye(4)[[*map("ACGT".index, word)]], 0.2, random.Random(0), 1)), background
    )
    assert first.motifs[0].consensus in (word, reverse_complement(word))
    assert first.motifs[0].evidence["share"] == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_random_halves_give_no_motif(real, seed):
    result = discover(*halves(real, seed), seed=seed)
    assert result.tested >= 3 and not result.motifs


def test_composition_and_length_alone_give_no_motif():
    rng = random.Random(0)

    def circles(gc, length):
        return [
            Circle("c", random_dna(rng, int(length * rng.lognormvariate(0, 0.4)), rng.gauss(gc, 0.05)))
            for _ in range(1200)
        ]

    rich, poor, long = circles(0.52, 250), circles(0.44, 250), circles(0.44, 450)
    assert not discover(rich, poor).motifs and not discover(long, poor, match_gc=False).motifs
    assert discover(rich, poor, match_gc=False, max_motifs=1).motifs[0].gc > 0.7
    with pytest.raises(InputError, match="--no-match-gc"):
        discover(circles(0.8, 250), circles(0.2, 250))


def test_a_motifs_shares_allow_for_a_longer_background():
    rng = random.Random(0)
    short, long = (
        [Circle("c", random_dna(rng, int(length * rng.lognormvariate(0, 0.7)))) for _ in range(3000)]
        for length in (300, 1400)
    )
    primary = list(planted(short, np.eye(4)[[*map("ACGT".index, "GACTTC")]], 0.35, rng))

    def share(circles):
        return np.mean(["GACTTC" in circle.sequence or "GAAGTC" in circle.sequence for circle in circles])

    evidence = discover(primary, long, max_motifs=1).motifs[0].evidence
    assert share(primary) < share(long) and evidence["share"] > evidence["background_share"] + 0.05


@pytest.mark.parametrize("seed", range(8))
def test_the_p_value_is_close_to_the_exact_one(seed):
    rng = np.random.default_rng(seed)
    strata = np.arange(count := [16, 60, 400, 1500][seed % 4]) // 12
    primary = rng.random(count) < [0.5, 0.15][seed // 4]
    hit = rng.random(count) < np.where(primary, 0.7 if count < 100 else 0.3, 0.08)
    laws = [
        hypergeom.pmf(np.arange(13), (own := strata == s).sum(), primary[own].sum(), hit[own].sum())
        for s in set(strata)
    ]
    exact = np.log(reduce(np.convolve, laws)[(hit & primary).sum() :].sum())
    assert Comparison(primary, strata).log_p(hit) == pytest.approx(exact, abs=0.25)


def test_the_command_writes_every_file(tmp_path, jaspar, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(0)
    primary, background = halves([Circle(str(i), random_dna(rng, 150)) for i in range(800)], 0)
    eccdnamamba.extract(planted(primary, matrix_of(jaspar, "JUNB"), 0.5, rng), "in.fa")
    eccdnamamba.extract(background, "out.fa")
    (tmp_path / "sets.gmt").write_text("<b>AP1\tna\tFos\tJun\tJUNB\tFOSL1\tFOSL2\n\nnone\tna\tTP53\n")
    assert main(["motifs", "in.fa", "--background", "out.fa", "--gene-sets", "sets.gmt", "-o", "found"]) == 0
    table, factors = pd.read_table("found/motifs.tsv"), pd.read_table("found/factors.tsv")
    assert "TGACGTCA" in table.consensus[0] and table.e_value[0] < 1e-6
    assert factors.score.is_monotonic_decreasing and "JUNB" in factors.factor[:15].tolist()
    families = pd.read_table("found/families.tsv")
    assert "bZIP" in families.family[0] and families.factors.sum() == len(factors)
    assert pd.read_table("found/gene_sets.tsv").gene_set.tolist() == ["<b>AP1"]
    page = (tmp_path / "found/report.html").read_text()
    assert "STREME-style" in page and "<svg" in page and "&lt;b&gt;AP1" in page and not re.search("src=|href=", page)
    with (tmp_path / "found/motifs.meme").open() as handle:
        assert [len(motif) for motif in biopython_motifs.parse(handle, "minimal")] == table.width.tolist()

    assert set(table.contrast) == {"in.fa vs out.fa"} and "The foreground is in.fa" in page
    sites = pd.read_table("found/sites.tsv").query("motif == 1 and set == 'foreground'")
    assert sites.id.nunique() == table.circles[0] and sites.site.str.contains("TGACGTCA").mean() > 0.5

    # The same motifs from a file, against a database of the user's.
    write_meme(
        tmp_path / "own.meme", [Motif(m.id, m.matrix, f"({m.name})_(Homo_sapiens)_(DBD_1)") for m in jaspar[::2]]
    )
    assert main(["motifs", "--motifs-file", "found/motifs.meme", "--database", "own.meme", "-o", "given"]) == 0
    assert pd.read_table("given/motifs.tsv").consensus.tolist() == table.consensus.tolist()
    assert "bZIP" in pd.read_table("given/factors.tsv").family[0]


def test_sites_are_where_the_table_says_in_the_circle_and_the_genome():
    rng, word, genome, circles = random.Random(0), "TTGACCGGATATCGCA", {}, []
    plain = [Circle("c", random_dna(rng, 90)) for _ in range(400)]
    for index, circle in enumerate(planted(plain[:200], np.eye(4)[[*map("ACGT".index, word)]], 1, rng, 0.5)):
        genome[f"c{index}"] = "N" * 7 + circle.sequence[:50] + "NNN" + reverse_complement(circle.sequence[50:])
        fragments = Fragment(f"c{index}", 7, 57), Fragment(f"c{index}", 60, 100, "-")
        circles.append(Circle(str(index), circle.sequence, fragments=fragments))
    (motif,) = discover(circles, plain[200:], max_motifs=1).motifs
    rows = [row for row in site_rows(motif, circles, plain[200:]) if row["set"] == "foreground"]
    assert len(rows) > 180 and sum(row["end"] < row["start"] for row in rows) > 50

    def on(strand, bases):
        return reverse_complement(bases) if strand == "-" else bases

    for row in rows:
        around = circles[int(row["id"])].sequence * 2
        assert on(row["strand"], around[row["start"] - 1 :][: len(motif.matrix)]) == row["site"]
        pieces = (on(sign, genome[chrom][start - 1 : end]) for chrom, start, end, sign in regions(row["location"]))
        assert "".join(pieces) == row["site"]


def test_simple_repeats_are_flagged_and_not_matched_to_factors(tmp_path, jaspar):
    words = {"A" * 14: "(A)n", "GTTTTTTTTTC": "(T)n", "CA" * 6: "(CA)n", "TGACGTCA": None, "TCTCTACTAAAAATAC": None}
    given = [Motif(word, 0.02 + 0.92 * np.eye(4)[[*map("ACGT".index, word)]]) for word in words]
    assert [motif.low_complexity for motif in given] == [*words.values()]
    assert not any(Motif("", matrix_of(jaspar, name)).low_complexity for name in ("CTCF", "REST", "SRF", "TP53"))
    write_meme(tmp_path / "given.meme", given[::3])
    (contrast,) = eccdnamamba.motifs(output=tmp_path / "out", motifs_file=tmp_path / "given.meme")
    assert [bool(matches) for matches in contrast.matches] == [False, True]
    assert pd.read_table(tmp_path / "out/motifs.tsv").low_complexity[0] == "(A)n"
    assert "low complexity, (A)n" in (tmp_path / "out/report.html").read_text()
    assert all(eccdnamamba.motifs(motifs_file=tmp_path / "given.meme", match_repeats=True)[0].matches)


def test_finding_nothing_suggests_the_reverse_contrast():
    rng = random.Random(0)
    first, second = ([random_dna(rng, 80) for _ in range(60)] for _ in range(2))
    (contrast,) = eccdnamamba.motifs(first, background=second)
    assert contrast.name == "input vs background" and "swap the input and --background" in contrast.note


def test_a_models_calls_give_the_papers_contrasts(tmp_path, tiny_classifier, jaspar):
    rng = random.Random(0)

    def circles(count, gc, label):
        return [Circle("c", random_dna(rng, 150, gc), label) for _ in range(count)]

    missed = [
        Circle("c", c.sequence, "cancer") for c in planted(circles(150, 0.25, ""), matrix_of(jaspar, "SRF"), 1, rng)
    ]
    labelled = [*circles(160, 0.75, "cancer"), *circles(170, 0.25, "healthy"), *circles(5, 0.75, "healthy"), *missed]
    contrasts = eccdnamamba.motifs(labelled, tmp_path, model=tiny_classifier, match_gc=False, max_motifs=1)
    assert [contrast.name for contrast in contrasts] == ["TP vs TN", "FP vs TN", "FN vs TP"]
    sizes = [re.search(r"(\d+) circles against (\d+)", contrast.note).groups() for contrast in contrasts]
    assert sizes == [("160", "170"), ("5", "170"), ("150", "160")] and "too few" in contrasts[1].note
    table = pd.read_table(tmp_path / "motifs.tsv")
    assert table.id.tolist() == ["TP-1", "FN-1"] and table.gc[0] > 0.7 > 0.5 > table.gc[1]


STREME = """********************************************************************************
STREME - Sensitive, Thorough, Rapid, Enriched Motif Elicitation
********************************************************************************
MEME version 5.5.5

ALPHABET= ACGT

MOTIF 1-ASG STREME-1
letter-probability matrix: alength= 4 w= 3 nsites= 459 P= 4.1e-012
 0.900000 0.100000 0.000000 0.000000
 0.000000 0.500000 0.500000 0.000000
 0.000000 0.000000 1.000000 0.000000

********************************************************************************
Stopped because 3 consecutive motifs exceeded the p-value threshold (0.05).
"""


def test_meme_files_as_they_are_saved_and_broken(tmp_path):
    path = tmp_path / "streme.txt"
    for text in (STREME, "\ufeff" + STREME.replace(" ", "\t").replace("\n", "\r\n\r\n"), STREME.replace("w= 3", "")):
        path.write_text(text, encoding="utf-8", newline="")
        assert [(motif.id, motif.consensus) for motif in read_meme(path)] == [("1-ASG", "ASG")]
    for text, cause in [
        (STREME[: STREME.index(" 0.000000 0.000000 1")], "line 8: motif 1-ASG has 2 rows of the 3"),
        (STREME.replace("0.900000", "0.4 0.5"), "a column each"),
        (">a\nACGT\n", "no MOTIF line"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            eccdnamamba.motifs(output=tmp_path / "out", motifs_file=path)
    assert not (tmp_path / "out").exists()


def test_factor_names():
    names = ["Fos::Jun", "(TFAP2D)_(Mus_musculus)_(DBD_0.80)", "MA0004.1.Arnt", "NFIC(var.2)"]
    assert [factors_of(Motif("m", np.ones((1, 4)), name)) for name in names] == [
        ["FOS", "JUN"],
        ["TFAP2D"],
        ["ARNT"],
        ["NFIC"],
    ]
