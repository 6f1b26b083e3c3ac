"""One Mamba-2 stack, working tile by tile. Parameters have the names and layout of transformers' Mamba2."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from .configuration_eccdnamamba import BiMambaConfig
from .packing_eccdnamamba import Tile, runs
from .scan_eccdnamamba import Backend, at_least_float32, periodic_state, running_sums

_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_ROW_STEP = 64
_FORGOTTEN = -20.0  # the log of a decay that leaves less of a state than float32 can show
_WAITING_TOKENS = 2**16


def _filling(x: Tensor) -> int | None:
    """The rows to add to `x` for oneDNN, or None where oneDNN is not used."""
    used = _ONEDNN and x.is_cpu and len(x) >= 2 * _ROW_STEP and x.dtype != torch.float64
    return -len(x) % _ROW_STEP if used else None


def _fill(x: Tensor, rows: int) -> Tensor:
    return torch.cat([x, x.new_zeros(rows, x.shape[1])]) if rows else x


class Projection(nn.Linear):
    """A linear layer that, for many rows on a CPU with AVX-512, runs as a 1x1 convolution.

    torch gives that to oneDNN, which is twice as fast as its default BLAS on such AMD processors. With only AVX2 it is
    no faster, and its weight gradient is 3 to 20 times slower. oneDNN builds and keeps code for each shape that it
    meets, so the rows are filled up to one of a few counts.
    """

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, self.in_features)
        filling = _filling(rows)
        if filling is None:
            return super().forward(x)
        # Channels last, so nothing is copied; on one thread torch uses oneDNN only from a batch of 16.
        images = _fill(rows, filling).reshape(16, -1, 1, self.in_features).permute(0, 3, 1, 2)
        y = F.conv2d(images, self.weight[:, :, None, None], self.bias).permute(0, 2, 3, 1).flatten(0, 2)
        return (y[: len(rows)] if filling else y).unflatten(0, x.shape[:-1])


class ResidualProjection(Projection):
    """A projection into the residual stream. It starts smaller in a deeper stack."""


class RMSNorm(nn.Module):
    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.eps = eps

    def forward(self, x: Tensor, backend: Backend, gate: Tensor | None = None) -> Tensor:
        return backend.norm(x, self.weight, self.eps, gate)


class Scanned(NamedTuple):
    """A mixer's work on a tile, up to the gate `z`."""

    y: Tensor
    z: Tensor
    C: Tensor
    dt: Tensor
    history: Tensor | None
    state: Tensor | None


class _Leg(NamedTuple):
    """One tile of a lap, with the log of the decay from each row's start: to each token, and to the row's last."""

    place: int
    scanned: Scanned
    since_start: Tensor
    decayed: Tensor


class Mixer(nn.Module):
    """The Mamba-2 mixer, with one group. `history` and `state` carry a long row from one tile to the next."""

    def __init__(self, config: BiMambaConfig) -> None:
        super().__init__()
        inner, heads, channels = config.inner_size, config.num_heads, config.inner_size + 2 * config.state_size
        self.projected_sizes = [inner, channels, heads]
        self.convolved_sizes = [inner, config.state_size, config.state_size]
        self.gap = config.conv_kernel - 1  # the earlier tokens that the convolution reads
        self.in_proj = Projection(config.hidden_size, sum(self.projected_sizes), bias=False)
        self.conv1d = nn.Conv1d(channels, channels, config.conv_kernel, groups=channels)
        self.dt_bias = nn.Parameter(torch.zeros(heads))
        self.A_log = nn.Parameter(torch.zeros(heads))
        self.D = nn.Parameter(torch.ones(heads))
        self.norm = RMSNorm(inner, config.layer_norm_epsilon)
        self.out_proj = ResidualProjection(inner, config.hidden_size, bias=False)

    def forward(
        self, hidden: Tensor, tile: Tile, backend: Backend, history: Tensor | None = None, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        scanned = self.scan(hidden, tile, backend, history, state, ring=False)
        return self.output(scanned.y, scanned.z, backend), scanned.history, scanned.state

    @property
    def A(self) -> Tensor:
        return -at_least_float32(self.A_log).exp()

    def scan(
        self, hidden: Tensor, tile: Tile, backend: Backend, history: Tensor | None, state: Tensor | None, ring: bool
    ) -> Scanned:
        """In a `ring`, rows with no `history` are whole, and each is preceded by its own end."""
        z, xBC, dt = self.in_proj(hidden).split(self.projected_sizes, dim=1)
        if ring and history is None and self.gap:
            history = xBC.index_select(0, tile.closing(self.gap)).unflatten(0, (-1, self.gap))
        convolved = backend.convolve(xBC, self.conv1d.weight.squeeze(1), self.conv1d.bias, tile, history)
        x, B, C = convolved.split(self.convolved_sizes, dim=1)
        dt = F.softplus(at_least_float32(dt) + self.dt_bias)
        final = ring or tile.continues
        y, state = backend.scan(x.unflatten(1, (len(self.D), -1)), dt, self.A, B, C, self.D, tile, state, final)
        return Scanned(y, z, C, dt, self._next_history(xBC, history) if tile.continues else None, state)

    def output(self, y: Tensor, z: Tensor, backend: Backend) -> Tensor:
        return self.out_proj(self.norm(y.flatten(1), backend, gate=z))

    def _next_history(self, xBC: Tensor, history: Tensor | None) -> Tensor:
        if len(xBC) < self.gap:
            xBC = torch.cat([xBC.new_zeros(self.gap, xBC.shape[1]) if history is None else history[0], xBC])
        return xBC[None, len(xBC) - self.gap :].clone()


class GatedMLP(nn.Module):
    def __init__(self, config: BiMambaConfig) -> None:
        super().__init__()
        self.fc1 = Projection(config.hidden_size, 2 * config.intermediate_size, bias=False)
        self.fc2 = ResidualProjection(config.intermediate_size, config.hidden_size, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        value, gate = self.fc1(hidden).chunk(2, dim=1)
        return self.fc2(value * F.silu(gate) if torch.is_grad_enabled() else F.silu(gate).mul_(value))


class Block(GradientCheckpointingLayer):
    """A pre-norm residual mixer, then the optional MLP. Checkpointing keeps only each tile's input."""

    def __init__(self, config: BiMambaConfig) -> None:
        super().__init__()
        self.norm = RMSNorm(config.hidden_size, config.layer_norm_epsilon)
        self.mixer = Mixer(config)
        self.mlp = None
        if config.intermediate_size:
            self.norm2 = RMSNorm(config.hidden_size, config.layer_norm_epsilon)
            self.mlp = GatedMLP(config)

    def forward(self, *inputs: Any, ring: bool = False) -> tuple[Any, ...]:
        return self._ring(*inputs) if ring else self._line(*inputs)

    def _line(
        self, hidden: Tensor, tile: Tile, backend: Backend, history: Tensor | None, state: Tensor | None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        mixed, history, state = self.mixer(self.norm(hidden, backend), tile, backend, history, state)
        return self._finish(hidden, mixed, backend), history, state

    def _ring(self, tiles: list[Tile], backend: Backend, *pieces: Tensor) -> tuple[Tensor, ...]:
        """Whole rows as circles, in one lap.

        The scan is linear in its starting state. So it runs from zero, which gives the periodic state, and that state's
        effect is added afterwards. Only the tiles that it still reaches wait for it. A head may remember for megabases,
        so in inference the tiles past `_WAITING_TOKENS` are scanned again, and a long row's output is written over its
        `pieces`. Anything new that outlived a tile, however small, would fragment the heap.
        """
        mixer, outputs = self.mixer, list(pieces)
        inferring = not (torch.is_grad_enabled() or self.training)  # a reentrant checkpoint trains without gradients

        def lap(places: range, history: Tensor | None, state: Tensor | None, decayed: Tensor | int) -> Iterator[_Leg]:
            for place in places:
                tile = tiles[place]
                scanned = mixer.scan(self.norm(pieces[place], backend), tile, backend, history, state, ring=True)
                since_start = running_sums(scanned.dt * mixer.A, tile) + decayed
                history, state, decayed = scanned.history, scanned.state, since_start[tile.offsets[1:] - 1]
                yield _Leg(place, scanned, since_start, decayed)

        def finish(leg: _Leg, y: Tensor) -> None:
            piece = pieces[leg.place]
            output = self._finish(piece, mixer.output(y, leg.scanned.z, backend), backend)
            overwrite = inferring and len(pieces) > 1 and piece.dtype == output.dtype
            outputs[leg.place] = piece.copy_(output) if overwrite else output

        closing = self._closing(backend, pieces) if len(pieces) > 1 and mixer.gap else None
        kept: list[_Leg] = []
        reached = 1  # how many tiles the starting state is known to reach
        for leg in lap(range(len(tiles)), closing, None, 0):
            if leg.place >= reached:
                finish(leg, leg.scanned.y)
                continue
            if torch.is_grad_enabled() or leg.place * len(pieces[0]) <= _WAITING_TOKENS:
                kept.append(leg)
            if tiles[leg.place].continues and leg.decayed.max() > _FORGOTTEN:
                reached += 1
        assert leg.scanned.state is not None
        start, last = periodic_state(leg.scanned.state, leg.decayed), kept[-1]
        for leg in chain(kept, lap(range(len(kept), reached), last.scanned.history, last.scanned.state, last.decayed)):
            finish(leg, backend.add_start(leg.scanned.y, leg.scanned.C, leg.since_start, start, tiles[leg.place]))
        return tuple(outputs)

    def _closing(self, backend: Backend, pieces: tuple[Tensor, ...]) -> Tensor:
        """The convolution's history at the start of a row of several tiles: the row's own end."""
        gap = self.mixer.gap
        ends = torch.cat([piece[-gap:] for piece in pieces[-gap:]])
        ends = ends.index_select(0, Tile([len(ends)], ends.device).closing(gap))
        return self.mixer.in_proj(self.norm(ends, backend)).split(self.mixer.projected_sizes, dim=1)[1][None]

    def _finish(self, hidden: Tensor, mixed: Tensor, backend: Backend) -> Tensor:
        hidden = at_least_float32(hidden) + mixed
        return hidden if self.mlp is None else hidden + self.mlp(self.norm2(hidden, backend))


class Stack(nn.Module):
    """The blocks of one direction, and their final norm."""

    def __init__(self, config: BiMambaConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Block(config) for _ in range(config.num_hidden_layers))
        self.norm_f = RMSNorm(config.hidden_size, config.layer_norm_epsilon)

    def forward(
        self, pieces: list[Tensor], tiles: list[Tile], backend: Backend, ring: bool, keep_layers: bool = False
    ) -> list[list[Tensor]]:
        """Replace each of `pieces` by its output, in the list itself, so that a long row is held only once.

        With `keep_layers`, returns the pieces as they were after each block.
        """
        sizes, tiles = [len(piece) for piece in pieces], list(tiles)
        for run in runs(tiles):
            # Fill each tile once, not in each projection. Tokens after a line's end change nothing before it; in a ring
            # they would, so there they are a row of their own, which a long row's tile cannot hold.
            last = run.stop - 1
            if (filling := _filling(pieces[last])) and not (ring and last > run.start):
                *others, length = tiles[last].lengths
                lengths = [*others, length, filling] if ring else [*others, length + filling]
                pieces[last], tiles[last] = _fill(pieces[last], filling), Tile(lengths, tiles[last].device)
        kept = []
        for layer in self.layers:
            if ring:
                for run in runs(tiles):
                    pieces[run] = layer(tiles[run], backend, *pieces[run], ring=True)
            else:
                history = state = None
                for index, tile in enumerate(tiles):
                    pieces[index], history, state = layer(pieces[index], tile, backend, history, state)
            if keep_layers:
                kept.append([piece[:size].clone() for piece, size in zip(pieces, sizes, strict=True)])
        for index, size in enumerate(sizes):
            pieces[index] = self.norm_f(pieces[index][:size], backend)
        return kept
