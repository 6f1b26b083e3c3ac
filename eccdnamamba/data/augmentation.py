"""Other token sequences for the same circle, so that a model learns its DNA and not its tokens."""

import json
from dataclasses import dataclass

import numpy as np
from transformers import TokenizersBackend


def token_halves(tokenizer: TokenizersBackend) -> np.ndarray:
    """(vocabulary, 2): the two tokens that each was merged from, or -1."""
    bpe = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    ids, halves = bpe["vocab"], np.full((len(tokenizer), 2), -1)
    for left, right in reversed(bpe["merges"]):
        halves[ids[left + right]] = ids[left], ids[right]
    return halves


@dataclass(frozen=True)
class Augmenter:
    """BPE dropout undoes each token's last merge with chance `dropout`, and so on down. `rotate` moves `[CLS]`.

    The tokenizer's own dropout takes no seed, so a run that used it could not be resumed exactly.
    """

    halves: np.ndarray
    dropout: float = 0.0
    rotate: bool = False

    def __call__(self, row: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        fresh = np.full(len(row), self.dropout > 0)
        while (split := fresh & (self.halves[row, 0] >= 0) & (rng.random(len(row)) < self.dropout)).any():
            parts, fresh = self.halves[row[split]].ravel(), np.repeat(split, 1 + split)
            row = np.repeat(row, 1 + split)
            row[fresh] = parts
        return np.concatenate([row[:1], np.roll(row[1:], rng.integers(len(row)))]) if self.rotate else row
