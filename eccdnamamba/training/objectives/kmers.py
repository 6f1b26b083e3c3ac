"""Auxiliary targets: how often each 5-mer occurs in a circle. They keep its short motifs in its embedding."""

import numpy as np

from ...compiling import compiled
from ...data.codes import UNKNOWN
from .structure import Targets

K = 5
_WORDS = np.arange(4**K)
_REVERSE_COMPLEMENTS = sum((3 - _WORDS // 4**place % 4) * 4 ** (K - 1 - place) for place in range(K))
_COLUMNS = np.unique(np.minimum(_WORDS, _REVERSE_COMPLEMENTS), return_inverse=True)[1]  # one for both strands


@compiled
def kmer_counts(bases: np.ndarray) -> np.ndarray:
    """The counts in a circle, of a k-mer and its reverse complement together."""
    counts, word, known = np.zeros(4**K // 2), 0, 0
    for place in range(len(bases) + K - 1):
        base = bases[place % len(bases)]
        word, known = (4 * word + base) % 4**K, 0 if base == UNKNOWN else known + 1
        if known >= K:
            counts[_COLUMNS[word]] += 1
    return counts


class Kmers(Targets):
    """For a circle, its counts per token, which a mean over its tokens can give exactly."""

    per_token = 0
    weights = np.full(4**K // 2, 2 / 4**K)
    from_every_layer = True

    def __call__(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tokens, counts = super().__call__(row)
        return tokens, counts / len(row)

    def of_bases(self, bases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros((0, len(bases))), kmer_counts(self.joined(bases, 1))
