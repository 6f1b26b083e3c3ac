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


def prediction_columns(classes: list[str], name: str = "label") -> list[str]:
    return ["value"] if len(classes) == 1 else [name, *(f"p_{label}" for label in classes)]


def prediction_cells(values: np.ndarray, classes: list[str], class_weights: list[float] | None) -> list[list[Any]]:
    """The cells under `prediction_columns`, from probabilities or a regression's values."""
    predicted = (values * (class_weights or 1)).argmax(1).tolist()
    rounded = ([float(f"{value:.7g}") for value in row] for row in values.tolist())  # the digits that float32 holds
    return [row if len(classes) == 1 else [classes[index], *row] for index, row in zip(predicted, rounded, strict=True)]


def sample_rows(
    names: list[str], sizes: list[int], means: np.ndarray, classes: list[str], class_weights: list[float] | None
) -> list[dict[str, Any]]:
    """One call for each sample, from the mean of its circles' predictions. A sample with no circles gets none."""
    columns, cells = (
        ["sample", "circles", *prediction_columns(classes, "call")],
        prediction_cells(means, classes, class_weights),
    )
    rows = (
        [name, size, *(row if size else [None] * len(row))] for name, size, row in zip(names, sizes, cells, strict=True)
    )
    return [dict(zip(columns, row, strict=True)) for row in rows]
