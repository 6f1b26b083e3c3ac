"""Checkpoints of each released format, with the outputs that they gave then. Never regenerate them."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch

import eccdnamamba
from eccdnamamba import Circle
from eccdnamamba.configuration_eccdnamamba import FORMAT_VERSION
from eccdnamamba.data.corpus import read_sequences
from eccdnamamba.evaluation.baselines import Baselines
from eccdnamamba.inference.checkpoint import load_network, load_tokenizer

pytestmark = pytest.mark.slow

SAVED = sorted(path.parent for path in Path(__file__).parent.glob("v*/*/expected.json"))


def test_every_format_version_is_kept():
    assert {folder.parent.name for folder in SAVED} == {f"v{number + 1}" for number in range(FORMAT_VERSION)}


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_it_opens_whole_and_gives_the_same_outputs(folder, backend):
    expected = json.loads((folder / "expected.json").read_text())
    inputs = load_tokenizer(folder)(expected["sequence"], return_tensors="pt")
    assert inputs.input_ids[0].tolist() == expected["input_ids"]
    logits = load_network(folder)(**inputs).logits
    torch.testing.assert_close(logits.flatten()[-16:], torch.tensor(expected["last_logits"]), atol=1e-5, rtol=1e-4)
    assert eccdnamamba.embed(expected["sequence"], model=folder).embeddings[0] == pytest.approx(
        expected["embedding"], abs=1e-5
    )


def test_an_unfinished_run_of_version_0_2_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "v1", tmp_path / "v1"))
    saved = json.loads(Path("unfinished/checkpoints/step-4/trainer_state.json").read_text())["log_history"]
    losses = [entry["eval_loss"] for entry in saved if "eval_loss" in entry]
    resume = partial(eccdnamamba.finetune, "circles.tsv", "unfinished", model="masked-lm", max_steps=6, resume=True)
    with pytest.raises(eccdnamamba.InputError, match=r"learning_rate \(it had 0\.001\)"):
        resume()
    history = resume(learning_rate=0.001)["history"]
    assert losses and [entry["loss"] for entry in history if entry["step"] <= 4] == losses
    assert history[-1]["step"] == 6 and history[-1]["loss"] < losses[-1]


@pytest.mark.parametrize("name", ["finetune", "pretrain"])
def test_an_unfinished_run_of_version_0_4_ends_as_it_would_have(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "v1", tmp_path / "v1"))
    saved = json.loads(Path(f"unfinished-{name}.json").read_text())
    run = getattr(eccdnamamba, name)("circles.tsv", f"unfinished-{name}", resume=True, **saved["options"])
    assert [entry["loss"] for entry in run["history"]] == pytest.approx(saved["losses"], rel=1e-4)
    vector = eccdnamamba.embed("ACGTTGCAAC" * 9, model=f"unfinished-{name}", cut="known").embeddings[0]
    assert vector == pytest.approx(saved["embedding"], abs=1e-4)


def test_a_run_with_a_withdrawn_option_goes_on_without_it(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "v1", tmp_path / "v1"))
    recipe, options = Path("unfinished-pretrain/checkpoints/recipe.json"), Path("unfinished-pretrain.json")
    recipe.write_text(json.dumps(json.loads(recipe.read_text()) | {"rotate": True}))
    eccdnamamba.pretrain(
        "circles.tsv", "unfinished-pretrain", resume=True, **json.loads(options.read_text())["options"]
    )
    assert "started with rotate" in caplog.text


def test_saved_baselines_of_version_0_4_give_the_same_outputs():
    folder = Path(__file__).parent / "v1/unfinished-finetune/checkpoints"
    sequences = next(iter(read_sequences(folder / "test.sequences")))
    outputs = Baselines.from_json((folder / "baselines.json").read_bytes())([Circle("c", text) for text in sequences])
    for name, (values, _) in json.loads((folder / "task.json").read_text())["baselines"].items():
        assert outputs[name].values.tolist() == [pytest.approx(row) for row in values]
