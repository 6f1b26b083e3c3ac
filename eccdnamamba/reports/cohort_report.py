"""The report of `profile`."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..analysis.cohort import LADDER_RANGE, LEAST_HOMOLOGY, LONGEST_EMBEDDED, NUCLEOSOME, Sample
from ..analysis.comparison import LEAST_FOR_OUTLIERS, OUTLYING_Z, Embedded
from ..evaluation.resampling import SIGNIFICANCE
from .page import heading, image, page, panel, paragraph, plain, table

_MEASURES = {
    "circles": ("circles", ",.0f"),
    "median_reads": ("median reads", ",.3g"),
    "median_length": ("median length", ",.0f"),
    "under_1kb": ("under 1 kb", ".1%"),
    "over_10kb": ("over 10 kb", ".1%"),
    "ladder": ("on the ladder", ".1%"),
    "mean_gc": ("GC", ".1%"),
    "microhomology": ("microhomology", ".1%"),
    "control_microhomology": ("same in controls", ".1%"),
}
_MOST_NAMED, _MOST_CHROMOSOMES, _MOST_POINTS, _LONGEST_HOMOLOGY = 60, 30, 5_000, 12

Rows = list[dict[str, Any]]


def cohort_report(samples: list[Sample], rows: Rows, tests: Rows, embedding: Embedded | None, subsample: int) -> str:
    plots = _Plots(samples)
    parts = [*_overview(rows, tests, plots), *_distributions(samples, plots, subsample)]
    return page(
        "eccDNAMamba: cohort profile", [*parts, *(_embeddings(embedding, plots, subsample) if embedding else ())]
    )


def _cell(name: str, value: float | None) -> str:
    return "" if value is None else format(value, _MEASURES[name][1])


def _overview(rows: Rows, tests: Rows, plots: "_Plots") -> Iterator[Markup]:
    groups = Counter(row["label"] for row in rows if row["label"])
    sizes = ": " + ", ".join(f"{count} {label}" for label, count in groups.items()) if groups else ""
    different = [_MEASURES.get(test["measure"], [test["measure"]])[0] for test in tests if test["fdr"] <= SIGNIFICANCE]
    finding = (
        f"The groups differ in: {', '.join(different)}."
        if different
        else "No measure differs significantly between the groups."
    )
    if tests and not different and _arrangements(groups) * SIGNIFICANCE < 1:
        finding += " With so few samples, not even a clear difference would."
    total = f"{sum(row['circles'] for row in rows):,} circles in {len(rows):,} samples{sizes}."
    yield paragraph(f"{total} {finding if tests else 'There are no groups of samples to compare.'}", lead=True)
    if flagged := [f"{row['sample']} ({row['flags']})" for row in rows if row["flags"]]:
        yield paragraph(f"These samples stand out, so check them before you go on: {', '.join(flagged)}.", lead=True)
    names = [name for name in _MEASURES if any(row[name] is not None for row in rows)]
    if groups:
        yield heading("Groups")
        yield _group_table(rows, tests, [*groups], names)
        yield paragraph(
            "Each figure is the median over a group's samples. The tests permute the labels of whole samples, or of "
            "whole patients if those are given, so a few samples cannot give a small p-value however many circles they "
            "have. FDR is Benjamini and Hochberg's."
        )
    yield heading("Samples")
    for name in ("circles", "median_reads"):
        if any(row[name] for row in rows):
            yield image(plots.counts(rows, name), f"{_MEASURES[name][0]} of each sample")
    cells = ([row["sample"], row["label"] or "", *(_cell(name, row[name]) for name in names)] for row in rows)
    yield table(["sample", "group", *(_MEASURES[name][0] for name in names)], cells)
    yield paragraph(
        f"A sample stands out if it lies over {OUTLYING_Z} robust standard deviations from its group, which takes "
        f"{LEAST_FOR_OUTLIERS} samples or more. Counts depend on sequencing depth, and are not corrected for it."
    )


def _arrangements(groups: Counter[str]) -> int:
    return math.factorial(groups.total()) // math.prod(map(math.factorial, groups.values()))


def _group_table(rows: Rows, tests: Rows, groups: list[str], names: list[str]) -> Markup:
    def median(name: str, label: str) -> str:
        values = [row[name] for row in rows if row["label"] == label and row.get(name) is not None]
        return _cell(name, float(np.median(values))) if values else ""

    results = {test["measure"]: [f"{test['p_value']:.2g}", f"{test['fdr']:.2g}"] for test in tests}
    lines = (
        [_MEASURES.get(name, [name])[0], *(median(name, label) for label in groups), *results.get(name, ["", ""])]
        for name in dict.fromkeys([*names, *results])
    )
    return table(["", *groups, "p", "FDR"], lines)


def _distributions(samples: Sequence[Sample], plots: "_Plots", subsample: int) -> Iterator[Markup]:
    yield heading("Sizes and GC content")
    yield paragraph("Each thin line is a sample, and each thick one is the mean of a group's samples.")
    yield image(plots.sizes(), "the distribution of circle sizes")
    yield image(plots.ladder(), "the distribution of the sizes of short circles")
    yield paragraph(
        f"The dotted lines mark the nucleosome ladder, at multiples of {NUCLEOSOME} bp. A circle of {LADDER_RANGE[0]} "
        f"to {LADDER_RANGE[1]:,} bp is on the ladder if it is within a quarter of that period of a line. With no "
        "ladder, about half are."
    )
    yield image(plots.gc(), "the distribution of GC content")
    if any(sample.chromosomes for sample in samples):
        yield heading("Chromosomes")
        yield image(plots.chromosomes(), "the share of each sample's circles on each chromosome")
    yield heading("Junction microhomology")
    if any(sample.homology for sample in samples):
        yield image(plots.homology(), "the length of the direct repeat at the junction, in circles and in controls")
        yield paragraph(
            "This is the length of the direct repeat at a circle's two breakpoints, counted on both sides of them. The "
            f"tables give the fraction with {LEAST_HOMOLOGY} bases or more. The controls are stretches of the genome "
            f"that match up to {subsample:,} circles of each sample in length and GC content. Callers need split reads "
            "to map, which can itself favour or disfavour repeats."
        )
    else:
        yield paragraph("It is unknown, since it needs --genome and circles with the coordinates of one fragment.")


def _embeddings(embedding: Embedded, plots: "_Plots", subsample: int) -> Iterator[Markup]:
    yield heading("Embeddings")
    yield paragraph(
        f"Up to {subsample:,} circles of each sample were drawn at random from those of at most {LONGEST_EMBEDDED:,} "
        f"bp, {len(embedding.points):,} in all. Small dots are circles, and large ones are the samples' means."
    )
    yield image(plots.map(embedding), "the circles on the first two principal components of their embeddings")
    if np.isfinite(embedding.distances).sum() > 1:
        yield image(plots.distances(embedding.distances), "distances between the samples' mean embeddings")
        yield paragraph(
            "Distances between mean embeddings are in standard deviations of a circle's embedding, and are corrected "
            "for the number of circles. Embeddings reflect length and composition, among other things."
        )


class _Plots:
    """Each group has one colour in every plot."""

    def __init__(self, samples: list[Sample]) -> None:
        self.samples = samples
        self.colours = {label: f"C{index % 10}" for index, label in enumerate(dict.fromkeys(s.label for s in samples))}

    def _figure(self, height: float = 3.4, extra: Sequence[Line2D] = ()) -> tuple[Figure, Any]:
        figure = panel(height)
        keys = [
            *(Line2D([], [], color=c, lw=3, label=plain(label, 20)) for label, c in self.colours.items() if label),
            *extra,
        ]
        if keys:
            figure.legend(
                keys, [str(key.get_label()) for key in keys], loc="outside upper center", ncols=2, frameon=False
            )
        return figure, figure.subplots()

    def _name_samples(self, axis: Any, **style: Any) -> None:
        named = self.samples if len(self.samples) <= _MOST_NAMED else []
        axis.set_ticks(
            range(len(named)),
            [plain(sample.name, 24) for sample in named],
            fontsize=9 if len(named) < 30 else 7,
            **style,
        )

    def _curves(
        self, axes: Any, places: np.ndarray, curve: Callable[[Sample], np.ndarray | None], **style: Any
    ) -> None:
        for label, colour in self.colours.items():
            own = [values for s in self.samples if s.label == label and (values := curve(s)) is not None]
            if own:
                if not style:
                    axes.plot(places, 100 * np.transpose(own), color=colour, lw=0.6, alpha=0.4)
                axes.plot(places, 100 * np.mean(own, axis=0), color=colour, lw=2, **style)
        axes.set(ylabel="% of circles")

    def _histograms(self, axes: Any, field: str, edges: np.ndarray) -> None:
        def curve(sample: Sample) -> np.ndarray | None:
            values = getattr(sample, field)
            return np.histogram(values, edges)[0] / len(values) if values else None

        self._curves(axes, (edges[1:] + edges[:-1]) / 2, curve)

    def counts(self, rows: Rows, name: str) -> Figure:
        figure, axes = self._figure(1.5 + 0.17 * min(len(rows), _MOST_NAMED))
        colours = [self.colours[row["label"]] for row in rows]
        axes.barh(range(len(rows)), [row[name] or 0 for row in rows], color=colours)
        axes.set(xlabel=_MEASURES[name][0], ylim=(len(rows) - 0.4, -0.6))
        self._name_samples(axes.yaxis)
        return figure

    def sizes(self) -> Figure:
        figure, axes = self._figure()
        lengths = [extreme(s.lengths) for s in self.samples if s.lengths for extreme in (min, max)]
        self._histograms(axes, "lengths", np.geomspace(min(lengths) / 1.2, max(lengths) * 1.2, 50))
        axes.set(xscale="log", xlabel="length (bp)")
        return figure

    def ladder(self) -> Figure:
        figure, axes = self._figure()
        self._histograms(axes, "lengths", np.arange(0, 1101, 20))
        for length in range(NUCLEOSOME, LADDER_RANGE[1], NUCLEOSOME):
            axes.axvline(length, color="grey", linestyle=":", lw=1)
        axes.set(xlabel="length (bp), in bins of 20")
        return figure

    def gc(self) -> Figure:
        figure, axes = self._figure(height=3)
        self._histograms(axes, "gc", np.linspace(0, 1, 41))
        axes.set(xlabel="GC content of a circle")
        axes.xaxis.set_major_formatter("{x:.0%}")
        return figure

    def chromosomes(self) -> Figure:
        common = sum((sample.chromosomes for sample in self.samples), Counter[str]()).most_common(_MOST_CHROMOSOMES)
        names = sorted(dict(common), key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))
        figure, axes = self._figure()
        offsets = dict(zip(self.colours, np.linspace(-0.3, 0.3, len(self.colours) + 2)[1:-1], strict=True))
        for sample in self.samples:
            if total := sample.chromosomes.total():
                shares = [100 * sample.chromosomes[name] / total for name in names]
                axes.plot(
                    np.arange(len(names)) + offsets[sample.label],
                    shares,
                    "o",
                    color=self.colours[sample.label],
                    alpha=0.6,
                    ms=4,
                )
        axes.set_xticks(range(len(names)), [plain(name, 14) for name in names], rotation=90 * (len(names) > 6))
        axes.set(ylabel="% of a sample's fragments", ylim=(0, None), xlim=(-0.6, len(names) - 0.4))
        return figure

    def homology(self) -> Figure:
        figure, axes = self._figure(extra=[Line2D([], [], color="black", linestyle="--", label="their controls")])
        lengths = np.arange(_LONGEST_HOMOLOGY + 1)

        def shares(values: Sequence[int]) -> np.ndarray | None:
            return (
                np.bincount(np.minimum(values, lengths[-1]), minlength=len(lengths)) / len(values) if values else None
            )

        self._curves(axes, lengths, lambda sample: shares(sample.homology))
        self._curves(axes, lengths, lambda sample: shares(sample.control_homology), linestyle="--")
        axes.set_xticks(lengths, [*map(str, lengths[:-1]), f"{lengths[-1]}+"])
        axes.set(xlabel="microhomology (bp)")
        return figure

    def map(self, embedding: Embedded) -> Figure:
        figure, axes = self._figure(height=4.6)
        colours = np.array([self.colours[sample.label] for sample in self.samples])
        shown = np.random.default_rng(0).permutation(len(embedding.points))[:_MOST_POINTS]
        axes.scatter(*embedding.points[shown].T, s=7, c=colours[embedding.owners[shown]], alpha=0.35, lw=0)
        present = np.unique(embedding.owners)
        means = np.array([embedding.points[embedding.owners == sample].mean(0) for sample in present])
        axes.scatter(*means.T, s=70, c=colours[present], edgecolors="black")
        first, second = (
            f"component {n} ({share:.0%} of the variance)" for n, share in enumerate(embedding.explained, 1)
        )
        axes.set(xlabel=first, ylabel=second)
        return figure

    def distances(self, distances: np.ndarray) -> Figure:
        side = min(9, 4 + 0.1 * len(distances))
        figure = Figure(figsize=(side + 1, side), layout="constrained")
        axes = figure.subplots()
        figure.colorbar(axes.imshow(distances, cmap="viridis", vmin=0), label="distance", shrink=0.7)
        self._name_samples(axes.xaxis, rotation=90)
        self._name_samples(axes.yaxis)
        for ticks in (axes.get_xticklabels(), axes.get_yticklabels()):
            for tick, sample in zip(ticks, self.samples, strict=False):
                tick.set_color(self.colours[sample.label])
        return figure
