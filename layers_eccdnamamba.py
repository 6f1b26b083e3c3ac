"""One Mamba-2 stack, working tile by tile. Parameters have the names and layout of transformers' Mamba2."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from .backends_eccdnamamba import Backend, device_backend
from .configuration_eccdnamamba import BiMambaConfig
from .packing_eccdnamamba import Tile
from .scan_eccdnamamba import at_least_float32, forgotten_share

_FORGOTTEN = -20.0  # the log of a decay that leaves less of a state than float32 can show

# A tile's output, with what the next tile of a long row starts from: the convolution's history, and the scan's state.
Carried = tuple[Tensor, Tensor | None, Tensor | None]


class Projection(nn.Linear):
    """A linear layer that runs on the device's back end."""

    def forward(self, x: Tensor) -> Tensor:
        return device_backend(x.device, x.dtype).linear(x, self.weight, self.bias)


class ResidualProjection(Projection):
    """A projection into the residual stream. It starts smaller in a deeper stack."""


class RMSNorm(nn.Module):
    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.eps = eps

    def forward(self, x: Tensor, backend: Backend, gate: Tensor | None = None) -> Tensor:
        return backend.norm(x, self.weight, self.eps, gate)


class Mixer(nn.Module):
    """The Mamba-2 mixer, with one group."""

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

    @property
    def A(self) -> Tensor:
        return -at_least_float32(self.A_log).exp()

    def forward(
        self, hidden: Tensor, tile: Tile, backend: Backend, history: Tensor | None = None, state: Tensor | None = None
    ) -> Carried:
        z, xBC, dt = self.in_proj(hidden).split(self.projected_sizes, dim=1)
        convolved = backend.convolve(xBC, self.conv1d.weight.squeeze(1), self.conv1d.bias, tile, history)
        x, B, C = convolved.split(self.convolved_sizes, dim=1)
        x, dt = x.unflatten(1, (len(self.D), -1)), F.softplus(at_least_float32(dt) + self.dt_bias)
        if tile.circular:
            y = backend.ring(x, dt, self.A, B, C, self.D, tile)
        else:
            y, state = backend.scan(x, dt, self.A, B, C, self.D, tile, state, tile.continues)
        output = self.out_proj(self.norm(y.flatten(1), backend, gate=z))
        return output, _last([history, xBC], self.gap) if tile.continues else None, state


def _last(pieces: list[Tensor | None], count: int) -> Tensor:
    """The last rows of the pieces together, after zeros if they have too few."""
    ends = torch.cat([piece[max(0, len(piece) - count) :] for piece in pieces if piece is not None])
    return F.pad(ends, (0, 0, count - len(ends), 0))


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

    def forward(
        self, hidden: Tensor, tile: Tile, backend: Backend, history: Tensor | None = None, state: Tensor | None = None
    ) -> Carried:
        mixed, history, state = self.mixer(self.norm(hidden, backend), tile, backend, history, state)
        hidden = at_least_float32(hidden) + mixed
        if self.mlp is not None:
            hidden = hidden + self.mlp(self.norm2(hidden, backend))
        return hidden, history, state


def _periodic_start(block: Any, pieces: list[Tensor], tiles: list[Tile], backend: Backend) -> tuple[Tensor, Tensor]:
    """The history and state in which a ring of several tiles ends, and so starts.

    This works back from the end. Most heads soon forget, so a CPU projects and scans only those that still remember.
    """
    mixer, (inner, N, _) = block.mixer, block.mixer.convolved_sizes
    identity = torch.eye(mixer.in_proj.in_features, dtype=block.norm.weight.dtype, device=pieces[0].device)
    _, xBC_weight, dt_weight = mixer.in_proj(identity).T.split(mixer.projected_sizes)  # with any adapter's part
    heads, channels = (torch.arange(len(weight), device=identity.device) for weight in (dt_weight, xBC_weight))

    def before(index: int) -> Tensor:
        return _last([pieces[(index + back) % len(pieces)] for back in range(-mixer.gap - 1, 0)], mixer.gap)

    def lap(earlier: Tensor, piece: Tensor, tile: Tile, heads: Tensor) -> tuple[Any, Tensor]:
        """What a tile adds to the heads' states, and the log of their decay over it."""
        used = torch.cat([channels[:inner].view(len(mixer.D), -1)[heads].flatten(), channels[inner : inner + N]])
        hidden, weight = block.norm(torch.cat([earlier, piece]), backend), [xBC_weight[used], dt_weight[heads]]
        xB, dt = backend.linear(hidden, torch.cat(weight)).split([len(used), len(heads)], dim=1)
        taps = mixer.conv1d.weight[used, 0], mixer.conv1d.bias[used]
        x, B = backend.convolve(xB[mixer.gap :], *taps, tile, xB[: mixer.gap]).split([len(used) - N, N], dim=1)
        dt, A = F.softplus(at_least_float32(dt[mixer.gap :]) + mixer.dt_bias[heads]), mixer.A[heads]
        return backend.scan(x.unflatten(1, (len(heads), -1)), dt, A, B, B, A, tile, None, True)[1], dt.sum(0) * A

    run = partial(checkpoint, lap, use_reentrant=False) if torch.is_grad_enabled() else lap
    log_decay = torch.zeros_like(mixer.A)
    state = log_decay.new_zeros(len(heads), inner // len(heads), N)
    for index in reversed(range(len(tiles))):
        if heads.is_cpu and not len(heads := heads[log_decay[heads] > _FORGOTTEN]):
            break
        added, decayed = run(before(index), pieces[index], tiles[index], heads)
        state = state.index_add(0, heads, added * log_decay[heads, None, None].exp())
        log_decay = log_decay.index_add(0, heads, decayed)
    return F.linear(block.norm(before(0), backend), xBC_weight), state / forgotten_share(log_decay)[:, None, None]


class Stack(nn.Module):
    """The blocks of one direction, and their final norm."""

    def __init__(self, config: BiMambaConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Block(config) for _ in range(config.num_hidden_layers))
        self.norm_f = RMSNorm(config.hidden_size, config.layer_norm_epsilon)

    def forward(
        self, inputs: Iterator[Tensor], runs: list[list[Tile]], backend: Backend, ring: bool, keep_layers: bool = False
    ) -> list[list[Tensor]]:
        """The final states, tile by tile. With `keep_layers`, those after each block but the last come first."""
        outputs: list[list[Tensor]] = [[] for _ in self.layers]
        for tiles in runs:
            pieces = [next(inputs) for _ in tiles]
            for layer, kept in zip(self.layers, outputs, strict=True):
                history, state = _periodic_start(layer, pieces, tiles, backend) if ring and tiles[1:] else (None, None)
                for index, tile in enumerate(tiles):
                    pieces[index], history, state = layer(pieces[index], tile, backend, history, state)
                if keep_layers and kept is not outputs[-1]:
                    kept += pieces
            while pieces:
                outputs[-1].append(self.norm_f(pieces.pop(0), backend))
        return outputs if keep_layers else outputs[-1:]
