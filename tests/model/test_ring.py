import random

import pytest
import torch
from reference import scramble
from support import relative_error
from transformers import Mamba2Config
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer

from eccdnamamba import BiMambaConfig, BiMambaModel
from eccdnamamba.backends_eccdnamamba import choose_backend
from eccdnamamba.packing_eccdnamamba import Tile


def ring(seed=0):
    torch.manual_seed(seed)
    return scramble(BiMambaModel(BiMambaConfig.from_preset("tiny", vocab_size=50, topology="ring")), seed)


@pytest.mark.parametrize(("length", "tile"), [(2, 64), (3, 64), (37, 64), (150, 2048), (300, 130), (9000, 200)])
@torch.no_grad()
def test_rotation_turns_the_states_and_a_tandem_dimer_repeats_them(backend, tile_tokens, length, tile):
    tile_tokens(tile)
    model, shift = ring(length), random.Random(length).randrange(1, length)
    ids = torch.randint(4, 50, (1, length))
    monomer, turned, dimer = (model(row) for row in (ids, ids.roll(shift, 1), ids.repeat(1, 2)))
    assert relative_error(turned.last_hidden_state, monomer.last_hidden_state.roll(shift, 1)) < 1e-5
    assert relative_error(dimer.last_hidden_state, monomer.last_hidden_state.repeat(1, 2, 1)) < 1e-5
    for other in (turned, dimer):
        assert relative_error(other.pooler_output, monomer.pooler_output) < 1e-5


@torch.no_grad()
def test_a_block_gives_the_last_of_many_laps_through_transformers(backend):
    model, hidden = ring(), torch.randn(41, 32)
    config, block = model.config, model.forward_stack.layers[0]
    shape = {name: getattr(config, name) for name in ("hidden_size", "head_dim", "state_size", "num_heads")}
    theirs = Mamba2Mixer(Mamba2Config(**shape, n_groups=1, chunk_size=16), 0).eval()
    theirs.load_state_dict(block.mixer.state_dict())
    chosen = choose_backend(config, hidden.device, hidden.dtype)
    laps = theirs(block.norm(hidden, chosen).repeat(1, 150, 1))[0]
    ours = block(hidden, Tile.of([41], hidden.device, circular=True), chosen)[0]
    assert relative_error(ours - hidden, laps[-41:]) < 1e-5


def test_hooks_fire_on_each_mixer_and_can_change_its_output(backend):
    model, ids, seen = ring(), torch.randint(4, 50, (3, 40)), []
    expected = model(ids).pooler_output
    for name, module in model.named_modules():
        if name.endswith("mixer"):
            module.register_forward_hook(lambda _, inputs, outputs: seen.append((inputs[0].shape, outputs[0].shape)))
    assert torch.equal(model(ids).pooler_output, expected)
    assert seen == [((120, 32), (120, 32))] * 4
    model.backward_stack.layers[0].mixer.register_forward_hook(lambda _, inputs, out: (0 * out[0], *out[1:]))
    assert relative_error(model(ids).pooler_output, expected) > 0.01
