"""The scripts in examples/, which use transformers alone."""

import random
import re
import runpy

import pytest
import torch
import transformers
from peft import PeftModel
from support import ROOT, random_dna

import eccdnamamba
from eccdnamamba import BiMambaForSequenceClassification, EccDNATokenizer

pytestmark = pytest.mark.slow


@pytest.fixture
def run_example(monkeypatch, capsys):
    """A function that runs a script, and gives its last line."""

    def run(name, *arguments):
        script = ROOT / "examples" / name
        assert not re.search("(import|from) eccdnamamba", script.read_text())
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(script), run_name="__main__")
        return capsys.readouterr().out.splitlines()[-1]

    return run


def test_bases_are_labelled_through_the_offsets(run_example, tiny_model, tmp_path):
    rng = random.Random(0)

    def with_an_island(before, size):
        return random_dna(rng, before, 0.05) + random_dna(rng, size, 0.95).lower() + random_dna(rng, 40, 0.05)

    for name, count in (("train", 160), ("test", 20)):
        sequences = (with_an_island(rng.randint(5, 80), rng.randint(40, 90)) for _ in range(count))
        (tmp_path / name).write_text("".join(f">c\n{text[:60]}\n{text[60:]}\n" for text in sequences))
    paths = [tmp_path / name for name in ("train", "test", "out")]
    words = run_example("label_bases.py", tiny_model, *paths, "--learning-rate", 1e-2).replace(",", "").split()
    assert float(words[3]) > 0.95 and float(words[5]) < 0.65

    label = transformers.pipeline("token-classification", str(paths[2]), trust_remote_code=True)
    (span,) = label("AT" * 25 + "GCCGGC" * 10 + "TA" * 20, aggregation_strategy="simple", ignore_labels=["other"])
    assert (span["start"], span["end"]) == pytest.approx((50, 110), abs=5)
    assert eccdnamamba.embed("ACGT" * 9, model=paths[2]).embeddings.shape == (1, 32)


def test_lora_trains_only_its_adapter_which_loads_and_merges(run_example, tiny_model, labelled_table, tmp_path):
    header, *lines = labelled_table.read_text().splitlines(keepends=True)
    (tmp_path / "train").write_text("".join([header, *lines[:120]]))
    (tmp_path / "test").write_text("".join([header, *lines[120:]]))
    last = run_example("lora.py", tiny_model, tmp_path / "train", tmp_path / "test", tmp_path, "--learning-rate", 1e-2)
    assert last.endswith("40 of 40")

    base, merged = map(BiMambaForSequenceClassification.from_pretrained, (tiny_model, tmp_path / "merged"))
    before, after = base.backbone.state_dict(), merged.backbone.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if "in_proj" in name or "out_proj" in name}
    inputs = EccDNATokenizer.from_pretrained(tiny_model)(["GCCGGC" * 20, "ATTA"], padding=True, return_tensors="pt")
    adapted = PeftModel.from_pretrained(base, tmp_path / "adapter").eval()
    torch.testing.assert_close(adapted(**inputs).logits, merged(**inputs).logits, atol=1e-4, rtol=1e-4)
    assert eccdnamamba.predict("GCCGGCGACG" * 15, model=tmp_path / "merged")[0]["label"] == "cancer"
