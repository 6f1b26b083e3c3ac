"""Metrics. A bootstrap computes each a thousand times, which scikit-learn's checks would make take minutes."""

import uuid
from typing import Any

import datasets
import evaluate
import numpy as np


def confusion(calls: np.ndarray, targets: np.ndarray, classes: int) -> np.ndarray:
    """Counts, with a row for each true class."""
    return np.bincount(targets * classes + calls, minlength=classes**2).reshape(classes, classes)


def label_scores(calls: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Precision, recall and F1 are unweighted means over the classes that occur or are called."""
    counts = confusion(calls, targets, 1 + max(calls.max(), targets.max())).astype(float)
    hits, true, called, total = counts.diagonal(), counts.sum(1), counts.sum(0), len(calls)
    spread = np.sqrt((total**2 - true @ true) * (total**2 - called @ called))
    classes = np.count_nonzero(true + called)
    scores = {
        "accuracy": hits.sum() / total,
        "precision": (hits / called.clip(1)).sum() / classes,
        "recall": (hits / true.clip(1)).sum() / classes,
        "f1": (2 * hits / (true + called).clip(1)).sum() / classes,
        "mcc": (hits.sum() * total - true @ called) / spread if spread else 0,
    }
    return {name: float(value) for name, value in scores.items()}


class ClassificationMetrics(evaluate.Metric):
    """The paper's four metrics and MCC, as an `evaluate` module that needs no download."""

    def __init__(self) -> None:
        super().__init__(keep_in_memory=True, experiment_id=uuid.uuid4().hex)

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Accuracy, macro precision, recall and F1, and Matthews correlation.",
            citation="",
            features=datasets.Features({"predictions": datasets.Value("int64"), "references": datasets.Value("int64")}),
        )

    def _compute(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> dict[str, float]:
        return label_scores(np.asarray(predictions), np.asarray(references))


def rankable(log_chances: np.ndarray, targets: np.ndarray) -> list[int]:
    """The classes that have an ROC curve against the rest. Of two, the first's adds nothing."""
    present = np.flatnonzero(np.bincount(targets)).tolist()
    return [] if len(present) < 2 else [1] if log_chances.shape[1] == 2 else present


def _auroc(values: np.ndarray, positive: np.ndarray) -> float:
    others, own = np.sort(values[~positive]), np.sort(values[positive])
    return float((others.searchsorted(own, "left") + others.searchsorted(own, "right")).mean() / (2 * len(others)))


def calibration_bins(log_chances: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Rows of (circles, mean probability, observed share) in ten equal bins: of the second class, or the likeliest."""
    subject = np.ones_like(targets) if log_chances.shape[1] == 2 else log_chances.argmax(1)
    chances = np.exp(log_chances[np.arange(len(targets)), subject])
    bins = np.minimum(10 * chances, 9).astype(int)
    sums = np.stack([np.bincount(bins, weights) for weights in (None, chances, subject == targets)], axis=1)
    sums = sums[sums[:, 0] > 0]
    return np.column_stack([sums[:, 0], sums[:, 1:] / sums[:, :1]])


def probability_scores(log_chances: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Cross-entropy, expected calibration error, and where two classes occur, the mean AUROC of each class."""
    circles, predicted, observed = calibration_bins(log_chances, targets).T
    areas = [_auroc(log_chances[:, index], targets == index) for index in rankable(log_chances, targets)]
    return {
        **({"auroc": sum(areas) / len(areas)} if areas else {}),
        "ece": float(circles @ np.abs(predicted - observed) / len(targets)),
        "loss": float(-log_chances[np.arange(len(targets)), targets].mean()),
    }


def regression_scores(values: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    error, variance = float(np.mean((values - targets) ** 2)), float(targets.var())
    return {"rmse": error**0.5, "r2": 1 - error / variance if np.ptp(targets) else 0.0, "loss": error}
