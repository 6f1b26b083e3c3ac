import os
import random

import pytest
from support import ROOT, random_dna

os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout; tests that use it skip where it is absent."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real data sets")
    return folder


@pytest.fixture(params=["torch", "auto"])
def backend(request, monkeypatch):
    monkeypatch.setenv("ECCDNAMAMBA_BACKEND", request.param)
    return request.param


@pytest.fixture
def tile_tokens(monkeypatch):
    """A function that sets the size of tiles."""
    return lambda size: monkeypatch.setattr("eccdnamamba.backends_eccdnamamba.CPU_TILES", (size, size))


@pytest.fixture(scope="session")
def labelled_table(tmp_path_factory):
    """160 circles whose class shows in their GC content."""
    rng = random.Random(0)
    lines = ["id\tlabel\tgc\tsample\tsequence"]
    for index in range(160):
        label, gc = [("healthy", rng.uniform(0.2, 0.35)), ("cancer", rng.uniform(0.65, 0.8))][index % 2]
        lines.append(f"c{index}\t{label}\t{100 * gc:.2f}\ts{index // 16}\t{random_dna(rng, rng.randint(60, 300), gc)}")
    path = tmp_path_factory.mktemp("data") / "labelled.tsv"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, labelled_table):
    import eccdnamamba

    folder = tmp_path_factory.mktemp("tiny") / "model"
    eccdnamamba.pretrain(
        labelled_table, folder, preset="tiny", topology="ring", vocab_size=64, max_steps=4, batch_size=16
    )
    return folder


@pytest.fixture(scope="session")
def tiny_classifier(tmp_path_factory, labelled_table, tiny_model):
    import eccdnamamba

    folder = tmp_path_factory.mktemp("tiny") / "classifier"
    eccdnamamba.finetune(labelled_table, folder, model=tiny_model, max_steps=24, learning_rate=5e-3)
    return folder
