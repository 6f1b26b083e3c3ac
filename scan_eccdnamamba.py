"""The state-space scan and its ring, with their convolution and norm, on packed rows.

These plain torch functions run on any device, and define what every back end must compute. Their number of operations
does not depend on the number of rows. Shapes use T tokens, H heads, P = head_dim, N = state_size, and K taps of the
convolution; a chunk has Q tokens.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .packing_eccdnamamba import Tile, is_exporting

CHUNK = 32
_GROUP = 16  # chunks, or groups of them, that are joined in one step
_LEAST_LOG_DECAY = -40.0  # far below rounding error, but above the denormal numbers, which are slow on CPUs

Scan = Callable[..., tuple[Tensor, Tensor | None]]


def at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def convolve(x: Tensor, weight: Tensor, bias: Tensor, tile: Tile, history: Tensor | None = None) -> Tensor:
    """SiLU of a causal depthwise convolution within each row. A ring is preceded by its own end.

    x: (T, channels). weight: (channels, K). history: (rows * (K - 1), channels), what precedes each line, or zeros.
    """
    gap, rows = weight.shape[1] - 1, len(tile.lengths)
    if tile.circular:
        history = x.index_select(0, tile.closing(gap))
    starts, windows = tile.tokens + gap * tile.rows, tile.size + gap * (rows - 1)
    spaced = x.new_zeros(windows + gap, x.shape[1]).index_copy_(0, starts + gap, x)
    if history is not None and gap:
        gaps = starts[tile.offsets[:-1], None] + torch.arange(gap, device=x.device)
        spaced.index_copy_(0, gaps.flatten(), history)
    total = bias.to(x.dtype)
    for shift, tap in enumerate(weight.to(x.dtype).T.contiguous()):
        total = torch.addcmul(total, spaced[shift : shift + windows], tap)
    return F.silu(total.index_select(0, starts))


def scan(
    x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, tile: Tile,
    initial: Tensor | None = None, return_final: bool = False,
) -> tuple[Tensor, Tensor | None]:  # fmt: skip
    """For each row and head: `h = exp(dt A) h + dt x Bᵀ`, then `y = h C + D x`. Linear in T, differentiable throughout.

    x, y: (T, H, P). dt: (T, H). A, D: (H,). B, C: (T, N). The first row starts from `initial`, and the others from
    zero. The final state is the last row's. Both are (H, P, N).
    """
    with torch.autocast(x.device.type, enabled=False):
        # 1. Cut the tokens into chunks. A new row forgets the state; the filling has dt = 0, which leaves it alone.
        log_a = (dt * A).masked_fill(((tile.positions == 0) & (tile.rows > 0))[:, None], _LEAST_LOG_DECAY)
        u, B, C, log_a = (_chunks(at_least_float32(part), CHUNK) for part in (x * dt[..., None], B, C, log_a))

        # 2. Within a chunk, as matrix products.
        decay = _decays(log_a)
        y = torch.einsum("chts,cshp->cthp", decay * (C @ B.mT)[:, None], u)

        # 3. What each chunk adds to the state, and the state that each starts from.
        added = torch.einsum("cshp,csn->chpn", u * decay[:, :, -1].mT[..., None], B)
        first = torch.zeros_like(added[0]) if initial is None else initial.to(added.dtype)
        starts = _starts(added, log_a.sum(1), first, -(-tile.longest // CHUNK))

        # 4. What that starting state adds to the output.
        from_start = _exp(log_a.cumsum(1))
        y = torch.addcmul(y, torch.einsum("ctn,chpn->cthp", C, starts), from_start[..., None])
        final = torch.addcmul(added[-1], starts[-1], from_start[-1, -1, :, None, None]) if return_final else None
        return torch.addcmul(_first(y.flatten(0, 1), tile.size), x, D[:, None]).to(x.dtype), final


def _starts(added: Tensor, log_a: Tensor, first: Tensor, longest: int) -> Tensor:
    """The state before each step of `h = exp(log_a) h + added`, when no row is over `longest` steps long.

    Groups of steps are solved as the chunks were, so the operations grow with the log of `longest`.
    """
    steps, after = added.shape[0], added
    if longest > 1:
        added, log_a = _chunks(added, _GROUP), _chunks(log_a, _GROUP)
        within = torch.einsum("ghts,gshpn->gthpn", _decays(log_a), added)
        starts = _starts(within[:, -1], log_a.sum(1), first, -(-longest // _GROUP))
        after = torch.addcmul(within, starts[:, None], _exp(log_a.cumsum(1))[..., None, None]).flatten(0, 1)
    return _first(torch.cat([first[None], after]), steps)


def _chunks(values: Tensor, size: int) -> Tensor:
    """(steps, ...) as (chunks, size, ...), filled with zeros."""
    steps, *rest = values.shape
    least = 1 + is_exporting()  # an export takes a size of 1 as a constant
    count: Any = torch.sym_max((steps + size - 1) // size, least)
    return F.pad(values, (0, 0) * len(rest) + (0, count * size - steps)).reshape(count, size, *rest)


def _first(values: Tensor, count: int) -> Tensor:
    """`values[:count]`. An export cannot prove that such a slice fits, at every length."""
    return values.index_select(0, torch.arange(count, device=values.device)) if is_exporting() else values[:count]


def _decays(log_a: Tensor) -> Tensor:
    """(chunks, H, to, from): the decay between two steps of a chunk, and zero if `from` is the later.

    Each span is summed afresh, as a difference of two running sums would lose digits.
    """
    causal = log_a.new_ones(log_a.shape[1], log_a.shape[1]).tril()
    return _exp((log_a.mT[..., None] * causal.tril(-1)).cumsum(-2)) * causal


def _exp(log_decay: Tensor) -> Tensor:
    return log_decay.clamp(min=_LEAST_LOG_DECAY).exp()


def forgotten_share(log_decay: Tensor) -> Tensor:
    """`1 - exp(log_decay)`, to full precision even in ONNX, which has no `expm1`.

    If a lap from zero ends in the state E, then E divided by this is the state that a lap maps to itself.
    """
    return (-log_decay / 2).tanh().clamp(min=1e-20) * (1 + log_decay.exp())


def ring(scan: Scan, x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, tile: Tile) -> Tensor:
    """The output of `scan` when each row starts from the state in which it ends.

    The scan is linear in x. So it goes round twice, with the first lap's x scaled up to stand for all earlier laps.
    """
    twice = tile.twice
    lengths = tile.counts[twice.rows]
    tokens = tile.offsets[twice.rows] + twice.positions % lengths
    shares = forgotten_share(tile.sums(dt) * A).index_select(0, twice.rows)
    x2, dt2, B2, C2 = (values.index_select(0, tokens) for values in (x, dt, B, C))
    x2 = x2 / torch.where((twice.positions < lengths)[:, None], shares, 1)[..., None]
    y = scan(x2 if x.dtype == torch.float16 else x2.to(x.dtype), dt2, A, B2, C2, D, twice)[0]  # float16 would overflow
    return y.index_select(0, tile.tokens + tile.offsets[tile.rows + 1]).to(x.dtype)


def norm(x: Tensor, weight: Tensor, eps: float, gate: Tensor | None = None) -> Tensor:
    """RMSNorm of `x`, or of `x * silu(gate)`, in the weight's dtype. x, gate: (T, width)."""
    x = at_least_float32(x)
    if gate is not None:
        x = x * F.silu(gate.to(x.dtype))
    return F.rms_norm(x, weight.shape, weight.to(x.dtype), eps).to(weight.dtype)
