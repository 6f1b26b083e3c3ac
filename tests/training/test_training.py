import json
import math
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from support import ROOT, relative_error

import eccdnamamba
from eccdnamamba import BiMambaForMaskedLM, Circle, EccDNATokenizer, InputError
from eccdnamamba.cli import main
from eccdnamamba.training.spelling import spelled_embeddings
from eccdnamamba.training.trainer import StepTrainer


def weights(folder):
    return torch.cat([tensor.flatten() for _, tensor in sorted(load_file(folder / "model.safetensors").items())])


def test_pretraining_learns_and_filters_long_circles(tmp_path, labelled_table):
    circles = [*eccdnamamba.read_circles(labelled_table), Circle("long", "ACGT" * 2501)]
    options = {"preset": "tiny", "vocab_size": 40, "max_steps": 60, "batch_size": 16, "learning_rate": 0.01}
    metrics = eccdnamamba.pretrain(circles, tmp_path / "model", **options)
    assert metrics["dev"]["loss"] < metrics["dev"]["unigram_loss"] - 0.1
    assert sum(metrics["circles"].values()) == 160
    assert "long" in (tmp_path / "model.skipped.tsv").read_text()
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".py", ".json", ".safetensors", ".md"}
    assert json.loads((tmp_path / "model/metrics.json").read_text()) == metrics


def test_pretraining_continues_from_a_model(tmp_path, labelled_table, tiny_model):
    eccdnamamba.pretrain(labelled_table, tmp_path, model=tiny_model, max_steps=3, learning_rate=1e-5)
    assert 0 < relative_error(weights(tmp_path), weights(tiny_model)) < 1e-3


def test_spelling_folds_into_the_tied_table(tiny_model):
    model, ids = BiMambaForMaskedLM.from_pretrained(tiny_model), torch.arange(1, 30)[None]
    names, before = set(model.state_dict()), model(ids).logits
    with spelled_embeddings(model, EccDNATokenizer.from_pretrained(tiny_model), new=True):
        spelled = model(ids).logits
    assert relative_error(spelled, before) > 0.01 and relative_error(model(ids).logits, spelled) < 1e-6
    assert set(model.state_dict()) == names and model.lm_head.weight is model.backbone.embeddings.weight


def test_own_splits_share_nothing_and_the_classifier_learns(tiny_classifier):
    metrics = json.loads((tiny_classifier / "metrics.json").read_text())
    assert metrics["circles"] == {"train": 128, "dev": 16, "test": 16}
    assert metrics["classes"] == ["cancer", "healthy"] and metrics["test"]["f1"] == 1
    assert not any(count for pair in metrics["shared"].values() for count in pair.values())


@pytest.mark.slow
def test_the_saved_model_is_the_best_on_dev_and_its_test_score_is_what_predict_gives(
    tmp_path, labelled_table, tiny_model
):
    table = pd.read_table(labelled_table).assign(label=np.resize([10, 2, 2, 10, 7], 160))  # nothing to learn
    parts = {"train": table[:100], "dev": table[100:130], "test": table[90:].drop(range(100, 130))}
    for name, part in parts.items():
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    paths = {name: tmp_path / f"{name}.csv" for name in parts}
    metrics = eccdnamamba.finetune(**paths, output=tmp_path / "out", model=tiny_model, max_steps=36, learning_rate=0.01)
    assert metrics["classes"] == ["2", "7", "10"]
    assert metrics["shared"]["train/test"]["duplicates"] == 10
    assert metrics["dev"]["loss"] == min(entry["loss"] for entry in metrics["history"])
    for name in ("dev", "test"):
        rows = eccdnamamba.predict(paths[name], model=tmp_path / "out")
        truth = parts[name].label.astype(str)
        assert np.mean([row["label"] for row in rows] == truth) == pytest.approx(metrics[name]["accuracy"])
        loss = -np.mean([math.log(row[f"p_{label}"]) for row, label in zip(rows, truth, strict=True)])
        assert loss == pytest.approx(metrics[name]["loss"], rel=1e-4)


def test_group_by_holds_out_whole_samples(tmp_path, labelled_table, tiny_model):
    arguments = ["--train", labelled_table, "--model", tiny_model, "--group-by", "sample", "--max-steps", 1]
    assert main(["finetune", *map(str, arguments), "-o", str(tmp_path)]) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert [pair["groups"] for pair in metrics["shared"].values()] == [0, 0, 0]


@pytest.mark.slow
def test_regression_predicts_in_the_labels_units(tmp_path, labelled_table, tiny_model):
    options = {"regression": True, "label_column": "gc", "max_steps": 36, "learning_rate": 5e-3}
    assert eccdnamamba.finetune(labelled_table, tmp_path, model=tiny_model, **options)["test"]["r2"] > 0.8
    values = [row["value"] for row in eccdnamamba.predict(labelled_table, model=tmp_path)]
    assert np.abs(values - pd.read_table(labelled_table).gc).mean() < 8


@pytest.mark.slow
def test_last_layers_and_a_stranded_model(tmp_path, labelled_table, tiny_model):
    eccdnamamba.finetune(labelled_table, tmp_path, model=tiny_model, last_layers=1, stranded=True, max_steps=24)
    before, after = load_file(tiny_model / "model.safetensors"), load_file(tmp_path / "model.safetensors")
    for name in before.keys() & after.keys():
        assert torch.equal(before[name], after[name]) == ("embeddings" in name or ".layers.0." in name), name
    one, other = eccdnamamba.predict(["AAAAAACCAAAC", "GTTTGGTTTTTT"], model=tmp_path, force=True)
    assert one["p_cancer"] != other["p_cancer"]


@pytest.mark.parametrize("weight", [None, 4])
@pytest.mark.slow
def test_the_token_budget_and_recomputation_change_no_weight(tmp_path, labelled_table, tiny_model, monkeypatch, weight):
    options = {"model": tiny_model, "max_steps": 3, "batch_size": 16, "structure": weight, "folding": weight}
    eccdnamamba.pretrain(labelled_table, tmp_path / "whole", **options)
    monkeypatch.setattr("eccdnamamba.inference.activations._CPU_ACTIVATION_BYTES", 1)
    eccdnamamba.pretrain(labelled_table, tmp_path / "cut", **options, batch_tokens=200)
    assert relative_error(weights(tmp_path / "cut"), weights(tmp_path / "whole")) < 1e-6


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("pretrain", {"topology": "wrap"}),
        ("pretrain", {"structure": 4, "ramp": 0.9, "optimizer": "muon"}),
        ("finetune", {}),
    ],
)
@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_weights(
    command, extra, tmp_path, labelled_table, tiny_model, monkeypatch
):
    base = shutil.copytree(tiny_model, tmp_path / "base")
    config = json.loads((base / "config.json").read_text())
    (base / "config.json").write_text(json.dumps({**config, "classifier_dropout": 0.3}))
    start = {"model": base} if command == "finetune" else {"preset": "tiny", "vocab_size": 40, "topology": "ring"}

    def run(folder, **changes):
        options = {**start, **extra, "max_steps": 14, "batch_size": 24, "save_steps": 4, **changes}
        return getattr(eccdnamamba, command)(labelled_table, tmp_path / folder, **options)

    expected, step, done = run("straight"), StepTrainer.training_step, []

    def counted(self, *arguments):
        done.append(self.state.global_step)
        if len(done) == 11:
            raise KeyboardInterrupt
        return step(self, *arguments)

    monkeypatch.setattr(StepTrainer, "training_step", counted)
    with pytest.raises(KeyboardInterrupt):
        run("stopped")
    (partial := tmp_path / "stopped/.eccdnamamba.partial/checkpoint").mkdir(parents=True)  # as if killed while saving
    (partial / "model.safetensors").write_bytes(b"half")
    (tmp_path / "stopped/checkpoints/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="differs in learning_rate"):
        run("stopped", learning_rate=0.1)
    if command == "finetune":
        other = BiMambaForMaskedLM.from_pretrained(base)
        torch.nn.init.ones_(other.backbone.fusion[0].bias)
        with pytest.raises(InputError, match="differs in the model that it started from"):
            run("stopped", model=other)
        start["model"] = shutil.copytree(base, tmp_path / "moved")
    assert run("stopped", resume=True) == expected
    assert done[11:] == list(range(8, 14))
    assert torch.equal(weights(tmp_path / "stopped"), weights(tmp_path / "straight"))
    assert [path.name for path in tmp_path.glob("stopped/*/*")] == ["notes.txt"]


def test_a_loss_that_is_not_finite_stops_the_run(tmp_path, labelled_table, tiny_model):
    with pytest.raises(InputError, match=r"not finite at step \d"):
        eccdnamamba.pretrain(labelled_table, tmp_path, model=tiny_model, learning_rate=1e30, max_steps=100)
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"label_column": "gc"}, "add --regression"),
        ({"label_column": "id"}, "--label-column"),
        ({"where": ["label=cancer"]}, "at least two"),
        ({"regression": True}, "needs numbers"),
        ({"test": [Circle("x", "ACGT", "tumour")]}, "'tumour' is not in the training set"),
        ({"last_layers": 3}, "from 0 to 2"),
        ({"epochs": 0}, "--epochs"),
        ({"seed": -1}, "--seed"),
        ({"resume": True}, "no checkpoint"),
    ],
)
def test_bad_training_input_leaves_nothing(tmp_path, labelled_table, tiny_model, options, cause):
    with pytest.raises(InputError, match=cause):
        eccdnamamba.finetune(labelled_table, tmp_path / "out", model=tiny_model, **options)
    assert not list(tmp_path.iterdir())


def test_no_run_writes_over_its_starting_model_or_other_files(tmp_path, labelled_table, tiny_model):
    for output, model in ((tiny_model, tiny_model), (ROOT, None)):
        with pytest.raises(InputError, match="also an input"):
            eccdnamamba.finetune(labelled_table, output, model=model, force=True)
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match=r"README\.md: this file exists"):
        eccdnamamba.finetune(labelled_table, tmp_path, model=tiny_model)
    (tmp_path / "README.md").unlink()
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/mine.txt").touch()
    with pytest.raises(InputError, match="holds other files"):
        eccdnamamba.finetune(labelled_table, tmp_path, model=tiny_model)
