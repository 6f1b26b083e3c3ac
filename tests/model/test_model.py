import copy
import random

import pytest
import torch
import torch.nn.functional as F
from peft import LoraConfig, get_peft_model
from reference import encode, scramble
from support import relative_error
from transformers import Mamba2Config
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer

from eccdnamamba import (
    BiMambaConfig,
    BiMambaForMaskedLM,
    BiMambaForSequenceClassification,
    BiMambaForTokenClassification,
    BiMambaModel,
)
from eccdnamamba.backends_eccdnamamba import choose_backend
from eccdnamamba.data.batching import pack
from eccdnamamba.packing_eccdnamamba import Tile

pytestmark = pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable` is deprecated")
AWKWARD = {"hidden_size": 18, "head_dim": 9, "state_size": 5, "expand": 3, "conv_kernel": 3}


def build(kind=BiMambaModel, **settings):
    torch.manual_seed(0)
    return scramble(kind(BiMambaConfig.from_preset("tiny", vocab_size=50, **settings)))


def rows(*lengths):
    return [F.pad(torch.randint(4, 50, (length - 1,)), (1, 0), value=1) for length in lengths]


def padded(batch, side="right"):
    return torch.nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_side=side)


@pytest.mark.parametrize(
    ("settings", "tile"),
    [
        ({}, 2048),
        ({"intermediate_size": 40, "fusion": "linear"}, 130),
        ({"topology": "linear"}, 37),
        ({"wrap_tokens": 5, "conv_kernel": 1}, 37),
        ({"num_hidden_layers": 1}, 2),
        (AWKWARD, 37),
        ({"topology": "ring", "intermediate_size": 40}, 2048),
        ({"topology": "ring"}, 130),
        ({"topology": "ring", "num_hidden_layers": 1}, 2),
        ({"topology": "ring", **AWKWARD, "conv_kernel": 1}, 37),
    ],
)
def test_outputs_and_all_gradients_match_a_float64_recurrence(backend, tile_tokens, settings, tile):
    tile_tokens(tile)
    model, batch = build(**settings), rows(141, 1, 2, 67, 33)
    exact = copy.deepcopy(model).double()
    ids = padded(batch)
    actual, expected = model(ids).last_hidden_state[ids != 0], torch.cat([encode(exact, row) for row in batch])
    assert relative_error(actual, expected) < 1e-5
    weights = torch.randn_like(actual)
    (actual * weights).sum().backward()
    (expected * weights).sum().backward()
    for (name, ours), theirs in zip(model.named_parameters(), exact.parameters(), strict=True):
        assert relative_error(ours.grad, theirs.grad) < 1e-4, name


@pytest.mark.parametrize("settings", [{}, {"hidden_size": 48, "head_dim": 32, "state_size": 48}, AWKWARD])
@pytest.mark.parametrize("length", [1, 3, 33, 257])
def test_the_mixer_matches_transformers(backend, settings, length):
    model = build(**settings)
    config, ours = model.config, model.forward_stack.layers[0].mixer
    shape = {name: getattr(config, name) for name in (*AWKWARD, "num_heads")}
    theirs = Mamba2Mixer(Mamba2Config(**shape, n_groups=1, chunk_size=16), 0).eval()
    theirs.load_state_dict(ours.state_dict())
    hidden = torch.randn(length, config.hidden_size)
    output = ours(hidden, Tile.of([length], hidden.device), choose_backend(config, hidden.device, hidden.dtype))[0]
    assert relative_error(output, theirs(hidden[None])[0]) < 1e-5


@pytest.mark.parametrize("seed", range(6))
def test_a_row_is_the_same_alone_padded_on_either_side_or_packed(backend, tile_tokens, seed):
    rng = random.Random(seed)
    model = build(
        topology=["wrap", "ring", "linear"][seed % 3],
        pooling=["cls", "mean"][seed % 2],
        fusion=["mlp", "linear"][seed % 4 == 1],
    )
    batch = rows(*(rng.choice([2, 64, 65, 66, rng.randint(2, 300)]) for _ in range(5)))
    alone = [model(row[None]) for row in batch]
    states, pooled = torch.cat([o.last_hidden_state[0] for o in alone]), torch.cat([o.pooler_output for o in alone])
    tile_tokens(rng.choice([50, 200, 2048]))
    for side in ("left", "right"):
        ids = padded(batch, side)
        junk = ids.masked_fill(ids == 0, 7)
        for inputs in ({"input_ids": ids}, {"input_ids": junk, "attention_mask": (ids != 0).long()}):
            output = model(**inputs)
            assert relative_error(output.last_hidden_state[ids != 0], states) < 1e-5
            assert not output.last_hidden_state[ids == 0].any()
            assert relative_error(model(**inputs, pooled_only=True).pooler_output, pooled) < 1e-5
    output = model(**pack([row.numpy() for row in batch]))
    assert relative_error(output.last_hidden_state[0], states) < 1e-5
    assert relative_error(output.pooler_output, pooled) < 1e-5


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_pooling_and_a_row_of_pads(pooling):
    model, ids = build(pooling=pooling), padded([*rows(20), torch.zeros(3, dtype=torch.long), *rows(9)])
    states = model(ids).last_hidden_state[2, :9]
    pooled = model(ids, pooled_only=True).pooler_output
    assert relative_error(pooled[2], states[0] if pooling == "cls" else states[1:].mean(0)) < 1e-5
    assert not pooled[1].any()


def test_embedding_tile_by_tile_changes_nothing(monkeypatch, tile_tokens):
    tile_tokens(100)
    model, ids = build(fusion="linear"), padded(rows(350, 12, 40), "left")
    expected = model(ids, pooled_only=True).pooler_output
    monkeypatch.setattr("eccdnamamba.modeling_eccdnamamba._MANY_TOKENS", 0)
    assert torch.equal(model(ids, pooled_only=True).pooler_output, expected)


@pytest.mark.parametrize("tile", [1, 10])
def test_a_long_ring_with_heads_that_forget_and_one_that_remembers_the_whole_lap(backend, tile_tokens, tile):
    tile_tokens(tile)
    model, (row,) = build(topology="ring"), rows(83 if tile > 1 else 9)
    with torch.no_grad():
        for layer in (*model.forward_stack.layers, *model.backward_stack.layers):
            layer.mixer.A_log[:2] = torch.tensor([-6, 5])
        assert relative_error(model(row[None]).last_hidden_state[0], encode(copy.deepcopy(model).double(), row)) < 1e-5


def test_a_long_ring_gives_the_same_layers_in_inference_and_leaves_its_input_alone(backend, tile_tokens):
    tile_tokens(10)
    model, embeds = build(topology="ring", num_hidden_layers=3), torch.randn(1, 83, 32)
    given, expected = embeds.clone(), model(inputs_embeds=embeds, output_hidden_states=True).hidden_states
    with torch.no_grad():
        actual = model(inputs_embeds=given, output_hidden_states=True).hidden_states
    assert all(relative_error(*pair) < 1e-6 for pair in zip(actual, expected, strict=True))
    assert torch.equal(given, embeds)


def test_a_forked_worker_can_run_the_model():
    model, ids = build(), padded(rows(30))
    expected = model(ids).pooler_output
    loader = torch.utils.data.DataLoader(
        [0], collate_fn=lambda _: model(ids).pooler_output.detach(), num_workers=1, multiprocessing_context="fork"
    )
    assert relative_error(next(iter(loader)), expected) < 1e-5


def test_inputs_embeds_hidden_states_and_tuples():
    model, ids = build(num_hidden_layers=3), padded(rows(150, 12))
    output = model(ids, output_hidden_states=True)
    embeds = model.get_input_embeddings()(ids)
    assert torch.equal(model(inputs_embeds=embeds, attention_mask=ids != 0)[0], output.last_hidden_state)
    assert [state.shape for state in output.hidden_states] == [(2, 150, 32)] * 4
    assert torch.equal(output.hidden_states[0][0], embeds[0])
    assert torch.equal(output.hidden_states[-1], output.last_hidden_state)
    assert isinstance(model(ids, return_dict=False), tuple)
    with pytest.raises(ValueError, match="exactly one"):
        model(ids, inputs_embeds=embeds)


@pytest.mark.parametrize("topology", ["wrap", "ring"])
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.slow
def test_checkpointing_keeps_far_less_and_changes_no_gradient(backend, tile_tokens, reentrant, topology):
    tile_tokens(256)
    model, ids = build(num_hidden_layers=4, topology=topology).train(), padded(rows(900))

    def step():
        kept = {}

        def note(tensor):
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            loss = model(ids).pooler_output.square().sum()
        model.zero_grad()
        loss.backward()
        return sum(kept.values()), torch.cat([parameter.grad.flatten() for parameter in model.parameters()])

    full, expected = step()
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    less, actual = step()
    assert less < full / 4
    assert relative_error(actual, expected) < 1e-5


@pytest.mark.parametrize("topology", ["wrap", "ring"])
def test_bfloat16_weights_and_autocast(backend, tmp_path, topology):
    model, ids = build(BiMambaForMaskedLM, intermediate_size=32, topology=topology), padded(rows(200, 30))
    expected = model(ids).logits
    model.save_pretrained(tmp_path)
    half = BiMambaForMaskedLM.from_pretrained(tmp_path, dtype=torch.bfloat16)
    assert {name.split(".")[-1] for name, p in half.named_parameters() if p.dtype == torch.float32} == {
        "A_log",
        "dt_bias",
        "D",
    }
    with torch.autocast("cpu", torch.bfloat16):
        mixed = model(ids, labels=ids)
    for network, output in ((half, half(ids, labels=ids)), (model, mixed)):
        assert output.logits.dtype == torch.bfloat16
        assert relative_error(output.logits, expected) < 0.03
        output.loss.backward()
        assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_masked_loss_dense_sparse_scaled_and_empty():
    model, ids = build(BiMambaForMaskedLM), padded(rows(40, 12))
    labels = torch.where((torch.rand(ids.shape) < 0.3) & (ids > 3), ids, -100)
    dense, sparse = model(ids, labels=labels), model(ids, labels=labels, sparse_prediction=True)
    torch.testing.assert_close(dense.loss, F.cross_entropy(dense.logits.transpose(1, 2), labels))
    torch.testing.assert_close(sparse.logits, dense.logits[labels != -100])
    torch.testing.assert_close(
        model(ids, labels=labels, num_items_in_batch=2 * len(sparse.logits)).loss, dense.loss / 2
    )
    for sparse_prediction in (False, True):
        assert model(ids, labels=torch.full_like(ids, -100), sparse_prediction=sparse_prediction).loss == 0


@pytest.mark.parametrize("pooling", ["cls", "mean"])
@pytest.mark.parametrize(("count", "labels"), [(2, [0, 1]), (5, [4, 2]), (1, [0.5, -2.0]), (1, [3, 1])])
def test_classifier_losses(pooling, count, labels):
    model, labels = build(BiMambaForSequenceClassification, num_labels=count, pooling=pooling), torch.tensor(labels)
    output = model(padded(rows(40, 12)), labels=labels)
    expected = F.mse_loss(output.logits[:, 0], labels.float()) if count == 1 else F.cross_entropy(output.logits, labels)
    torch.testing.assert_close(output.loss, expected)
    output.loss.backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_the_token_classifier_scores_only_the_labelled_tokens():
    model, ids = build(BiMambaForTokenClassification, num_labels=3, topology="ring"), padded(rows(40, 12))
    labels = torch.where(ids > 3, ids % 3, -100)
    output = model(ids, labels=labels)
    torch.testing.assert_close(output.loss, F.cross_entropy(output.logits.transpose(1, 2), labels))
    torch.testing.assert_close(output.logits[1, :12], model(ids[1:, :12]).logits[0])
    output.loss.backward()
    assert all(parameter.grad.any() for parameter in model.parameters())


def test_lora_reaches_the_projections():
    model = get_peft_model(build(), LoraConfig(target_modules=["in_proj", "out_proj"]))
    model(padded(rows(200))).pooler_output.sum().backward()
    grads = [parameter.grad for name, parameter in model.named_parameters() if "lora_B" in name]
    assert len(grads) == 8 and all(grad.any() for grad in grads)


@pytest.mark.parametrize(
    "setting",
    [
        {"topology": "torus"},
        {"pooling": "max"},
        {"fusion": None},
        {"head_dim": 48},
        {"hidden_size": 0},
        {"state_size": "32"},
        {"wrap_tokens": -1},
        {"classifier_dropout": 1.0},
        {"format_version": 99},
    ],
)
def test_a_bad_config_names_the_setting(setting, tiny_model):
    with pytest.raises(ValueError, match=next(iter(setting))):
        BiMambaConfig(**setting)
    with pytest.raises(ValueError, match=next(iter(setting))):
        BiMambaModel.from_pretrained(tiny_model, **setting)


def test_the_paper_preset_has_the_published_size():
    with torch.device("meta"):
        model = BiMambaModel(BiMambaConfig.from_preset("paper"))
    unused_tables = 4 * 4096 * 768  # each of the authors' stacks carries two
    assert model.num_parameters() + unused_tables == 537_420_672
