import random
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.image import imread
from support import ROOT, random_dna

import eccdnamamba
from eccdnamamba import BiMambaForSequenceClassification, Circle, EccDNATokenizer, InputError
from eccdnamamba.cli import main
from eccdnamamba.inference.references import neutral_references
from eccdnamamba.io import Fragment, reverse_complement
from eccdnamamba.reports.attribution_files import bedgraph
from eccdnamamba.reports.circle_plot import plot_circle
from eccdnamamba.reports.page import rendered

SITE = "TGACGTCACCGGAAGT"


@pytest.mark.slow
def test_a_model_trained_on_a_planted_motif_puts_its_attribution_there(tmp_path):
    rng, circles, places = random.Random(0), [], []
    for index in range(700):
        site = rng.choice([SITE, reverse_complement(SITE)]) if index % 2 else "".join(rng.sample(SITE, len(SITE)))
        rest = random_dna(rng, 110)
        places.append(place := rng.randrange(len(rest)))
        circles.append(Circle(str(index), rest[:place] + site + rest[place:], ["plain", "planted"][index % 2]))
    run = eccdnamamba.finetune(circles[40:], tmp_path, max_steps=70, batch_size=16)
    assert run["test"]["f1"] > 0.9
    results = eccdnamamba.explain(circles[1:40:2], model=tmp_path, target="planted")
    peaks = [0 <= r.attributions.argmax() - place < len(SITE) for r, place in zip(results, places[1:40:2], strict=True)]
    assert sum(peaks) >= 18


@pytest.mark.parametrize("topology", ["wrap", "ring"])
def test_attributions_match_finite_differences_and_add_up_to_the_prediction(tmp_path, tiny_classifier, topology):
    model = BiMambaForSequenceClassification.from_pretrained(tiny_classifier, topology=topology, stranded=True)
    tokenizer, sequence = EccDNATokenizer.from_pretrained(tiny_classifier), random_dna(random.Random(1), 36)
    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    (result,) = eccdnamamba.explain(sequence, model=tmp_path, target="Cancer")
    (row,) = eccdnamamba.predict(sequence, model=tmp_path)
    assert (result.label, result.score) == (
        row["label"],
        pytest.approx(np.log(row["p_cancer"] / row["p_healthy"]), 1e-4),
    )
    assert abs(result.error) <= 0.05 * max(1, abs(result.score - result.baseline_score))

    encoding, table = tokenizer(sequence, return_offsets_mapping=True), model.double().get_input_embeddings().weight
    end, count = table[encoding.input_ids], len(encoding.input_ids)
    start = table[[tokenizer.cls_token_id, *[tokenizer.mask_token_id] * (count - 1)]]
    nudges, slopes = 1e-5 * torch.eye(count)[:, :, None] * (end - start), []
    for fraction in np.linspace(0, 1, 7):
        point = start + fraction * (end - start)
        logits = model(inputs_embeds=torch.cat([point + nudges, point - nudges])).logits.detach().numpy()
        slopes.append(np.subtract(*(logits[:, 0] - logits[:, 1]).reshape(2, -1)) / 2e-5)
    (fixed,) = eccdnamamba.explain(sequence, model=tmp_path, target="cancer", steps=6, baseline="mask")
    by_token = [fixed.attributions[low:high].sum() for low, high in encoding.offset_mapping]
    np.testing.assert_allclose(by_token, np.trapezoid(slopes, dx=1 / 6, axis=0), atol=1e-4)


def test_attributions_follow_their_bases_through_strands_cuts_and_recomputation(tiny_classifier, monkeypatch):
    sequence = random_dna(random.Random(2), 150)
    forms = [sequence, reverse_complement(sequence), sequence[40:] + sequence[:40]]
    for cut in ("known", "unknown"):
        own, other, turned = (r.attributions for r in eccdnamamba.explain(forms, model=tiny_classifier, cut=cut))
        np.testing.assert_allclose(other[::-1], own, atol=1e-6)
        assert np.allclose(np.roll(turned, 40), own, atol=1e-6) == (cut == "unknown")
    monkeypatch.setattr("eccdnamamba.inference.activations._CPU_ACTIVATION_BYTES", 1)
    (recomputed,) = eccdnamamba.explain(sequence, model=tiny_classifier, cut="unknown")
    np.testing.assert_allclose(recomputed.attributions, own, atol=1e-6)


def test_baselines_are_shuffles_unless_composition_decides_and_are_known_when_not_neutral():
    text = random_dna(random.Random(0), 300, gc=0.7)

    def references(score, neutral):
        found = neutral_references(text, lambda texts: np.array([*map(score, texts)], float), neutral)
        assert found.weights.sum() == pytest.approx(1) and found.weights.min() >= 0
        return found, found.weights @ [*map(score, found.texts)]

    found, mean = references(lambda bases: bases.count("CG") - 36, 0.5)
    assert (found.kind, found.neutral, mean) == ("shuffles", True, pytest.approx(0.5))
    assert all(sorted(shuffle) == sorted(text) for shuffle in found.texts)
    found, mean = references(lambda bases: bases.count("C") + bases.count("G"), 140)
    assert (found.kind, found.neutral, mean) == ("random DNA", True, pytest.approx(140))
    found, mean = references(len, 0)
    assert (found.neutral, mean) == (False, 300)
    assert references(lambda bases: bases.count("A"), None)[1] == pytest.approx(75, abs=12)


@pytest.mark.slow
@pytest.mark.parametrize("class_weights", [None, [1.3, 1.0]])
def test_the_bars_lead_from_an_undecided_model_to_its_prediction(class_weights):
    model = eccdnamamba.load("authentic")
    model.config.class_weights = class_weights
    rng, plasmid = random.Random(0), next(eccdnamamba.read_circles(ROOT / "examples")).sequence
    stem = random_dna(rng, 25, 0.6)
    hairpin = stem + random_dna(rng, 90) + reverse_complement(stem)
    results = model.explain([plasmid[:140], plasmid[400:540], random_dna(rng, 120, 0.4) + "RN", hairpin])
    assert {result.label for result in results} == {"eccdna", "pseudo"}
    for result, row in zip(results, model.predict([result.circle for result in results]), strict=True):
        assert result.probability == pytest.approx(row[f"p_{row['label']}"], abs=1e-5)
        boundary = np.log(1.3) * (-1 if result.label == "eccdna" else 1) if class_weights else 0
        assert result.neutral and result.baseline_score == pytest.approx(boundary, abs=1e-3)
        assert result.attributions.sum() == pytest.approx(result.score - boundary, rel=0.05, abs=0.05)


@pytest.mark.slow
def test_a_plot_gives_the_probability_and_keeps_to_its_ids_coordinates(tiny_classifier):
    circle = Circle("chr1:100-220", random_dna(random.Random(0), 120, 0.7), fragments=(Fragment("chr1", 100, 220),))
    (result,) = eccdnamamba.explain([circle], model=tiny_classifier)

    def words(name, **changes):
        drawn = rendered(plot_circle(replace(result, circle=replace(circle, id=name), **changes)), "svg")
        return [text.text for text in ElementTree.fromstring(drawn).iterfind(".//{*}text")]

    assert "Predicted cancer, with a probability of 83%" in words("c", probability=0.834)
    assert "Predicted cancer, with a probability of over 99%" in words("c", probability=0.9999)
    assert "compared with masks, already against cancer" in words(
        "c", baseline="masks", neutral=False, baseline_score=-2
    )
    for name in ("chr1:100-220", "chr1:101-220"):
        assert [text for text in words(name) if "chr1" in text] == [name, name]
    assert {"<b>$a$&", "chr1:101-220(+), 1-based"} <= {*words("<b>$a$&")}


def test_bedgraph_is_in_genome_order_and_sums_a_repeated_place():
    fragments = (Fragment("chr2", 10, 13, "-"), Fragment("chr1", 5, 8), Fragment("chr2", 12, 14))
    lines = bedgraph(Circle("c", "A" * 8, fragments=fragments), np.array([1, 2, 3, 4, 4, 5, 6, 8.0]))
    expected = ["chr1 5 7 4", "chr1 7 8 5", "chr2 10 11 3", "chr2 11 12 2", "chr2 12 13 7", "chr2 13 14 8"]
    assert [line.split() for line in lines] == [line.split() for line in expected]


def test_the_command_writes_tables_tracks_and_plots(tmp_path, tiny_classifier, monkeypatch):
    monkeypatch.chdir(tmp_path)
    genome = random_dna(random.Random(3), 900)
    (tmp_path / "genome.fa").write_text(f">chr1\n{genome}\n")
    (tmp_path / "calls.bed").write_text("chr1\t100\t300\t=../$a^$\t0\t-\nchr1\t400\t520\tb\t0\t+\n")
    arguments = ["explain", "calls.bed", "--genome", "genome.fa", "--model", str(tiny_classifier), "-o", "out"]
    assert main(arguments) == 0
    bases, summary = pd.read_table("out/attributions.tsv"), pd.read_table("out/circles.tsv")
    assert "".join(bases.base) == reverse_complement(genome[100:300]) + genome[400:520]
    assert summary.id.tolist() == ["'=../$a^$", "b"] and bases.position.iloc[[0, 199, 200]].tolist() == [1, 200, 1]
    change = summary.score - summary.baseline_score + summary.completeness_error
    np.testing.assert_allclose(bases.groupby("id").attribution.sum(), change, atol=1e-3)
    track = pd.read_table(f"out/bedgraph/{summary.files[0]}.bedgraph", names=["chrom", "start", "end", "value"])
    assert (track.start.min(), track.end.max()) == (100, 300)
    np.testing.assert_allclose(track.value.repeat(track.end - track.start), bases.attribution[:200][::-1])
    assert imread(f"out/plots/{summary.files[0]}.png").std() > 0.05

    assert main([*arguments, "--ids", "b", "--plot-format", "svg"]) == 0
    assert sorted(path.name for path in tmp_path.glob("out/*/*")) == ["001_b.bedgraph", "001_b.svg"]
    for options, cause in [({"ids": ["z"]}, "no usable circle has the id 'z'"), ({"target": "x"}, "cancer, healthy")]:
        with pytest.raises(InputError, match=cause):
            eccdnamamba.explain("calls.bed", "none", model=tiny_classifier, genome="genome.fa", **options)
    assert not (tmp_path / "none").exists()
