"""`authentic`: the default classifier, whose head is joined to the bundled encoder."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import ROOT, random_dna

import eccdnamamba
from eccdnamamba import InputError
from eccdnamamba.cli import main
from eccdnamamba.inference import bundled_classifier

CIRCLE = random_dna(random.Random(0), 200)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def authentic():
    return eccdnamamba.load("authentic")


@pytest.fixture
def own_copy(tmp_path, monkeypatch):
    folder = shutil.copytree(bundled_classifier.FOLDER, tmp_path / "copy")
    monkeypatch.setattr(bundled_classifier, "FOLDER", folder)
    return folder


def test_it_is_a_head_on_the_bundled_encoder(authentic):
    shared = eccdnamamba.load().network.base_model.state_dict()
    assert all(torch.equal(shared[name], own) for name, own in authentic.network.base_model.state_dict().items())
    assert authentic.classes == ["eccdna", "pseudo"]


@pytest.mark.slow
@pytest.mark.parametrize(("command", "output"), [("predict", "out.tsv"), ("explain", "out --plots 0")])
def test_the_default_says_what_it_tells_apart(command, output, capsys):
    assert main([command, CIRCLE, "-o", *output.split()]) == 0
    log = capsys.readouterr().err
    assert bundled_classifier.description() in log and "same length and GC content" in log


def test_its_description_gives_every_measured_score():
    run = bundled_classifier.metrics()
    assert run["other_studies"].keys() == {"moller", "medulloblastoma"}
    assert all(f"{scores['auroc']:.2f}" in run["origin"] for scores in (run["test"], *run["other_studies"].values()))


def test_a_head_for_another_encoder_is_refused(own_copy, capsys):
    (own_copy / "encoder.json").write_text(json.dumps({"weights_sha256": "0" * 64}))
    assert main(["predict", CIRCLE, "-o", "out.tsv"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "another encoder" in line and "recipes/authentic.py" in line and not Path("out.tsv").exists()


def test_other_weights_are_refused_even_if_the_record_of_the_encoder_agrees(own_copy):
    head = load_file(own_copy / "head.safetensors")
    save_file({name: tensor + 1 for name, tensor in head.items()}, own_copy / "head.safetensors")
    with pytest.raises(InputError, match=r"^authentic: the weights do not match the checksum"):
        eccdnamamba.load("authentic")


@pytest.mark.slow
def test_a_users_own_folder_of_that_name_is_meant_by_the_name_but_not_by_default(tiny_classifier):
    Path("authentic").mkdir()
    assert "p_eccdna" in eccdnamamba.predict(CIRCLE, model="authentic")[0]
    Path("authentic/checkpoints").mkdir()
    with pytest.raises(InputError, match="not a model's folder"):
        eccdnamamba.predict(CIRCLE, model="authentic")
    shutil.copytree(tiny_classifier, "authentic", dirs_exist_ok=True)
    assert "p_cancer" in eccdnamamba.predict(CIRCLE, model="authentic")[0]
    assert "p_eccdna" in eccdnamamba.predict(CIRCLE)[0]


@pytest.mark.slow
def test_it_is_saved_as_an_ordinary_classifier(authentic):
    assert main(["save", "authentic", "-o", "saved"]) == 0
    saved = eccdnamamba.load("saved")
    assert saved.predict(CIRCLE) == authentic.predict(CIRCLE) and saved.files == authentic.files != {}
    assert bundled_classifier.description() in Path("saved/README.md").read_text("utf-8")
    assert Path("saved/modeling_eccdnamamba.py").exists()
    with pytest.raises(InputError, match="--force"):
        eccdnamamba.save("authentic", "saved")


def test_its_network_can_be_passed_on_as_a_transformers_model(authentic):
    assert eccdnamamba.predict(CIRCLE, model=authentic.transformers_model) == authentic.predict(CIRCLE)


@pytest.mark.parametrize("page", ["README.md", "docs/classifier.md"])
def test_the_manual_has_the_bundled_heads_scores(page):
    run, text = bundled_classifier.metrics(), (ROOT / page).read_text("utf-8")
    aurocs = (f"{scores['auroc']:.2f}" for scores in (run["test"], *run["other_studies"].values()))
    assert re.search(r"\b.*\n?.*\b".join(map(re.escape, aurocs)), text)
