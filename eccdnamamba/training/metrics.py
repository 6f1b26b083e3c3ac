"""The paper's metrics, as an `evaluate` module that needs no download, and those for regression."""

import uuid
from typing import Any

import datasets
import evaluate
import numpy as np
from sklearn.metrics import accuracy_score, precision_recall_fscore_support, r2_score, root_mean_squared_error


class ClassificationMetrics(evaluate.Metric):
    def __init__(self) -> None:
        super().__init__(keep_in_memory=True, experiment_id=uuid.uuid4().hex)

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Accuracy, and precision, recall and F1 as unweighted means over the classes.",
            citation="",
            features=datasets.Features({"predictions": datasets.Value("int64"), "references": datasets.Value("int64")}),
        )

    def _compute(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> dict[str, float]:
        precision, recall, f1, _ = precision_recall_fscore_support(
            references, predictions, average="macro", zero_division=0
        )
        scores = {"accuracy": accuracy_score(references, predictions), "precision": precision, "recall": recall}
        return {name: float(value) for name, value in {**scores, "f1": f1}.items()}


def regression_metrics(predictions: np.ndarray, references: np.ndarray) -> dict[str, float]:
    r2 = r2_score(references, predictions) if len(references) > 1 else 0.0
    return {"rmse": float(root_mean_squared_error(references, predictions)), "r2": float(r2)}
