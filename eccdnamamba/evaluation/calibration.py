"""Calibrated probabilities, and class weights that keep a rare class from being neglected."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ..prediction_eccdnamamba import predicted_classes

_LEAST_GAIN = 0.002  # in macro-F1; for less, the likeliest class is predicted


class Adjustment(NamedTuple):
    """An affine map of the outputs, and the `class_weights` of the predictions."""

    scale: float
    shift: list[float]
    class_weights: list[float] | None = None

    def apply(self, outputs: np.ndarray) -> np.ndarray:
        return self.scale * outputs + self.shift

    def scaled(self, factor: float) -> "Adjustment":
        return self._replace(scale=factor * self.scale, shift=[factor * value for value in self.shift])

    @torch.no_grad()
    def fold_into(self, layer: torch.nn.Linear) -> None:
        layer.weight.mul_(self.scale)
        if layer.bias is not None:
            layer.bias.mul_(self.scale).add_(layer.bias.new_tensor(self.shift))


def calibrate(logits: np.ndarray, targets: np.ndarray, oversampling: np.ndarray | None) -> Adjustment:
    """Fit a temperature and a bias for each class to held-out circles; without `oversampling`, the temperature alone.

    `oversampling` is each class's factor in training, which shifts its logit by the factor's log. A unit Gaussian prior
    about the corrected logits, and Platt's smoothed targets, keep a small or separable dev set from overfitting.
    """
    count, classes = logits.shape
    prior_shift = np.zeros(classes) if oversampling is None else np.log(oversampling)
    corrected = logits - prior_shift
    smoothed = (np.eye(classes)[targets] * count + 1) / (count + classes)

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(values[0]) * corrected
        log_probabilities = log_softmax(scaled + values[1:], axis=1)
        error = np.exp(log_probabilities) - smoothed
        return values @ values / 2 - (smoothed * log_probabilities).sum(), values + np.r_[
            (error * scaled).sum(), error.sum(0)
        ]

    bounds = [(-7, 7), *[(0, 0) if oversampling is None else (None, None)] * classes]
    best = minimize(cost, np.zeros(1 + classes), jac=True, bounds=bounds, tol=1e-12).x
    adjustment = Adjustment(float(np.exp(best[0])), (best[1:] - np.exp(best[0]) * prior_shift).tolist())
    return adjustment._replace(class_weights=_class_weights(adjustment.apply(logits)))


class Reliability(NamedTuple):
    """How far probabilities are from the observed frequencies, as a mean over circles.

    Args:
        error: The expected calibration error.
        chance_error: The error that exact probabilities stay under, 19 times in 20, on this many circles.
        bias: The mean probability minus the mean frequency.
        overconfidence: The same, with the sign turned for probabilities under a half.
    """

    error: float
    chance_error: float
    bias: float
    overconfidence: float


def reliability(bins: list[dict[str, float]]) -> Reliability:
    """From the `calibration` bins of metrics.json."""
    circles, predicted, observed = (
        np.array([row[key] for row in bins]) for key in ("circles", "predicted", "observed")
    )
    shares, excess = circles / circles.sum(), predicted - observed
    by_chance = np.random.default_rng(0).binomial(circles, predicted.clip(0, 1), (2000, len(bins))) / circles
    chance_error = np.quantile(np.abs(by_chance - predicted) @ shares, 0.95)
    overconfidence = excess * np.sign(predicted - 0.5) @ shares
    return Reliability(*map(float, (np.abs(excess) @ shares, chance_error, excess @ shares, overconfidence)))


def _class_weights(logits: np.ndarray) -> list[float] | None:
    """The weights with the best expected macro-F1 under the probabilities, or None if they gain too little.

    A class is predicted too seldom if it is rare, or if its circles mostly look like another's, so powers of each of
    the two shortfalls are tried. The expectation is far less noisy than the score on a dev set's own labels.
    """
    probabilities = softmax(logits, axis=1)
    sizes = probabilities.sum(0)

    def counted(weights: list[float] | None) -> tuple[np.ndarray, np.ndarray]:
        predicted = predicted_classes(logits, weights)
        right = probabilities[np.arange(len(predicted)), predicted]
        return np.bincount(predicted, right, len(sizes)), np.bincount(predicted, minlength=len(sizes))

    def expected_f1(weights: list[float] | None) -> float:
        hits, predicted = counted(weights)
        return float(np.mean(2 * hits / (sizes + predicted).clip(1)))

    shortfalls = 1 / (sizes + 1), (sizes + 1) / (counted(None)[1] + 1)
    choices = [((short / short.min()) ** power).tolist() for short in shortfalls for power in np.arange(1, 21) / 20]
    best = max(choices, key=expected_f1)
    return best if expected_f1(best) > expected_f1(None) + _LEAST_GAIN else None
