"""All that is reported of a model on held-out circles, beside the baselines."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from .tasks import Outputs, Task
from .wording import verdict

_LENGTHS = (0, 200, 500, 1_000, 2_000, 10_000, 200_000, np.inf)
_NO_BASELINES = "The model was saved without baselines; give --train to fit them."


def assess(
    task: Task, model: Outputs, baselines: dict[str, Outputs], targets: np.ndarray, lengths: np.ndarray
) -> tuple[dict[str, float], dict[str, Any]]:
    """The model's scores, and the rest of the record: intervals, baselines, verdict, curves and scores by length."""
    scores, key = task.score(model, targets), task.main_metric
    baseline_scores = {name: task.score(outputs, targets) for name, outputs in baselines.items()}
    best = max(baseline_scores, key=lambda name: baseline_scores[name][key], default=None)
    draws, leads = [], []
    for chosen in _resamples(len(targets)):
        draws.append(task.quick_score(model.of(chosen), targets[chosen]))
        if best:
            leads.append(draws[-1][key] - task.main_score(baselines[best].of(chosen), targets[chosen]))
    record = {
        "verdict": verdict(key, scores[key], best, baseline_scores[best][key], _interval(leads)[0])
        if best
        else _NO_BASELINES,
        "intervals": {name: _interval([draw[name] for draw in draws if name in draw]) for name in scores},
        "baselines": baseline_scores,
        **task.details(model, targets),
        "by_length": list(_by_length(task, model, targets, lengths)),
    }
    return scores, record


def _resamples(circles: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    return (rng.integers(circles, size=circles) for _ in range(1000 if circles <= 20_000 else 200))


def _interval(values: list[float]) -> list[float]:
    return np.quantile(values, [0.025, 0.975]).tolist()


def _by_length(task: Task, model: Outputs, targets: np.ndarray, lengths: np.ndarray) -> Iterator[dict[str, Any]]:
    for low, high in pairwise(_LENGTHS):
        if len(chosen := np.flatnonzero((low <= lengths) & (lengths < high))):
            bases = [int(lengths[chosen].min()), int(lengths[chosen].max())]
            yield {"bases": bases, "circles": len(chosen), **task.quick_score(model.of(chosen), targets[chosen])}
