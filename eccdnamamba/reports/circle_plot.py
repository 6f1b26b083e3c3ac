"""One circle with its attributions, GC content, fragments and junction."""

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from ..errors import InputError
from ..inference.attribution import Explanation
from ..io import Circle
from ..io.circle import span
from ..io.regions import format_location, format_name, regions
from .page import plain

_WIDTH = 5.0  # inches; its words can still be read on a phone
_BINS, _GC_WINDOWS, _LEAST_GC_WINDOW = 400, 120, 21
_FOR, _AGAINST, _GC = "#c0392b", "#2166ac", "#2e7d32"
_FRAGMENT_COLOURS = ("#555555", "#e69f00", "#56b4e9", "#cc79a7", "#009e73", "#999933")
_GC_RADIUS, _ZERO_RADIUS, _FRAGMENT_RADIUS = 0.48, 0.77, 1.0


def plot_circle(result: Explanation) -> Figure:
    circle, length = result.circle, len(result.circle.sequence)
    figure = Figure(figsize=(_WIDTH, _WIDTH + 0.6))
    axes: Any = figure.add_axes(
        (0.13, 0.16, 0.74, 0.66), projection="polar", theta_offset=np.pi / 2, theta_direction=-1
    )
    axes.set(ylim=(0, 1.08), yticks=[], frame_on=False)
    axes.grid(False)
    ticks = [tick for tick in MaxNLocator(10, integer=True).tick_values(0, length) if 0 < tick < 0.94 * length]
    labels = ["junction", *(EngFormatter(unit="b")(tick).replace(" b", " bp") for tick in ticks)]
    axes.set_xticks(2 * np.pi * np.array([0, *ticks]) / length, labels, fontsize=9)
    axes.tick_params(pad=3)
    axes.plot([0, 0], [0.38, 1.08], color="black", linewidth=1.2, linestyle="--", zorder=5)
    axes.text(0, 0, f"{length:,} bp", ha="center", va="center", fontsize=11)

    figure.text(0.5, 0.985, plain(circle.id, 48), ha="center", va="top", fontsize=11)
    figure.text(0.5, 0.945, headline(result), ha="center", va="top", fontsize=11, weight="bold")
    keys = {"frameon": False, "fontsize": 9, "handlelength": 1.2, "columnspacing": 1}
    bars, scale = _attributions(axes, result)
    figure.legend(handles=bars, loc="upper center", bbox_to_anchor=(0.5, 0.917), ncols=2, **keys)
    notes = [Patch(alpha=0, label=text) for text in (_comparison(result), scale)]
    handles = [*notes, _gc(axes, circle.sequence), *_fragments(axes, circle)]
    figure.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0.11), **keys)
    return figure


def headline(result: Explanation) -> str:
    if result.probability is None:
        return f"Predicted value: {result.score:.4g}"
    return f"Predicted {plain(result.label, 18)}, with a probability of {percent(result.probability)}"


def percent(probability: float) -> str:
    """Never rounded to a certainty."""
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def _comparison(result: Explanation) -> str:
    if result.probability is None:
        return f"compared with {result.baseline} of value {result.baseline_score:.4g}"
    if result.neutral:
        return f"compared with {result.baseline} on which the model is undecided"
    side = "for" if result.baseline_score > 0 else "against"
    return f"compared with {result.baseline}, already {side} {plain(result.target, 18)}"


def _attributions(axes: Any, result: Explanation) -> tuple[list[Patch], str]:
    length = len(result.attributions)
    edges = np.linspace(0, length, min(length, _BINS) + 1).round().astype(int)
    means = np.add.reduceat(result.attributions, edges[:-1]) / np.diff(edges)
    peak = np.abs(means).max() or 1.0
    angles = 2 * np.pi * edges.repeat(2)[1:-1] / length
    for heights, colour in ((means.clip(min=0), _FOR), (means.clip(max=0), _AGAINST)):
        axes.fill_between(angles, _ZERO_RADIUS, _ZERO_RADIUS + 0.19 * heights.repeat(2) / peak, color=colour, lw=0.3)
    _ring(axes, _ZERO_RADIUS)
    name = "a higher value" if result.probability is None else plain(result.target, 18)
    scale = f"tallest bar: {peak:.2g} per base" + (f", over {length / _BINS:,.0f} bp" if length > 2 * _BINS else "")
    return [Patch(color=_FOR, label=f"counts for {name}"), Patch(color=_AGAINST, label="counts against")], scale


def _gc(axes: Any, sequence: str) -> Line2D:
    strong = np.isin(np.frombuffer(sequence.encode(), np.uint8), list(b"GCS"))
    length = len(strong)
    window = min(length, max(_LEAST_GC_WINDOW, length // _GC_WINDOWS))
    totals = np.r_[0, np.r_[strong, strong[:window]].cumsum()]
    centres = np.linspace(0, length, _BINS + 1)
    starts = (centres - window // 2).astype(int) % length
    shares = (totals[starts + window] - totals[starts]) / window
    reach = max(0.05, np.abs(shares - strong.mean()).max())
    _ring(axes, _GC_RADIUS)
    label = f"GC in {window:,} bp: {shares.min():.0%} to {shares.max():.0%}; the ring is {strong.mean():.0%}"
    radii = _GC_RADIUS + 0.085 * (shares - strong.mean()) / reach
    return axes.plot(2 * np.pi * centres / length, radii, color=_GC, linewidth=1, label=label)[0]


def _fragments(axes: Any, circle: Circle) -> list[Patch]:
    length, legend, done = len(circle.sequence), [], 0
    if span(circle.fragments) != length:
        _ring(axes, _FRAGMENT_RADIUS)
        return []
    for index, ((_, start, end, strand), name) in enumerate(zip(circle.fragments, _places(circle), strict=True)):
        colour = _FRAGMENT_COLOURS[index % len(_FRAGMENT_COLOURS)]
        angles = 2 * np.pi * np.linspace(done, done := done + end - start, 200) / length
        to_tip = angles - angles[0] if strand == "-" else angles[-1] - angles
        half = 0.022 * np.minimum(1, to_tip / 0.08)  # an arrow along the genome's plus strand
        axes.fill_between(angles, _FRAGMENT_RADIUS - half, _FRAGMENT_RADIUS + half, color=colour, lw=0)
        legend.append(Patch(color=colour, label=plain(name, 50)))
    if (more := len(legend) - len(_FRAGMENT_COLOURS)) > 0:
        legend[-more:] = [Patch(alpha=0, label=f"and {more:,} more fragments, clockwise")]
    return legend


def _places(circle: Circle) -> list[str]:
    """Each fragment's coordinates: as in the circle's id if that is made of them, and otherwise as in `location`."""
    with suppress(InputError):
        written = regions(circle.id)
        pairs = [*zip(written, circle.fragments, strict=False)]
        if len(written) == len(circle.fragments) and all(abs(a.start - b.start) <= 1 for a, b in pairs):
            return [format_name([a._replace(strand=b.strand)]) for a, b in pairs]
    return [f"{format_location([fragment])}, 1-based" for fragment in circle.fragments]


def _ring(axes: Any, radius: float) -> None:
    axes.plot(np.linspace(0, 2 * np.pi, 361), np.full(361, radius), color="grey", linewidth=0.5)
