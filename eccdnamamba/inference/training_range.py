"""The kind of circle that a classifier was trained on. Its output on one far outside that means nothing."""

from collections.abc import Iterable

import numpy as np

from ..prediction_eccdnamamba import Range, describe_sequence

_OUTLIERS = 0.002  # at each end; a few stray records should not widen the range


def training_range(sequences: Iterable[str]) -> Range:
    values = np.array([*map(describe_sequence, sequences)])
    lowest, highest = (
        np.quantile(values, _OUTLIERS, 0, method="lower"),
        np.quantile(values, 1 - _OUTLIERS, 0, method="higher"),
    )
    return dict(zip(("length", "gc", "ambiguous"), np.c_[lowest, highest].round(3).tolist(), strict=True))
