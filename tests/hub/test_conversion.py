"""Checkpoints generated in the authors' layout, against their model rebuilt from transformers' Mamba2 mixer."""

import json
import random

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from support import random_dna, relative_error
from tokenizers import Tokenizer, models, processors, trainers
from transformers import Mamba2Config
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer

import eccdnamamba
from eccdnamamba import BiMambaForMaskedLM, BiMambaForSequenceClassification, EccDNATokenizer, InputError
from eccdnamamba.cli import main

WIDTH, VOCAB, LAYERS, MLP = 32, 60, 2, 48
SHAPE = Mamba2Config(hidden_size=WIDTH, num_heads=4, head_dim=16, state_size=32, n_groups=1, chunk_size=16)
SEQUENCES = [random_dna(random.Random(length), length) for length in (40, 700, 150)]


def their_tensors():
    torch.manual_seed(0)
    shapes = {"token_embedding.weight": (VOCAB, WIDTH), "lm_head_proj.weight": (WIDTH, 2 * WIDTH)}
    block = {f"mixer.{name}": tensor.shape for name, tensor in Mamba2Mixer(SHAPE, 0).state_dict().items()}
    block |= {"norm.weight": (WIDTH,), "norm2.weight": (WIDTH,)}
    block |= {"mlp.fc1.weight": (2 * MLP, WIDTH), "mlp.fc2.weight": (WIDTH, MLP)}
    for stack in ("mamba_forward", "mamba_backward"):
        shapes |= {f"{stack}.{name}.weight": (VOCAB, WIDTH) for name in ("backbone.embedding", "lm_head")}
        shapes[f"{stack}.backbone.norm_f.weight"] = (WIDTH,)
        shapes |= {f"{stack}.backbone.layers.{i}.{name}": size for i in range(LAYERS) for name, size in block.items()}
    return {name: 0.2 * torch.randn(size) + ("norm" in name) - 3 * ("dt_bias" in name) for name, size in shapes.items()}


@torch.no_grad()
def their_states(tensors, ids):
    """The fused states of one wrapped row, tail included."""

    def stack(prefix, hidden):
        own = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
        for i in range(LAYERS):
            mixer = Mamba2Mixer(SHAPE, 0).eval()
            mixer.load_state_dict({name: own[f"layers.{i}.mixer.{name}"] for name in mixer.state_dict()})
            hidden = hidden + mixer(F.rms_norm(hidden, (WIDTH,), own[f"layers.{i}.norm.weight"], 1e-5))
            normed = F.rms_norm(hidden, (WIDTH,), own[f"layers.{i}.norm2.weight"], 1e-5)
            value, gate = F.linear(normed, own[f"layers.{i}.mlp.fc1.weight"]).chunk(2, -1)
            hidden = hidden + F.linear(value * F.silu(gate), own[f"layers.{i}.mlp.fc2.weight"])
        return F.rms_norm(hidden, (WIDTH,), own["norm_f.weight"], 1e-5)

    hidden = tensors["token_embedding.weight"][ids + ids[1:65]][None]
    both = [stack("mamba_forward.backbone.", hidden), stack("mamba_backward.backbone.", hidden.flip(1)).flip(1)]
    return F.linear(torch.cat(both, -1), tensors["lm_head_proj.weight"])[0]


def save_theirs(folder, tensors):
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors")
    misleading = {"model_type": "mamba2", "d_model": WIDTH, "hidden_size": 4096, "n_groups": 8, "num_heads": 128}
    (folder / "config.json").write_text(json.dumps({**misleading, "time_step_limit": [0.0, float("inf")]}))
    (folder / "modeling.py").write_text("raise SystemExit('their code ran')")
    tokenizer = Tokenizer(models.BPE(unk_token="[UNK]"))
    specials = ["[PAD]", "[CLS]", "[UNK]", "[MASK]"]
    tokenizer.train_from_iterator(SEQUENCES, trainers.BpeTrainer(vocab_size=VOCAB, special_tokens=specials))
    tokenizer.post_processor = processors.TemplateProcessing(single="[CLS] $A", special_tokens=[("[CLS]", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


def test_a_masked_lm_gives_their_batch_of_one_logits_even_padded(tmp_path):
    tensors = their_tensors()
    theirs = save_theirs(tmp_path / "theirs", tensors)
    assert main(["convert", str(tmp_path / "theirs"), "-o", str(tmp_path / "ours")]) == 0
    model, tokenizer = (kind.from_pretrained(tmp_path / "ours") for kind in (BiMambaForMaskedLM, EccDNATokenizer))
    assert tokenizer("acgtNNacgt").input_ids == theirs.encode("ACGTNNACGT").ids
    logits = model(**tokenizer([s.lower() for s in SEQUENCES], padding=True, return_tensors="pt")).logits
    for row, sequence in zip(logits, SEQUENCES, strict=True):
        ids = theirs.encode(sequence).ids
        expected = their_states(tensors, ids)[: len(ids)] @ tensors["token_embedding.weight"].T
        assert relative_error(row[: len(ids)], expected) < 1e-5
    card = (tmp_path / "ours/README.md").read_text()
    assert "the paper's authors'" in card and "Apache-2.0" in card and str(tmp_path) not in card


def test_a_classifier_gives_their_probabilities(tmp_path, tile_tokens):
    tile_tokens(150)
    tensors = their_tensors()
    head = torch.nn.Sequential(
        torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Dropout(0.2), torch.nn.Linear(WIDTH, 2)
    ).eval()
    saved = {f"backbone.{name}": tensor for name, tensor in tensors.items()} | head.state_dict(prefix="classifier.")
    theirs = save_theirs(tmp_path / "theirs", saved)
    (tmp_path / "vocabulary").mkdir()
    (tmp_path / "theirs/tokenizer.json").rename(tmp_path / "vocabulary/tokenizer.json")
    with pytest.raises(InputError, match="--tokenizer"):
        eccdnamamba.convert(tmp_path / "theirs", tmp_path / "ours")
    eccdnamamba.convert(tmp_path / "theirs", tmp_path / "ours", tokenizer=tmp_path / "vocabulary")
    model = BiMambaForSequenceClassification.from_pretrained(tmp_path / "ours")
    for row, sequence in zip(eccdnamamba.predict(SEQUENCES, model=tmp_path / "ours"), SEQUENCES, strict=True):
        ids = theirs.encode(sequence).ids
        states = their_states(tensors, ids)
        assert [row["p_0"], row["p_1"]] == pytest.approx(head(states[1:].mean(0)).softmax(0).tolist(), abs=1e-6)
        output = model.backbone(torch.tensor([[0, 0, *ids]]))
        assert relative_error(output.last_hidden_state[0, 2:], states[: len(ids)]) < 1e-5
        assert relative_error(output.pooler_output[0], states[1:].mean(0)) < 1e-5


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("token_embedding.weight", None, "is missing"),
        ("mamba_backward.backbone.layers.1.mixer.D", None, "is missing"),
        ("mamba_forward.backbone.layers.1.mixer.in_proj.bias", torch.zeros(3), "is unknown"),
        ("lm_head_proj.weight", torch.zeros(3, 3), "has shape"),
    ],
)
def test_other_tensors_are_refused_by_name(tmp_path, name, value, cause):
    tensors = {key: tensor for key, tensor in (their_tensors() | {name: value}).items() if tensor is not None}
    save_theirs(tmp_path / "theirs", tensors)
    with pytest.raises(InputError, match=f"{name} {cause}"):
        eccdnamamba.convert(tmp_path / "theirs", tmp_path / "ours")
    assert not (tmp_path / "ours").exists()


def test_an_unconverted_model_names_the_command(tmp_path):
    save_theirs(tmp_path / "theirs", their_tensors())
    with pytest.raises(InputError, match="eccdnamamba convert"):
        eccdnamamba.embed("ACGTACGTACGT", model=tmp_path / "theirs")
