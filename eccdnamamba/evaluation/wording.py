"""How a run's record is put into words, alike in the log, the card and the report."""

from collections.abc import Iterator
from typing import Any

METRIC_NAMES = {
    **{"f1": "macro-F1", "accuracy": "accuracy", "precision": "macro precision", "recall": "macro recall"},
    **{"mcc": "MCC", "auroc": "AUROC", "ece": "calibration error", "r2": "R²", "rmse": "RMSE", "loss": "loss"},
}


def final_split(run: dict[str, Any]) -> str:
    return "test" if "test" in run else "dev"


def summary(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in scores.items() if name != "step")


def shared_warnings(run: dict[str, Any]) -> Iterator[str]:
    for pair, counts in run.get("shared", {}).items():
        if found := ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in counts.items() if count):
            yield f"The splits {pair.replace('/', ' and ')} share {found}, so scores may be too high."


def verdict(metric: str, score: float, baseline: str, baseline_score: float, least_lead: float) -> str:
    """The model beside the best baseline. `least_lead` is the lower end of the interval of their difference."""
    figures = f"{METRIC_NAMES[metric]} {score:.3f}, against {baseline_score:.3f} for boosted trees on {baseline}"
    if score <= baseline_score:
        return f"The model does not beat the best baseline: {figures}."
    if least_lead <= 0:
        return f"The model does not clearly beat the best baseline: {figures}, a lead that could be chance."
    return f"The model beats every baseline: {figures}."
