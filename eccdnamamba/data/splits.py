"""Splits that do not leak, and a report on splits that were made elsewhere."""

import hashlib
import logging
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from ..errors import InputError
from ..io.circle import Circle, Fragment, chromosome_group
from .allocation import allocate
from .intervals import Coverage
from .rotation import canonical_rotation

log = logging.getLogger(__name__)


class _Identity(NamedTuple):
    """Everything by which a circle can be related to another."""

    digest: bytes
    fragments: tuple[Fragment, ...]
    groups: tuple[str, ...]

    @classmethod
    def of(cls, circle: Circle) -> "_Identity":
        digest = hashlib.blake2b(canonical_rotation(circle.sequence).encode(), digest_size=16).digest()
        groups: tuple[str, ...] = (circle.group,) if circle.group else ()
        if circle.group and circle.group == chromosome_group(circle.fragments):
            groups = tuple(circle.group.split("+"))  # a chimeric circle belongs to each of its chromosomes
        return cls(digest, circle.fragments, groups)


class _Contents:
    """What one side of a split holds, for asking whether a circle from the other side is in it."""

    def __init__(self, members: Sequence[_Identity]) -> None:
        self.digests = {member.digest for member in members}
        self.groups = {group for member in members for group in member.groups}
        self.coverage = Coverage(fragment for member in members for fragment in member.fragments)

    def duplicates(self, other: _Identity) -> bool:
        return other.digest in self.digests

    def overlaps(self, other: _Identity) -> bool:
        return any(map(self.coverage.block_of, other.fragments))


def split_circles(
    circles: Sequence[Circle], fractions: dict[str, float], *, seed: int, stratify: bool = True
) -> dict[str, list[Circle]]:
    """Divide circles in about these proportions, each split in the input's order.

    Duplicates (also rotated or reverse-complemented), overlapping loci and members of one group stay on one side.
    Where circles that recur across groups tie too many groups together for that, the groups are split, and the
    recurring circles are kept on the smaller side only, with a warning. Otherwise every circle is in one split.
    """
    if not all(0 <= share < float("inf") for share in fractions.values()) or not any(fractions.values()):
        raise InputError(f"the splits' fractions must be zero or more, and not all zero: {fractions}")
    shares = {name: share / sum(fractions.values()) for name, share in fractions.items() if share}
    identities = [_Identity.of(circle) for circle in circles]
    classes = [circle.label if stratify else None for circle in circles]
    families = _families(identities)
    sides = allocate(families, classes, shares, random.Random(seed))
    if any(identity.groups for identity in identities):
        by_group = allocate(_by_group(identities), classes, shares, random.Random(seed))
        if not _as_good(sides, by_group, classes):
            sides = _purged(by_group, identities, shares)
    _check(sides, classes, shares, len(families), {group for identity in identities for group in identity.groups})
    return {name: [circles[index] for index in sorted(sides.get(name, []))] for name in fractions}


def shared_between(splits: Mapping[str, Sequence[Circle]]) -> dict[str, dict[str, int]]:
    """What each pair of splits shares, as `{"train/test": {"duplicates": 2, "overlapping_loci": 5, "groups": 0}}`.

    The first two count circles of the second split; the last counts groups. A pair that shares anything is logged.
    """
    identities = {name: [_Identity.of(circle) for circle in circles] for name, circles in splits.items()}
    contents = {name: _Contents(members) for name, members in identities.items()}
    report = {}
    for first, second in combinations(splits, 2):
        counts = report[f"{first}/{second}"] = {
            "duplicates": sum(map(contents[first].duplicates, identities[second])),
            "overlapping_loci": sum(map(contents[first].overlaps, identities[second])),
            "groups": len(contents[first].groups & contents[second].groups),
        }
        phrases = {
            "duplicates": f"circles that duplicate one in {first}",
            "overlapping_loci": f"circles that overlap one in {first}",
            "groups": "groups in both",
        }
        if found := "; ".join(f"{phrases[kind]}: {count:,}" for kind, count in counts.items() if count):
            log.warning(
                f"{second} ({len(splits[second]):,} circles) is not independent of {first}, so its scores may be "
                f"too high ({found})."
            )
    return report


def _families(identities: Sequence[_Identity]) -> list[list[int]]:
    """The sets of circles that no split may divide."""
    coverage = Coverage(fragment for identity in identities for fragment in identity.fragments)
    return _linked(
        [one.digest, *one.groups, *filter(None, map(coverage.block_of, one.fragments))] for one in identities
    )


def _by_group(identities: Sequence[_Identity]) -> list[list[int]]:
    return _linked(identity.groups[:1] or [identity.digest] for identity in identities)


def _linked(keys: Iterable[Iterable[Hashable]]) -> list[list[int]]:
    """Connected components: items that share a key are joined."""
    components, holder = DisjointSet(), dict[Hashable, int]()
    for index, own in enumerate(keys):
        components.add(index)
        for key in own:
            components.merge(index, holder.setdefault(key, index))
    members = defaultdict(list)
    for index in components:
        members[components[index]].append(index)
    return list(members.values())


def _as_good(sides: dict[str, list[int]], ideal: dict[str, list[int]], classes: Sequence[str | None]) -> bool:
    """Whether each split has at least half of what the ideal gives it, class by class."""
    for name, members in ideal.items():
        have = Counter(classes[index] for index in sides[name])
        if any(2 * have[label] < count for label, count in Counter(classes[index] for index in members).items()):
            return False
    return True


def _purged(
    sides: dict[str, list[int]], identities: Sequence[_Identity], shares: dict[str, float]
) -> dict[str, list[int]]:
    """Leave out whatever relates a split to a smaller one, and chimeric circles that span two splits."""
    owner = {group: name for name, members in sides.items() for i in members for group in identities[i].groups[:1]}
    kept: dict[str, list[int]] = {}
    for name in sorted(shares, key=shares.__getitem__, reverse=True)[::-1]:  # of two equals, the later is kept whole
        held = _Contents([identities[index] for members in kept.values() for index in members])
        kept[name] = [
            index
            for index in sides[name]
            if not (held.duplicates(one := identities[index]) or held.overlaps(one))
            and all(owner.setdefault(group, name) == name for group in one.groups)
        ]
    lost = {name: len(sides[name]) - len(kept[name]) for name in sides}
    if counts := " and ".join(f"{count:,} from {name}" for name, count in lost.items() if count):
        log.warning(
            f"To hold out whole groups, circles that recur in or overlap another split were left out: {counts}."
        )
    return kept


def _check(
    sides: dict[str, list[int]],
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
            f"{families:,} unrelated set(s), as duplicates, overlapping loci and groups must stay together; "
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
