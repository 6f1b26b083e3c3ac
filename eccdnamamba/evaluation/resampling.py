"""Bootstrap resamples and permutations that treat the sample, or its patient, as the unit."""

from collections.abc import Iterator

import numpy as np

from ..data.samples import Samples, is_constant, numbered

PERMUTATIONS, SIGNIFICANCE = 9_999, 0.05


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
    """The samples' labels, exchanged between whole units; or within units, if those hold several labels."""
    rng = np.random.default_rng(0)
    first, order = np.unique(units, return_index=True)[1], units.argsort(kind="stable")
    between = is_constant(labels, units)
    for _ in range(PERMUTATIONS):
        if between:
            yield rng.permutation(labels[first])[units]
        else:
            yield labels[np.lexsort((rng.random(len(units)), units))][order.argsort()]


def p_value(observed: float | np.ndarray, permuted: np.ndarray) -> np.ndarray:
    """One-sided, for each column of `permuted`."""
    return (1 + (permuted >= observed - 1e-9 * np.abs(observed)).sum(0)) / (1 + len(permuted))


def prediction_test(scores: np.ndarray, targets: np.ndarray, units: np.ndarray, folded: bool) -> dict[str, float]:
    """Whether samples' scores follow their labels: the p-value, and the least that these samples could have given.

    The statistic is the covariance of the scores with the labels. In a cross-validation each sample also helps to train
    the models that score the others, so each pair counts twice, which doubles the statistic's variance. Permuting the
    labels against fixed scores would miss that, so the permuted statistics are widened by the square root of 2.
    """
    centred, classifies = scores - scores.mean(0), scores.shape[1] > 1

    def statistic(labels: np.ndarray) -> float:
        return float(centred[np.arange(len(labels)), labels].sum() if classifies else centred[:, 0] @ labels)

    trials = np.array([(statistic(labels), (labels == targets).all()) for labels in permuted_labels(targets, units)])
    mean, floor = trials[:, 0].mean(), (1 + trials[:, 1].sum()) / (1 + len(trials))
    p = p_value(statistic(targets) - mean, (trials[:, 0] - mean) * (2**0.5 if folded else 1))
    return {"p_value": float(p), "least_p_value": float(floor)}
