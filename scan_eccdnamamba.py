"""The state-space scan with its convolution and norm, on packed rows, and the choice of back end.

The plain torch functions here run on any device, and define what every back end must compute. Shapes use T tokens,
R rows, H heads, P = head_dim, N = state_size, and K taps of the convolution.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor

from .configuration_eccdnamamba import BiMambaConfig
from .packing_eccdnamamba import Tile

CHUNK = 32
MAMBA_SSM_CHUNK = 256
CPU_TILE_TOKENS = 8192
_REUSED_BYTES = 31 << 20  # glibc maps a larger block afresh each time
# Elements in the widest tensor of a tile on an accelerator. mamba-ssm's offsets are int32, and past 2**31 elements
# it is silently wrong, so this also keeps each of its calls well inside that limit.
DEVICE_TILE_ELEMENTS = 2**28


def at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def convolve(x: Tensor, weight: Tensor, bias: Tensor, tile: Tile, history: Tensor | None = None) -> Tensor:
    """SiLU of a causal depthwise convolution within each row.

    x: (T, channels). weight: (channels, K). history: (R, K - 1, channels), what precedes each row; zeros if None.
    """
    gap, rows = weight.shape[1] - 1, len(tile.lengths)
    starts = torch.arange(len(x), device=x.device) + gap * tile.places[0]
    spaced = x.new_zeros(len(x) + gap * rows, x.shape[1]).index_copy_(0, starts + gap, x)
    if history is not None:
        gaps = (tile.offsets[:-1] + gap * torch.arange(rows))[:, None] + torch.arange(gap)
        spaced.index_copy_(0, gaps.flatten().to(x.device), history.flatten(0, 1))
    total = bias.to(x.dtype)
    for shift, tap in enumerate(weight.to(x.dtype).T.contiguous()):
        total = torch.addcmul(total, spaced[shift : len(spaced) - gap + shift], tap)
    return F.silu(total.index_select(0, starts) if rows > 1 else total)


def scan(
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
    """For each row and head: `h = exp(dt A) h + dt x Bᵀ`, then `y = h C + D x`. Linear in T, differentiable throughout.

    x, y: (T, H, P). dt: (T, H). A, D: (H,). B, C: (T, N). Initial and final states: (R, H, P, N).
    """
    with torch.autocast(x.device.type, enabled=False):
        # 1. Cut each row into chunks of Q tokens. The filling has dt = 0, which leaves the state as it is.
        Q = min(CHUNK, max(tile.lengths))
        counts = [-(-length // Q) for length in tile.lengths]
        row, position = tile.places
        slots = torch.tensor([0, *counts[:-1]], device=x.device).cumsum(0)[row] * Q + position

        def chunked(values: Tensor) -> Tensor:
            filled = values.new_zeros(sum(counts) * Q, *values.shape[1:]).index_copy_(0, slots, values)
            return at_least_float32(filled.unflatten(0, (-1, Q)))

        u, B, C = chunked(x * dt[..., None]), chunked(B), chunked(C)  # u: (chunks, Q, H, P)
        log_a = chunked(dt * A).transpose(1, 2)  # (chunks, H, Q)

        # 2. Within a chunk. Each span's decay is summed afresh: a difference of two running sums would lose digits.
        causal = torch.ones(Q, Q, dtype=u.dtype, device=x.device).tril()
        decay = _exp((log_a[..., None] * causal.tril(-1)).cumsum(-2))  # (chunks, H, to, from)
        y = ((decay * (C @ B.mT * causal)[:, None]) @ u.transpose(1, 2)).transpose(1, 2)

        # 3. What each chunk adds to the state, and the state that each starts from.
        added = ((u * decay[:, :, -1].mT[..., None]).flatten(2).mT @ B).unflatten(1, x.shape[1:])
        from_start = _exp(log_a.cumsum(-1))
        steps = zip(added.unbind(), from_start[:, :, -1, None, None].unbind(), strict=True)
        starts, finals = [], []
        zero = [added.new_zeros(added.shape[1:])] * len(counts)
        for count, h in zip(counts, zero if initial is None else initial.unbind(), strict=True):
            for chunk_added, chunk_decay in islice(steps, count):
                starts.append(h)
                h = torch.addcmul(chunk_added, chunk_decay, h)
            finals.append(h)

        # 4. What that starting state adds to the output.
        carried = (C @ torch.stack(starts).flatten(1, 2).mT).view_as(u)
        y = torch.addcmul(y, carried, from_start.mT[..., None]).flatten(0, 1).index_select(0, slots)
        return torch.addcmul(y, x, D[:, None]).to(x.dtype), torch.stack(finals) if return_final else None


def _exp(log_decay: Tensor) -> Tensor:
    """Decay, stopped far below rounding error but above the denormal numbers, which are slow on CPUs."""
    return log_decay.clamp(min=-40.0).exp()


def running_sums(values: Tensor, tile: Tile) -> Tensor:
    """The sum of (T, H) values from each row's start up to and including each token."""
    return torch.cat([row.cumsum(0) for row in values.split(tile.lengths)])


def periodic_state(final: Tensor, log_decay: Tensor) -> Tensor:
    """The state that one lap maps to itself, from a lap's `final` state after a zero start and its decay: (R, H)."""
    return final / -log_decay.clamp(max=-1e-20).expm1()[..., None, None]


def add_start(y: Tensor, C: Tensor, log_decay: Tensor, initial: Tensor, tile: Tile) -> Tensor:
    """A scan's output `y`, had each row started from `initial` and not from zero. log_decay: (T, H), since then.

    A back end may overwrite `y` where no gradient is needed.
    """
    rows = zip(C.split(tile.lengths), initial.to(C.dtype).flatten(1, 2).mT.unbind(), strict=True)
    read = [row @ state for row, state in rows]
    carried = (torch.cat(read) if len(read) > 1 else read[0]).view_as(y)
    return torch.addcmul(y, carried, _exp(log_decay).to(y.dtype)[..., None])


def norm(x: Tensor, weight: Tensor, eps: float, gate: Tensor | None = None) -> Tensor:
    """RMSNorm of `x`, or of `x * silu(gate)`, in the weight's dtype. x, gate: (T, width)."""
    x = at_least_float32(x)
    if gate is not None:
        x = x * F.silu(gate.to(x.dtype))
    return F.rms_norm(x, weight.shape, weight.to(x.dtype), eps).to(weight.dtype)


def mamba_ssm_scan(
    kernel: Callable,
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
    """`scan` through `mamba_chunk_scan_combined`, with the tile as a batch of one."""
    packed = len(tile.lengths) > 1
    if packed and initial is not None:  # the kernel has one state for the whole tile
        return scan(x, dt, A, B, C, D, tile, initial, return_final)
    result = kernel(
        x[None],
        dt[None],
        A,
        B[None, :, None],
        C[None, :, None],
        MAMBA_SSM_CHUNK,
        D=D,
        initial_states=initial,
        seq_idx=tile.places[0].int()[None] if packed else None,
        return_final_states=return_final and not packed,
    )
    if return_final and not packed:
        return result[0][0], result[1]
    return result[0], _final_states(x, dt, A, B, tile) if return_final else None


def _final_states(x: Tensor, dt: Tensor, A: Tensor, B: Tensor, tile: Tile) -> Tensor:
    """Each row's last state after a zero start: the sum of what its tokens add, each decayed by those after it."""
    with torch.autocast(x.device.type, enabled=False):
        later = running_sums((dt * A).flip(0), Tile(tile.lengths[::-1], tile.device)).flip(0) - dt * A
        added = (x * (dt * _exp(later))[..., None]).flatten(1)
        rows = zip(added.split(tile.lengths), B.to(added.dtype).split(tile.lengths), strict=True)
        return torch.stack([values.T @ keys for values, keys in rows]).unflatten(1, x.shape[1:])


@dataclass(frozen=True)
class Backend:
    name: str
    convolve: Callable[..., Tensor]
    scan: Callable[..., tuple[Tensor, Tensor | None]]
    add_start: Callable[..., Tensor]
    norm: Callable[..., Tensor]


TORCH = Backend("torch", convolve, scan, add_start, norm)


@cache
def numba_backend() -> Backend | None:
    try:
        from .fused_eccdnamamba import fused_add_start, fused_convolve, fused_norm, fused_scan
    except ImportError:
        return None
    return Backend("numba", fused_convolve, fused_scan, fused_add_start, fused_norm)


@cache
def mamba_ssm_backend() -> Backend | None:
    try:
        from mamba_ssm.ops.triton.ssd_combined import mamba_chunk_scan_combined
    except ImportError:
        return None
    return replace(TORCH, name="mamba-ssm", scan=partial(mamba_ssm_scan, mamba_chunk_scan_combined))


@cache
def _first_process() -> int:
    return os.getpid()


def choose_backend(config: BiMambaConfig, device: torch.device, dtype: torch.dtype) -> Backend:
    """The fastest back end that is installed and can do the work. `ECCDNAMAMBA_BACKEND=torch` keeps to plain torch."""
    choice = os.environ.get("ECCDNAMAMBA_BACKEND") or "auto"
    if choice not in ("auto", "torch"):
        raise ValueError(f"ECCDNAMAMBA_BACKEND must be auto or torch, not {choice!r}")
    if choice == "torch" or dtype == torch.float64 or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return TORCH
    if device.type == "cuda":
        return mamba_ssm_backend() or TORCH
    whole_vectors = not any(size % 16 for size in (config.hidden_size, config.head_dim, config.state_size))
    # numba aborts in a process that was forked after its threads started, such as a DataLoader's worker.
    if device.type == "cpu" and whole_vectors and _first_process() == os.getpid():
        return numba_backend() or TORCH
    return TORCH


@cache
def _keep_freed_memory() -> None:
    """Freeing one large block makes glibc keep twice as much for reuse; otherwise each tile faults in fresh pages."""
    torch.empty(_REUSED_BYTES, dtype=torch.uint8, device="cpu")


def tile_tokens(config: BiMambaConfig, device: torch.device, backend: Backend) -> int:
    """Tokens in a tile: enough to outweigh the cost of its calls, and few enough to bound the size of each tensor."""
    projected = max(2 * config.inner_size + 2 * config.state_size + config.num_heads, 2 * config.intermediate_size)
    if device.type == "cpu":
        _keep_freed_memory()
        return CPU_TILE_TOKENS if 4 * projected * CPU_TILE_TOKENS < _REUSED_BYTES else CPU_TILE_TOKENS // 2
    chunk = MAMBA_SSM_CHUNK if backend.name == "mamba-ssm" else CHUNK
    chunk_states = config.inner_size * config.state_size // chunk
    widest = max(projected, chunk_states, config.num_heads * chunk)
    return max(chunk, DEVICE_TILE_ELEMENTS // widest // chunk * chunk)
