"""Splits that keep related circles together, and a report on splits that were made elsewhere."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..errors import InputError
from ..io.circle import Circle, chromosome_group
from ..strands_eccdnamamba import canonical_rotation
from .allocation import allocate
from .intervals import Coverage
from .near_copies import SketchIndex, near_pairs, sketches

log = logging.getLogger(__name__)

Sides = dict[str, list[int]]

_SHARED = {
    "duplicates": "circles that duplicate one in {}",
    "near_copies": "other near copies",
    "overlapping_loci": "circles that overlap one in {}",
    "groups": "groups in both",
}


def _groups_of(circle: Circle) -> tuple[str, ...]:
    if circle.group and circle.group == chromosome_group(circle.fragments):
        return tuple(circle.group.split("+"))  # a chimeric circle belongs to each of its chromosomes
    return (circle.group,) if circle.group else ()


class Relations:
    """Everything by which the circles can be related to each other. Methods take and return their indices."""

    def __init__(self, circles: Sequence[Circle]) -> None:
        self.circles, self.groups = circles, [*map(_groups_of, circles)]
        self.sketches = sketches(circle.sequence for circle in circles)

    @cached_property
    def molecules(self) -> np.ndarray:
        """Numbers that are equal for equal, rotated or reverse-complemented sequences."""
        numbers: dict[Hashable, int] = {}
        keys = [
            (len(circle.sequence), sketch.tobytes()) for circle, sketch in zip(self.circles, self.sketches, strict=True)
        ]
        repeated = {key for key, count in Counter(keys).items() if count > 1}
        exact = (
            canonical_rotation(c.sequence) if key in repeated else key
            for c, key in zip(self.circles, keys, strict=True)
        )
        return np.array([numbers.setdefault(key, len(numbers)) for key in exact], int)

    def coverage(self, members: Iterable[int]) -> Coverage:
        return Coverage(fragment for index in members for fragment in self.circles[index].fragments)

    def between(self, known: Sequence[int], others: Sequence[int]) -> dict[str, np.ndarray]:
        """For each of `others`, how it is related to any of `known`."""
        duplicates, coverage = np.isin(self.molecules[others], self.molecules[known]), self.coverage(known)
        overlaps = [any(map(coverage.block_of, self.circles[index].fragments)) for index in others]
        near = SketchIndex(self.sketches[known]).holds(self.sketches[others]) & ~duplicates
        return {"duplicates": duplicates, "near_copies": near, "overlapping_loci": np.array(overlaps, bool)}

    def unrelated(self, members: Sequence[int], held_out: Sequence[int]) -> list[int]:
        related = np.any([*self.between(held_out, members).values()], axis=0)
        return np.asarray(members, int)[~related].tolist()

    def families(self, members: Sequence[int], by_group: bool = True) -> list[list[int]]:
        """The sets of circles that no split may divide, as places in `members`."""
        coverage = self.coverage(members)
        keys = (
            [
                self.molecules[i],
                *self.groups[i] * by_group,
                *filter(None, map(coverage.block_of, self.circles[i].fragments)),
            ]
            for i in members
        )
        return linked(keys, near_pairs(self.sketches[members]).tolist())

    def whole_groups(self, members: Sequence[int]) -> list[list[int]]:
        return linked((self.groups[index][:1] or [self.molecules[index]] for index in members), [])

    def split(
        self,
        members: Sequence[int],
        classes: Sequence[str | None],
        fractions: dict[str, float],
        seed: int,
        by_group: bool,
    ) -> Sides:
        """As `split_circles`, for some of the circles, each of which has one of `classes`."""
        shares = {name: share / sum(fractions.values()) for name, share in fractions.items() if share}
        families = self.families(members, by_group)
        groups = {group for index in members for group in self.groups[index]} if by_group else set()
        sides = allocate(families, classes, shares, random.Random(seed))
        if groups and not _as_good(
            sides, ideal := allocate(self.whole_groups(members), classes, shares, random.Random(seed)), classes
        ):
            sides = self._purged(members, ideal, shares)
        _check(sides, classes, shares, len(families), groups)
        return {name: [members[place] for place in sorted(sides.get(name, []))] for name in fractions}

    def _purged(self, members: Sequence[int], sides: Sides, shares: dict[str, float]) -> Sides:
        """Leave out whatever relates a split to a smaller one, and chimeric circles that span two splits."""
        groups, places = [self.groups[index] for index in members], {index: at for at, index in enumerate(members)}
        owner = {group: name for name, side in sides.items() for place in side for group in groups[place][:1]}
        kept: Sides = {}
        for name in sorted(shares, key=shares.__getitem__, reverse=True)[
            ::-1
        ]:  # of two equals, the later is kept whole
            held_out = [members[place] for side in kept.values() for place in side]
            free = map(places.__getitem__, self.unrelated([members[place] for place in sides[name]], held_out))
            kept[name] = [place for place in free if all(owner.setdefault(g, name) == name for g in groups[place])]
        lost = {name: len(sides[name]) - len(kept[name]) for name in sides}
        if counts := " and ".join(f"{count:,} from {name}" for name, count in lost.items() if count):
            log.warning(
                f"To hold out whole groups, circles that recur in or overlap another split were left out: {counts}."
            )
        return kept

    def shared(self, sides: Mapping[str, Sequence[int]], but: Sequence[str] = ()) -> dict[str, dict[str, int | None]]:
        """As `shared_between`, for all pairs `but` one."""
        report = {}
        for first, second in (pair for pair in combinations(sides, 2) if pair != tuple(but)):
            both = [*sides[first], *sides[second]]
            counts: dict[str, int | None] = {
                k: int(v.sum()) for k, v in self.between(sides[first], sides[second]).items()
            }
            counts["groups"] = len(
                set.intersection(*({g for i in sides[n] for g in self.groups[i]} for n in (first, second)))
            )
            if not counts["overlapping_loci"] and not all(self.circles[index].fragments for index in both):
                counts["overlapping_loci"] = None
            if not counts["groups"] and not all(self.groups[index] for index in both):
                counts["groups"] = None
            report[f"{first}/{second}"] = counts
            if found := "; ".join(
                f"{_SHARED[kind].format(first)}: {count:,}" for kind, count in counts.items() if count
            ):
                log.warning(
                    f"{second} ({len(sides[second]):,} circles) is not independent of {first}, so its scores may be "
                    f"too high ({found})."
                )
        return report


def split_circles(
    circles: Sequence[Circle], fractions: dict[str, float], *, seed: int, stratify: bool = True
) -> dict[str, list[Circle]]:
    """Divide circles in about these proportions, each split in the input's order.

    Copies (also near, rotated or reverse-complemented), overlapping loci and members of one group stay on one side.
    Where circles that recur across groups tie too many groups together for that, the groups are split, and the
    recurring circles are kept on the smaller side only, with a warning. Otherwise every circle is in one split.
    """
    if not all(0 <= share < float("inf") for share in fractions.values()) or not any(fractions.values()):
        raise InputError(f"the splits' fractions must be zero or more, and not all zero: {fractions}")
    classes = [circle.label if stratify else None for circle in circles]
    sides = Relations(circles).split([*range(len(circles))], classes, fractions, seed, by_group=True)
    return {name: [circles[index] for index in side] for name, side in sides.items()}


def shared_between(splits: Mapping[str, Sequence[Circle]]) -> dict[str, dict[str, int | None]]:
    """What each pair of splits shares, as `{"train/test": {"duplicates": 2, "near_copies": 5, ...}}`.

    `duplicates`, `near_copies` and `overlapping_loci` count circles of the second split, and `groups` counts groups. A
    count is None if it could not be checked. A pair that shares anything is logged.
    """
    return Relations([circle for circles in splits.values() for circle in circles]).shared(consecutive(splits))


def consecutive(splits: Mapping[str, Sequence]) -> Sides:
    """Each split's indices, when the splits are laid end to end."""
    ends = np.cumsum([len(members) for members in splits.values()]).tolist()
    return {name: [*range(end - len(splits[name]), end)] for name, end in zip(splits, ends, strict=True)}


def linked(keys: Iterable[Iterable[Hashable]], pairs: Iterable[Sequence[int]]) -> list[list[int]]:
    """Connected components: items that share a key, or are a pair, are joined."""
    components, holder = DisjointSet(), dict[Hashable, int]()
    for index, own in enumerate(keys):
        components.add(index)
        for key in own:
            components.merge(index, holder.setdefault(key, index))
    for pair in pairs:
        components.merge(*pair)
    members = defaultdict(list)
    for index in components:
        members[components[index]].append(index)
    return list(members.values())


def _as_good(sides: Sides, ideal: Sides, classes: Sequence[str | None]) -> bool:
    """Whether each split has at least half of what the ideal gives it, class by class."""
    for name, members in ideal.items():
        have = Counter(classes[index] for index in sides[name])
        if any(2 * have[label] < count for label, count in Counter(classes[index] for index in members).items()):
            return False
    return True


def _check(
    sides: Sides,
    classes: Sequence[str | None],
    shares: dict[str, float],
    families: int,
    groups: set[str],
) -> None:
    present = {name: {classes[index] for index in members} for name, members in sides.items()}
    labels, largest = set(classes), max(shares, key=shares.__getitem__)
    if not all(sides.values()) or present[largest] != labels:
        grouping = f"they are in {len(groups):,} group(s), and " if groups else ""
        raise InputError(
            f"cannot split {len(classes):,} circles into {', '.join(shares)} without a leak: {grouping}they form "
            f"{families:,} unrelated set(s), as copies, overlapping loci and groups must stay together; "
            "give more data, or the splits themselves"
        )
    for name, share in shares.items():
        if absent := sorted(map(str, labels - present[name])):
            log.warning(f"{name} has no circle of class {', '.join(absent[:10])}: too few are unrelated to the rest.")
        if len(sides[name]) + 1 < share * len(classes) / 2:
            log.warning(
                f"{name} has {len(sides[name]):,} circles rather than about {share * len(classes):,.0f}, "
                "as related circles must stay together."
            )
