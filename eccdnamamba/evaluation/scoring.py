"""A trained model's scores on labelled circles, beside its baselines."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..data.splits import shared_between, split_circles
from ..inference.checkpoint import reading
from ..inference.model import LoadedModel
from ..io import Circle
from .assessment import assess
from .baselines import Baselines
from .tasks import Classification, Outputs, Regression, Task


def score_model(
    model: LoadedModel, circles: Iterable[Circle], place: str, train: list[Circle], train_place: str
) -> dict[str, Any]:
    """What metrics.json holds. The baselines are fitted to `train`, or if that is empty, are the model's own."""
    # A saved regression model's outputs are already in the labels' units.
    task = Classification(model.classes) if len(model.classes) > 1 else Regression(0, 1)
    baselines = _fitted_baselines(model, task, train, train_place) if train else _saved_baselines(model)
    kept: list[Circle] = []  # only to compare with `train`; otherwise the input streams
    parts = []
    for batch, logits in model.logits(circles):
        sizes = [len(circle.sequence) for circle in batch]
        parts.append(
            (logits.double().numpy(), task.targets(batch, place), sizes, baselines(batch) if baselines else {})
        )
        kept += batch if train else []
    *arrays, by_baseline = zip(*parts, strict=True)
    values, targets, lengths = map(np.concatenate, arrays)
    baseline_outputs = {name: Outputs.joined([part[name] for part in by_baseline]) for name in by_baseline[0]}
    scores, record = assess(task, Outputs(values, model.config.class_weights), baseline_outputs, targets, lengths)
    run = {"test": scores, **record, "circles": {"test": len(values)}}
    run |= {"classes": task.classes} if isinstance(task, Classification) else {}
    return run | ({"shared": shared_between({"train": train, "test": kept})} if train else {})


def _fitted_baselines(model: LoadedModel, task: Task, circles: list[Circle], place: str) -> Baselines:
    task.targets(circles, place)  # to name the file if a label is unknown
    splits = split_circles(circles, {"train": 0.9, "dev": 0.1}, seed=0, stratify=isinstance(task, Classification))
    return Baselines.fit(task, splits["train"], splits["dev"], model.encoder.stranded, model.encoder.cut, seed=0)


def _saved_baselines(model: LoadedModel) -> Baselines | None:
    with reading(model.name):
        return Baselines.from_json(model.baselines) if model.baselines else None
