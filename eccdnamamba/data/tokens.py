"""Circles as token ids, on one strand or both."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Self

import numpy as np
from tokenizers import Tokenizer
from transformers import TokenizersBackend

from ..io import Circle
from ..io.circle import batched
from ..strands_eccdnamamba import strands_of
from ..tokenization_eccdnamamba import NORMAL_LETTERS

WINDOW_BASES = 1_000_000
WINDOW_CIRCLES = 4096


def windows(circles: Iterable[Circle], scale: int = 1) -> Iterator[list[Circle]]:
    """The circles in order, in lists small enough to tokenize at once."""
    return batched(circles, WINDOW_BASES * scale, WINDOW_CIRCLES * scale)


class StrandEncoder:
    """Tokenizes sequences that the reader has already checked, without the offsets and masks that nothing here uses."""

    def __init__(self, tokenizer: TokenizersBackend, stranded: bool, cut: str = "known") -> None:
        self.tokenizer, self.stranded, self.cut = tokenizer, stranded, cut
        # A tokenizer remembers, and saves, the truncation and padding of its last call.
        self.backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self.backend.no_truncation()
        self.backend.no_padding()
        self.backend.normalizer = None

    @property
    def strands(self) -> int:
        return len(strands_of([], self.stranded, self.cut))

    def with_cut(self, cut: str | None) -> Self:
        encoder = copy(self)
        encoder.cut = cut or self.cut
        return encoder

    def __call__(self, sequences: Sequence[str]) -> list[list[np.ndarray]]:
        """For each strand, the ids of each sequence."""
        texts = [text for strand in strands_of(sequences, self.stranded, self.cut) for text in strand]
        rows = [np.array(ids, np.int32) for ids in self._ids(texts)]
        return [rows[strand * len(sequences) : (strand + 1) * len(sequences)] for strand in range(self.strands)]

    def _ids(self, texts: list[str]) -> Iterable[list[int]]:
        return (row.ids for row in self.backend.encode_batch_fast([text.translate(NORMAL_LETTERS) for text in texts]))
