"""How a cohort's samples and groups differ. Every test counts samples, not circles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import false_discovery_control, rankdata

from ..data.samples import numbered
from ..evaluation.resampling import p_value, permuted_labels
from .cohort import Sample

TESTED = ("circles", "median_reads", "median_length", "under_1kb", "over_10kb", "ladder", "mean_gc", "microhomology")
OUTLYING_Z, LEAST_FOR_OUTLIERS = 3.5, 5
# For outliers: each measure's name, its scale, and the least spread that it is taken to have on that scale.
_OUTLYING = {
    "circles": ("circle count", np.log2, 0.6),
    "median_reads": ("read support", np.log2, 0.6),
    "median_length": ("median length", np.log2, 0.2),
    "mean_gc": ("GC content", np.abs, 0.01),
}


@dataclass
class Embedded:
    """`points` are the circles on the first two principal components, and `owners` their samples' numbers."""

    points: np.ndarray
    owners: np.ndarray
    explained: np.ndarray
    distances: np.ndarray  # between samples; NaN for one with under two circles


def embedded(vectors: np.ndarray, owners: np.ndarray, samples: int) -> Embedded:
    """A distance is that between two samples' mean standardised embeddings, per dimension.

    The part that is due to drawing a few circles is subtracted, or a small sample would seem far from every other.
    The map is not standardised: a pooler's dimensions are uncorrelated, so no axis would then stand out from the noise.
    """
    centred, deviations = vectors - vectors.mean(0, dtype=float), vectors.std(0, dtype=float).clip(1e-9)
    variances, axes = (part[..., ::-1][..., :2] for part in np.linalg.eigh(centred.T @ centred / len(centred)))
    standard = centred / deviations
    means, noise = np.full((samples, standard.shape[1]), np.nan), np.full(samples, np.nan)
    for sample in np.flatnonzero(np.bincount(owners) > 1):
        own = standard[owners == sample]
        means[sample], noise[sample] = own.mean(0), own.var(0, ddof=1).mean() / len(own)
    squares = np.array([np.mean((means - mean) ** 2, axis=1) for mean in means]) - noise - noise[:, None]
    return Embedded(centred @ axes, owners, variances / (deviations @ deviations), np.sqrt(squares.clip(0)))


def group_tests(
    samples: Sequence[Sample], rows: list[dict[str, Any]], distances: np.ndarray | None
) -> list[dict[str, Any]]:
    """Kruskal-Wallis's statistic for each measure, and PERMANOVA's for the embeddings, against permuted labels."""
    kernels = {}
    for name in TESTED:
        if len(known := [index for index, row in enumerate(rows) if row[name] is not None and row["label"]]):
            ranks = rankdata([rows[index][name] for index in known])
            kernels[name] = known, (ranks[:, None] - ranks) ** 2
    if distances is not None:
        known = [index for index, row in enumerate(rows) if row["label"] and np.isfinite(distances[index, index])]
        kernels["embeddings"] = known, distances[np.ix_(known, known)] ** 2
    tests: list[dict[str, Any]] = []
    for name, (known, squares) in kernels.items():
        labels = numbered(rows[index]["label"] for index in known)
        if 1 < len(set(labels.tolist())) < len(known):
            units = numbered(samples[index].group or index for index in known)
            trials = np.array([_separation(squares, permuted) for permuted in permuted_labels(labels, units)])
            tests.append(
                {
                    "measure": name,
                    "samples": len(known),
                    "p_value": p_value(trials),
                }
            )
    for test, fdr in zip(tests, false_discovery_control([test["p_value"] for test in tests]), strict=True):
        test["fdr"] = float(fdr)
    return tests


def _separation(squares: np.ndarray, labels: np.ndarray) -> float:
    """Minus the sum of squares within the groups."""
    members = np.eye(labels.max() + 1)[labels]
    return -float((((squares @ members) * members).sum(0) / members.sum(0)).sum())


def outliers(rows: list[dict[str, Any]], distances: np.ndarray | None) -> list[list[str]]:
    """For each sample, the ways in which it is unusual: by its robust z-score about its group's median."""
    flags = [["no circles"] * (not row["circles"]) for row in rows]
    measures = {
        title: (np.array([scale(row[name]) if row[name] else np.nan for row in rows]), floor)
        for name, (title, scale, floor) in _OUTLYING.items()
    }
    if distances is not None:
        others = (np.sort(row[np.isfinite(row)])[1:3] for row in distances)  # the two nearest
        measures["embeddings"] = np.array([near.mean() if len(near) else np.nan for near in others]), 0.05
    labels = np.array([str(row["label"]) for row in rows])
    for name, (values, floor) in measures.items():
        if len(known := np.flatnonzero(np.isfinite(values))) < LEAST_FOR_OUTLIERS:
            continue
        peers = (own if len(own := known[labels[known] == labels[index]]) > 2 else known for index in known)
        residuals = values[known] - [np.median(values[own]) for own in peers]
        for index, z in zip(known, residuals / max(floor, 1.4826 * np.median(np.abs(residuals))), strict=True):
            if name == "embeddings":
                flags[index] += ["distant embeddings"] * bool(z > OUTLYING_Z)
            elif abs(z) > OUTLYING_Z:
                flags[index].append(f"{'high' if z > 0 else 'low'} {name}")
    return flags
