"""The numba kernels as differentiable torch functions, with the signatures of those in `scan_eccdnamamba.py`."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .kernels_eccdnamamba import (
    BLOCK,
    convolve_backward,
    convolve_forward,
    norm_backward,
    norm_forward,
    scan_backward,
    scan_forward,
    start_backward,
    start_forward,
)
from .packing_eccdnamamba import Tile

try:  # transformers would otherwise make numba a requirement of the Hub files
    import numba
except ImportError:  # the caller falls back to plain torch
    raise

# Without OpenMP or TBB, numba's thread pool aborts the process if two threads launch kernels at once.
_launching = threading.Lock()


@cache
def _compiled(kernel: Callable, kinds: tuple) -> Callable:
    """One build of a kernel for all sizes and strides. `kinds` holds (dtype, rank) for arrays, else (value, 0)."""
    signature = tuple(
        numba.types.Array(numba.from_dtype(kind), rank, "A") if rank else numba.typeof(kind) for kind, rank in kinds
    )
    # The loops hold no array expressions, so only `prange` is parallel.
    passes = ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion")
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(signature, parallel=dict.fromkeys(passes, False), cache=True, **options)(kernel)
    except RuntimeError:  # there is nowhere to write the cache
        return numba.njit(signature, parallel=dict.fromkeys(passes, False), **options)(kernel)


def _launch(kernel: Callable, *arguments: Any) -> None:
    values: list[Any] = [value.detach().numpy() if isinstance(value, Tensor) else value for value in arguments]
    kinds: tuple = tuple((value.dtype, value.ndim) if hasattr(value, "dtype") else (value, 0) for value in values)
    threads = torch.get_num_threads()
    with _launching:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        _compiled(kernel, kinds)(*values)
    if torch.get_num_threads() != threads:  # starting numba's pool resets the OpenMP runtime that torch shares
        torch.set_num_threads(threads)


def _rows(x: Tensor) -> Tensor:
    """float32, with a contiguous last dimension."""
    return x.float() if x.stride(-1) == 1 else x.float().contiguous()


def _blocks(x: Tensor) -> int:
    return -(-len(x) // BLOCK)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor, history: Tensor, rows: Tensor, positions: Tensor) -> Tensor:
        ctx.save_for_backward(x, taps, history, rows, positions)
        ctx.lags = tuple(reversed(range(len(taps) - 1)))
        y = x.new_empty(x.shape)
        _launch(convolve_forward, x, taps, ctx.lags, history, rows, positions, y)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, taps, history, rows, positions = ctx.saved_tensors
        dx, dtaps, dhistory = x.new_empty(x.shape), x.new_empty(_blocks(x), *taps.shape), x.new_zeros(history.shape)
        _launch(convolve_backward, x, taps, ctx.lags, history, rows, positions, _rows(dy), dx, dtaps, dhistory)
        return dx, dtaps.sum(0), dhistory, None, None


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, return_final: bool, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        x, dt, log_decay, B, C, D, initial, offsets = inputs
        inputs = x, dt, log_decay.clamp(min=-40.0).exp_(), B, C, D, initial, offsets
        ctx.save_for_backward(*inputs)
        y, final = x.new_empty(x.shape), x.new_empty(len(offsets) - 1 if return_final else 0, *initial.shape[1:])
        _launch(scan_forward, *inputs, torch.get_num_threads(), y, final)
        return y, final

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor, dfinal: Tensor) -> tuple[Tensor | None, ...]:
        x, dt, decay, B, _, _, initial, offsets = inputs = ctx.saved_tensors
        (tokens, heads), state_size = dt.shape, B.shape[1]
        following = decay.roll(-1, 0).index_fill_(0, offsets[1:] - 1, 1.0)
        dx, ddt, dlog_decay, dinitial = (x.new_empty(like.shape) for like in (x, dt, decay, initial))
        dB, dC = x.new_empty(tokens, heads * state_size), x.new_empty(tokens, heads * state_size)
        dD = x.new_empty(len(offsets) - 1, heads)
        given = torch.get_num_threads(), following, x.new_ones(tokens, 1), _rows(dy), _rows(dfinal)
        _launch(scan_backward, *inputs, *given, dx, ddt, dlog_decay, dB, dC, dD, dinitial)
        dB, dC = (grad.view(tokens, heads, state_size).sum(1) for grad in (dB, dC))
        return None, dx, ddt, dlog_decay, dB, dC, dD.sum(0), dinitial, None


class _AddStart(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, C: Tensor, log_decay: Tensor, initial: Tensor, offsets: Tensor) -> Tensor:
        inputs = C, log_decay.clamp(min=-40.0).exp_().masked_fill_(log_decay < -40.0, 0.0), initial, offsets
        ctx.save_for_backward(*inputs)
        out = y.clone() if any(ctx.needs_input_grad) else y
        _launch(start_forward, out, *inputs, torch.get_num_threads())
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        C, decay, initial, _ = inputs = ctx.saved_tensors
        gradients = C.new_zeros(C.shape), C.new_zeros(decay.shape), C.new_empty(initial.shape)
        _launch(start_backward, *inputs, torch.get_num_threads(), _rows(dy), *gradients)
        return dy, *gradients, None


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gate: Tensor, weight: Tensor, eps: float) -> Tensor:
        y, scale = x.new_empty(x.shape), x.new_empty(len(x))
        _launch(norm_forward, x, gate, weight, eps, y, scale)
        ctx.save_for_backward(x, gate, weight, scale)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, gate, weight, scale = ctx.saved_tensors
        dx, dgate, dweight = x.new_empty(x.shape), x.new_empty(gate.shape), x.new_zeros(_blocks(x), x.shape[1])
        _launch(norm_backward, x, gate, weight, scale, _rows(dy), dx, dgate, dweight)
        return dx, dgate, dweight.sum(0, keepdim=True), None


def _absent(*shape: int) -> Tensor:
    return torch.empty(0, *shape, dtype=torch.float32, device="cpu")


def fused_convolve(x: Tensor, weight: Tensor, bias: Tensor, tile: Tile, history: Tensor | None = None) -> Tensor:
    taps = torch.cat([weight.T, bias[None]])
    before = _absent(x.shape[1]) if history is None else _rows(history.flatten(0, 1))
    return _Convolve.apply(_rows(x), _rows(taps), before, *tile.places).to(x.dtype)


def fused_scan(
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor,
    tile: Tile,
    initial: Tensor | None = None,
    return_final: bool = False,
) -> tuple[Tensor, Tensor | None]:
    start = _absent(x.shape[1], B.shape[1], x.shape[2]) if initial is None else initial.mT
    inputs = (x.flatten(1), dt, dt * A, B, C, D, start)
    y, final = _Scan.apply(return_final, *map(_rows, inputs), tile.offsets)
    return y.view(x.shape).to(x.dtype), final.mT if return_final else None


def fused_add_start(y: Tensor, C: Tensor, log_decay: Tensor, initial: Tensor, tile: Tile) -> Tensor:
    inputs = y.flatten(1), C, log_decay, initial.mT
    return _AddStart.apply(*map(_rows, inputs), tile.offsets).view(y.shape).to(y.dtype)


def fused_norm(x: Tensor, weight: Tensor, eps: float, gate: Tensor | None = None) -> Tensor:
    gate = _absent(x.shape[1]) if gate is None else _rows(gate)
    return _Norm.apply(_rows(x), gate, _rows(weight[None]), float(eps)).to(weight.dtype)
