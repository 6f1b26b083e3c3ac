"""All that is reported of a model on held-out circles and samples, beside the baselines."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..data.samples import Samples, is_constant
from ..inference.classes import sample_rows
from .resampling import prediction_test, resampled_circles, resampled_samples
from .tasks import Outputs, Task
from .wording import comparison, sample_verdict, scope

_LENGTHS = (0, 200, 500, 1_000, 2_000, 10_000, 200_000, np.inf)
SAMPLE_BASELINE = "sample sizes"


@dataclass
class HeldOut:
    """Predictions on circles that were not trained on.

    Args:
        sample_baseline: For each sample, the outputs of the baseline on its circle count and size distribution.
        shared_samples: How many of the samples were trained on too, or None if that is unknown.
        folded: Whether the predictions come from a cross-validation.
    """

    model: Outputs
    baselines: dict[str, Outputs]
    targets: np.ndarray
    lengths: np.ndarray
    samples: Samples | None = None
    sample_baseline: Outputs | None = None
    shared_samples: int | None = None
    folded: bool = False

    @property
    def by_sample(self) -> bool:
        return self.samples is not None and is_constant(self.targets, self.samples.of_circle)


def assess(task: Task, held_out: HeldOut) -> tuple[dict[str, float], dict[str, Any]]:
    """The model's scores, and the rest of the record: intervals, baselines, verdict, curves and scores by length."""
    model, targets, samples = held_out.model, held_out.targets, held_out.samples
    draws = resampled_circles(len(targets), samples, task.strata(targets))
    scores = task.score(model, targets)
    record = _compared(task, task.main_metric, model, held_out.baselines, targets, draws)
    record |= {"resampled": "samples" if samples else "circles", "shared_samples": held_out.shared_samples}
    record |= {**task.details(model, targets), "by_length": list(_by_length(task, model, targets, held_out.lengths))}
    if "roc" in record:
        record["baseline_roc"] = {name: task.details(own, targets)["roc"] for name, own in held_out.baselines.items()}
    record["verdict"] = f"{record['verdict']} {scope(held_out.shared_samples)}".rstrip()
    if samples and held_out.by_sample and not held_out.shared_samples and np.ptp(targets):
        record["by_sample"] = _by_sample(task, held_out, samples)
        record["verdict"] = f"{record['by_sample'].pop('verdict')} {scope(held_out.shared_samples)}".rstrip()
    return scores, record


def sample_table(task: Task, held_out: HeldOut) -> list[dict[str, Any]]:
    """The rows of samples.tsv. A sample whose circles have several labels has none."""
    if (samples := held_out.samples) is None:
        return []
    means = samples.means(task.predictions(held_out.model.values))
    rows = sample_rows(samples.names, samples.sizes.tolist(), means, task.outputs, held_out.model.class_weights)
    labels = (task.label_of(own[0]) if not np.ptp(own) else None for own in samples.split(held_out.targets))
    return [{"sample": row["sample"], "label": label, **row} for row, label in zip(rows, labels, strict=True)]


def _by_sample(task: Task, held_out: HeldOut, samples: Samples) -> dict[str, Any]:
    """Each sample's prediction is the mean of its circles'."""

    def averaged(outputs: Outputs) -> Outputs:
        return task.outputs_of(samples.means(task.predictions(outputs.values)), outputs.class_weights)

    model, targets = averaged(held_out.model), samples.first(held_out.targets)
    baselines = {name: averaged(outputs) for name, outputs in held_out.baselines.items()}
    baselines |= {SAMPLE_BASELINE: held_out.sample_baseline} if held_out.sample_baseline else {}
    draws = resampled_samples(samples.units, task.strata(targets), 1000)
    # A mean over circles is not the probability of the sample's class, so its calibration is not scored.
    scores = {name: value for name, value in task.quick_score(model, targets).items() if name not in ("ece", "loss")}
    record = {"samples": len(targets), "scores": scores}
    record |= _compared(task, task.sample_metric, model, baselines, targets, draws)
    record |= prediction_test(task.predictions(model.values), targets, samples.units, held_out.folded)
    return record | {"verdict": sample_verdict(task.sample_metric, record)}


def _compared(
    task: Task,
    key: str,
    model: Outputs,
    baselines: dict[str, Outputs],
    targets: np.ndarray,
    draws: Iterable[np.ndarray],
) -> dict[str, Any]:
    """Bootstrap intervals, the baselines' scores, and a sentence on the model's lead over the best of them."""
    score: Callable[..., dict[str, float]] = task.quick_score
    scores, others = score(model, targets), {name: score(outputs, targets) for name, outputs in baselines.items()}
    best = max(others, key=lambda name: others[name][key], default=None)
    resampled, leads = [], []
    for chosen in draws:
        resampled.append(score(model.of(chosen), targets[chosen]))
        if best and key in resampled[-1]:
            leads.append(resampled[-1][key] - task.one_score(key, baselines[best].of(chosen), targets[chosen]))
    verdict = comparison(key, scores[key], best, others[best][key], _interval(leads)[0]) if best else None
    return {
        "verdict": verdict or "The model was saved without baselines; give --train to fit them.",
        "intervals": {name: _interval([draw[name] for draw in resampled if name in draw]) for name in scores},
        "baselines": others,
    }


def _interval(values: list[float]) -> list[float]:
    return np.quantile(values, [0.025, 0.975]).tolist()


def _by_length(task: Task, model: Outputs, targets: np.ndarray, lengths: np.ndarray) -> Iterator[dict[str, Any]]:
    for low, high in pairwise(_LENGTHS):
        if len(chosen := np.flatnonzero((low <= lengths) & (lengths < high))):
            bases = [int(lengths[chosen].min()), int(lengths[chosen].max())]
            yield {"bases": bases, "circles": len(chosen), **task.quick_score(model.of(chosen), targets[chosen])}
