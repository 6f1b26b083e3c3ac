"""Bootstrap resamples and permutations that treat the sample, or its patient, as the unit."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy.special import ndtr, ndtri

from ..data.samples import Samples, is_constant, numbered

PERMUTATIONS, SIGNIFICANCE = 9_999, 0.05
_SMALL_DESIGN = 100  # samples


def _members(keys: np.ndarray) -> list[np.ndarray]:
    return np.split(keys.argsort(kind="stable"), np.bincount(keys).cumsum()[:-1])


def resampled_samples(units: np.ndarray, strata: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Samples, drawn by whole units. If every unit is of one stratum, each stratum keeps its number of units."""
    rng, members = np.random.default_rng(0), _members(units)
    first = np.array([samples[0] for samples in members])
    classes = _members(numbered(strata[first].tolist()) if is_constant(strata, units) else np.zeros(len(first), int))
    for _ in range(count):
        yield np.concatenate([members[unit] for group in classes for unit in rng.choice(group, len(group))])


def resampled_circles(circles: int, samples: Samples | None, strata: np.ndarray) -> Iterator[np.ndarray]:
    """If the samples are known, they are drawn first, and then circles within each."""
    rng, count = np.random.default_rng(0), 1000 if circles <= 20_000 else 200
    if samples is None:
        yield from (rng.integers(circles, size=circles) for _ in range(count))
        return
    order, starts = samples.of_circle.argsort(kind="stable"), samples.sizes.cumsum() - samples.sizes
    by_sample = samples.first(strata) if is_constant(strata, samples.of_circle) else np.zeros(len(starts))
    for drawn in resampled_samples(samples.units, by_sample, count):
        owners = drawn.repeat(samples.sizes[drawn])
        yield order[starts[owners] + rng.integers(samples.sizes[owners])]


def permuted_labels(labels: np.ndarray, units: np.ndarray) -> Iterator[np.ndarray]:
    """The samples' labels as they are, and then permuted. A small design gives each of its arrangements once."""
    draws = chain([labels], _permutations(labels, units))
    if len(labels) > _SMALL_DESIGN:
        return draws
    drawn = np.array([*draws])
    first = np.sort(np.unique(drawn, axis=0, return_index=True)[1])
    return iter(drawn[first] if len(first) < PERMUTATIONS / 10 else drawn)


def _permutations(labels: np.ndarray, units: np.ndarray) -> Iterator[np.ndarray]:
    """Units of one label exchange theirs whole. Within one of several, as a patient's pair is, they are shuffled."""
    rng, first, order = np.random.default_rng(0), np.unique(units, return_index=True)[1], units.argsort(kind="stable")
    is_mixed = np.bincount(units, labels != labels[first][units]) > 0
    for _ in range(PERMUTATIONS):
        whole = labels[first]
        whole[~is_mixed] = rng.permutation(whole[~is_mixed])
        within = labels[np.lexsort((rng.random(len(units)), units))][order.argsort()] if is_mixed.any() else labels
        yield np.where(is_mixed[units], within, whole[units])


def p_value(statistics: np.ndarray) -> float:
    """One-sided, from the statistics of `permuted_labels`, of which the first is the observed one."""
    return float(np.mean(statistics >= statistics[0] - 1e-9 * np.abs(statistics).max()))


def prediction_test(scores: np.ndarray, targets: np.ndarray, units: np.ndarray, folded: bool) -> dict[str, float]:
    """Whether samples' scores follow their labels: the p-value, and the least that these samples could have given.

    The statistic is the covariance of the scores with the labels. In a cross-validation each sample also helps to train
    the models that score the others, so each pair counts twice, which doubles the statistic's variance. Permuting the
    labels against fixed scores would miss that, so the p-value's z-score is divided by the square root of 2.
    """
    centred, classifies = scores - scores.mean(0), scores.shape[1] > 1

    def statistic(labels: np.ndarray) -> float:
        return float(centred[np.arange(len(labels)), labels].sum() if classifies else centred[:, 0] @ labels)

    trials = np.array([(statistic(labels), (labels == targets).all()) for labels in permuted_labels(targets, units)])
    values = {"p_value": p_value(trials[:, 0]), "least_p_value": float(trials[:, 1].mean())}
    return {name: float(ndtr(ndtri(p) / 2**0.5)) if folded else p for name, p in values.items()}
