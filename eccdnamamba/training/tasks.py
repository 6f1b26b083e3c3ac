"""What a fine-tuned model predicts: a class, or a quantity."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from ..errors import InputError
from ..io import Circle, label_key
from .metrics import ClassificationMetrics, regression_metrics


def _number(label: str | None) -> float | None:
    try:
        value = float(str(label))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


@dataclass
class Classification:
    classes: list[str]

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

    def targets(self, circles: Sequence[Circle], place: str) -> list[float]:
        index = {label_key(name): number for number, name in enumerate(self.classes)}
        for circle in circles:
            if label_key(circle.label) not in index:
                known = ", ".join(self.classes)
                raise InputError(
                    f"{place} ({circle.id}): the label {circle.label!r} is not in the training set ({known})"
                )
        return [index[label_key(circle.label)] for circle in circles]

    def score(self, logits: torch.Tensor, targets: np.ndarray) -> dict[str, float]:
        scores = ClassificationMetrics().compute(predictions=logits.argmax(1).numpy(), references=targets)
        return {"loss": float(F.cross_entropy(logits, torch.from_numpy(targets))), **scores}

    def rank(self, scores: dict[str, float]) -> tuple[float, ...]:
        return scores["f1"], -scores["loss"]

    def restore_units(self, output_layer: Any) -> None:
        """Logits have none."""


@dataclass
class Regression:
    """Trained on standardised values, so that one learning rate suits any unit."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, circles: Sequence[Circle], place: str) -> "Regression":
        values = np.array(cls(0, 1).targets(circles, place))
        if not values.std():
            raise InputError(f"{place}: every circle has the value {values[0]:g}, so there is nothing to learn")
        return cls(float(values.mean()), float(values.std()))

    @property
    def config(self) -> dict[str, Any]:
        return _labelled(["value"], "regression")

    def targets(self, circles: Sequence[Circle], place: str) -> list[float]:
        values = []
        for circle in circles:
            if (value := _number(circle.label)) is None:
                raise InputError(f"{place} ({circle.id}): --regression needs numbers such as 1.5, not {circle.label!r}")
            values.append((value - self.mean) / self.deviation)
        return values

    def score(self, logits: torch.Tensor, targets: np.ndarray) -> dict[str, float]:
        values = logits[:, 0].double().numpy()
        scores = regression_metrics(values * self.deviation, targets * self.deviation)
        return {"loss": float(np.mean((values - targets) ** 2)), **scores}

    def rank(self, scores: dict[str, float]) -> tuple[float, ...]:
        return (-scores["loss"],)

    @torch.no_grad()
    def restore_units(self, output_layer: Any) -> None:
        output_layer.weight.mul_(self.deviation)
        output_layer.bias.mul_(self.deviation).add_(self.mean)


def _labelled(names: list[str], problem_type: str) -> dict[str, Any]:
    id2label = dict(enumerate(names))
    return {"id2label": id2label, "label2id": {name: i for i, name in id2label.items()}, "problem_type": problem_type}
