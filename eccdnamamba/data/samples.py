"""Which sample and patient each circle belongs to, where that is known."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..io import Circle, label_key
from ..io.circle import chromosome_group

_MOST_REPEATS = 4  # of a small sample's circles, in an epoch


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Each key's number, in the order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def is_constant(values: np.ndarray, within: np.ndarray) -> bool:
    _, first, owner = np.unique(within, return_index=True, return_inverse=True)
    return bool((values == values[first][owner]).all())


def sample_name(circle: Circle) -> str | None:
    """A file that is named after its circles' label, such as cancer.fa, is a class and not a sample."""
    is_class = circle.label is not None and circle.sample and label_key(circle.sample) == label_key(circle.label)
    return None if is_class else circle.sample


def group_name(circle: Circle) -> str | None:
    """Its patient, batch or the like. A chromosome is not a group of samples."""
    return None if circle.group == chromosome_group(circle.fragments) else circle.group


@dataclass
class Samples:
    """`of_circle` indexes `names`. `units` numbers each sample's patient, or other group of whole samples."""

    names: list[str]
    of_circle: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, names: Sequence[str | None], groups: Sequence[str | None]) -> "Samples | None":
        """From each circle's sample and group. Where the samples are unknown, groups that are given stand for them."""
        if None in names or (len(set(names)) == 1 and len(set(groups)) > 1):
            names = groups
        if None in names:
            return None
        of_circle, group = numbered(names), numbered(groups)
        first = np.unique(of_circle, return_index=True)[1]
        nested = None not in groups and is_constant(group, of_circle)
        return cls([str(names[index]) for index in first], of_circle, group[first] if nested else np.arange(len(first)))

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
