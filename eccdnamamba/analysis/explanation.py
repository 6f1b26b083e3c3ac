"""`explain`: which bases made a classifier's call."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..errors import InputError, require_positive
from ..inference import Runner, class_index, class_names
from ..io import Circle, SkipLog, atomic_directory, read_circles, write_table
from ..io.circle import span
from ..io.options import StrPath
from ..io.sources import describe, refuse_overwriting_input
from ..loading import require_ours
from ..runtime import Runtime
from .attribution import Explanation, attribute
from .circle_plot import plot_circle
from .page import png

log = logging.getLogger(__name__)

_PLOTS = 20
_SUMMARY = ("id", "length", "label", "target", "score", "baseline_score", "completeness_error", "steps", "files")


def explain(
    source: Any,
    output: StrPath | None = None,
    *,
    model: StrPath,
    ids: Sequence[str] | None = None,
    target: str | None = None,
    steps: int | None = None,
    plots: int | None = None,
    cut: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    batch_tokens: int | None = None,
    **read_options: Any,
) -> list[Explanation] | None:
    """Attributions by base for each circle, or for those named in `ids`: returned, or written to the folder `output`.

    They explain the class `target`, by default the one that is called. The first `plots` circles are drawn: by default
    20, or all that `ids` names.
    """
    require_positive(steps=steps)
    if plots is not None and plots < 0:
        raise InputError(f"--plots must be at least 0, not {plots}")
    require_ours(str(model))
    # In bfloat16 the rounding error alone would be larger than the tolerance.
    runner = Runner.classifier(model, Runtime.choose(device, dtype or "float32", shared=False), batch_tokens, cut)
    runner.model.requires_grad_(False)
    index = None if target is None else class_index(class_names(runner.model.config), target, "--target")
    for name in ("attributions.tsv", "circles.tsv") if output is not None else ():
        refuse_overwriting_input(Path(output or "", name), source, read_options.get("genome"))
    with SkipLog(output) as skipped:
        circles: Iterable[Circle] = read_circles(source, skipped=skipped, **runner.read_options(read_options))
        if ids is not None:
            circles = _named(circles, [ids] if isinstance(ids, str) else ids, describe(source))
            plots = len(circles) if plots is None else plots
        progress = tqdm(circles, unit=" circles", delay=2, leave=False, disable=None)
        explanations = (attribute(runner, circle, index, steps) for circle in progress)
        if output is None:
            return list(explanations)
        _write(Path(output), explanations, _PLOTS if plots is None else plots)
    return None


def _named(circles: Iterable[Circle], ids: Sequence[str], place: str) -> list[Circle]:
    wanted = set(ids)
    chosen = [circle for circle in circles if circle.id in wanted]
    if absent := wanted - {circle.id for circle in chosen}:
        raise InputError(f"{place}: no usable circle has the id {min(absent)!r}")
    return chosen


def _write(output: Path, explanations: Iterator[Explanation], plots: int) -> None:
    summary: list[list[Any]] = []

    def base_rows(folder: Path) -> Iterator[Sequence[Any]]:
        for number, result in enumerate(explanations, start=1):
            circle, files = result.circle, {}
            name = f"{number:03}_{re.sub(r'[^A-Za-z0-9-]+', '_', circle.id)[:60]}"
            if number <= plots:
                files[f"plots/{name}.png"] = png(plot_circle(result))
            if span(circle.fragments) == len(circle.sequence):
                files[f"bedgraph/{name}.bedgraph"] = "".join(bedgraph(circle, result.attributions)).encode()
            for path, content in files.items():
                (folder / path).parent.mkdir(exist_ok=True)
                (folder / path).write_bytes(content)
            numbers = (float(f"{value:.5g}") for value in (result.score, result.baseline_score, result.error))
            summary.append([circle.id, len(circle.sequence), result.label, result.target, *numbers, result.steps, name])
            for position, (base, value) in enumerate(zip(circle.sequence, result.attributions, strict=True), start=1):
                yield circle.id, position, base, float(f"{value:.5g}")

    earlier = [*output.glob("plots/[0-9][0-9][0-9]*_*.png"), *output.glob("bedgraph/[0-9][0-9][0-9]*_*.bedgraph")]
    rerun = (output / "attributions.tsv").exists()
    with atomic_directory(output) as staging:
        write_table(staging / "attributions.tsv", ("id", "position", "base", "attribution"), base_rows(staging))
        write_table(staging / "circles.tsv", _SUMMARY, summary)
        stale = [path for path in earlier if rerun and not (staging / path.relative_to(output)).exists()]
    for path in stale:
        path.unlink()
    worst = max(abs(row[_SUMMARY.index("completeness_error")]) for row in summary)
    written = f"attributions for {len(summary):,} circles and {min(plots, len(summary)):,} plots"
    log.info(f"Wrote {written} to {output}; the largest completeness error is {worst:.2g}")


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
