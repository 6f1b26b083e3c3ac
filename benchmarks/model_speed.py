"""The model alone, on random tokens: against the peer, and against the floor of its dense projections."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from measure import in_new_process, medians, memory_gb, print_table
from peer import Peer

from eccdnamamba.backends_eccdnamamba import CPU_TILES
from eccdnamamba.configuration_eccdnamamba import BiMambaConfig
from eccdnamamba.modeling_eccdnamamba import BiMambaModel

WIDTHS = {128: {}, 256: {"hidden_size": 256, "state_size": 64, "head_dim": 64}}
SHAPES = [(37, 91), (1, 9_001)]
PAPER_SHAPES = [(23, 91), (1, 3_001)]


def _build(width: int, shape: tuple[int, int], topology: str = "linear") -> tuple[Any, torch.Tensor]:
    torch.manual_seed(0)
    preset, settings = ("small", WIDTHS[width]) if width in WIDTHS else ("paper", {})
    config = BiMambaConfig.from_preset(preset, topology=topology, **settings)
    return BiMambaModel(config), torch.randint(4, 4096, shape)


def _floor(model: BiMambaModel, tokens: int, default_blas: bool) -> Callable[[], None]:
    """Every dense layer on tiles of ready inputs: as the model runs it, or through `F.linear`."""
    layers = [module for module in model.modules() if isinstance(module, torch.nn.Linear)]
    tile = CPU_TILES.usual
    whole, rest = divmod(tokens, tile)
    sizes = [tile] * whole + [rest] * bool(rest)
    inputs = {layer.in_features: torch.randn(tile, layer.in_features) for layer in layers}

    def run() -> None:
        for layer in layers:
            for size in sizes:
                x = inputs[layer.in_features][:size]
                F.linear(x, layer.weight, layer.bias) if default_blas else layer(x)

    return run


def _ratios(own_time: float, floors: list[float]) -> list[str]:
    return [f"{own_time / floor:.2f}" for floor in floors]


@torch.no_grad()
def _forward_rows() -> Iterator[list[object]]:
    for width in WIDTHS:
        for shape in SHAPES:
            model, ids = _build(width, shape)
            peer, rows = Peer(model.eval()).eval(), list(ids)
            chunk = peer.tune(partial(peer, rows))
            torch.testing.assert_close(model(ids).last_hidden_state, peer(rows), atol=1e-4, rtol=1e-4)
            floors = [_floor(model, ids.numel(), default_blas) for default_blas in (False, True)]
            own_time, peer_time, *times = medians(partial(model, ids), partial(peer, rows), *floors, repeats=7)
            against_peer = [f"{1e3 * peer_time:.0f} ({chunk})", f"{peer_time / own_time:.1f}"]
            yield [width, "{} x {:,}".format(*shape), f"{1e3 * own_time:.0f}", *against_peer, *_ratios(own_time, times)]


def forward() -> None:
    header = ["width", "rows x tokens", "ms", "peer ms (chunk)", "x faster", "x the floor", "x the `F.linear` floor"]
    print_table(header, _forward_rows())


def _step(network: torch.nn.Module, ids: torch.Tensor) -> None:
    states = network(list(ids)) if isinstance(network, Peer) else network(ids).last_hidden_state
    states.square().mean().backward()
    network.zero_grad()


def _step_memory(width: int, shape: tuple[int, int], chunk: int | None) -> float:
    transformers.logging.set_verbosity_error()
    network, ids = _build(width, shape)
    if chunk:
        network = Peer(network)
        network.set_chunk_size(chunk)
    _step(network, ids[:1, :8])
    before = memory_gb("VmRSS")
    _step(network, ids)
    return memory_gb() - before


def _backward_rows() -> Iterator[list[object]]:
    for width in WIDTHS:
        for shape in [SHAPES[0], (1, 4_501)]:  # shorter, for the peer's memory at its largest chunks
            model, ids = _build(width, shape)
            peer = Peer(model)
            chunk = peer.tune(partial(_step, peer, ids))
            own_time, peer_time = medians(partial(_step, model, ids), partial(_step, peer, ids), repeats=7)
            memory = [f"{in_new_process(_step_memory, width, shape, size):.2f}" for size in (None, chunk)]
            against_peer = [f"{1e3 * peer_time:.0f} ({chunk})", f"{peer_time / own_time:.1f}"]
            yield [width, "{} x {:,}".format(*shape), f"{1e3 * own_time:.0f}", *against_peer, *memory]


def backward() -> None:
    print_table(["width", "rows x tokens", "ms", "peer ms (chunk)", "x faster", "GB", "peer GB"], _backward_rows())


def _ring_rows() -> Iterator[list[object]]:
    for shape in SHAPES:
        (circle, ids), (wrapped, _) = (_build(128, shape, topology) for topology in ("ring", "wrap"))
        with torch.no_grad():
            forwards = medians(partial(circle, ids), partial(wrapped, ids), repeats=7)
        steps = medians(partial(_step, circle, ids), partial(_step, wrapped, ids), repeats=3)
        yield [
            "{} x {:,}".format(*shape),
            *(f"{own_time / peer_time:.2f}" for own_time, peer_time in (forwards, steps)),
        ]


def ring() -> None:
    print_table(["`ring` over `wrap`, width 128", "forward", "forward and backward"], _ring_rows())


@torch.no_grad()
def _paper_rows() -> Iterator[list[object]]:
    model = _build(768, (1, 1))[0].eval()
    for shape in PAPER_SHAPES:
        ids = torch.randint(4, 4096, shape)
        floors = [_floor(model, ids.numel(), default_blas) for default_blas in (False, True)]
        own_time, *times = medians(partial(model, ids), *floors, repeats=2)
        yield ["{} x {:,}".format(*shape), f"{own_time:.1f}", *_ratios(own_time, times)]


def paper() -> None:
    print_table(["rows x tokens", "s", "x the floor", "x the `F.linear` floor"], _paper_rows())
