"""Checkpoints of each released format, with the outputs that they gave then. Never regenerate them."""

import json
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
