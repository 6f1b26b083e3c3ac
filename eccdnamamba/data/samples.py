"""Which sample and patient each circle belongs to, where that is known."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..io import Circle, label_key
from ..io.circle import chromosome_group
from ..io.columns import USUAL_NAMES, column_key
from .splits import linked

_MOST_REPEATS = 4  # of a small sample's circles, in an epoch


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Each key's number, in the order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def is_constant(values: np.ndarray, within: np.ndarray) -> bool:
    _, first, owner = np.unique(within, return_index=True, return_inverse=True)
    return bool((values == values[first][owner]).all())


class Origin(NamedTuple):
    """What a circle says of where it came from. A chromosome is not a `group`, as it is not one of samples."""

    sample: str | None
    group: str | None = None
    patient: str | None = None
    label: str | None = None

    @classmethod
    def of(cls, circle: Circle) -> "Origin":
        group = None if circle.group and circle.group == chromosome_group(circle.fragments) else circle.group
        column = _patient_column(tuple(circle.columns))
        return cls(circle.sample, group, circle.columns[column] or None if column else None, circle.label)

    @property
    def units(self) -> list[str]:
        """Names for the wholes that it is part of."""
        return [
            f"{kind} {label_key(name)}" for kind, name in (("group", self.group), ("patient", self.patient)) if name
        ]


@lru_cache(maxsize=64)
def _patient_column(columns: tuple[str, ...]) -> str | None:
    return next((name for name in columns if column_key(name) in USUAL_NAMES["patient"].split()), None)


@dataclass
class Samples:
    """`of_circle` indexes `names`. Samples of one patient, or of one group, have the same number in `units`."""

    names: list[str]
    of_circle: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, origins: Sequence[Origin], is_pool: bool = False) -> "Samples | None":
        """None if the samples are unknown, and no groups are given that could stand for them.

        They are unknown in a pool, and if every file is named after its circles' label, as cancer.fa is.
        """
        distinct = dict.fromkeys(origins)
        are_classes = all(one.label and label_key(one.sample) == label_key(one.label) for one in distinct)
        is_known = not (is_pool or are_classes) and all(one.sample for one in distinct)
        names = [one.sample if is_known else one.group or one.patient for one in origins]
        if None in names:
            return None
        keys: dict[str, set[str]] = {str(name): set() for name in names}
        nested = is_constant(numbered(one.group for one in origins), of_circle := numbered(names))
        for one, name in dict(zip(origins, names, strict=True)).items():
            keys[str(name)].update((one if nested else one._replace(group=None)).units)
        units = np.zeros(len(keys), int)
        for unit, members in enumerate(linked(keys.values(), [])):
            units[members] = unit
        return cls([*keys], of_circle, units)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.of_circle, minlength=len(self.names))

    def subset(self, circles: np.ndarray) -> "Samples":
        present, of_circle = np.unique(self.of_circle[circles], return_inverse=True)
        return Samples([self.names[index] for index in present], of_circle, numbered(self.units[present].tolist()))

    def first(self, values: np.ndarray) -> np.ndarray:
        """Each sample's first circle's value."""
        return values[np.unique(self.of_circle, return_index=True)[1]]

    def means(self, values: np.ndarray) -> np.ndarray:
        """(samples, columns), from (circles, columns)."""
        return np.column_stack([np.bincount(self.of_circle, column) for column in values.T]) / self.sizes[:, None]

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values[self.of_circle.argsort(kind="stable")], self.sizes.cumsum()[:-1])

    def balanced_weights(self, classes: np.ndarray) -> np.ndarray:
        """How often an epoch shows each circle, so that the classes weigh the same, and so do the samples in each.

        Every sample counts as one of the median size, except that a very small one is repeated only a few times.
        """
        quotas = np.minimum(np.median(self.sizes), _MOST_REPEATS * self.sizes)
        weights = (quotas / self.sizes)[self.of_circle]
        totals = np.bincount(classes := numbered(classes.tolist()), weights)
        return weights * (totals.mean() / totals)[classes]


def draw(weights: np.ndarray, rng: np.random.Generator, count: int | None = None) -> np.ndarray:
    """Indices in proportion to `weights`, by systematic sampling. Whole weights give exactly that many of each."""
    if count is None and not (weights % 1).any():
        return np.arange(len(weights)).repeat(weights.astype(int))
    count, order = count or max(1, round(weights.sum())), rng.permutation(len(weights))
    ends = weights[order].cumsum()
    return order[ends.searchsorted((np.arange(count) + rng.random()) * ends[-1] / count).clip(max=len(order) - 1)]
