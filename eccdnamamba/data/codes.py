"""Bases as small numbers."""

import numpy as np

UNKNOWN = 4

_CODES = np.full(256, UNKNOWN, np.uint8)
_CODES[list(b"ACGT")] = range(4)


def base_codes(sequence: str) -> np.ndarray:
    """0 to 3 for A, C, G and T, and `UNKNOWN` for any other letter."""
    return _CODES[np.frombuffer(sequence.encode(), np.uint8)]
