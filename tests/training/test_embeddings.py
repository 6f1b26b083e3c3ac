"""The pooler, its 5-mer targets and its projection, and the default cut."""

import random
from itertools import product

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from support import random_dna
from transformers import pipeline

import eccdnamamba
from eccdnamamba import BiMambaConfig, BiMambaForSequenceClassification, BiMambaModel, Circle
from eccdnamamba.data.codes import base_codes
from eccdnamamba.io import reverse_complement
from eccdnamamba.training.objectives.structure import Speller
from eccdnamamba.training.pooler import fit_pooler, kmers_around, projection

pytestmark = pytest.mark.slow

TRAINING = {"max_steps": 3, "batch_size": 16, "pooler": True}


@pytest.fixture(scope="module")
def wide(tmp_path_factory, labelled_table, tiny_model):
    folder = tmp_path_factory.mktemp("wide") / "model"
    eccdnamamba.pretrain(labelled_table, folder, model=tiny_model, **TRAINING)
    return folder


@pytest.mark.parametrize("length", [1, 4, 5, 300])
def test_kmers_are_numbered_round_the_circle_on_both_strands(length):
    sequence = "".join(random.Random(length).choices("ACGTN", [9, 9, 9, 9, 1], k=length))
    names = sorted({min(word, reverse_complement(word)) for word in map("".join, product("ACGT", repeat=5))})
    words = ["".join(sequence[(middle + shift) % length] for shift in range(-2, 3)) for middle in range(length)]
    expected = [512 if "N" in word else names.index(min(word, reverse_complement(word))) for word in words]
    assert kmers_around(base_codes(sequence)).tolist() == expected


def test_the_projection_is_a_partly_whitened_pca():
    states = torch.randn(500, 12, generator=torch.Generator().manual_seed(0)).cumsum(1) + 7
    weight, bias = projection(states, [12], 5)
    pca = PCA(5).fit(states.numpy())
    actual, expected = (states.double() @ weight.T + bias).numpy(), pca.transform(states.numpy())
    expected /= pca.explained_variance_**0.125
    assert np.square(actual).sum(1).mean() == pytest.approx(1)
    assert abs(actual) / actual.std() == pytest.approx(abs(expected) / expected.std(), abs=1e-3)


@pytest.mark.parametrize("topology", ["ring", "wrap", "linear"])
def test_the_pooler_reads_each_tokens_two_states(topology, tile_tokens):
    torch.manual_seed(0)
    model = BiMambaModel(BiMambaConfig.from_preset("tiny", topology=topology, embedding_size=40)).eval()
    ids = torch.randint(4, 99, (3, 50)).index_fill(1, torch.tensor([0]), 1)
    ids[1, 20:], ids[2, 7:] = 0, 0
    rows, pooler = [], model.pooler
    with model.fusion.register_forward_pre_hook(lambda _, inputs: rows.append(inputs[0][topology != "ring" :])):
        for row in ids:
            model(row[row != 0][None])
    expected = [pooler.projection(torch.cat([row, pooler.detectors(row).sigmoid()], 1).mean(0)) for row in rows]
    tile_tokens(16)
    for pooled_only in (False, True):
        actual = model(ids, pooled_only=pooled_only).pooler_output
        torch.testing.assert_close(actual, torch.stack(expected), atol=1e-5, rtol=1e-4)


def test_a_molecule_has_one_vector_unless_the_cut_is_known(wide):
    sequence, model = random_dna(random.Random(0), 200), eccdnamamba.load(wide)
    texts = [sequence, reverse_complement(sequence[70:] + sequence[:70])]
    circles = [Circle(str(index), text) for index, text in enumerate(texts)]
    default, known = model.embed(circles), model.embed(circles, cut="known")
    assert default.embeddings.shape == (2, 512)
    assert (default.provenance["cut"], known.provenance["cut"]) == ("unknown", "known")
    assert default.embeddings[0] == pytest.approx(default.embeddings[1], abs=1e-4)
    assert abs(known.embeddings[0] - known.embeddings[1]).max() > 1e-2
    extract = pipeline("feature-extraction", str(wide), trust_remote_code=True)
    assert np.ravel(extract(texts[1], pooled=True)) == pytest.approx(default.embeddings[0], abs=1e-4)


@pytest.mark.parametrize("change", [{"stranded": True}, {"topology": "linear"}, {"invariant_embeddings": False}])
def test_some_models_embed_the_text_as_it_is_given(change):
    assert BiMambaConfig(**{"invariant_embeddings": True, **change}).embedding_cut == "known"


def test_a_classifier_leaves_the_pooler_behind_and_keeps_its_cut(wide, labelled_table, tmp_path):
    eccdnamamba.finetune(labelled_table, tmp_path, model=wide, probe=True, group_by="none")
    assert not any("pooler" in name for name in load_file(tmp_path / "model.safetensors"))
    BiMambaForSequenceClassification.from_pretrained(wide).save_pretrained(tmp_path / "by-transformers")
    for folder in (tmp_path, tmp_path / "by-transformers"):
        encoder, report = BiMambaModel.from_pretrained(folder, output_loading_info=True)
        assert not report["missing_keys"] and encoder.pooler is None and encoder.config.cut == "known"


def test_more_pretraining_fits_the_pooler_again(wide, labelled_table, tmp_path):
    eccdnamamba.pretrain(labelled_table, tmp_path, dev=labelled_table, model=wide, max_steps=2, learning_rate=0.02)
    vectors = eccdnamamba.embed(labelled_table, model=tmp_path, cut="known").embeddings
    assert vectors.shape == (160, 512) and abs(vectors.mean(0)).max() < 1e-3


def test_worker_processes_make_the_same_steps(labelled_table, tiny_model, tmp_path, monkeypatch):
    for workers in (0, 2):
        monkeypatch.setattr("eccdnamamba.training.trainer._workers", lambda steps, workers=workers: workers)
        eccdnamamba.pretrain(labelled_table, tmp_path / str(workers), model=tiny_model, max_steps=3, structure=1)
    torch.testing.assert_close(*(load_file(tmp_path / name / "model.safetensors") for name in "02"), atol=0, rtol=0)


def test_the_bundled_model_finds_a_circle_that_was_called_again():
    rng, model = random.Random(0), eccdnamamba.load()
    sequences = [random_dna(rng, 200) for _ in range(100)]
    again = [reverse_complement(sequence[90:-7] + sequence[5:90]) for sequence in sequences]
    first, second = (normalize(model.embed(texts).embeddings) for texts in (sequences, again))
    assert (second @ first.T).argmax(1).tolist() == [*range(100)]


def test_the_detectors_learn_the_kmers_of_a_pretrained_encoder():
    rng, model = random.Random(0), eccdnamamba.load()
    sequences, encoder = [random_dna(rng, rng.randint(100, 700)) for _ in range(300)], model.network.backbone
    encoder.pooler = None
    fit_pooler(encoder, model.encoder(sequences), Speller(model.tokenizer, True), model.runtime, 4096)
    sequence, outputs = random_dna(rng, 600), []
    encoder.pooler.detectors.register_forward_hook(lambda module, inputs, output: outputs.append(output.sigmoid()))
    model.embed(sequence, cut="known")
    kmers, spans = kmers_around(base_codes(sequence)), model.tokenizer(sequence, return_offsets_mapping=True)
    present = np.array([np.isin(range(512), kmers[start:end]) for start, end in spans.offset_mapping])
    assert np.corrcoef(outputs[0][: len(present)].ravel(), present.ravel())[0, 1] > 0.6
