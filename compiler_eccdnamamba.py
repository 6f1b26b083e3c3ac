"""Compiling the numba kernels once for a machine, and launching them on tensors.

numba keeps machine code beside its source file, and every model folder has its own copy of that file. So the kernels
are compiled from one copy in the user's cache, in a folder that is named after their text.
"""

import hashlib
import logging
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from .simd_eccdnamamba import LANES

try:  # transformers would otherwise make numba a requirement of the Hub files
    import numba
    from numba.core import event
except ImportError:  # the caller falls back to plain torch
    raise

log = logging.getLogger(__name__)

_SOURCES = [Path(__file__).with_name(f"{name}_eccdnamamba.py") for name in ("kernels", "matmul", "simd", "compiler")]
# Without OpenMP or TBB, numba's thread pool aborts the process if two threads launch kernels at once.
_launching = threading.Lock()
_builds: dict[tuple, Callable] = {}
_pool = threading.local()  # numba's number of threads belongs to the calling thread


@cache
def _shared_package() -> str | None:
    """The name under which the machine's copy of the sources can be imported, unless there is nowhere to write it."""
    texts = [source.read_bytes() for source in _SOURCES]
    name = f"eccdnamamba_kernels_{LANES}_{hashlib.sha256(b''.join(texts)).hexdigest()[:16]}"
    root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    folder = Path(root, "eccdnamamba", name)
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        for source in _SOURCES:
            if not (folder / source.name).exists():
                with tempfile.TemporaryDirectory(dir=folder) as partial:
                    Path(shutil.copy(source, partial)).replace(folder / source.name)
        if [(folder / source.name).read_bytes() for source in _SOURCES] == texts:
            sys.modules.setdefault(name, ModuleType(name)).__path__ = [str(folder)]
            return name
    return None


class _Announcer(event.Listener):
    """numba signals only when it has found nothing in its cache."""

    def on_start(self, _: Any) -> None:
        _announce()

    def on_end(self, _: Any) -> None:
        pass


@cache
def _announce() -> None:
    kept = ", once on this machine" if _shared_package() else ""
    log.warning(f"Compiling the model's CPU kernels, which takes up to half a minute{kept}")


def _compile(kernel: Callable, values: list[Any]) -> Callable:
    """One build of a kernel, for all sizes and strides."""
    kinds = map(numba.typeof, values)
    signature = tuple(kind.copy(layout="A") if isinstance(kind, numba.types.Array) else kind for kind in kinds)
    if package := _shared_package():
        kernel = getattr(import_module(f"{package}.{kernel.__module__.rpartition('.')[2]}"), kernel.__name__)
    # The loops hold no array expressions, so only `prange` is parallel.
    passes = ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion")
    options = {"parallel": dict.fromkeys(passes, False), "nogil": True, "error_model": "numpy"}
    function = numba.njit(kernel, **options)
    with suppress(RuntimeError):  # there is nowhere to write the cache
        function.enable_caching()
    with event.install_listener("numba:compile", _Announcer()):
        function.compile(signature)
    function.disable_compile()
    return function


def launch(kernel: Callable, *arguments: Any) -> None:
    """Call it with gradients off. A kernel's arrays always have the same ranks and dtypes."""
    values = [value.numpy() if isinstance(value, Tensor) else value for value in arguments]
    key = kernel, *[value for value in values if type(value) is tuple]
    threads = torch.get_num_threads()
    with _launching:
        if key not in _builds:
            _builds[key] = _compile(kernel, values)
        if getattr(_pool, "threads", 0) != threads:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            _pool.threads = threads
        _builds[key](*values)
    if torch.get_num_threads() != threads:  # starting numba's pool resets the OpenMP runtime that torch shares
        torch.set_num_threads(threads)
