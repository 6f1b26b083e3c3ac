"""One circle with its attributions, GC content, fragments and junction."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from ..inference.attribution import Explanation
from ..io import Circle
from ..io.circle import span
from .page import plain

_BINS, _GC_WINDOWS, _LEAST_GC_WINDOW = 400, 120, 21
_FOR, _AGAINST, _GC = "#c0392b", "#2166ac", "#2e7d32"
_FRAGMENT_COLOURS = ("#555555", "#e69f00", "#56b4e9", "#cc79a7", "#009e73", "#999933")
_GC_RADIUS, _ZERO_RADIUS, _FRAGMENT_RADIUS = 0.48, 0.77, 1.0


def plot_circle(result: Explanation) -> Figure:
    circle, length = result.circle, len(result.circle.sequence)
    figure = Figure(figsize=(7, 8))
    axes: Any = figure.add_axes(
        (0.11, 0.19, 0.78, 0.68), projection="polar", theta_offset=np.pi / 2, theta_direction=-1
    )
    axes.set(ylim=(0, 1.08), yticks=[], frame_on=False)
    axes.grid(False)
    ticks = [tick for tick in MaxNLocator(10, integer=True).tick_values(0, length) if 0 < tick < 0.96 * length]
    labels = ["junction", *(EngFormatter(unit="b")(tick).replace(" b", " bp") for tick in ticks)]
    axes.set_xticks(2 * np.pi * np.array([0, *ticks]) / length, labels)
    axes.tick_params(pad=8)
    axes.plot([0, 0], [0.38, 1.08], color="black", linewidth=1.2, linestyle="--", zorder=5)

    legend = [*_attributions(axes, result), _gc(axes, circle.sequence), *_fragments(axes, circle)]
    figure.legend(handles=legend, loc="lower center", ncols=2, frameon=False, fontsize=9)
    prediction = f"value {result.score:.4g}" if result.label == "value" else f"predicted {plain(result.label, 18)}"
    axes.text(0, 0, f"{length:,} bp\n{prediction}", ha="center", va="center", fontsize=12)
    sums = f"score {result.score:.3g}, from {result.baseline_score:.3g} with every token masked"
    figure.suptitle(f"{plain(circle.id, 60)}\n{sums}; completeness error {result.error:.1g}", fontsize=11)
    return figure


def _attributions(axes: Any, result: Explanation) -> list[Patch]:
    length = len(result.attributions)
    edges = np.linspace(0, length, min(length, _BINS) + 1).round().astype(int)
    means = np.add.reduceat(result.attributions, edges[:-1]) / np.diff(edges)
    peak = np.abs(means).max() or 1.0
    angles = 2 * np.pi * edges.repeat(2)[1:-1] / length
    for heights, colour in ((means.clip(min=0), _FOR), (means.clip(max=0), _AGAINST)):
        axes.fill_between(angles, _ZERO_RADIUS, _ZERO_RADIUS + 0.19 * heights.repeat(2) / peak, color=colour, lw=0.3)
    _ring(axes, _ZERO_RADIUS)
    name = "a higher value" if result.label == "value" else plain(result.target, 24)
    scale = f"tallest bar: {peak:.2g} per base" + (f", over {length / _BINS:,.0f} bp" if length > 2 * _BINS else "")
    return [Patch(color=_FOR, label=f"for {name}"), Patch(color=_AGAINST, label="against"), Patch(alpha=0, label=scale)]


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
    for index, (chrom, start, end, strand) in enumerate(circle.fragments):
        colour = _FRAGMENT_COLOURS[index % len(_FRAGMENT_COLOURS)]
        angles = 2 * np.pi * np.linspace(done, done := done + end - start, 200) / length
        to_tip = angles - angles[0] if strand == "-" else angles[-1] - angles
        half = 0.022 * np.minimum(1, to_tip / 0.08)  # an arrow along the genome's plus strand
        axes.fill_between(angles, _FRAGMENT_RADIUS - half, _FRAGMENT_RADIUS + half, color=colour, lw=0)
        legend.append(Patch(color=colour, label=f"{plain(chrom, 16)}:{start + 1:,}-{end:,} ({strand})"))
    if (more := len(legend) - len(_FRAGMENT_COLOURS)) > 0:
        legend[-more:] = [Patch(alpha=0, label=f"and {more:,} more fragments, clockwise")]
    return legend


def _ring(axes: Any, radius: float) -> None:
    axes.plot(np.linspace(0, 2 * np.pi, 361), np.full(361, radius), color="grey", linewidth=0.5)
