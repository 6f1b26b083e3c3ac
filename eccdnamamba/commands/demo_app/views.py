"""The app's HTML. All text is escaped, and each row and point carries its circle's index."""

import base64
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from uuid import uuid4

import numpy as np
from markupsafe import Markup

from ...inference.attribution import Explanation
from ...inference.checkpoint import model_file
from ...inference.model import LoadedModel
from ...reports.circle_plot import headline, percent, plot_circle
from ...reports.page import rendered
from .results import Results

_COLOURS = ("#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#0072b2", "#d55e00", "#999933", "#882255")
_UNKNOWN, _EXAMPLE = "#666666", "#cccccc"
_NO_PREDICTION = "no prediction"
_MAP_SIZE, _MAP_MARGIN = np.array([400, 210]), 10

HELP = Markup(
    "<p>Click a row or a point to see which bases led to its prediction.</p><p>The examples are 15 human eccDNA calls "
    "(<i>real</i>) and 15 other stretches of the genome (<i>control</i>), drawn at random from a test set.</p>"
)


def introduction(classifier: LoadedModel) -> Markup:
    """What the classifier tells apart, what it is, and how well it scored."""
    source, classes = classifier.hub_id or classifier.folder, classifier.classes
    name = classifier.hub_id or (classifier.folder.name if classifier.folder else classifier.name)
    task = f"tells apart {', '.join(classes[:-1])} and {classes[-1]}" if len(classes) > 1 else "predicts a number"
    said, scores = f"The model '{name}' {task}.", "It has no record of how well it scores."
    with suppress(OSError, ValueError, KeyError, TypeError):
        run = json.loads(model_file(str(source), "metrics.json").read_bytes())
        scores = "" if "origin" in run else run["verdict"]
        said = run.get("origin", said)
    size = classifier.network.num_parameters()
    model = f"It is an eccDNAMamba network of {size:,} parameters. For research use only."
    return Markup("<h1>eccDNAMamba</h1><p>{} {} {}</p>").format(said, scores, model)


def notice(text: str, kind: str = "") -> Markup:
    """`kind` is "busy" or "error", if it is either."""
    return Markup('<p class="notice {}" role="{}">{}</p>').format(kind, "alert" if kind == "error" else "status", text)


def status(content: Markup) -> Markup:
    """It differs from every earlier one, so that the page sees the server answer even if the words are the same."""
    return Markup('<div data-answer="{}">{}</div>').format(uuid4().hex, content)


def summary(results: Results, classes: list[str]) -> Markup:
    counts = Counter(_outcome(row) for row in results.rows)
    parts = [f"{counts[name]:,} predicted {name}" for name in classes if counts[name] and len(classes) > 1]
    parts += [f"{counts[None]:,} with {_NO_PREDICTION}"] * bool(counts[None])
    circles = f"{len(results.rows):,} circle{'s' * (len(results.rows) > 1)} from {results.source}"
    return notice(f"{circles}{': ' * bool(parts)}{', '.join(parts)}.")


def overview(results: Results, classes: list[str]) -> Markup:
    """The table and the map."""
    outcomes = [_outcome(row) for row in results.rows]
    colours = {None: _UNKNOWN} | {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(classes)}
    named = [*classes, None] if len(classes) > 1 else [None]
    keys = {name or _NO_PREDICTION: colours[name] for name in named if name in outcomes}
    keys |= {"the examples": _EXAMPLE} if len(results.points) > len(outcomes) else {}
    own = [colours[name] for name in outcomes]
    template = Markup(
        '<div class="rows">{}</div><p class="caption">Embedding map: circles that look alike to the model lie close '
        'together. {}</p><svg class="map" viewBox="0 0 {} {}" role="img" aria-label="Embedding map">{}</svg>'
    )
    legend = Markup(" ").join(_keyed(*pair) for pair in keys.items())
    return template.format(_table(results, classes, own), legend, *_MAP_SIZE, Markup().join(_points(results, own)))


def _outcome(row: dict[str, Any]) -> str | None:
    return None if row["reason"] else row.get("label", "value")


def _keyed(text: str, colour: str) -> Markup:
    return Markup('<span class="key"><i style="background:{}"></i>{}</span>').format(colour, text)


def _table(results: Results, classes: list[str], colours: list[str]) -> Markup:
    line = Markup('<tr data-index="{}"><td><button>{}</button></td><td>{:,}</td><td>{}</td><td>{}</td></tr>')
    lines = []
    for index, (row, colour) in enumerate(zip(results.rows, colours, strict=True)):
        text, probability = _NO_PREDICTION, ""
        if not row["reason"] and len(classes) == 1:
            text = f"{row['value']:.4g}"
        elif not row["reason"]:
            text, probability = row["label"], percent(row[f"p_{row['label']}"])
        lines.append(line.format(index, row["id"], row["length"], _keyed(text, colour), probability))
    header = ("circle", "bases", "predicted", "probability" * (len(classes) > 1))
    titles = Markup().join(Markup("<th>{}</th>").format(name) for name in header)
    return Markup("<table><thead><tr>{}</tr></thead><tbody>{}</tbody></table>").format(titles, Markup().join(lines))


def _points(results: Results, colours: list[str]) -> Iterator[Markup]:
    centred = results.points - (results.points.max(0) + results.points.min(0)) / 2
    places = _MAP_SIZE / 2 + centred / np.ptp(centred, axis=0).clip(1e-3) * (_MAP_SIZE - 2 * _MAP_MARGIN)
    for x, y in places[len(colours) :].tolist():
        yield Markup('<circle cx="{:.1f}" cy="{:.1f}" r="3.5" fill="{}"/>').format(x, y, _EXAMPLE)
    point = Markup('<circle data-index="{}" cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"><title>{}</title></circle>')
    for index, (circle, colour) in enumerate(zip(results.circles, colours, strict=True)):
        yield point.format(index, *places[index].tolist(), 6 if len(colours) < 200 else 2.5, colour, circle.id)


def plot(result: Explanation, note: str | None) -> Markup:
    """`note` says why the prediction is not the likeliest class, if it is not."""
    address = "data:image/svg+xml;base64," + base64.b64encode(rendered(plot_circle(result), "svg")).decode()
    template = Markup(
        '<img alt="{}: {}" src="{}"><p class="caption">{} '
        '<a download="attributions.svg" href="{}">Download the plot</a></p>'
    )
    return template.format(result.circle.id, headline(result), address, note or "", address)
