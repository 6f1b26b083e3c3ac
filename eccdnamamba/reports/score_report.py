"""The report of `finetune` and `evaluate`. It is drawn from what metrics.json holds, and from nothing else."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from markupsafe import Markup
from matplotlib.figure import Figure

from ..evaluation.wording import METRIC_NAMES, final_split, shared_warnings
from .page import heading, image, paragraph, plain, table, write_page

_MOST_CURVES = 10


def write_score_report(path: Path, run: dict[str, Any]) -> None:
    write_page(path, "eccDNAMamba: how the model scores", _parts(run))


def _cells(scores: dict[str, float], names: list[str]) -> list[str]:
    return [f"{scores[name]:.3f}" if name in scores else "" for name in names]


def _parts(run: dict[str, Any]) -> Iterator[Markup]:
    split = final_split(run)
    names = [name for name in METRIC_NAMES if name in run[split]]
    titles = [METRIC_NAMES[name] for name in names]
    yield paragraph(run["verdict"], lead=True)
    yield paragraph("Circles: " + ", ".join(f"{count:,} {name}" for name, count in run["circles"].items()) + ".")
    if split == "dev":
        yield paragraph("There was no test set. The model was chosen on dev, so these scores are optimistic.")
    yield from (paragraph(warning, lead=True) for warning in shared_warnings(run))

    yield heading(f"Scores on {split}")
    spans = ["{:.3f} to {:.3f}".format(*run["intervals"][name]) if name in run["intervals"] else "" for name in names]
    others = ([f"trees on {name}", *_cells(scores, names)] for name, scores in run["baselines"].items())
    yield table(["", *titles], [["this model", *_cells(run[split], names)], ["95% interval", *spans], *others])
    yield paragraph(
        "The baselines are boosted trees, fitted to the model's own training circles. Intervals come from resampling "
        "the circles, so they leave out the differences between samples and between training runs."
    )
    if "confusion" in run:
        yield heading("Confusion matrix")
        rows = ([name, *(f"{n:,}" for n in row)] for name, row in zip(run["classes"], run["confusion"], strict=True))
        yield table(["true class", *(f"predicted {name}" for name in run["classes"])], rows)
        yield heading("ROC and calibration")
        yield image(_curves(run), "ROC curves, and observed against predicted probabilities")
    yield heading("Scores by length")
    rows = (["{:,} to {:,}".format(*b["bases"]), f"{b['circles']:,}", *_cells(b, names)] for b in run["by_length"])
    yield table(["bases", "circles", *titles], rows)
    if len(run.get("history", [])) > 1:
        yield heading("Training")
        yield image(_history(run), "dev loss against training step")


def _curves(run: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    roc, calibration = figure.subplots(1, 2)
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    curves = list(run["roc"].items())[:_MOST_CURVES]
    lines = [roc.plot(curve["false_positive_rate"], curve["true_positive_rate"])[0] for _, curve in curves]
    if lines:
        roc.legend(lines, [plain(name) for name, _ in curves], title="against the rest", loc="lower right")
    roc.set(xlabel="false positive rate", ylabel="true positive rate", title="ROC")
    bins = run["calibration"]
    calibration.plot([entry["predicted"] for entry in bins], [entry["observed"] for entry in bins], "o-")
    subject = plain(run["classes"][1]) if len(run["classes"]) == 2 else "the likeliest class"
    calibration.set(
        xlabel=f"probability given to {subject}", ylabel="fraction that was that class", title="Calibration"
    )
    return figure


def _history(run: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(6, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.plot([entry["step"] for entry in run["history"]], [entry["loss"] for entry in run["history"]], "o-")
    axes.plot(run["dev"]["step"], run["dev"]["loss"], "*", markersize=15, label="the weights that were kept")
    axes.set(xlabel="step", ylabel="dev loss")
    axes.legend()
    return figure
