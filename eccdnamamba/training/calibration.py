"""From a network's outputs to probabilities that mean what they say, and to calls that neglect no class."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ..inference import calls

_LEAST_GAIN = 0.002  # in macro-F1; for less, the call stays the likeliest class


class Adjustment(NamedTuple):
    """An affine map of the outputs, and the `class_weights` of the calls."""

    scale: float
    shift: list[float]
    class_weights: list[float] | None = None

    def apply(self, outputs: np.ndarray) -> np.ndarray:
        return self.scale * outputs + self.shift

    @torch.no_grad()
    def fold_into(self, layer: torch.nn.Linear) -> None:
        layer.weight.mul_(self.scale)
        if layer.bias is not None:
            layer.bias.mul_(self.scale).add_(layer.bias.new_tensor(self.shift))


def calibrate(logits: np.ndarray, targets: np.ndarray, repeats: np.ndarray | None) -> Adjustment:
    """Fit a temperature and a bias for each class to held-out circles; without `repeats`, the temperature alone.

    `repeats` says how often training showed each circle of a class, which tilts the logits by its log. A unit Gaussian
    prior about the untilted logits, and Platt's softened targets, keep a small or separable dev set from overfitting.
    """
    count, classes = logits.shape
    tilt = np.zeros(classes) if repeats is None else np.log(repeats)
    untilted = logits - tilt
    wanted = (np.eye(classes)[targets] * count + 1) / (count + classes)

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(values[0]) * untilted
        log_chances = log_softmax(scaled + values[1:], axis=1)
        error = np.exp(log_chances) - wanted
        return values @ values / 2 - (wanted * log_chances).sum(), values + np.r_[(error * scaled).sum(), error.sum(0)]

    bounds = [(-7, 7), *[(0, 0) if repeats is None else (None, None)] * classes]
    best = minimize(cost, np.zeros(1 + classes), jac=True, bounds=bounds, tol=1e-12).x
    adjustment = Adjustment(float(np.exp(best[0])), (best[1:] - np.exp(best[0]) * tilt).tolist())
    return adjustment._replace(class_weights=_class_weights(adjustment.apply(logits)))


def _class_weights(logits: np.ndarray) -> list[float] | None:
    """The weights with the best macro-F1 that the probabilities lead one to expect, or None if they gain too little.

    A class is called too seldom if it is rare, or if its circles mostly look like another's, so powers of each of the
    two shortfalls are tried. The expectation is far less noisy than the score on a dev set's own labels.
    """
    chances = softmax(logits, axis=1)
    sizes = chances.sum(0)

    def counted(weights: list[float] | None) -> tuple[np.ndarray, np.ndarray]:
        called = calls(logits, weights)
        right = chances[np.arange(len(called)), called]
        return np.bincount(called, right, len(sizes)), np.bincount(called, minlength=len(sizes))

    def expected_f1(weights: list[float] | None) -> float:
        hits, called = counted(weights)
        return float(np.mean(2 * hits / (sizes + called).clip(1)))

    shortfalls = 1 / (sizes + 1), (sizes + 1) / (counted(None)[1] + 1)
    choices = [((short / short.min()) ** power).tolist() for short in shortfalls for power in np.arange(1, 21) / 20]
    best = max(choices, key=expected_f1)
    return best if expected_f1(best) > expected_f1(None) + _LEAST_GAIN else None
