"""The paper's section 5 on the `cancer_short` classifier: the table and figure of docs/cancer-motifs.md."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from tables import print_table
from task_results import Runs

import eccdnamamba
from eccdnamamba.analysis.contrasts import Contrast
from eccdnamamba.reports.motif_report import logo

_TASK, _LOGOS = "cancer_short", 4
_COLUMN, _ROW = 240, 46


def _summary(contrast: Contrast) -> list[object]:
    if not contrast.found:
        return [0, *[""] * 4]
    fingers = sum("C2H2" in factor["family"] for factor in contrast.factors)
    return [
        len(contrast.found),
        f"{np.mean([motif.gc for motif in contrast.found]):.0%}",
        sum("CG" in motif.consensus for motif in contrast.found),
        f"{fingers} of {len(contrast.factors)}",
        ", ".join(factor["factor"] for factor in contrast.factors[:3]),
    ]


def _figure(results: dict[str, list[Contrast]]) -> Iterator[str]:
    height = _ROW * (_LOGOS + 1) + 20
    size = f'width="{4 * _COLUMN}" height="{len(results) * height}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    yield f'<rect {size} fill="white"/>'
    for row, (matched, contrasts) in enumerate(results.items()):
        for column, contrast in enumerate(contrasts):
            yield f'<g transform="translate({10 + column * _COLUMN} {row * height})">'
            yield f'<text y="20" font-weight="bold">{contrast.name}</text><text y="38">matched in {matched}</text>'
            for rank, motif in enumerate(contrast.found[:_LOGOS], start=1):
                yield f'<g transform="translate(0 {rank * _ROW})">{logo(motif)}</g>'
            yield "</g>"
    yield "</svg>"


def cancer_motifs(runs: Runs) -> None:
    replace(runs, seeds=1).each_seed(f"{_TASK}-pretrained", partial(runs.pretrained, _TASK))
    model = runs.output / f"{_TASK}-pretrained-0"
    circles = [circle for split in ("train", "dev", "test") for circle in runs.circles(_TASK, split)]
    cancer, healthy = ([circle for circle in circles if circle.label == label] for label in ("cancer", "healthy"))
    results = {}
    for matched, match_gc in (("length", False), ("length and GC", True)):
        find = partial(eccdnamamba.motifs, match_gc=match_gc, match_repeats=True)
        (by_label,) = find(cancer, background=healthy)
        by_label.name = "cancer vs healthy"
        by_prediction = find(circles, runs.output / f"motifs {matched}", model=model)
        results[matched] = [*by_prediction, by_label]
    header = ["matched in", "contrast", "motifs", "their GC", "with a CpG", "C2H2 among factors", "first factors"]
    print_table(header, ([name, one.name, *_summary(one)] for name, some in results.items() for one in some))
    (runs.output / "cancer-motifs.svg").write_text("\n".join(_figure(results)) + "\n")
