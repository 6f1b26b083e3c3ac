"""The files that `explain` writes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..inference.attribution import Explanation
from ..io import Circle, write_table
from ..io.circle import span
from ..io.regions import format_location
from .circle_plot import plot_circle
from .page import rendered, rounded

ATTRIBUTION_FILES = ("attributions.tsv", "circles.tsv")  # and plots and bedGraphs, whose names come from the circles
_SUMMARY = (
    "id",
    "length",
    "label",
    "target",
    "score",
    "baseline_score",
    "completeness_error",
    "steps",
    "files",
    "sample",
    "location",
    "probability",
    "baseline",
)


def write_attributions(
    folder: Path, explanations: Iterable[Explanation], plots: float, plot_format: str
) -> list[float]:
    """Draw the first `plots` circles, and return each circle's completeness error."""
    summary: list[list[Any]] = []

    def base_rows() -> Iterator[Sequence[Any]]:
        for number, result in enumerate(explanations, start=1):
            circle, files = result.circle, {}
            name = f"{number:03}_{re.sub(r'[^A-Za-z0-9-]+', '_', circle.id)[:60]}"
            if number <= plots:
                files[f"plots/{name}.{plot_format}"] = rendered(plot_circle(result), plot_format)
            if span(circle.fragments) == len(circle.sequence):
                files[f"bedgraph/{name}.bedgraph"] = "".join(bedgraph(circle, result.attributions)).encode()
            for path, content in files.items():
                (folder / path).parent.mkdir(exist_ok=True)
                (folder / path).write_bytes(content)
            numbers = (float(f"{value:.5g}") for value in (result.score, result.baseline_score, result.error))
            summary.append([circle.id, len(circle.sequence), result.label, result.target, *numbers, result.steps, name])
            summary[-1] += (
                circle.sample,
                format_location(circle.fragments),
                rounded(result.probability),
                result.baseline,
            )
            for position, (base, value) in enumerate(zip(circle.sequence, result.attributions, strict=True), start=1):
                yield circle.id, position, base, float(f"{value:.5g}"), circle.sample

    write_table(folder / "attributions.tsv", ("id", "position", "base", "attribution", "sample"), base_rows())
    write_table(folder / "circles.tsv", _SUMMARY, summary)
    return [row[_SUMMARY.index("completeness_error")] for row in summary]


def bedgraph(circle: Circle, values: np.ndarray) -> Iterator[str]:
    """Sorted lines that do not overlap. A place that the circle holds twice gets the sum of both."""
    pieces = np.split(values, np.cumsum([span([fragment]) for fragment in circle.fragments])[:-1])
    for chrom in sorted({fragment.chrom for fragment in circle.fragments}):
        own = [pair for pair in zip(circle.fragments, pieces, strict=True) if pair[0].chrom == chrom]
        places, owners = np.unique(np.concatenate([np.arange(f.start, f.end) for f, _ in own]), return_inverse=True)
        sums = np.bincount(owners, np.concatenate([piece[::-1] if f.strand == "-" else piece for f, piece in own]))
        starts = np.flatnonzero(np.r_[True, (np.diff(places) != 1) | (np.diff(sums) != 0)])
        for first, after in zip(starts, [*starts[1:], len(places)], strict=True):
            yield f"{chrom}\t{places[first]}\t{places[after - 1] + 1}\t{sums[first]:.5g}\n"
