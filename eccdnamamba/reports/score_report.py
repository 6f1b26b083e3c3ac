"""The report of `finetune` and `evaluate`. It is drawn from what metrics.json and samples.tsv hold."""

from collections.abc import Iterator, Sequence
from typing import Any

from markupsafe import Markup
from matplotlib.figure import Figure

from ..evaluation.wording import (
    METRIC_NAMES,
    baseline_name,
    calibration_verdict,
    circle_counts,
    final_split,
    shared_warnings,
)
from .page import heading, image, page, panel, paragraph, plain, table

_MOST_CURVES, _MOST_NAMED = 10, 60

Rows = Sequence[dict[str, Any]]


def score_report(run: dict[str, Any], samples: Rows = ()) -> str:
    return page("eccDNAMamba: how the model scores", _parts(run, samples))


def _cells(scores: dict[str, float], names: list[str]) -> list[str]:
    return [f"{scores[name]:.3f}" if name in scores else "" for name in names]


def _score_table(scores: dict[str, float], record: dict[str, Any]) -> Markup:
    names = [name for name in METRIC_NAMES if name in scores]
    spans = ["{:.3f} to {:.3f}".format(*record["intervals"][n]) if n in record["intervals"] else "" for n in names]
    others = ([baseline_name(name), *_cells(values, names)] for name, values in record["baselines"].items())
    rows = [["this model", *_cells(scores, names)], ["95% interval", *spans], *others]
    return table(["", *(METRIC_NAMES[name] for name in names)], rows)


def _sample_parts(run: dict[str, Any], samples: Rows) -> Iterator[Markup]:
    if "by_sample" in run or samples:
        yield heading("Samples")
        yield paragraph("A sample's call is made from the mean of its circles' predictions.")
    if "by_sample" in run:
        yield _score_table(run["by_sample"]["scores"], run["by_sample"])
    if samples:
        yield image(_sample_plot(samples, run.get("classes")), "each sample's mean prediction, by its label")


def _sample_plot(samples: Rows, classes: list[str] | None) -> Figure:
    """For two classes, the probability of the second; for more, that of each sample's own class."""

    def value(row: dict[str, Any]) -> float:
        return (
            row["value"]
            if not classes
            else row[f"p_{classes[1] if len(classes) == 2 else row['label'] or row['call']}"]
        )

    rows = sorted(samples, key=lambda row: (str(row["label"]) if classes else row["label"] or 0, value(row)))
    figure = panel(1.6 + 0.22 * min(len(rows), _MOST_NAMED))
    axes, lines = figure.subplots(), []
    for label in dict.fromkeys(row["label"] for row in rows) if classes else [None]:
        points = [(value(row), place) for place, row in enumerate(rows) if not classes or row["label"] == label]
        lines += axes.plot(
            *zip(*points, strict=True), "o", label=plain(label or ("several labels" if classes else "predicted"))
        )
    if classes:
        subject = plain(classes[1], 16) if len(classes) == 2 else "its own class"
        axes.axvline(1 / len(classes), color="grey", linestyle=":")
        axes.set(xlim=(0, 1), xlabel=f"mean probability of {subject}")
    else:
        lines += axes.plot([row["label"] for row in rows], range(len(rows)), "x", label="label")
    named = rows if len(rows) <= _MOST_NAMED else []
    axes.set_yticks(range(len(named)), [f"{plain(row['sample'], 20)} ({row['circles']:,})" for row in named])
    axes.set(ylabel="sample (circles)", ylim=(len(rows) - 0.4, -0.6))
    figure.legend(lines, [str(line.get_label()) for line in lines], loc="outside upper center", ncols=2, frameon=False)
    return figure


def _parts(run: dict[str, Any], samples: Rows) -> Iterator[Markup]:
    split = final_split(run)
    names = [name for name in METRIC_NAMES if name in run[split]]
    titles = [METRIC_NAMES[name] for name in names]
    yield paragraph(run["verdict"], lead=True)
    yield paragraph(circle_counts(run))
    yield from (paragraph(warning, lead=True) for warning in shared_warnings(run))
    yield from _sample_parts(run, samples)

    yield heading("Held-out circles" if run.get("folds") else f"Circles of the {split} set")
    yield _score_table(run[split], run)
    by_sample = run.get("resampled") == "samples"
    method = (
        "the samples, and then their circles"
        if by_sample
        else "the circles, so they ignore differences between samples"
    )
    yield paragraph(
        f"The baselines are fitted to the model's own training circles. Intervals come from resampling {method}. "
        "They leave out the differences between training runs."
    )
    if "confusion" in run:
        yield from _class_parts(run)
    yield heading("Scores by length")
    rows = (["{:,} to {:,} bp".format(*b["bases"]), f"{b['circles']:,}", *_cells(b, names)] for b in run["by_length"])
    yield table(["length", "circles", *titles], rows)
    if len(run.get("history", [])) > 1:
        yield heading("Training")
        yield image(_history(run), "dev loss against training step")


def _class_parts(run: dict[str, Any]) -> Iterator[Markup]:
    yield heading("Confusion matrix")
    rows = ([name, *(f"{n:,}" for n in row)] for name, row in zip(run["classes"], run["confusion"], strict=True))
    yield table(["true class", *(f"predicted {name}" for name in run["classes"])], rows)
    yield heading("ROC and calibration")
    yield paragraph(calibration_verdict(run))
    for name in [*run["roc"]][:_MOST_CURVES]:
        yield image(_roc_plot(run, name), f"ROC curves of the model and the baselines for {name}")
    yield image(_calibration_plot(run), "observed against predicted probabilities")
    if len(run["roc"]) > _MOST_CURVES:
        yield paragraph(f"The first {_MOST_CURVES} classes are drawn; metrics.json has the curves of all.")
    if "by_sample" in run:
        yield paragraph(
            "A model that was trained with whole samples held out takes the classes to be equally common. If they "
            "are not among these circles, the calibration curve lies off the diagonal."
        )


def _unit_square(**labels: str) -> tuple[Figure, Any]:
    figure = panel(4.5)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), **labels)
    return figure, axes


def _roc_plot(run: dict[str, Any], name: str) -> Figure:
    title = f"ROC: {plain(name, 18)} against the rest"
    figure, axes = _unit_square(xlabel="false positive rate", ylabel="true positive rate", title=title)
    baselines = {f"trees on {kind}": curves for kind, curves in run.get("baseline_roc", {}).items()}
    for label, curves in {"this model": run["roc"], **baselines}.items():
        style = {"linewidth": 1.2} if label in baselines else {"linewidth": 2.2, "zorder": 3}
        axes.plot(curves[name]["false_positive_rate"], curves[name]["true_positive_rate"], label=label, **style)
    axes.legend(loc="lower right")
    return figure


def _calibration_plot(run: dict[str, Any]) -> Figure:
    subject = plain(run["classes"][1], 18) if len(run["classes"]) == 2 else "the likeliest class"
    figure, axes = _unit_square(
        xlabel=f"probability given to {subject}", ylabel="fraction that was that class", title="Calibration"
    )
    predicted, observed, circles = (
        [row[key] for row in run["calibration"]] for key in ("predicted", "observed", "circles")
    )
    axes.plot(predicted, observed)
    axes.scatter(predicted, observed, [8 + 110 * n / max(circles) for n in circles], label="larger dots: more circles")
    axes.legend(loc="lower right")
    return figure


def _history(run: dict[str, Any]) -> Figure:
    figure = panel(2.8)
    axes = figure.subplots()
    axes.plot([entry["step"] for entry in run["history"]], [entry["loss"] for entry in run["history"]], "o-")
    axes.plot(run["dev"]["step"], run["dev"]["loss"], "*", markersize=15, label="the weights that were kept")
    axes.set(xlabel="step", ylabel="dev loss")
    axes.legend()
    return figure
