import random

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.image import imread
from support import random_dna

import eccdnamamba
from eccdnamamba import BiMambaForSequenceClassification, Circle, EccDNATokenizer, InputError
from eccdnamamba.cli import main
from eccdnamamba.io import Fragment, reverse_complement
from eccdnamamba.reports.attribution_files import bedgraph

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
    assert abs(result.error) <= 0.02 * max(1, abs(result.score - result.baseline_score))

    encoding, table = tokenizer(sequence, return_offsets_mapping=True), model.double().get_input_embeddings().weight
    end, count = table[encoding.input_ids], len(encoding.input_ids)
    start = table[[tokenizer.cls_token_id, *[tokenizer.mask_token_id] * (count - 1)]]
    nudges, slopes = 1e-5 * torch.eye(count)[:, :, None] * (end - start), []
    for fraction in np.linspace(0, 1, 7):
        point = start + fraction * (end - start)
        logits = model(inputs_embeds=torch.cat([point + nudges, point - nudges])).logits.detach().numpy()
        slopes.append(np.subtract(*(logits[:, 0] - logits[:, 1]).reshape(2, -1)) / 2e-5)
    (fixed,) = eccdnamamba.explain(sequence, model=tmp_path, target="cancer", steps=6)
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

    assert main([*arguments, "--ids", "b"]) == 0
    assert sorted(path.name for path in tmp_path.glob("out/*/*")) == ["001_b.bedgraph", "001_b.png"]
    for options, cause in [({"ids": ["z"]}, "no usable circle has the id 'z'"), ({"target": "x"}, "cancer, healthy")]:
        with pytest.raises(InputError, match=cause):
            eccdnamamba.explain("calls.bed", "none", model=tiny_classifier, genome="genome.fa", **options)
    assert not (tmp_path / "none").exists()
