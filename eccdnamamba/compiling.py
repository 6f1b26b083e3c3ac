"""The package's numba loops compile on first use."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compiled(loop: Callable, parallel: bool = False) -> Any:
    """`loop` as machine code, which is kept for later runs if there is somewhere to write it."""
    function = numba.njit(loop, nogil=True, error_model="numpy", parallel=parallel)
    with suppress(RuntimeError):
        function.enable_caching()
    return function
