"""What a fine-tuned model predicts: a class, or a quantity."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.metrics import roc_curve

from ..errors import InputError
from ..io import Circle, label_key
from ..prediction_eccdnamamba import predicted_classes
from . import metrics
from .calibration import Adjustment, calibrate

_ROC_POINTS = 100


class Outputs(NamedTuple):
    """A model's logits or values, (circles, outputs), and the weights that turn logits into predictions."""

    values: np.ndarray
    class_weights: list[float] | None = None

    @classmethod
    def adjusted(cls, values: np.ndarray, adjustment: Adjustment) -> "Outputs":
        return cls(adjustment.apply(values), adjustment.class_weights)

    @classmethod
    def joined(cls, parts: Sequence["Outputs"]) -> "Outputs":
        return cls(np.concatenate([part.values for part in parts]), parts[0].class_weights)

    def of(self, circles: np.ndarray) -> "Outputs":
        return Outputs(self.values[circles], self.class_weights)


def _number(label: str | None) -> float | None:
    try:
        value = float(str(label))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


@dataclass
class Classification:
    classes: list[str]
    main_metric: ClassVar[str] = "f1"
    sample_metric: ClassVar[str] = "auroc"

    @classmethod
    def of(cls, circles: Sequence[Circle], place: str) -> "Classification":
        """The classes in order: by value if all are numbers, else by name."""
        counts = Counter(str(circle.label) for circle in circles)
        numbers = {name: _number(name) for name in counts}
        numeric = None not in numbers.values()
        if len(counts) < 2:
            raise InputError(f"{place}: every circle has the label {next(iter(counts))!r}; at least two are needed")
        if len(counts) > max(10, len(circles) / 3):
            advice = "if they are quantities, add --regression" if numeric else "name the right --label-column"
            raise InputError(f"{place}: {len(counts):,} different labels on {len(circles):,} circles; {advice}")
        return cls(sorted(counts, key=lambda name: (numbers[name] if numeric else 0, label_key(name))))

    @property
    def config(self) -> dict[str, Any]:
        return _labelled(self.classes, "single_label_classification")

    def targets(self, circles: Sequence[Circle], place: str) -> np.ndarray:
        index = {label_key(name): number for number, name in enumerate(self.classes)}
        for circle in circles:
            if label_key(circle.label) not in index:
                known = ", ".join(self.classes)
                raise InputError(
                    f"{place} ({circle.id}): the label {circle.label!r} is not in the training set ({known})"
                )
        return np.array([index[label_key(circle.label)] for circle in circles])

    def standardised(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def oversampling(self, targets: np.ndarray, has_bias: bool) -> np.ndarray | None:
        """How often an epoch shows each class's circles: the square root of its rarity, so most steps see every class.

        Calibration corrects for this through the output layer's bias, so without one, nothing is oversampled.
        """
        sizes = np.bincount(targets)
        return np.sqrt(sizes.max() / sizes).round().astype(int) if has_bias else None

    def epoch_weights(self, targets: np.ndarray, oversampling: np.ndarray | None) -> np.ndarray:
        return np.ones(len(targets)) if oversampling is None else oversampling[targets]

    @property
    def outputs(self) -> list[str]:
        return self.classes

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def label_of(self, target: Any) -> Any:
        return self.classes[target]

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits, axis=1)

    def outputs_of(self, probabilities: np.ndarray, class_weights: list[float] | None) -> Outputs:
        return Outputs(np.log(probabilities.clip(1e-300)), class_weights)

    def adjustment(self, logits: np.ndarray, targets: np.ndarray, oversampling: np.ndarray | None) -> Adjustment:
        return calibrate(logits, targets, oversampling)

    def score(self, outputs: Outputs, targets: np.ndarray) -> dict[str, float]:
        scores = metrics.ClassificationMetrics().compute(predictions=predicted_classes(*outputs), references=targets)
        return scores | metrics.probability_scores(log_softmax(outputs.values, axis=1), targets)

    def quick_score(self, outputs: Outputs, targets: np.ndarray) -> dict[str, float]:
        """`score`, without the milliseconds that an `evaluate` module takes."""
        scores = metrics.label_scores(predicted_classes(*outputs), targets)
        return scores | metrics.probability_scores(log_softmax(outputs.values, axis=1), targets)

    def one_score(self, name: str, outputs: Outputs, targets: np.ndarray) -> float:
        scores = metrics.label_scores(predicted_classes(*outputs), targets)
        return (scores if name in scores else self.quick_score(outputs, targets))[name]

    def details(self, outputs: Outputs, targets: np.ndarray) -> dict[str, Any]:
        log_probabilities, roc = log_softmax(outputs.values, axis=1), {}
        for index in metrics.classes_with_roc(log_probabilities, targets):
            curve = np.array(roc_curve(targets == index, log_probabilities[:, index])[:2])
            kept = np.unique(np.linspace(0, curve.shape[1] - 1, _ROC_POINTS).round().astype(int))
            rates = curve[:, kept].round(4).tolist()
            roc[self.classes[index]] = dict(zip(("false_positive_rate", "true_positive_rate"), rates, strict=True))
        bins = metrics.calibration_bins(log_probabilities, targets).tolist()
        return {
            "confusion": metrics.confusion(predicted_classes(*outputs), targets, len(self.classes)).tolist(),
            "roc": roc,
            "calibration": [{"circles": int(n), "predicted": given, "observed": seen} for n, given, seen in bins],
        }


@dataclass
class Regression:
    """Trained on standardised values, so that one learning rate suits any unit."""

    mean: float
    deviation: float
    main_metric: ClassVar[str] = "r2"
    sample_metric: ClassVar[str] = "r2"
    outputs: ClassVar[list[str]] = ["value"]

    @classmethod
    def of(cls, circles: Sequence[Circle], place: str) -> "Regression":
        values = cls(0, 1).targets(circles, place)
        if not values.std():
            raise InputError(f"{place}: every circle has the value {values[0]:g}, so there is nothing to learn")
        return cls(float(values.mean()), float(values.std()))

    @property
    def config(self) -> dict[str, Any]:
        return _labelled(self.outputs, "regression")

    def targets(self, circles: Sequence[Circle], place: str) -> np.ndarray:
        values = []
        for circle in circles:
            if (value := _number(circle.label)) is None:
                raise InputError(f"{place} ({circle.id}): --regression needs numbers such as 1.5, not {circle.label!r}")
            values.append(value)
        return np.array(values)

    def standardised(self, targets: np.ndarray) -> np.ndarray:
        return (targets - self.mean) / self.deviation

    def oversampling(self, targets: np.ndarray, has_bias: bool) -> None:
        if not has_bias:
            raise InputError("--regression needs a model whose output layer has a bias, and this one's has none")

    def epoch_weights(self, targets: np.ndarray, oversampling: np.ndarray | None) -> np.ndarray:
        return np.ones(len(targets))

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros(len(targets), int)

    def label_of(self, target: Any) -> Any:
        return float(target)

    def predictions(self, values: np.ndarray) -> np.ndarray:
        return values

    def outputs_of(self, values: np.ndarray, class_weights: list[float] | None) -> Outputs:
        return Outputs(values)

    def adjustment(self, values: np.ndarray, targets: np.ndarray, oversampling: np.ndarray | None) -> Adjustment:
        return Adjustment(self.deviation, [self.mean])

    def score(self, outputs: Outputs, targets: np.ndarray) -> dict[str, float]:
        return metrics.regression_scores(outputs.values[:, 0], targets)

    quick_score = score

    def one_score(self, name: str, outputs: Outputs, targets: np.ndarray) -> float:
        return self.score(outputs, targets)[name]

    def details(self, outputs: Outputs, targets: np.ndarray) -> dict[str, Any]:
        return {}


Task = Classification | Regression


def _labelled(names: list[str], problem_type: str) -> dict[str, Any]:
    id2label = dict(enumerate(names))
    return {"id2label": id2label, "label2id": {name: i for i, name in id2label.items()}, "problem_type": problem_type}
