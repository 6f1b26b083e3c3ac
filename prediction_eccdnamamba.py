"""From a classifier's outputs to a prediction: which class it is, and which circles get none."""

from collections.abc import Sequence

import numpy as np

Range = dict[str, list[float]]

_LENGTH_FACTOR, _FRACTION_MARGIN = 2, 0.15


def weighted_logits(logits: np.ndarray, class_weights: list[float] | None) -> np.ndarray:
    """What classes are ranked by: the log of probability times class weight, up to a constant."""
    return logits + np.log(class_weights or 1)


def predicted_classes(logits: np.ndarray, class_weights: list[float] | None) -> np.ndarray:
    """Each circle's class: the one with the largest probability times its weight."""
    return weighted_logits(logits, class_weights).argmax(1)


def weighting_note(
    predicted: int, probabilities: Sequence[float], classes: Sequence[str], class_weights: list[float] | None
) -> str | None:
    """Why the predicted class is not the likeliest, if it is not."""
    likeliest = max(range(len(classes)), key=probabilities.__getitem__)
    if not class_weights or probabilities[predicted] >= probabilities[likeliest]:
        return None
    ratio = class_weights[predicted] / class_weights[likeliest]
    return f"{classes[likeliest]} is likelier, but {classes[predicted]} has {ratio:.2f} times its class weight"


def describe_sequence(sequence: str) -> tuple[int, float, float]:
    """Its length, its GC content, and the fraction of its bases that are ambiguous."""
    strong = sequence.count("G") + sequence.count("C")
    known = strong + sequence.count("A") + sequence.count("T")
    return len(sequence), strong / max(1, known), 1 - known / len(sequence)


def reason_to_abstain(sequence: str, known: Range | None) -> str | None:
    """How the circle lies far outside the range of the training circles, where a classifier's output means nothing."""
    if not known:
        return None
    length, gc, ambiguous = describe_sequence(sequence)
    (shortest, longest), (poorest, richest) = known["length"], known["gc"]
    if not shortest / _LENGTH_FACTOR <= length <= longest * _LENGTH_FACTOR:
        return f"{length:,} bp, and the model was trained on {shortest:,.0f} to {longest:,.0f} bp"
    if ambiguous > known["ambiguous"][1] + _FRACTION_MARGIN:
        return f"{ambiguous:.0%} ambiguous bases, and the model was trained on up to {known['ambiguous'][1]:.0%}"
    if not poorest - _FRACTION_MARGIN <= gc <= richest + _FRACTION_MARGIN:
        return f"{gc:.0%} GC, and the model was trained on {poorest:.0%} to {richest:.0%}"
    return None
