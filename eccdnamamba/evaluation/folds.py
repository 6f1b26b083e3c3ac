"""Which circles a model is trained, chosen and scored on: one split, or the folds of a cross-validation."""

import hashlib
import logging
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..data.allocation import allocate
from ..data.samples import Origin, Samples, is_constant
from ..data.splits import Relations, Sides, consecutive
from ..errors import InputError
from ..io import Circle
from ..io.options import NONE
from ..options import FinetuneOptions

log = logging.getLogger(__name__)

_FOLDS, _LEAST_IN_CLASS, _LEAST_FOR_REGRESSION = 5, 2, 4


class Fit(NamedTuple):
    train: Sequence[int]
    dev: Sequence[int]
    test: Sequence[int]


@dataclass
class Plan:
    """Indices into `circles`. `final` gives the saved model, and the `folds`, if any, give its scores.

    If `balanced`, the label belongs to the sample, and samples and classes are weighted equally.
    """

    circles: list[Circle]
    relations: Relations
    samples: Samples | None
    final: Fit
    folds: list[Fit] = field(default_factory=list)
    balanced: bool = False

    @property
    def sides(self) -> Sides:
        return {name: [*members] for name, members in self.final._asdict().items() if len(members)}

    @property
    def digest(self) -> str | None:
        """What affects training besides the final split."""
        parts = (
            [[*map(list, fold)] for fold in self.folds],
            self.balanced and self.samples and self.samples.of_circle.tolist(),
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest() if any(parts) else None

    def weights(self, members: Sequence[int], classes: np.ndarray) -> np.ndarray | None:
        if not (self.balanced and self.samples):
            return None
        return self.samples.subset(np.array(members)).balanced_weights(classes[members])


def samples_of(circles: Sequence[Circle], train: int) -> Samples | None:
    """A single training file with no sample column is a pool of unknown samples, and not a sample."""
    return Samples.of([*map(Origin.of, circles)], is_pool=len({circle.sample for circle in circles[:train]}) == 1)


def make_plan(given: dict[str, list[Circle]], options: FinetuneOptions, place: str) -> Plan:
    """`given` has the circles of --train, and those of --dev and --test if they were given."""
    circles, sides = [circle for members in given.values() for circle in members], consecutive(given)
    relations, samples, train = Relations(circles), samples_of(circles, len(given["train"])), sides["train"]
    labels = np.array([circle.label for circle in circles])
    classes: list = [None] * len(circles) if options.regression else labels.tolist()
    by_sample = samples is not None and _is_by_sample(samples, labels, circles, sides, options)

    def divided(members: Sequence[int], **fractions: float) -> Sides:
        """A dev set of whole samples would leave too few to train on, so it is made of circles."""
        return relations.split(members, [classes[i] for i in members], fractions, options.seed, not by_sample)

    if "dev" not in sides and "test" not in sides and (by_sample or options.folds):
        if by_sample and samples:
            tests = _sample_folds(samples, labels, options, place)
        else:
            tests = _circle_folds(relations, classes, options)
        folds = []
        for test in tests:
            rest = relations.unrelated(np.setdiff1d(train, test).tolist(), test)
            if absent := set(classes) - {classes[index] for index in rest}:
                kind = "circle" if options.regression else f"circle of the class {min(absent)}"
                raise InputError(
                    f"{place}: with a fold held out, no {kind} that is unrelated to it is left to train on"
                )
            folds.append(Fit(**divided(rest, train=0.9, dev=0.1), test=test))
        return Plan(circles, relations, samples, Fit(**divided(train, train=0.9, dev=0.1), test=[]), folds, by_sample)
    if "dev" not in sides:
        sides |= divided(train, train=0.9, dev=0.1) if "test" in sides else divided(train, train=0.8, dev=0.1, test=0.1)
    return Plan(circles, relations, samples, Fit(**{"test": [], **sides}), balanced=by_sample)


def _is_by_sample(
    samples: Samples, labels: np.ndarray, circles: list[Circle], sides: Sides, options: FinetuneOptions
) -> bool:
    """Whether the label belongs to the sample, and the user has not chosen splits or groups that divide samples."""
    held_out = [index for name, members in sides.items() if name != "train" for index in members]
    return (
        (options.group_by or "").lower() != NONE
        and is_constant(labels, samples.of_circle)
        and is_constant(np.array([str(circle.group) for circle in circles]), samples.of_circle)
        and not np.isin(samples.of_circle[held_out], samples.of_circle[sides["train"]]).any()
    )


def _sample_folds(samples: Samples, labels: np.ndarray, options: FinetuneOptions, place: str) -> list[list[int]]:
    """Whole samples, or whole patients, are dealt to the folds in turn, class by class."""
    pairs = sorted(set(zip(samples.units.tolist(), samples.first(labels).tolist(), strict=True)))
    units, counts = sorted(set(samples.units.tolist())), Counter(label for _, label in pairs)
    kind = "sample" if len(units) == len(samples.names) else "group of samples"
    scarce = [label for label, count in counts.items() if count < _LEAST_IN_CLASS]
    if len(units) < _LEAST_FOR_REGRESSION if options.regression else scarce:
        problem = f"there are under {_LEAST_FOR_REGRESSION}" if options.regression else f"{scarce[0]!r} has only one"
        raise InputError(
            f"{place}: the label belongs to the {kind}, and {problem}. A model could then score well just by "
            "recognising that sample, and there is no other to test it on. Add samples, or give --group-by none to "
            "split circles within samples, for a score that does not hold for new ones"
        )
    if (count := options.folds or min(_FOLDS, len(units))) > len(units):
        raise InputError(f"{place}: --folds {count} needs as many samples or groups, and there are {len(units)}")
    random.Random(options.seed).shuffle(units)
    if not options.regression:
        units.sort(key=dict(pairs).__getitem__)
    log.info(f"The label belongs to the {kind}, so {len(samples.names):,} samples are cross-validated in {count} folds")
    fold_of_circle = (np.argsort(units) % count)[np.unique(samples.units, return_inverse=True)[1]][samples.of_circle]
    return [np.flatnonzero(fold_of_circle == fold).tolist() for fold in range(count)]


def _circle_folds(relations: Relations, classes: list, options: FinetuneOptions) -> list[list[int]]:
    everyone, count = [*range(len(classes))], options.folds or _FOLDS
    units = relations.whole_groups(everyone) if any(relations.groups) else relations.families(everyone)
    sides = allocate(units, classes, {str(fold): 1 / count for fold in range(count)}, random.Random(options.seed))
    if not all(sides.values()):
        raise InputError(f"--folds {count} needs more unrelated sets of circles than the {len(units):,} that there are")
    return [sorted(members) for members in sides.values()]
