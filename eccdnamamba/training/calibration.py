"""From a network's outputs to probabilities that mean what they say, and to calls that do not ignore rare classes."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax

from ..inference import calls
from .metrics import label_scores

_BALANCED = 1.5  # the largest class over the smallest, up to which the call is simply the likeliest class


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
    return adjustment._replace(class_weights=_class_weights(adjustment.apply(logits), targets))


def _class_weights(logits: np.ndarray, targets: np.ndarray) -> list[float] | None:
    """The power of each class's rarity that gives the best macro-F1."""
    sizes = np.bincount(targets, minlength=logits.shape[1]) + 1
    if sizes.max() <= _BALANCED * sizes.min():
        return None
    choices = [((sizes.max() / sizes) ** power).tolist() for power in (0.5, 0.75, 0.25, 1, 0)]
    return max(choices, key=lambda weights: label_scores(calls(logits, weights), targets)["f1"])
