"""The back ends, the choice among them, and the size of their tiles."""

import importlib.util
import logging
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .configuration_eccdnamamba import BiMambaConfig
from .packing_eccdnamamba import Tile, TileSizes
from .scan_eccdnamamba import CHUNK, Scan, convolve, norm, ring, scan

log = logging.getLogger(__name__)

MAMBA_SSM_CHUNK = 256
CPU_TILES = TileSizes(usual=4096, most=12_288)
_FEWEST_TOKENS = 2048  # in a wide model's tile, to repay rearranging its weights
_REUSED_BYTES = 31 << 20  # glibc maps a larger block afresh each time
# Elements in the widest tensor of a tile on an accelerator. mamba-ssm's offsets are int32, and past 2**31 elements
# it is silently wrong, so this also keeps each of its calls well inside that limit.
DEVICE_TILE_ELEMENTS = 2**28


@dataclass(frozen=True)
class Backend:
    """The operations of `scan_eccdnamamba.py`, and `F.linear`."""

    name: str
    linear: Callable[..., Tensor]
    convolve: Callable[..., Tensor]
    scan: Scan
    ring: Callable[..., Tensor]
    norm: Callable[..., Tensor]


TORCH = Backend("torch", F.linear, convolve, scan, partial(ring, scan), norm)


def _report_broken(name: str, error: Exception) -> None:
    cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
    log.warning(f"{name} is installed but does not work, so the slower plain torch is used instead ({cause})")


@cache
def numba_backend() -> Backend | None:
    if importlib.util.find_spec("numba") is None:
        return None
    try:
        from .fused_eccdnamamba import fused_convolve, fused_linear, fused_norm, fused_ring, fused_scan
    except ImportError as error:
        _report_broken("numba", error)
        return None
    return Backend("numba", fused_linear, fused_convolve, fused_scan, fused_ring, fused_norm)


def mamba_ssm_scan(
    kernel: Callable, x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, tile: Tile,
    initial: Tensor | None = None, return_final: bool = False,
) -> tuple[Tensor, Tensor | None]:  # fmt: skip
    """`scan` through `mamba_chunk_scan_combined`, with the tile as a batch of one."""
    B, C = (values.to(x.dtype)[None, :, None] for values in (B, C))
    result = kernel(
        x[None], dt[None], A, B, C, MAMBA_SSM_CHUNK, D=D,
        initial_states=None if initial is None else initial[None],
        seq_idx=tile.rows.int()[None] if len(tile.lengths) > 1 else None,
        return_final_states=return_final,
    )  # fmt: skip
    return (result[0][0], result[1][0]) if return_final else (result[0], None)


def _import_mamba_ssm_kernel() -> Callable:
    """The scan is pure Triton, so it is imported without the package's `__init__`, which needs compiled extensions."""
    spec = None if "mamba_ssm" in sys.modules else importlib.util.find_spec("mamba_ssm")
    if spec:
        sys.modules["mamba_ssm"] = importlib.util.module_from_spec(spec)
    try:
        return importlib.import_module("mamba_ssm.ops.triton.ssd_combined").mamba_chunk_scan_combined
    finally:
        for name in [name for name in sys.modules if spec and name.partition(".")[0] == "mamba_ssm"]:
            del sys.modules[name]  # anyone who imports the package later gets all of it


@cache
def mamba_ssm_backend() -> Backend | None:
    if importlib.util.find_spec("mamba_ssm") is None:
        return None
    try:
        kernel = partial(mamba_ssm_scan, _import_mamba_ssm_kernel())
        if torch.cuda.is_available():  # Triton builds its driver now, which fails without a C compiler
            importlib.import_module("triton").runtime.driver.active.get_current_device()
    except Exception as error:
        _report_broken("mamba-ssm", error)
        return None
    return replace(TORCH, name="mamba-ssm", scan=kernel, ring=partial(ring, kernel))


@cache
def _first_process() -> int:
    return os.getpid()


def device_backend(device: torch.device, dtype: torch.dtype) -> Backend:
    """The fastest back end that is installed. `ECCDNAMAMBA_BACKEND=torch` keeps to plain torch."""
    choice = os.environ.get("ECCDNAMAMBA_BACKEND") or "auto"
    if choice not in ("auto", "torch"):
        raise ValueError(f"ECCDNAMAMBA_BACKEND must be auto or torch, not {choice!r}")
    if choice == "torch" or dtype == torch.float64 or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return TORCH
    if device.type == "cuda":
        return mamba_ssm_backend() or TORCH
    # numba aborts in a process that was forked after its threads started, such as a DataLoader's worker.
    return (numba_backend() or TORCH) if device.type == "cpu" and _first_process() == os.getpid() else TORCH


def choose_backend(config: BiMambaConfig, device: torch.device, dtype: torch.dtype) -> Backend:
    """The device's back end, if it can run a model of this shape."""
    backend = device_backend(device, dtype)
    whole_vectors = not any(size % 16 for size in (config.hidden_size, config.head_dim, config.state_size))
    return TORCH if backend.name == "numba" and not whole_vectors else backend


@cache
def _keep_freed_memory() -> None:
    """Freeing one large block makes glibc keep twice as much for reuse; otherwise each tile faults in fresh pages."""
    torch.empty(_REUSED_BYTES, dtype=torch.uint8, device="cpu")


def tile_sizes(config: BiMambaConfig, device: torch.device, backend: Backend) -> TileSizes:
    """A CPU's tiles stay in its cache. An accelerator's are as large as its memory and mamba-ssm allow."""
    projected = max(2 * config.inner_size + 2 * config.state_size + config.num_heads, 2 * config.intermediate_size)
    if device.type == "cpu":
        if not torch.compiler.is_compiling():
            _keep_freed_memory()
        usual, most = CPU_TILES
        fitting = max(_FEWEST_TOKENS, _REUSED_BYTES // (4 * projected))
        return TileSizes(min(usual, fitting), min(most, fitting))
    chunk = MAMBA_SSM_CHUNK if backend.name == "mamba-ssm" else CHUNK
    chunk_states = config.inner_size * config.state_size // chunk
    laps = 2 if config.topology == "ring" else 1
    widest = max(projected, laps * chunk_states, laps * config.num_heads * chunk)
    tokens = max(chunk, DEVICE_TILE_ELEMENTS // widest // chunk * chunk)
    return TileSizes(tokens, tokens)
