"""How a run's record is put into words, alike in the log, the card and the report."""

from collections.abc import Iterator
from typing import Any

from .calibration import Reliability, reliability
from .resampling import SIGNIFICANCE

_GOOD_CALIBRATION, _FAIR_CALIBRATION = 0.05, 0.1  # the largest expected calibration errors that are so called

METRIC_NAMES = {
    **{"f1": "macro-F1", "accuracy": "accuracy", "precision": "macro precision", "recall": "macro recall"},
    **{"mcc": "MCC", "auroc": "AUROC", "ece": "calibration error", "r2": "R²", "rmse": "RMSE", "loss": "loss"},
}


def final_split(run: dict[str, Any]) -> str:
    return "test" if "test" in run else "dev"


def summary(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in scores.items() if name != "step")


def baseline_name(name: str) -> str:
    return "a linear model on circle count and sizes" if name == "sample sizes" else f"boosted trees on {name}"


def circle_counts(run: dict[str, Any]) -> str:
    counts = run["circles"]
    if run.get("folds"):
        return (
            f"Each of {counts['test']:,} circles was scored once, in a cross-validation of {run['folds']} folds. The "
            f"saved model was then trained on {counts['train']:,} of them, and chosen on {counts['dev']:,}."
        )
    return "Circles: " + ", ".join(f"{count:,} {name}" for name, count in counts.items()) + "."


def shared_warnings(run: dict[str, Any]) -> Iterator[str]:
    for pair, counts in run.get("shared", {}).items():
        if found := ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in counts.items() if count):
            yield f"The splits {pair.replace('/', ' and ')} share {found}, so scores may be too high."
    left_out = run.get("left_out", {})
    if left_out.get("training_circles", 0) is None:
        yield "The model has no record of its training circles, so it is unknown whether any of these are among them."
    for kind, text in (
        ("training_circles", "copies or near copies of training circles"),
        ("out_of_range", "outside the training range"),
    ):
        if left_out.get(kind):
            yield f"{left_out[kind]:,} circles were left out as {text}."


def scope(shared_samples: int | None) -> str:
    if shared_samples is None:
        return "It is unknown whether the score holds for new samples."
    return "Samples of the same name or patient were trained on, so the score does not speak for new ones." * bool(
        shared_samples
    )


def comparison(metric: str, score: float, baseline: str, baseline_score: float, least_lead: float) -> str:
    """The model beside the best baseline. `least_lead` is the lower end of the interval of their difference."""
    figures = f"{METRIC_NAMES[metric]} {score:.3f}, against {baseline_score:.3f} for {baseline_name(baseline)}"
    if score <= baseline_score:
        return f"The model does not beat the best baseline: {figures}."
    if least_lead <= 0:
        return f"The model does not clearly beat the best baseline: {figures}, a lead that could be chance."
    return f"The model beats every baseline: {figures}."


def calibration_verdict(run: dict[str, Any]) -> str:
    """One sentence on whether a classifier's probabilities can be taken at face value."""
    found = reliability(run["calibration"])
    gap = f"on average they are {100 * found.error:.1f} percentage points from the observed frequencies"
    if found.error <= _GOOD_CALIBRATION and found.chance_error <= _FAIR_CALIBRATION:
        return f"The probabilities are well calibrated: {gap}."
    if found.error <= found.chance_error:
        chance = f"chance alone could give {100 * found.chance_error:.1f}"
        return f"There are too few circles to tell whether the probabilities are calibrated: {gap}, and {chance}."
    grade = "only roughly" if found.error <= _FAIR_CALIBRATION else "poorly"
    return f"The probabilities are {grade} calibrated: {gap}{_tendency(found, run['classes'])}."


def _tendency(found: Reliability, classes: list[str]) -> str:
    """The direction of the error, if one accounts for most of it. Bins of several classes are of the likeliest."""
    confidence = found.overconfidence if len(classes) == 2 else found.bias
    if max(abs(confidence), abs(found.bias)) < found.error / 2:
        return ""
    if abs(confidence) >= abs(found.bias):
        return f", and the model is {'over' if confidence > 0 else 'under'}confident"
    return f", and those of {classes[int(found.bias > 0)]} are too high"


def sample_verdict(metric: str, record: dict[str, Any]) -> str:
    """A lead over the baselines is mentioned only if the model has been shown to do better than chance."""
    count, scores = record["samples"], record["scores"]
    figures = (
        f"{round(scores['accuracy'] * count)} of {count} right, " if "accuracy" in scores else f"{count} samples, "
    )
    figures += f"{METRIC_NAMES[metric]} {scores[metric]:.2f}, permutation p = {record['p_value']:.2g}"
    if record["p_value"] <= SIGNIFICANCE:
        return f"The model predicts held-out samples better than chance ({figures}). {record['verdict']}"
    too_few = " With so few samples, not even a perfect result would be significant."
    too_few *= record["least_p_value"] > SIGNIFICANCE
    return f"There is no evidence that the model predicts held-out samples better than chance ({figures}).{too_few}"
