"""The pipelines, against the package's commands and against transformers' own."""

import json
import random
import shutil

import numpy as np
import pytest
import torch
import transformers
from support import random_dna

import eccdnamamba
from eccdnamamba import BiMambaForMaskedLM, BiMambaForSequenceClassification, BiMambaModel, Circle, EccDNATokenizer
from eccdnamamba.io import reverse_complement
from eccdnamamba.pipelines_eccdnamamba import ClassificationPipeline, FeaturePipeline, MaskPipeline

RNG = random.Random(0)
INSIDE = [random_dna(RNG, RNG.randint(60, 300), RNG.uniform(0.3, 0.7)) for _ in range(30)]
UNTIDY = [f"{text[:30].lower()}\nRYu {text[30:]}" for text in INSIDE[:5]]
OUTSIDE = ["ACGT", INSIDE[0] * 20, "GC" * 50, "N" * 50 + INSIDE[1][:60]]
CIRCLES = INSIDE + UNTIDY + OUTSIDE
RECORDS = [Circle(str(index), text, sample=str(index)) for index, text in enumerate(CIRCLES)]


def made(kind, head, folder, **parameters):
    return kind(model=head.from_pretrained(folder), tokenizer=EccDNATokenizer.from_pretrained(folder), **parameters)


def classifier(folder, **parameters):
    return made(ClassificationPipeline, BiMambaForSequenceClassification, folder, **parameters)


@pytest.fixture
def changed(tiny_classifier, tmp_path):
    """A function that gives a copy of the classifier with other settings."""

    def copy(**settings):
        config = shutil.copytree(tiny_classifier, tmp_path / "changed") / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | settings))
        return config.parent

    return copy


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {}),
        ({"class_weights": [9.0, 1.0]}, {"force": True}),
        ({"stranded": True, "class_weights": [1.0, 9.0]}, {}),
        ({"stranded": True, "cut": "unknown"}, {}),
        ({}, {"cut": "unknown"}),
    ],
)
def test_classification_is_that_of_predict(changed, settings, options):
    folder = changed(**settings)
    rows, run = eccdnamamba.predict(RECORDS, model=folder, **options), classifier(folder, **options)
    assert sum(bool(row["reason"]) for row in rows) == len(OUTSIDE)
    for row, best, ranked in zip(rows, run(CIRCLES), run(CIRCLES, top_k=None), strict=True):
        assert best == ranked[0]
        assert (best["label"], best.get("reason"), best.get("note")) == (row["label"], row["reason"], row.get("note"))
        expected = {name: row[f"p_{name}"] for name in ("cancer", "healthy")} if row["label"] else {None: None}
        assert {one["label"]: one["score"] for one in ranked} == pytest.approx(expected, abs=1e-5)


def test_a_label_that_is_not_the_likeliest_has_a_note(changed):
    folder, circles = changed(class_weights=[18.0, 2.0]), RECORDS[: len(INSIDE)]
    rows = eccdnamamba.predict(circles, model=folder)
    note = "healthy is likelier, but cancer has 9.00 times its class weight"
    assert [row["label"] for row in rows] == ["cancer" if row["p_cancer"] > 0.1 else "healthy" for row in rows]
    notes = [note if 0.1 < row["p_cancer"] < 0.5 else None for row in rows]
    assert [row["note"] for row in rows] == notes and note in notes and None in notes
    assert [row["note"] for row in eccdnamamba.predict(circles, model=folder, by_sample=True)] == notes


def test_neither_the_strand_nor_an_unknown_cut_matters(tiny_classifier):
    run, circle = classifier(tiny_classifier), INSIDE[0]
    own, other, turned = run([circle, reverse_complement(circle), circle[17:] + circle[:17]], function_to_apply="none")
    assert own == pytest.approx(other, abs=1e-6) and own != pytest.approx(turned, abs=1e-6)
    own, turned = run([circle, circle[17:] + circle[:17]], cut="unknown")
    assert own == pytest.approx(turned, abs=1e-6)


@pytest.mark.parametrize(
    ("labels", "problem"), [(1, "regression"), (3, "multi_label_classification"), (3, "single_label_classification")]
)
def test_a_stranded_model_gives_what_the_stock_pipeline_does(tiny_model, labels, problem):
    settings = {"num_labels": labels, "problem_type": problem, "stranded": True}
    model = BiMambaForSequenceClassification.from_pretrained(tiny_model, **settings)
    parts = {"model": model, "tokenizer": EccDNATokenizer.from_pretrained(tiny_model)}
    runs = ClassificationPipeline(**parts), transformers.TextClassificationPipeline(**parts)
    for inputs in (INSIDE[0], {"text": INSIDE[0]}, INSIDE[:3]):
        for parameters in ({}, {"top_k": 1}, {"top_k": 2}, {"top_k": None, "function_to_apply": "sigmoid"}):
            packed, stock = (np.array(run(inputs, **parameters)) for run in runs)
            assert packed.shape == stock.shape
            assert packed.ravel().tolist() == [pytest.approx(one, abs=1e-5) for one in stock.ravel()]


def test_masks_and_token_states_are_those_of_the_stock_pipelines(tiny_model):
    texts = [INSIDE[0] + "[MASK]", "ac[MASK]" + INSIDE[1], "AC[MASK]GT[MASK]A"]
    kinds = MaskPipeline, transformers.FillMaskPipeline
    for parameters in ({}, {"targets": ["A", "C"]}):
        packed, stock = (made(kind, BiMambaForMaskedLM, tiny_model)(texts, **parameters) for kind in kinds)
        for ours, expected in zip([*packed[:2], *packed[2]], [*stock[:2], *stock[2]], strict=True):
            assert ours == [pytest.approx(one, abs=1e-6) for one in expected]
    kinds = FeaturePipeline, transformers.FeatureExtractionPipeline
    for padding in ({}, {"padding": "max_length", "max_length": 150, "padding_side": "left"}):
        parameters = {"return_tensors": True, "tokenize_kwargs": padding}
        packed, stock = (made(kind, BiMambaModel, tiny_model)(texts, **parameters) for kind in kinds)
        torch.testing.assert_close(packed, stock, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("cut", [None, "unknown"])
def test_pooled_features_are_the_embeddings(tiny_model, cut):
    vectors = made(FeaturePipeline, BiMambaModel, tiny_model)(CIRCLES, pooled=True, cut=cut)
    np.testing.assert_allclose(vectors, eccdnamamba.embed(RECORDS, model=tiny_model, cut=cut).embeddings, atol=1e-5)


def test_circles_share_passes_and_a_stream_is_read_as_needed(tiny_classifier, monkeypatch):
    run, passes = classifier(tiny_classifier), []
    run.model.register_forward_hook(lambda model, inputs, output: passes.append(len(output.logits) // 2))
    whole = run(INSIDE)
    assert run(INSIDE, batch_size=20) == [pytest.approx(one, abs=1e-6) for one in whole] and passes == [30, 20, 10]
    monkeypatch.setattr("eccdnamamba.pipelines_eccdnamamba._CPU_TOKENS", 500)
    stream = (text for text in INSIDE)
    assert next(run(stream)) == pytest.approx(whole[0], abs=1e-6) and len([*stream]) > 20


@pytest.mark.parametrize(
    ("inputs", "parameters", "cause"),
    [
        (" \n", {}, "empty"),
        ("AC[MASK]GT", {}, "position 3"),
        (["ACGT", "AXC"], {}, "input 2: 'X' at position 2"),
        ("ACGT", {"cut": "random"}, "known or unknown"),
        ({"text": "ACGT", "text_pair": "ACGT"}, {}, "not a text pair"),
        ([["ACGT", "ACGT"]], {}, "as a string, not a list"),
    ],
)
def test_bad_input_is_refused(tiny_classifier, inputs, parameters, cause):
    with pytest.raises(ValueError, match=cause):
        classifier(tiny_classifier)(inputs, **parameters)
