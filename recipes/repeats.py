"""How repetitive sequences are, without an annotation of repeats."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eccdnamamba.compiling import compiled
from eccdnamamba.data.codes import UNKNOWN, base_codes
from eccdnamamba.io import Fragment
from eccdnamamba.io.genome import Genome

_WORD, _TANDEM_WORD = 24, 12
_PIECE, _FILTER = 5_000_000, 2**26


@compiled
def _words(codes: np.ndarray, size: int) -> np.ndarray:
    """Each k-mer without an N, as a number that is the same on both strands."""
    words, count, run = np.empty(len(codes), np.int64), 0, 0
    plus = minus = np.int64(0)
    for code in codes:
        base = np.int64(code & 3)
        run = 0 if code == UNKNOWN else run + 1
        plus, minus = (plus << 2 | base) & (4**size - 1), minus >> 2 | (3 - base) << (2 * size - 2)
        if run >= size:
            words[count] = min(plus, minus)
            count += 1
    return words[:count]


def repeated_shares(sequences: Sequence[str], genome_path: Path) -> np.ndarray:
    """The share of each sequence's 24-mers that the genome holds more than once."""
    own = [_words(base_codes(sequence), _WORD) for sequence in sequences]
    wanted = np.unique(np.concatenate(own))
    counts, may_be_wanted = np.zeros(len(wanted), int), np.zeros(_FILTER, bool)
    may_be_wanted[wanted % _FILTER] = True
    with Genome(genome_path) as genome:
        for chrom, length in genome.lengths.items():
            for low in range(0, length, _PIECE):
                piece = genome.fetch((Fragment(chrom, low, min(length, low + _PIECE + _WORD - 1)),))
                words = _words(base_codes(piece), _WORD)
                words = np.sort(words[may_be_wanted[words % _FILTER]])
                counts += words.searchsorted(wanted, "right") - words.searchsorted(wanted)
    return np.array([(counts[wanted.searchsorted(words)] > 1).sum() / max(1, len(words)) for words in own])


def tandem_share(sequence: str) -> float:
    """The share of its 12-mers that repeat an earlier one of its own."""
    words = _words(base_codes(sequence), _TANDEM_WORD)
    return (len(words) - len(np.unique(words))) / max(1, len(words))
