"""`scan`: a classifier's score along a genome."""

import gzip
import random
from pathlib import Path

import pytest
from support import random_dna

import eccdnamamba
from eccdnamamba import InputError
from eccdnamamba.cli import main
from eccdnamamba.inference.scanning import Scanner

_rng = random.Random(0)
GENOME = {
    "chr1": random_dna(_rng, 600) + "N" * 250 + random_dna(_rng, 750).lower(),
    "chr2": random_dna(_rng, 300) + "AT" * 150 + random_dna(_rng, 300),
    "short": random_dna(_rng, 100),
}


@pytest.fixture(autouse=True)
def genome(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("genome.fa").write_text("".join(f">{name}\n{sequence}\n" for name, sequence in GENOME.items()))


@pytest.fixture(scope="module")
def authentic():
    return eccdnamamba.load("authentic")


def track(path):
    header, *lines = Path(path).read_text().splitlines()
    assert header.startswith("track type=bedGraph ")
    return {(chrom, int(start), int(end)): float(value) for chrom, start, end, value in map(str.split, lines)}


def scores_of(model, *sequences, column="p_eccdna"):
    return pytest.approx([row[column] for row in model.predict(list(sequences))], abs=1e-4)


def test_each_window_has_its_prediction_and_gc_and_gaps_stay_empty(authentic, capsys):
    assert main(["scan", "--genome", "genome.fa", "-o", "out.bedgraph"]) == 0
    scores, gc = track("out.bedgraph"), track("out.gc.bedgraph")
    starts = {"chr1": (0, 300, 900, 1200, 1500), "chr2": (0, 600)}
    assert [*scores] == [(name, at, min(at + 300, len(GENOME[name]))) for name in starts for at in starts[name]]
    sequences = [GENOME[name][end - 300 : end].upper() for name, _, end in scores]
    assert [*scores.values()] == scores_of(authentic, *sequences)
    assert gc.pop(("chr2", 300, 600)) == 0 and gc.keys() == scores.keys()
    assert [*gc.values()] == pytest.approx([(one.count("G") + one.count("C")) / 300 for one in sequences], abs=1e-4)
    log = capsys.readouterr().err
    assert "too short: 2" in log and "training range: 1" in log and not Path("out.bedgraph.checkpoints").exists()


def test_overlapping_windows_give_intervals_that_do_not_overlap(authentic):
    windows = eccdnamamba.scan("genome.fa", model=authentic, region="chr1:1-400", window=300, step=100)
    assert [(window.start, window.end) for window in windows] == [(0, 100), (100, 200), (200, 300), (300, 400)]
    assert [window.score for window in windows] == scores_of(
        authentic, *(GENOME["chr1"][start : start + 300] for start in (0, 0, 100, 200))
    )


def test_regions_are_merged_and_get_the_scores_of_a_whole_scan(authentic):
    whole = eccdnamamba.scan("genome.fa", model=authentic, region="1")
    windows = eccdnamamba.scan("genome.fa", model=authentic, region=["chr1:201-350", "chr1:101-250"])
    assert [window[:3] for window in windows] == [("chr1", 100, 300), ("chr1", 300, 350)]
    assert [window.score for window in windows] == pytest.approx([window.score for window in whole[:2]], abs=1e-5)


@pytest.mark.parametrize(("again", "scored"), [({}, ["chr2"]), ({"positive": "pseudo"}, ["chr1", "chr2"])])
def test_a_stopped_scan_resumes_only_with_the_same_settings(authentic, monkeypatch, again, scored):
    compute, seen, stop = Scanner._scores, [], ["chr2"]

    def watched(scanner, circles):
        if circles[0].fragments[0].chrom in stop:
            raise KeyboardInterrupt
        seen.append(circles[0].fragments[0].chrom)
        return compute(scanner, circles)

    eccdnamamba.scan("genome.fa", "whole.bedgraph", model=authentic, **again)
    monkeypatch.setattr(Scanner, "_scores", watched)
    with pytest.raises(KeyboardInterrupt):
        eccdnamamba.scan("genome.fa", "out.bedgraph", model=authentic)
    assert not Path("out.bedgraph").exists() and not Path("out.gc.bedgraph").exists()
    seen.clear(), stop.clear()
    eccdnamamba.scan("genome.fa", "out.bedgraph", model=authentic, **again)
    assert seen == scored and Path("out.bedgraph").read_text() == Path("whole.bedgraph").read_text()
    assert not Path("out.bedgraph.checkpoints").exists()


def test_only_an_earlier_scans_gc_track_is_replaced(authentic):
    Path("out.gc.bedgraph.gz").write_text("mine")
    with pytest.raises(InputError, match=r"out\.gc\.bedgraph\.gz: this file was not written"):
        eccdnamamba.scan("genome.fa", "out.bedgraph.gz", model=authentic)
    assert Path("out.gc.bedgraph.gz").read_text() == "mine"
    for force in (True, False):
        eccdnamamba.scan("genome.fa", "out.bedgraph.gz", model=authentic, region="chr2", force=force)
        assert gzip.decompress(Path("out.bedgraph.gz").read_bytes()).count(b"\nchr2\t") == 2 + force


@pytest.mark.slow
def test_any_classifier_or_regression_model_can_be_used(tiny_classifier, tiny_model, labelled_table):
    eccdnamamba.finetune(labelled_table, "gc", model=tiny_model, regression=True, label_column="gc", probe=True)
    for folder, column in [(tiny_classifier, "p_cancer"), ("gc", "value")]:
        (window,) = eccdnamamba.scan("genome.fa", model=folder, region="chr1:1-300")
        assert [window.score] == scores_of(eccdnamamba.load(folder), GENOME["chr1"][:300], column=column)
    with pytest.raises(InputError, match="not a classifier"):
        eccdnamamba.scan("genome.fa", model=tiny_model)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--region chr9", "neither a chromosome of genome.fa"),
        ("--region chr2:800-1000", "it ends at 1,000, and chr2 at 900"),
        ("--region chr1:1-300(-)", "a track has no strand"),
        ("--window 100kb", "a window has 100,000 bp"),
        ("--step 0", "--step must be above 0"),
        ("--positive cancer", "not one of the model's classes"),
        ("-o out.bed", "must end in"),
    ],
)
def test_bad_options_get_one_line_and_no_output(arguments, cause, capsys):
    assert main(["scan", "--genome", "genome.fa", "-o", "out.bedgraph", *arguments.split()]) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1] and not list(Path().glob("*out*"))
