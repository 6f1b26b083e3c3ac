"""Allocating indivisible sets of records to splits, in proportion and class by class."""

import random
from collections import Counter
from collections.abc import Sequence


def allocate(
    units: Sequence[list[int]], classes: Sequence[str | None], shares: dict[str, float], rng: random.Random
) -> dict[str, list[int]]:
    """Give each unit, a list of indices into `classes`, to one split. `shares` are positive and sum to 1."""
    allocation = _Allocation(units, classes, shares)
    order = rng.sample(range(len(units)), len(units))
    # Only units big enough to upset a split go first. Sorting them all would keep every hot spot out of the test set.
    order.sort(key=lambda unit: -int(allocation.weight(unit) / min(shares.values())))
    for unit in order:
        allocation.assign(unit, min(shares, key=lambda name: allocation.cost(unit, name)))
    allocation.fill_gaps(sorted(order, key=lambda unit: len(units[unit])))
    sides: dict[str, list[int]] = {name: [] for name in shares}
    for unit, name in allocation.side.items():
        sides[name] += units[unit]
    return sides


class _Allocation:
    def __init__(self, units: Sequence[list[int]], classes: Sequence[str | None], shares: dict[str, float]) -> None:
        self.shares = shares
        self.totals = Counter(classes)
        self.contents = [Counter(classes[index] for index in unit) for unit in units]
        self.held: dict[str, Counter[str | None]] = {name: Counter() for name in shares}
        self.side: dict[int, str] = {}

    def weight(self, unit: int) -> float:
        """The largest part of any one class that the unit holds."""
        return max(count / self.totals[label] for label, count in self.contents[unit].items())

    def cost(self, unit: int, name: str) -> float:
        """How full the split would be of the unit's classes: the Sainte-Lague rule for allocating seats."""
        held = self.held[name]
        fill = sum(n * (held[label] + n / 2) / self.totals[label] ** 2 for label, n in self.contents[unit].items())
        return fill / self.shares[name]

    def assign(self, unit: int, name: str) -> None:
        if unit in self.side:
            self.held[self.side[unit]].subtract(self.contents[unit])
        self.side[unit] = name
        self.held[name].update(self.contents[unit])

    def fill_gaps(self, smallest_first: list[int]) -> None:
        """Move a unit to each split that lacks a class, from one that can spare it. The largest split may take any."""
        for rank, name in enumerate(sorted(self.shares, key=lambda name: -self.shares[name])):
            missing = {label for label in self.totals if not self.held[name][label]}
            for unit in smallest_first:
                if not missing:
                    break
                content, donor = self.contents[unit], self.held[self.side[unit]]
                if missing & content.keys() and (rank == 0 or all(donor[label] > n for label, n in content.items())):
                    self.assign(unit, name)
                    missing -= content.keys()
