"""A classifier's classes, and which of them its outputs predict."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..io import label_key


def class_names(config: Any) -> list[str]:
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def class_index(classes: list[str], name: str, flag: str) -> int:
    if (key := label_key(str(name))) not in (keys := [*map(label_key, classes)]):
        raise InputError(f"{flag} {name!r} is not one of the model's classes ({', '.join(classes)})")
    return keys.index(key)


def predicted_classes(logits: np.ndarray, class_weights: list[float] | None) -> np.ndarray:
    """Each circle's class: the one with the largest probability times its weight."""
    return (logits + np.log(class_weights or 1)).argmax(1)
