"""Span masking (SpanBERT), on any run of token ids: one row, or many laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

IGNORED = -100


@dataclass(frozen=True)
class Masker:
    """Chooses `rate` of the ordinary tokens. Each method returns the model's input and its labels."""

    mask_id: int
    special_ids: Sequence[int]
    vocab_size: int
    rate: float = 0.15
    mean_span: float = 3.0

    def spans(self, ids: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For training. A span is masked (80%), replaced by random tokens (10%) or left as it is (10%)."""
        candidates = np.flatnonzero(~np.isin(ids, self.special_ids))
        inputs, labels = ids.copy(), np.full_like(ids, IGNORED)
        # The number of tokens is fixed first, so the rate holds at any length. Rounding at random keeps it unbiased.
        count = min(len(candidates), int(self.rate * len(candidates) + rng.random()))
        if not count:
            return inputs, labels
        free = len(candidates) - count
        spans = int(np.clip(int(count / self.mean_span + rng.random()), 1, min(count, free + 1)))
        # Random cuts give geometric lengths. Each span takes a different gap among the free tokens, so none touch.
        cuts = np.sort(rng.choice(count - 1, spans - 1, replace=False)) + 1
        lengths = np.diff(cuts, prepend=0, append=count)
        gaps = np.sort(rng.choice(free + 1, spans, replace=False))
        chosen = candidates[np.arange(count) + np.repeat(gaps, lengths)]

        labels[chosen] = ids[chosen]
        treatment = np.repeat(rng.random(spans), lengths)
        inputs[chosen[treatment < 0.8]] = self.mask_id
        replaced = chosen[treatment >= 0.9]
        inputs[replaced] = rng.choice(np.delete(np.arange(self.vocab_size), self.special_ids), len(replaced))
        return inputs, labels

    def single_tokens(self, ids: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For scoring. Tokens are chosen independently and all are hidden, so the loss compares with a unigram's."""
        chosen = (rng.random(len(ids)) < self.rate) & ~np.isin(ids, self.special_ids)
        return np.where(chosen, self.mask_id, ids), np.where(chosen, ids, IGNORED)
