"""Auxiliary targets computed from a circle's own bases: where a strand can pair with itself, and its composition."""

from abc import ABC, abstractmethod

import numpy as np
from transformers import TokenizersBackend

from ...compiling import compiled
from ...data.codes import UNKNOWN, base_codes

# -ΔG at 37 °C, in kcal/mol, of two stacked pairs, by the two bases of one strand (SantaLucia 1998).
STACKING = np.pad(
    np.array([[1.00, 1.44, 1.28, 0.88], [1.45, 1.84, 2.17, 1.28], [1.30, 2.24, 1.84, 1.44], [0.58, 1.30, 1.45, 1.00]]),
    (0, 1),
).astype(np.float32)
_MISMATCH = np.float32(2.5)
_WEAK, _STRONG = np.float32(1.5), np.float32(4.5)  # stems of about three pairs, and of about five
NEAREST, _REACHES = 4, (18, 50, 160)  # the distances between the two bases of a pair, in three bands
_WINDOWS = (12, 48)
_CONTRASTS = np.array([[0, -1, 1, 0, 0], [1, 0, 0, -1, 0], [-1, 1, 1, -1, 0]]).T  # GC skew, AT skew, GC content
_MASKED_BASES = 5  # a token's mean length


@compiled
def stems(bases: np.ndarray) -> np.ndarray:
    """(2, bands, 2, bases) from a circle's codes: pairs ahead and behind, by distance, as weak and strong stems.

    A pair scores the energy of the best gapless stem that it closes, minus the threshold. A stem lies between the two
    bases of its outer pair, so each stack of the model has seen all of it on reaching one of them.
    """
    n = len(bases)
    twice = np.concatenate((bases, bases))
    stacking = np.array([STACKING[twice[i], twice[i + 1]] for i in range(n)])
    totals = np.zeros((2, len(_REACHES), 2, 2 * n), np.float32)
    # For the last two distances, by a pair's first base: its stem's energy, and whether it is a true pair.
    energies, pairs = np.zeros((2, n + 1), np.float32), np.zeros((2, n + 1), np.float32)
    band, zero = 0, np.float32(0)
    for distance in range(NEAREST, min(n - 1, _REACHES[-1])):
        band += distance == _REACHES[band]
        energy, paired, partners = energies[distance % 2], pairs[distance % 2], twice[distance:]
        energy[n], paired[n] = energy[0], paired[0]
        for i in range(n):
            inner, grown, fits = energy[i + 1], paired[i + 1] * stacking[i], bases[i] + partners[i] == 3
            energy[i], paired[i] = inner + grown if fits else max(zero, inner - _MISMATCH), fits
        for level, threshold in enumerate((_WEAK, _STRONG)):
            for side in range(2):
                total = totals[side, band, level, side * distance :]
                for i in range(n):
                    total[i] += paired[i] * max(zero, energy[i] - threshold)
    return totals[..., :n] + totals[..., n:]


class Speller:
    """The bases of a row of token ids. A masked token counts as unknown bases, so targets follow from the input."""

    def __init__(self, tokenizer: TokenizersBackend, circular: bool) -> None:
        spelled = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
        spelled[tokenizer.cls_token_id], spelled[tokenizer.mask_token_id] = "", "N" * _MASKED_BASES
        letters = [token if set(token) <= set("ACGTN") else "N" for token in spelled]
        self.lengths = np.array([len(token) for token in letters])
        self.starts = self.lengths.cumsum() - self.lengths
        self.bases, self.circular = base_codes("".join(letters)), circular

    def spelled(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row's bases, and how many each token has."""
        lengths = self.lengths[row]
        ends = lengths.cumsum()
        return self.bases[np.arange(ends[-1]) + np.repeat(self.starts[row] - ends + lengths, lengths)], lengths

    def joined(self, bases: np.ndarray, reach: int) -> np.ndarray:
        """A circle of the bases. A line's ends are kept out of each other's `reach`."""
        return np.concatenate([bases, np.full(0 if self.circular else reach, UNKNOWN, np.uint8)])


class Targets(Speller, ABC):
    """The targets of a row of token ids."""

    per_token: int
    weights: np.ndarray  # of each of a circle's own targets in its loss

    def __call__(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(tokens, `per_token`), each summed over the token's bases, and the circle's own targets."""
        bases, lengths = self.spelled(row)
        by_base, circle = self.of_bases(bases)
        return (np.add.reduceat(by_base, lengths.cumsum() - lengths, axis=1) * (lengths > 0)).T, circle

    @abstractmethod
    def of_bases(self, bases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(`per_token`, bases), and the circle's own targets."""


class Structure(Targets):
    """For a token, its stems; for a circle, its length, bases, dinucleotides, stems, and unevenness."""

    per_token = 2 * len(_REACHES) * 2
    weights = np.concatenate(
        [
            np.full(count, share / count)
            for count, share in ((1, 0.2), (4, 0.3), (16, 0.2), (per_token // 2, 0.15), (3 * len(_WINDOWS), 0.15))
        ]
    )

    def __call__(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tokens, circle = super().__call__(row)
        return np.sqrt(tokens), circle  # square roots shorten the long tail of a stem's energy

    def of_bases(self, bases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        joined = self.joined(bases, _REACHES[-1])
        by_base = stems(joined).reshape(self.per_token, -1)[:, : len(bases)]
        known = max(1, int((bases != UNKNOWN).sum()))
        doublets = np.bincount(joined * 5 + np.roll(joined, -1), minlength=25).reshape(5, 5) / known
        sums = _CONTRASTS[np.resize(bases, len(bases) + _WINDOWS[-1])].cumsum(0)
        unevenness = [(sums[window:][: len(bases)] - sums[: len(bases)]).std(0) for window in _WINDOWS]
        density = np.sqrt(by_base[: self.per_token // 2].sum(1) / known)
        circle = [np.log([len(bases)]), doublets.sum(1)[:4], doublets[:4, :4].ravel(), density, *unevenness]
        return by_base, np.concatenate(circle)
