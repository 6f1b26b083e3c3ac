import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu
from sklearn.decomposition import PCA
from support import random_dna

import eccdnamamba
from eccdnamamba import InputError
from eccdnamamba.analysis.comparison import embedded
from eccdnamamba.analysis.microhomology import microhomology
from eccdnamamba.io import Fragment
from eccdnamamba.io.genome import Genome

pytestmark = pytest.mark.slow

GENOME = random_dna(random.Random(0), 200_000)


@pytest.fixture(autouse=True)
def genome(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("genome.fa").write_text(f">chr1\n{GENOME}\n")


def test_microhomology_does_not_depend_on_where_the_caller_puts_the_breakpoint():
    flank = GENOME[:80]
    Path("repeat.fa").write_text(f">chr1\n{flank}A{'GATTACA'}C{GENOME[200:400]}T{'GATTACA'}G{flank}\n")
    with Genome("repeat.fa") as genome:
        assert [microhomology((Fragment("chr1", 81 + shift, 290 + shift),), genome) for shift in range(8)] == [7] * 8
        assert microhomology((Fragment("chr1", 3, 200),), genome) is None


def test_a_small_sample_is_not_far_from_the_others_by_its_size_alone():
    rng, owners = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [300, 300, 10, 300])
    distances = embedded(rng.normal(size=(len(owners), 128)) + 0.5 * (owners == 3)[:, None], owners, 5).distances
    assert (
        distances[0, :3].max() < 0.15
        and distances[0, 3] == pytest.approx(0.5, abs=0.05)
        and np.isnan(distances[4]).all()
    )


def test_the_map_shows_the_main_differences_when_dimensions_are_uncorrelated():
    owners = np.repeat([0, 1], 200)
    vectors = np.random.default_rng(0).normal(size=(400, 128)) * np.r_[1, 2, np.ones(126)]
    vectors[:, 0] += 10 * owners
    result, expected = embedded(vectors, owners, 2), PCA(2, svd_solver="full").fit(vectors)
    assert abs(np.corrcoef(result.points[:, 0], owners)[0, 1]) > 0.95
    assert abs(result.points) == pytest.approx(abs(expected.transform(vectors)))
    assert result.explained == pytest.approx(expected.explained_variance_ratio_)


def test_a_cohort(tiny_model):
    rng, sheet = random.Random(0), ["sample,condition"]
    Path("calls").mkdir()
    for index in range(12):
        label, count = ["<b>ladder", "flat"][index % 2], {10: 4, 11: 0}.get(index, 80)
        lengths = [
            190 * rng.randint(1, 2) + rng.randint(-9, 9) if index % 2 == 0 else rng.randint(95, 474)
            for _ in range(count)
        ]
        starts = [rng.randrange(100, 190_000) for _ in lengths]
        rows = (
            f"chr1\t{start}\t{start + size}\t1\t{3 + index % 2}\t9.5\t1\t1\t0.5\t0.5\t0\n"
            for start, size in zip(starts, lengths, strict=True)
        )
        Path(f"calls/s{index}.bed").write_text("".join(rows))
        sheet.append(f"s{index},{label}")
    Path("sheet.csv").write_text("\n".join(sheet))
    result = eccdnamamba.profile(
        "calls", "out", samples="sheet.csv", genome="genome.fa", model=tiny_model, subsample=20
    )

    circles, samples = pd.read_table("out/circles.tsv"), pd.read_table("out/samples.tsv", index_col="sample")
    start, end = map(int, re.findall(r"\d+", circles.location[0])[1:])
    assert circles.gc[0] == pytest.approx(np.mean([base in "GC" for base in GENOME[start - 1 : end]]), abs=1e-4)
    by_sample = circles.groupby("sample")
    assert by_sample.length.median().to_dict() == samples.median_length.dropna().to_dict()
    assert (samples.median_reads.s0, samples.median_reads.s1, samples.embedded.s0, samples.ladder.s0) == (3, 4, 20, 1)
    assert samples.control_microhomology.mean() == pytest.approx(samples.microhomology.mean(), abs=0.1)
    assert samples["flags"].s11 == "no circles" and "low circle count" in samples["flags"].s10
    assert samples["flags"].notna().sum() == 2

    tests = {test["measure"]: test for test in result["tests"]}
    groups = [own.dropna() for _, own in samples.mean_gc.groupby(samples.label)]
    assert tests["mean_gc"]["p_value"] == pytest.approx(mannwhitneyu(*groups, method="exact").pvalue, abs=0.05)
    assert tests["ladder"]["fdr"] < 0.05 and tests["ladder"]["samples"] == 11
    page = Path("out/report.html").read_text()
    assert "&lt;b&gt;ladder" in page and "<b>" not in page and set(re.findall(r'src="(\w+):', page)) == {"data"}


def test_sequences_alone_give_what_they_can(tiny_model, labelled_table):
    Path("one.fa").write_text(f">a\n{GENOME[:300]}\n")
    for source, count in (("one.fa", 1), (labelled_table, 10)):
        result = eccdnamamba.profile(source, "out", model=tiny_model)
        assert len(result["samples"]) == count and not result["tests"] and result["samples"][0]["microhomology"] is None
    assert "It is unknown, since it needs --genome" in Path("out/report.html").read_text()
    with pytest.raises(InputError, match="give each sample one label"):
        eccdnamamba.profile(labelled_table, "out", model=tiny_model, label_column="label")
