"""The kind of circle that a classifier was trained on. Its output on one far outside that means nothing."""

from collections.abc import Iterable

import numpy as np

Range = dict[str, list[float]]

_OUTLIERS = 0.002  # at each end; a few stray records should not widen the range
_LENGTH_FACTOR, _FRACTION_MARGIN = 2, 0.15


def describe_sequence(sequence: str) -> tuple[int, float, float]:
    """Its length, its GC content, and the fraction of its bases that are ambiguous."""
    strong = sequence.count("G") + sequence.count("C")
    known = strong + sequence.count("A") + sequence.count("T")
    return len(sequence), strong / max(1, known), 1 - known / len(sequence)


def training_range(sequences: Iterable[str]) -> Range:
    values = np.array([*map(describe_sequence, sequences)])
    lowest, highest = (
        np.quantile(values, _OUTLIERS, 0, method="lower"),
        np.quantile(values, 1 - _OUTLIERS, 0, method="higher"),
    )
    return dict(zip(("length", "gc", "ambiguous"), np.c_[lowest, highest].round(3).tolist(), strict=True))


def reason_to_abstain(sequence: str, known: Range | None) -> str | None:
    if not known:
        return None
    (length, gc, ambiguous), (shortest, longest), (poorest, richest) = (
        describe_sequence(sequence),
        known["length"],
        known["gc"],
    )
    if not shortest / _LENGTH_FACTOR <= length <= longest * _LENGTH_FACTOR:
        return f"{length:,} bp, and the model was trained on {shortest:,.0f} to {longest:,.0f} bp"
    if ambiguous > known["ambiguous"][1] + _FRACTION_MARGIN:
        return f"{ambiguous:.0%} ambiguous bases, and the model was trained on up to {known['ambiguous'][1]:.0%}"
    if not poorest - _FRACTION_MARGIN <= gc <= richest + _FRACTION_MARGIN:
        return f"{gc:.0%} GC, and the model was trained on {poorest:.0%} to {richest:.0%}"
    return None
