"""Circles as token ids, on one strand or both."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from tokenizers import Tokenizer
from transformers import TokenizersBackend

from ..io import Circle, reverse_complement

WINDOW_BASES = 1_000_000
WINDOW_CIRCLES = 4096


def windows(circles: Iterable[Circle], scale: int = 1) -> Iterator[list[Circle]]:
    """The circles in order, in lists small enough to tokenize at once."""
    window: list[Circle] = []
    bases = 0
    for circle in circles:
        window.append(circle)
        bases += len(circle.sequence)
        if bases >= WINDOW_BASES * scale or len(window) >= WINDOW_CIRCLES * scale:
            yield window
            window, bases = [], 0
    if window:
        yield window


class StrandEncoder:
    """Tokenizes sequences that the reader has already checked, without the offsets and masks that nothing here uses."""

    def __init__(self, tokenizer: TokenizersBackend, stranded: bool) -> None:
        self.strands = 1 if stranded else 2
        # A tokenizer remembers, and saves, the truncation and padding of its last call.
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_truncation()
        self._backend.no_padding()

    def __call__(self, sequences: Sequence[str]) -> list[list[np.ndarray]]:
        """For each strand, the ids of each sequence."""
        texts = [*sequences, *(map(reverse_complement, sequences) if self.strands == 2 else [])]
        rows = [np.array(row.ids, np.int32) for row in self._backend.encode_batch_fast(texts)]
        return [rows[strand * len(sequences) : (strand + 1) * len(sequences)] for strand in range(self.strands)]
