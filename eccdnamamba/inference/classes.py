"""A classifier's classes, and which of them its outputs predict."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..io import label_key
from ..prediction_eccdnamamba import predicted_classes, weighting_note


def class_names(config: Any) -> list[str]:
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def class_index(classes: list[str], name: str, flag: str) -> int:
    if (key := label_key(str(name))) not in (keys := [*map(label_key, classes)]):
        raise InputError(f"{flag} {name!r} is not one of the model's classes ({', '.join(classes)})")
    return keys.index(key)


def prediction_columns(classes: list[str], name: str = "label") -> list[str]:
    return ["value"] if len(classes) == 1 else [name, *(f"p_{label}" for label in classes)]


def prediction_cells(values: np.ndarray, classes: list[str], class_weights: list[float] | None) -> list[list[Any]]:
    """The cells under `prediction_columns`, from probabilities or a regression's values."""
    predicted = predicted_classes(np.log(values.clip(1e-300)), class_weights).tolist()
    rounded = ([float(f"{value:.7g}") for value in row] for row in values.tolist())  # the digits that float32 holds
    return [row if len(classes) == 1 else [classes[index], *row] for index, row in zip(predicted, rounded, strict=True)]


def note_cell(cells: list[Any], classes: list[str], class_weights: list[float] | None) -> dict[str, str | None]:
    """The last column of a model with class weights: why the label in these `prediction_cells` is not the likeliest."""
    if not class_weights:
        return {}
    label, *probabilities = cells
    return {"note": label and weighting_note(classes.index(label), probabilities, classes, class_weights)}


def sample_rows(
    names: list[str], sizes: list[int], means: np.ndarray, classes: list[str], class_weights: list[float] | None
) -> list[dict[str, Any]]:
    """One call for each sample, from the mean of its circles' predictions. A sample with no circles gets none."""
    columns, rows = prediction_columns(classes, "call"), []
    for name, size, cells in zip(names, sizes, prediction_cells(means, classes, class_weights), strict=True):
        cells = cells if size else [None] * len(cells)
        row = {"sample": name, "circles": size, **dict(zip(columns, cells, strict=True))}
        rows.append(row | note_cell(cells, classes, class_weights))
    return rows
