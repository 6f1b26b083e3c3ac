"""Metrics. A bootstrap computes each a thousand times, which scikit-learn's checks would make take minutes."""

import uuid
from typing import Any

import datasets
import evaluate
import numpy as np


def confusion(predicted: np.ndarray, targets: np.ndarray, classes: int) -> np.ndarray:
    """Counts, with a row for each true class."""
    return np.bincount(targets * classes + predicted, minlength=classes**2).reshape(classes, classes)


def label_scores(predicted: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Precision, recall and F1 are unweighted means over the classes that occur or are predicted."""
    counts = confusion(predicted, targets, 1 + max(predicted.max(), targets.max())).astype(float)
    hits, true, chosen, total = counts.diagonal(), counts.sum(1), counts.sum(0), len(predicted)
    spread = np.sqrt((total**2 - true @ true) * (total**2 - chosen @ chosen))
    classes = np.count_nonzero(true + chosen)
    scores = {
        "accuracy": hits.sum() / total,
        "precision": (hits / chosen.clip(1)).sum() / classes,
        "recall": (hits / true.clip(1)).sum() / classes,
        "f1": (2 * hits / (true + chosen).clip(1)).sum() / classes,
        "mcc": (hits.sum() * total - true @ chosen) / spread if spread else 0,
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


def classes_with_roc(log_probabilities: np.ndarray, targets: np.ndarray) -> list[int]:
    """The classes that have an ROC curve against the rest. Of two, the first's adds nothing."""
    present = np.flatnonzero(np.bincount(targets)).tolist()
    return [] if len(present) < 2 else [1] if log_probabilities.shape[1] == 2 else present


def _auroc(values: np.ndarray, positive: np.ndarray) -> float:
    others, own = np.sort(values[~positive]), np.sort(values[positive])
    return float((others.searchsorted(own, "left") + others.searchsorted(own, "right")).mean() / (2 * len(others)))


def calibration_bins(log_probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Rows of (circles, mean probability, observed frequency) in ten bins, for the second class or the likeliest."""
    subject = np.ones_like(targets) if log_probabilities.shape[1] == 2 else log_probabilities.argmax(1)
    probabilities = np.exp(log_probabilities[np.arange(len(targets)), subject])
    bins = np.minimum(10 * probabilities, 9).astype(int)
    sums = np.stack([np.bincount(bins, weights) for weights in (None, probabilities, subject == targets)], axis=1)
    sums = sums[sums[:, 0] > 0]
    return np.column_stack([sums[:, 0], sums[:, 1:] / sums[:, :1]])


def probability_scores(log_probabilities: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Cross-entropy, expected calibration error, and where two classes occur, the mean AUROC of each class."""
    circles, predicted, observed = calibration_bins(log_probabilities, targets).T
    areas = [
        _auroc(log_probabilities[:, index], targets == index) for index in classes_with_roc(log_probabilities, targets)
    ]
    return {
        **({"auroc": sum(areas) / len(areas)} if areas else {}),
        "ece": float(circles @ np.abs(predicted - observed) / len(targets)),
        "loss": float(-log_probabilities[np.arange(len(targets)), targets].mean()),
    }


def regression_scores(values: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    error, variance = float(np.mean((values - targets) ** 2)), float(targets.var())
    return {"rmse": error**0.5, "r2": 1 - error / variance if np.ptp(targets) else 0.0, "loss": error}
