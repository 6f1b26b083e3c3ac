"""Whether sites are commoner in one set than in another, comparing only circles of similar length and GC content."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaln, log_ndtr, logsumexp, softmax

from .motif_kernels import best_threshold

_MOST_IN_STRATUM = 16
_MOST_IMBALANCE = 2.0  # between the sets in a stratum, in standard errors of a covariate's mean


def stratify(covariates: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    """Each circle's stratum: a small group, close in each covariate, within which the two sets do not differ in any.

    Groups are halved at the median of whichever covariate is the more spread, or the more unequal between the sets.
    """
    scaled = covariates / covariates.std(0).clip(1e-9)
    strata, count, pending = np.zeros(len(foreground), np.int64), 0, [np.arange(len(foreground))]
    while pending:
        members = pending.pop()
        values, residual = scaled[members], foreground[members] - foreground[members].mean()
        spread = values.std(0)
        imbalance = np.abs(residual @ values) / (spread * np.sqrt(residual @ residual)).clip(1e-6)
        unequal = imbalance.max() > _MOST_IMBALANCE
        if unequal or len(members) > _MOST_IN_STRATUM:
            order = values[:, (imbalance if unequal else spread).argmax()].argsort(kind="stable")
            pending += np.array_split(members[order], 2)
        else:
            strata[members], count = count, count + 1
    return strata


@dataclass
class Comparison:
    """Circles of two sets, by stratum."""

    foreground: np.ndarray
    strata: np.ndarray

    def __post_init__(self) -> None:
        self.sizes = np.bincount(self.strata)
        self.shares = np.bincount(self.strata, self.foreground) / self.sizes
        self.residuals = self.foreground - self.shares[self.strata]

    @property
    def comparable(self) -> int:
        """The circles whose stratum holds both sets."""
        return int(np.count_nonzero(self.residuals))

    def best_threshold(self, scores: np.ndarray) -> tuple[float, float]:
        """The largest Mantel-Haenszel z of having a score at or above some threshold, and that threshold."""
        unit = self.shares * (1 - self.shares) / (self.sizes - 1).clip(1)
        return best_threshold(scores, np.argsort(-scores), self.residuals, self.strata, self.sizes, unit)

    def odds_ratio(self, hit: np.ndarray) -> float:
        """Mantel and Haenszel's, with half a circle added to each side."""
        (d, b), (c, a) = (
            [np.bincount(self.strata, (self.foreground == p) & (hit == h)) for h in (0, 1)] for p in (0, 1)
        )
        return float(((a * d / self.sizes).sum() + 0.5) / ((b * c / self.sizes).sum() + 0.5))

    def log_p(self, hit: np.ndarray) -> float:
        """The log of the one-sided p-value of Fisher's test, summed over strata.

        A saddlepoint approximation stays close to the exact tail even for a few hits, and takes linear time.
        """
        size, k = self.sizes[:, None], np.arange(self.sizes.max() + 1)
        in_foreground, hits = (np.bincount(self.strata, values)[:, None] for values in (self.foreground, hit))
        log_pmf = _log_choose(in_foreground, k) + _log_choose(size - in_foreground, hits - k) - _log_choose(size, hits)
        seen = np.count_nonzero(hit & self.foreground) - 0.5

        def mean(tilt: float) -> float:
            return float((softmax(log_pmf + tilt * k, axis=1) @ k).sum())

        if seen <= mean(1e-3):
            return 0.0
        tilt = brentq(lambda tilt: mean(tilt) - seen, 1e-3, 60)
        tilted = softmax(log_pmf + tilt * k, axis=1)
        variance = (tilted @ k**2 - (tilted @ k) ** 2).sum()
        w = np.sqrt(2 * (tilt * seen - logsumexp(log_pmf + tilt * k, axis=1).sum()))
        return float(log_ndtr(-w - np.log(2 * np.sinh(tilt / 2) * np.sqrt(variance) / w) / w))


def _log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    inside = k.clip(0, n)
    return np.where(inside == k, gammaln(n + 1) - gammaln(inside + 1) - gammaln(n - inside + 1), -np.inf)
