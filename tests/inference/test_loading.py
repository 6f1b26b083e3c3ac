"""`load`, every kind of `model` argument, checksums, and the record of what made an embedding."""

import json
import random
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import transformers as tf
from safetensors.torch import load_file, save_file
from support import ROOT, random_dna

import eccdnamamba
from eccdnamamba import BiMambaConfig, BiMambaForSequenceClassification, BiMambaModel, EccDNATokenizer, InputError

SEQUENCES = [random_dna(random.Random(length), length) for length in (90, 200)]


def test_a_loaded_model_needs_its_folder_no_more_and_agrees_with_the_functions(
    tmp_path, tiny_classifier, labelled_table
):
    model = eccdnamamba.load(shutil.copytree(tiny_classifier, tmp_path / "copy"))
    shutil.rmtree(tmp_path / "copy")
    for _ in range(2):  # no call leaves a trace in the next
        for options in ({"cut": "unknown", "min_length": 100}, {}):
            expected = eccdnamamba.embed(SEQUENCES, model=tiny_classifier, **options)
            for actual in (model.embed(SEQUENCES, **options), eccdnamamba.embed(SEQUENCES, model=model, **options)):
                assert actual.ids == expected.ids and np.array_equal(actual.embeddings, expected.embeddings)
            expected = eccdnamamba.predict(SEQUENCES, model=tiny_classifier, **options)
            assert (
                model.predict(SEQUENCES, **options)
                == eccdnamamba.predict(SEQUENCES, model=model, **options)
                == expected
            )
        (actual,), (expected,) = model.explain(SEQUENCES[0]), eccdnamamba.explain(SEQUENCES[0], model=tiny_classifier)
        assert np.array_equal(actual.attributions, expected.attributions)
    assert eccdnamamba.evaluate(labelled_table, model=model) == eccdnamamba.evaluate(
        labelled_table, model=tiny_classifier
    )


@pytest.mark.parametrize("command", ["pretrain", "finetune"])
@pytest.mark.slow
def test_training_starts_from_a_model_in_memory_and_leaves_it_alone(tmp_path, labelled_table, tiny_model, command):
    loaded, plain = eccdnamamba.load(tiny_model), eccdnamamba.BiMambaForMaskedLM.from_pretrained(tiny_model)
    before = loaded.embed(SEQUENCES).embeddings
    for name, model in {"folder": tiny_model, "loaded": loaded, "plain": plain}.items():
        assert (
            getattr(eccdnamamba, command)(labelled_table, tmp_path / name, model=model, max_steps=2)["base_model"]
            is None
        )
    assert len({path.read_bytes() for path in tmp_path.glob("*/model.safetensors")}) == 1
    assert all(np.array_equal(eccdnamamba.embed(SEQUENCES, model=one).embeddings, before) for one in (loaded, plain))


def test_a_transformers_model_is_used_as_it_is_now(tiny_classifier):
    model = BiMambaForSequenceClassification.from_pretrained(tiny_classifier).train()
    assert eccdnamamba.predict(SEQUENCES, model=model) == eccdnamamba.predict(SEQUENCES, model=tiny_classifier)
    torch.nn.init.zeros_(model.classifier[-1].weight), torch.nn.init.zeros_(model.classifier[-1].bias)
    assert [row["p_cancer"] for row in eccdnamamba.predict(SEQUENCES, model=model)] == [0.5, 0.5]
    assert model.training and all(parameter.requires_grad for parameter in model.parameters())


def test_a_model_from_remote_code_or_from_nothing(tiny_model):
    remote = tf.AutoModel.from_pretrained(tiny_model, trust_remote_code=True)
    expected = eccdnamamba.embed(SEQUENCES, model=tiny_model).embeddings
    assert np.array_equal(eccdnamamba.embed(SEQUENCES, model=remote).embeddings, expected)
    new = BiMambaModel(BiMambaConfig.from_preset("tiny", vocab_size=64))
    with pytest.raises(InputError, match="tokenizer="):
        eccdnamamba.embed(SEQUENCES, model=new)
    with pytest.raises(InputError, match=r"^the given BiMambaModel: the tokenizer has 4,096 tokens"):
        eccdnamamba.load(new, tokenizer=eccdnamamba.load().tokenizer)
    model = eccdnamamba.load(new, tokenizer=EccDNATokenizer.from_pretrained(tiny_model))
    assert model.embed(SEQUENCES).embeddings.shape == (2, 32)
    for method in (model.predict, model.explain):
        with pytest.raises(InputError, match="not a classifier"):
            method(SEQUENCES)
    with pytest.raises(TypeError, match=r"not a Linear$"):
        eccdnamamba.embed(SEQUENCES, model=torch.nn.Linear(1, 1))


def test_weights_that_do_not_match_their_checksum_are_refused(tmp_path, tiny_classifier, labelled_table):
    folder = shutil.copytree(tiny_classifier, tmp_path / "changed")
    tensors = load_file(folder / "model.safetensors")
    tensors["backbone.fusion.0.weight"][0, 0] += 1e-3
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    for use in (eccdnamamba.load, lambda model: eccdnamamba.finetune(labelled_table, tmp_path / "out", model=model)):
        with pytest.raises(InputError, match="do not match the checksum"):
            use(folder)
    BiMambaForSequenceClassification.from_pretrained(folder).save_pretrained(folder)  # as after a user's own training
    assert eccdnamamba.load(folder).predict(SEQUENCES)


def test_embeddings_record_their_weights_and_settings(tmp_path, tiny_model):
    for suffix in ("npz", "parquet", "tsv"):
        eccdnamamba.embed(SEQUENCES, tmp_path / f"e.{suffix}", model=tiny_model, cut="unknown")
    record = eccdnamamba.embed(SEQUENCES, model=tiny_model, cut="unknown").provenance
    saved = [
        np.load(tmp_path / "e.npz")["provenance"].item(),
        pq.read_schema(tmp_path / "e.parquet").metadata[b"provenance"],
        (tmp_path / "e.tsv.provenance.json").read_text(),
    ]
    assert [json.loads(text) for text in saved] == [record] * 3 and str(tiny_model.parent) not in saved[0]
    assert (record["cut"], record["topology"], record["dtype"]) == ("unknown", "ring", "float32")
    bundled = eccdnamamba.load().provenance
    for folder, sums in ((tiny_model, record), (ROOT, bundled)):
        assert sums["weights_sha256"] == json.loads((folder / "config.json").read_text())["weights_sha256"]
    assert bundled["weights_sha256"] != record["weights_sha256"]
