"""Fine-tuning's modes and safeguards, other architectures, and `evaluate`."""

import json
import random
import re
import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
import transformers as tf
from safetensors.torch import load_file
from support import random_dna

import eccdnamamba
from eccdnamamba import Circle, InputError
from eccdnamamba.cli import main
from eccdnamamba.data.batching import pack
from eccdnamamba.inference.external import ExternalClassifier
from eccdnamamba.io import reverse_complement
from eccdnamamba.training.trainer import StepTrainer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def splits(labelled_table):
    circles = list(eccdnamamba.read_circles(labelled_table))
    return {"train": circles[:100], "dev": circles[100:130], "test": circles[130:]}


def changed_weights(before, after):
    before, after = (load_file(folder / "model.safetensors") for folder in (before, after))
    assert not [name for name in after if "lora" in name]
    return {
        name: after[name] - before[name] for name in before.keys() & after.keys() if (before[name] != after[name]).any()
    }


@pytest.mark.parametrize("mode", [{"lora": 2, "max_steps": 20}, {"probe": True}])
def test_lora_and_the_probe_learn_and_save_an_ordinary_model(tmp_path, splits, tiny_model, mode):
    run = eccdnamamba.finetune(**splits, output=tmp_path, model=tiny_model, **mode)
    assert run["test"]["auroc"] == 1 and run["test"]["f1"] > 0.95
    changes = changed_weights(tiny_model, tmp_path)
    assert bool(changes) == ("lora" in mode)
    assert all(torch.linalg.matrix_rank(change, rtol=1e-3) <= 2 for change in changes.values())
    assert eccdnamamba.evaluate(splits["test"], model=tmp_path)["test"] == pytest.approx(run["test"], abs=1e-4)
    assert eccdnamamba.evaluate(splits["dev"], model=tmp_path, force=True)["test"]["loss"] == pytest.approx(
        run["dev"]["loss"], 1e-3
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_is_called_and_its_probability_stays_true(tmp_path, tiny_model, seed):
    rng = random.Random(0)

    def circles(count):
        labels = ["rare" if index % 10 == 0 else "common" for index in range(count)]
        return [Circle("c", random_dna(rng, 80, 0.52 if label == "rare" else 0.44), label) for label in labels]

    train, dev, test = circles(400), circles(300), circles(400)
    options = {"model": tiny_model, "max_steps": 40, "learning_rate": 5e-3, "seed": seed}
    run = eccdnamamba.finetune(train, tmp_path, dev=dev, test=test, **options)
    rows = eccdnamamba.predict(test, model=tmp_path)
    assert sum(row["label"] == "rare" for row in rows) == sum(row[1] for row in run["confusion"])
    assert run["confusion"][1][1] >= 8 and run["test"]["f1"] > 0.58
    assert np.mean([row["p_rare"] for row in rows]) == pytest.approx(0.1, abs=0.035)


def test_training_stops_when_dev_no_longer_improves(tmp_path, splits, tiny_model):
    flipped = [Circle(c.id, c.sequence, {"cancer": "healthy", "healthy": "cancer"}[c.label]) for c in splits["dev"]]
    options = {"dev": flipped, "model": tiny_model, "max_steps": 60, "patience": 2, "learning_rate": 5e-3}
    run = eccdnamamba.finetune(splits["train"], tmp_path, **options)
    assert run["history"][-1]["step"] < 60 and run["dev"] == run["history"][-3]
    assert "optimistic" in (tmp_path / "report.html").read_text()


def test_the_saved_model_is_a_weighted_mean_of_the_steps(tmp_path, splits, tiny_model, monkeypatch):
    name, seen, step = "backbone.fusion.0.weight", [], StepTrainer.training_step

    def watched(self, *arguments):
        if not self.state.global_step:
            weight = self.network.get_parameter(name)
            self.optimizer.optimizer.register_step_post_hook(lambda *_: seen.append(weight.detach().double()))
        return step(self, *arguments)

    monkeypatch.setattr(StepTrainer, "training_step", watched)
    run = eccdnamamba.finetune(**splits, output=tmp_path, model=tiny_model, max_steps=30, learning_rate=2e-3)
    kept = run["dev"]["step"]
    expected = np.average(seen[:kept], axis=0, weights=[n * (n + 1) * (n + 2) for n in range(1, kept + 1)])
    assert load_file(tmp_path / "model.safetensors")[name].numpy() == pytest.approx(expected, abs=1e-6)
    assert kept > run["history"][0]["step"] and np.abs(seen[kept - 1].numpy() - expected).max() > 1e-4


@pytest.mark.parametrize(("given", "body", "head"), [(None, 5e-4, 2e-3), (1e-4, 1e-4, 2e-3), (5e-3, 5e-3, 5e-3)])
def test_the_new_head_has_a_rate_of_its_own(tmp_path, splits, tiny_model, monkeypatch, given, body, head):
    rates, step = {}, StepTrainer.training_step

    def watched(self, *arguments):
        groups = {parameter: group for group in self.optimizer.param_groups for parameter in group["params"]}
        for name, parameter in self.network.named_parameters():
            rates.setdefault(name.split(".")[0], set()).add(groups[parameter]["initial_lr"])
            assert bool(groups[parameter]["weight_decay"]) == (parameter.ndim > 1)
        return step(self, *arguments)

    monkeypatch.setattr(StepTrainer, "training_step", watched)
    eccdnamamba.finetune(**splits, output=tmp_path, model=tiny_model, max_steps=1, learning_rate=given)
    assert rates == {"backbone": {body}, "classifier": {head}}


def test_an_unknown_cut_changes_nothing_and_is_remembered(tmp_path, splits, tiny_model, tiny_classifier):
    rng = random.Random(0)
    eccdnamamba.finetune(**splits, output=tmp_path, model=tiny_model, cut="unknown", max_steps=2)
    for sequence in (random_dna(rng, 211), "ACGTN" * 9 + "R", "AT" * 20):
        turns = [sequence[shift:] + sequence[:shift] for shift in (0, 1, 2, 17, len(sequence) - 1)]
        forms = [*turns, *map(reverse_complement, turns)]
        vectors = eccdnamamba.embed(forms, cut="unknown").embeddings
        assert np.abs(vectors - vectors[0]).max() < 1e-4
        for options in ({"model": tiny_classifier, "cut": "unknown"}, {"model": tmp_path}):
            assert np.ptp([row["p_cancer"] for row in eccdnamamba.predict(forms, force=True, **options)]) < 1e-4
    assert np.ptp(eccdnamamba.embed(["ACGGTCATTGCA", "GCAACGGTCATT"], cut="known").embeddings, axis=0).max() > 1e-2


def test_evaluate_repeats_the_test_scores_with_the_saved_baselines(tmp_path, splits, tiny_model):
    names = {"cancer": "<script>$a^$</script>", "healthy": "_b&amp;"}
    splits = {name: [Circle(c.id, c.sequence, names[c.label]) for c in part] for name, part in splits.items()}
    run = eccdnamamba.finetune(**splits, output=tmp_path / "model", model=tiny_model, max_steps=3)
    eccdnamamba.extract(splits["test"], tmp_path / "test.tsv")
    assert (
        main(["evaluate", str(tmp_path / "test.tsv"), "--model", str(tmp_path / "model"), "-o", str(tmp_path / "out")])
        == 0
    )
    again = json.loads((tmp_path / "out/metrics.json").read_text())
    assert again["test"] == pytest.approx(run["test"], abs=1e-4) and again["confusion"] == run["confusion"]
    assert again["baselines"] == run["baselines"] and again["verdict"] == run["verdict"]
    assert run["baselines"]["GC"]["f1"] == 1 and run["baselines"]["length"]["f1"] < 0.8
    for folder in ("model", "out"):
        page = (tmp_path / folder / "report.html").read_text()
        assert "does not beat" in page and "&lt;script&gt;" in page and "<script" not in page
        assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}

    with pytest.raises(InputError, match="also an input"):
        eccdnamamba.evaluate(splits["test"], tmp_path / "model", model=tmp_path / "model", force=True)
    with pytest.raises(InputError, match="'other' is not in the training set"):
        eccdnamamba.evaluate([Circle("x", "ACGT" * 30, "other")], tmp_path / "none", model=tmp_path / "model")
    assert not (tmp_path / "none").exists()
    (tmp_path / "model/baselines.json").unlink()
    one_class = eccdnamamba.evaluate(splits["test"][::2], tmp_path / "out", model=tmp_path / "model")
    assert "give --train" in one_class["verdict"] and "auroc" not in one_class["test"]
    refitted = eccdnamamba.evaluate(
        splits["train"][:9] + splits["test"], model=tmp_path / "model", train=splits["train"]
    )
    assert refitted["baselines"]["GC"]["f1"] == 1 and refitted["left_out"]["training_circles"] == 9


@pytest.fixture(scope="module")
def bert(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("bert")
    specials = {"pad_token": "[PAD]", "unk_token": "[UNK]"}
    tf.TokenizersBackend(tokenizer_file=str(tiny_model / "tokenizer.json"), **specials).save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    tf.BertForMaskedLM(tf.BertConfig(vocab_size=64, max_position_embeddings=200, **shape)).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("mode", [{}, {"lora": 4}])
def test_another_architecture_trains_on_the_same_split(tmp_path, splits, bert, mode):
    run = eccdnamamba.finetune(**splits, output=tmp_path, model=bert, max_steps=30, learning_rate=0.01, **mode)
    assert run["test"]["f1"] > 0.9 and "license" not in (tmp_path / "README.md").read_text()
    assert eccdnamamba.evaluate(splits["test"], model=tmp_path)["test"] == pytest.approx(run["test"], abs=1e-4)
    stock, tokenizer = (
        tf.AutoModelForSequenceClassification.from_pretrained(tmp_path),
        tf.AutoTokenizer.from_pretrained(tmp_path),
    )
    rows = [np.array(tokenizer(circle.sequence).input_ids) for circle in splits["test"]]
    alone = torch.cat([stock(torch.from_numpy(row)[None]).logits for row in rows])
    torch.testing.assert_close(
        ExternalClassifier(str(tmp_path), False).eval()(**pack(rows)).logits, alone, atol=1e-4, rtol=1e-4
    )


def test_another_architecture_never_truncates_or_runs_code_unasked(tmp_path, splits, bert):
    def refused(cause, model=bert, **options):
        with pytest.raises(InputError, match=cause):
            eccdnamamba.finetune(**{**splits, **options}, output=tmp_path / "out", model=model)
        assert not (tmp_path / "out").exists()

    refused("2,000 bases is .* at most 200", test=[Circle("long", random_dna(random.Random(0), 2000), "cancer")])
    refused("--probe works only", probe=True)
    custom = shutil.copytree(bert, tmp_path / "custom")
    config = {**json.loads((bert / "config.json").read_text()), "auto_map": {"AutoConfig": "own.Config"}}
    (custom / "config.json").write_text(json.dumps(config))
    (custom / "own.py").write_text("raise ValueError('its code ran')")
    refused("add --trust-remote-code", custom)


def test_averaging_and_patience_are_independent(tmp_path, splits, tiny_model, monkeypatch):
    build, seen = StepTrainer.__init__, {}
    for average, patience in product((False, True), (None, 99)):

        def changed(self, network, steps, workspace, validation, *rest, average=average, patience=patience):
            build(self, network, steps, workspace, replace(validation, average=average, patience=patience), *rest)

        monkeypatch.setattr(StepTrainer, "__init__", changed)
        run = eccdnamamba.finetune(**splits, output=tmp_path, model=tiny_model, max_steps=6, force=True)
        assert run["dev"] == run["history"][-1]
        seen[average, patience] = (tmp_path / "model.safetensors").read_bytes()
    assert seen[True, None] == seen[True, 99] != seen[False, None] == seen[False, 99]
