"""The numba kernels as differentiable torch functions, with the signatures of those in `scan_eccdnamamba.py`."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from .compiler_eccdnamamba import launch
from .kernels_eccdnamamba import (
    BLOCK,
    convolve_backward,
    convolve_forward,
    norm_backward,
    norm_forward,
    scan_backward,
    scan_forward,
)
from .matmul_eccdnamamba import COLUMNS, ROWS, multiply
from .packing_eccdnamamba import Tile
from .simd_eccdnamamba import LANES

_X86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")  # elsewhere, torch's own products are used
_FEW_ROWS = 64  # too few to repay rearranging the weights


def _rows(x: Tensor) -> Tensor:
    """float32, with a contiguous last dimension."""
    return x if x.dtype == torch.float32 and x.stride(-1) == 1 else x.float().contiguous()


def _blocks(x: Tensor) -> int:
    return -(-len(x) // BLOCK)


class _Inference:
    """The context of a forward pass that no backward pass will follow."""

    needs_input_grad = (False, False)

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        pass


def _apply(function: Any, *inputs: Any) -> Any:
    """`function.apply`, which on a small tile takes as long as some kernels do."""
    return function.apply(*inputs) if torch.is_grad_enabled() else function.forward(_Inference(), *inputs)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, for any strides. Each row of the result starts at a whole vector."""
    (height, depth), width = a.shape, b.shape[1]
    panels = a.new_empty(-(-width // COLUMNS), depth, COLUMNS)
    out = a.new_empty(-(-height // ROWS) * ROWS, -(-width // LANES) * LANES)
    launch(multiply, a, b, panels, torch.get_num_threads(), out)
    return out[:height, :width].detach()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        return _product(x, weight.T)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        return _product(dy, weight) if ctx.needs_input_grad[0] else None, None if x is None else _product(dy.T, x)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor, history: Tensor, tile: Tile) -> Tensor:
        ctx.lags = tuple(reversed(range(len(taps) - 1)))
        ctx.closing = tile.closing(ctx.lags[0]) if tile.circular else None
        history = x.index_select(0, ctx.closing) if tile.circular else history
        ctx.save_for_backward(x, taps, history, tile.rows, tile.positions)
        y = x.new_empty(x.shape)
        launch(convolve_forward, x, taps, ctx.lags, history, tile.rows, tile.positions, y)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, taps, history, rows, positions = ctx.saved_tensors
        dx, dtaps, dhistory = x.new_empty(x.shape), x.new_empty(_blocks(x), *taps.shape), x.new_zeros(history.shape)
        launch(convolve_backward, x, taps, ctx.lags, history, rows, positions, _rows(dy), dx, dtaps, dhistory)
        if ctx.closing is None:
            return dx, dtaps.sum(0), dhistory, None
        return dx.index_add_(0, ctx.closing, dhistory), dtaps.sum(0), None, None


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tile: Tile, return_final: bool, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        x, dt, A, B, C, D, initial = inputs
        inputs = x, dt, (dt * A).clamp_(min=-40.0).exp_(), A, B, C, D, initial, tile.offsets
        ctx.save_for_backward(*inputs)
        ctx.circular = tile.circular
        y, final = x.new_empty(x.shape), x.new_empty(len(D) if return_final else 0, *initial.shape[1:])
        launch(scan_forward, *inputs, tile.circular, torch.get_num_threads(), y, final)
        return y, final

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor, dfinal: Tensor) -> tuple[Tensor | None, ...]:
        x, dt, decay, A, B, _, _, initial, offsets = inputs = ctx.saved_tensors
        (tokens, heads), state_size = dt.shape, B.shape[1]
        following = decay.roll(-1, 0).index_fill_(0, offsets[1:] - 1, 1.0)
        dx, ddt, dlog_decay, dinitial = (x.new_empty(like.shape) for like in (x, dt, decay, initial))
        dB, dC = x.new_empty(tokens, heads * state_size), x.new_empty(tokens, heads * state_size)
        dD = x.new_empty(len(offsets) - 1, heads)
        given = ctx.circular, torch.get_num_threads(), following, x.new_ones(tokens, 1), _rows(dy), _rows(dfinal)
        launch(scan_backward, *inputs, *given, dx, ddt, dlog_decay, dB, dC, dD, dinitial)
        dB, dC = (grad.view(tokens, heads, state_size).sum(1) for grad in (dB, dC))
        return None, None, dx, ddt.addcmul_(dlog_decay, A), (dlog_decay * dt).sum(0), dB, dC, dD.sum(0), dinitial


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gate: Tensor, weight: Tensor, eps: float) -> Tensor:
        y, scale = x.new_empty(x.shape), x.new_empty(len(x))
        launch(norm_forward, x, gate, weight, eps, y, scale)
        ctx.save_for_backward(x, gate, weight, scale)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, gate, weight, scale = ctx.saved_tensors
        dx, dgate, dweight = x.new_empty(x.shape), x.new_empty(gate.shape), x.new_zeros(_blocks(x), x.shape[1])
        launch(norm_backward, x, gate, weight, scale, _rows(dy), dx, dgate, dweight)
        return dx, dgate, dweight.sum(0, keepdim=True), None


@cache
def _absent(*shape: int) -> Tensor:
    with torch.inference_mode(False):
        return torch.empty(0, *shape, dtype=torch.float32, device="cpu")


def fused_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    in_float32 = x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not (_X86 and in_float32 and x.numel() >= _FEW_ROWS * x.shape[-1] and x.shape[-1] == weight.shape[1]):
        return F.linear(x, weight, bias)
    y = _apply(_Linear, x.flatten(0, -2), weight)
    return (y if bias is None else y.add_(bias)).unflatten(0, x.shape[:-1])


def fused_convolve(x: Tensor, weight: Tensor, bias: Tensor, tile: Tile, history: Tensor | None = None) -> Tensor:
    taps = torch.cat([weight.T, bias[None]])
    before = _absent(x.shape[1]) if history is None else _rows(history)
    return _apply(_Convolve, _rows(x), _rows(taps), before, tile).to(x.dtype)


def fused_scan(
    x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, tile: Tile,
    initial: Tensor | None = None, return_final: bool = False,
) -> tuple[Tensor, Tensor | None]:  # fmt: skip
    start = _absent(B.shape[1], x.shape[2]) if initial is None else initial.mT
    y, final = _apply(_Scan, tile, return_final, *map(_rows, (x.flatten(1), dt, A, B, C, D, start)))
    return y.view(x.shape).to(x.dtype), final.mT if return_final else None


def fused_ring(x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, tile: Tile) -> Tensor:
    return fused_scan(x, dt, A, B, C, D, tile)[0]  # the kernel finds the periodic state of a circular tile's rows


def fused_norm(x: Tensor, weight: Tensor, eps: float, gate: Tensor | None = None) -> Tensor:
    gate = _absent(x.shape[1]) if gate is None else _rows(gate)
    return _apply(_Norm, _rows(x), gate, _rows(weight[None]), float(eps)).to(weight.dtype)
