"""A small model on a GPU is limited by its number of operations, and by any that make the processor wait."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from eccdnamamba import BiMambaConfig, BiMambaModel
from eccdnamamba import backends_eccdnamamba as backends
from eccdnamamba.data.batching import pack
from eccdnamamba.scan_eccdnamamba import ring

TOPOLOGIES = ["ring", "wrap", "linear"]


def one_launch(x, *_, **options):
    """mamba-ssm's scan, which is a fixed number of launches."""
    return x * 2


_kernel = partial(backends.mamba_ssm_scan, one_launch)
BACKENDS = [backends.TORCH, replace(backends.TORCH, name="mamba-ssm", scan=_kernel, ring=partial(ring, _kernel))]


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts, self.devices = Counter(), set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.counts[str(function)] += 1
        self.devices |= {value.device.type for value in args if torch.is_tensor(value) and value.ndim}
        return function(*args, **kwargs or {})


@pytest.fixture(params=BACKENDS, ids=lambda backend: backend.name)
def build(request, monkeypatch, tile_tokens):
    tile_tokens(10**6)
    monkeypatch.setenv("ECCDNAMAMBA_BACKEND", "torch")
    monkeypatch.setattr("eccdnamamba.modeling_eccdnamamba.choose_backend", lambda *_: request.param)
    return lambda topology: BiMambaModel(BiMambaConfig.from_preset("tiny", topology=topology, pooling="mean"))


def operations(model, lengths):
    batch = pack([torch.randint(4, 99, (length,)).numpy() for length in lengths])
    model.zero_grad()
    with Operations() as seen:
        model(**batch).pooler_output.sum().backward()
    return seen.counts.total()


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_operations_do_not_grow_with_the_rows_and_grow_as_the_log_of_their_length(build, topology):
    model = build(topology)
    few, many = operations(model, [30, 2, 9]), operations(model, [30, *range(2, 29)] * 4)
    assert many <= few * 1.01  # torch spares itself a few copies at some sizes
    longer, longest = operations(model, [480, 2, 9]), operations(model, [7680, 2, 9])
    assert longer < 1.5 * few and longest - longer <= longer - few + few * 0.01


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_the_layers_neither_read_a_value_nor_use_a_tensor_of_the_processor(build, topology):
    """The meta device holds no values, so a transfer from it, or a shape that depends on values, is an error."""
    model, seen = build(topology).to("meta"), Operations()
    for stack in (model.forward_stack, model.backward_stack):
        stack.register_forward_pre_hook(lambda *_: seen.__enter__() and None)
        stack.register_forward_hook(lambda *_: seen.__exit__(None, None, None))
    lengths = [700, 1, 30, 45]
    with pytest.MonkeyPatch.context() as patch:
        places = torch.arange(sum(lengths), device="meta")
        patch.setattr(torch, "autocast", lambda *_, **options: nullcontext())
        patch.setattr("eccdnamamba.packing_eccdnamamba._rows_of", lambda *_: (places, lengths))
        patch.setattr("eccdnamamba.modeling_eccdnamamba.tile_sizes", lambda *_: backends.TileSizes(10**6, 10**6))
        assert model(places[None]).pooler_output.shape == (4, 32)
    assert seen.devices == {"meta"} and not any("lift_fresh" in name for name in seen.counts)
