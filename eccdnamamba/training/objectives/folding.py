"""Auxiliary targets: a strand's folding energy, the junction's part in it, and the length's nucleosome phase."""

import numpy as np

from ...compiling import compiled
from .structure import NEAREST, STACKING, Targets

_RT = 0.616  # kcal/mol at 37 °C
# Costs in kcal/mol: the smallest hairpin loop, and more as the log of its size; one mismatch; a bulge or inner loop,
# and each of its bases. They are rough, and ignore which bases a loop holds.
_HAIRPIN, _HAIRPIN_GROWTH, _MISMATCH, _LOOP, _LOOP_BASE = 3.3, 1.5, 1.2, 2.0, 0.2
SPANS = (40, 160)  # limits on the distance between the two bases of a pair
_NUCLEOSOME, _LADDER = 190, 600  # bases from one to the next, and over which their ladder of lengths fades


@compiled
def _extend(out: np.ndarray, direct: np.ndarray, shorter: np.ndarray, unpaired: float) -> None:
    for i in range(len(out) - 1):
        out[i] = direct[i] + unpaired * shorter[i]
    out[-1] = out[0]


@compiled
def pair_weights(bases: np.ndarray) -> np.ndarray:
    """(first base, distance): the summed Boltzmann weight of the unbranched stems that a circle's pair closes."""
    n = len(bases)
    twice = np.concatenate((bases, bases))
    stacked = np.exp(np.array([STACKING[twice[i], twice[i + 1]] for i in range(n)]) / _RT)
    mismatch, loop, unpaired = np.exp(-_MISMATCH / _RT), np.exp(-_LOOP / _RT), np.exp(-_LOOP_BASE / _RT)
    pairs = np.zeros((min(n, SPANS[-1]), n + 2))  # a row ends with its first two again
    # Stems with free bases before them, and with free bases on either side; for the last two distances.
    before, around = np.zeros((2, n + 1)), np.zeros((2, n + 1))
    for distance in range(NEAREST, len(pairs)):
        hairpin = np.exp(-(_HAIRPIN + _HAIRPIN_GROWTH * np.log(max(1, (distance - 1) / 4))) / _RT)
        now, last, partners = distance % 2, 1 - distance % 2, twice[distance:]
        row, inner, past_mismatch = pairs[distance], pairs[distance - 2, 1:], pairs[distance - 4, 2:]
        within = around[now, 1:]
        for i in range(n):
            weight = hairpin + stacked[i] * inner[i] + mismatch * past_mismatch[i] + loop * (within[i] - inner[i])
            row[i] = weight * (bases[i] + partners[i] == 3)
        row[n], row[n + 1] = row[0], row[1]
        _extend(before[now], row, before[last, 1:], unpaired)
        _extend(around[now], before[now], around[last], unpaired)
    turned = np.empty((n, len(pairs)))
    for i in range(n):
        for distance in range(len(pairs)):
            turned[i, distance] = pairs[distance, i]
    return turned


@compiled
def _other_strand(pairs: np.ndarray) -> np.ndarray:
    """The reverse complement has the same stems, each of which starts where it ended."""
    n, mirrored = len(pairs), np.empty_like(pairs)
    for i in range(n):
        for distance in range(pairs.shape[1]):
            mirrored[i, distance] = pairs[n - 1 - i - distance, distance]  # a negative index goes round the circle
    return mirrored


@compiled
def energy_gains(pairs: np.ndarray, span: int, run_up: int) -> np.ndarray:
    """How far each base lowers the free energy of the bases read so far, with stems side by side.

    Reading starts `run_up` bases before the junction; with none, the circle is a line and the gains sum to its energy.
    """
    n, span = len(pairs), min(span, pairs.shape[1])
    gains, closing = np.zeros(n), np.zeros(run_up + n + span)  # the weight of the folds whose last stem ends there
    for step in range(run_up + n):
        place, ahead = (step - run_up) % n, closing[step:]
        opening, growth = pairs[place], 1 + ahead[0]
        gains[place], scale = _RT * np.log(growth), 1 / growth
        for distance in range(span):  # relative to the partition function so far, so that nothing overflows
            ahead[distance] = (ahead[distance] + opening[distance]) * scale
    return gains


class Folding(Targets):
    """For a token, its energy gains in each direction; for a circle, their mean, its junction's part, and its phase."""

    per_token = 2 * len(SPANS)
    weights = np.array([0.3, 1.2, 0.3, 0.7, 0.15, 0.15])

    def of_bases(self, bases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n, joined = len(bases), self.joined(bases, SPANS[-1])
        pairs = pair_weights(joined)
        other_strand = _other_strand(pairs)
        ahead = [energy_gains(pairs, span, span) for span in SPANS]
        behind = [energy_gains(other_strand, span, span)[::-1] for span in SPANS]
        gains = np.array(ahead + behind)[:, :n]
        closed = gains[: len(SPANS)].sum(1)
        opened = [energy_gains(pairs, span, 0).sum() for span in SPANS] if self.circular else closed
        phase = np.exp(n * (2j * np.pi / _NUCLEOSOME - 1 / _LADDER))
        return gains, np.r_[np.sqrt(closed / n), np.sqrt(np.maximum(0, closed - opened)), phase.real, phase.imag]
