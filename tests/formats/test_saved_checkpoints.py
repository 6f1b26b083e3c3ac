"""Checkpoints of each released format, with the outputs that they gave then. Never regenerate them."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch

import eccdnamamba
from eccdnamamba.configuration_eccdnamamba import FORMAT_VERSION
from eccdnamamba.loading import load_as_saved, load_tokenizer

SAVED = sorted(path.parent for path in Path(__file__).parent.glob("v*/*/expected.json"))


def test_every_format_version_is_kept():
    assert {folder.parent.name for folder in SAVED} == {f"v{number + 1}" for number in range(FORMAT_VERSION)}


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_it_opens_whole_and_gives_the_same_outputs(folder, backend):
    expected = json.loads((folder / "expected.json").read_text())
    inputs = load_tokenizer(folder)(expected["sequence"], return_tensors="pt")
    assert inputs.input_ids[0].tolist() == expected["input_ids"]
    logits = load_as_saved(folder)(**inputs).logits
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
