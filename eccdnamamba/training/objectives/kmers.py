"""An auxiliary loss that trains the pooler's detectors: which 5-mers have their middle base in each token."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...compiling import compiled
from ...data.codes import UNKNOWN
from ...layers_eccdnamamba import Projection
from .base import Examples, Objective, Rows
from .structure import Speller

K = 5
KMERS = 4**K // 2  # one stands for its reverse complement too
_WORDS = np.arange(4**K)
_REVERSE_COMPLEMENTS = sum((3 - _WORDS // 4**place % 4) * 4 ** (K - 1 - place) for place in range(K))
_COLUMNS = np.unique(np.minimum(_WORDS, _REVERSE_COMPLEMENTS), return_inverse=True)[1]
_TOKEN_BASES = 5.4  # so that a weight of 1 is about a loss for each 5-mer


@compiled
def kmers_around(bases: np.ndarray) -> np.ndarray:
    """The number of the k-mer around each base of a circle, or `KMERS` if it holds an unknown base."""
    n = len(bases)
    numbers, word, known = np.empty(n, np.int64), 0, 0
    for place in range(n + K - 1):
        base = bases[place % n]
        word, known = (4 * word + base) % 4**K, 0 if base == UNKNOWN else known + 1
        numbers[(place - K // 2) % n] = _COLUMNS[word] if known >= K else KMERS
    return numbers


class WithKmers(Objective):
    """Another objective, plus the detectors' binary cross-entropy on the 5-mers of each token."""

    slow_examples = True

    def __init__(self, inner: Objective, weight: float, speller: Speller, width: int, detectors: Any = None) -> None:
        super().__init__()
        self.inner, self.weight, self.speller = inner, weight, speller
        self.detectors: nn.Linear = detectors or Projection(2 * width, KMERS)
        if detectors is None:  # they start at the k-mers' mean frequency
            nn.init.zeros_(self.detectors.weight)
            nn.init.constant_(self.detectors.bias, np.log(_TOKEN_BASES / KMERS))

    def examples(self, indices: np.ndarray, rows: Rows, rng: np.random.Generator) -> Examples:
        examples = self.inner.examples(indices, rows, rng)
        bases, lengths = zip(*map(self.speller.spelled, examples.input_ids), strict=True)
        kmers = [kmers_around(self.speller.joined(row, 1))[: len(row)] for row in bases]
        # A pass's loss is weighted by its share of the inner objective's terms, but this one's are its tokens.
        terms = np.array(examples.counts)
        tokens_for_a_term = sum(map(len, lengths)) / max(1, terms.sum())
        shares = [*(terms * tokens_for_a_term).astype(np.float32)[:, None]]
        return examples._replace(labels={**examples.labels, "kmers": kmers, "bases": [*lengths], "shares": shares})

    def forward(self, model: Any, kmers: Tensor, bases: Tensor, shares: Tensor, **batch: Tensor) -> Tensor:
        tiles: list[Tensor] = []
        with model.backbone.fusion.register_forward_pre_hook(lambda _, inputs: tiles.append(inputs[0])):
            loss = self.inner(model, **batch)
        logits = self.detectors(torch.cat(tiles)).float()
        present = logits.new_zeros(len(bases), KMERS + 1)
        present[torch.repeat_interleave(bases, output_size=len(kmers)), kmers] = 1
        nats = F.binary_cross_entropy_with_logits(logits, present[:, :KMERS], reduction="sum")
        return loss + self.weight / _TOKEN_BASES * nats / shares.sum().clamp(min=1)
