"""`extract`: the sequences of any input, filtered and written out."""

import heapq
import logging
import random
from collections.abc import Iterator
from typing import Any

from ..errors import InputError
from .circle import Circle
from .circle_writers import write_circles
from .options import ReadOptions, StrPath
from .reader import read_circles
from .skips import SkipLog
from .sources import refuse_overwriting_input

log = logging.getLogger(__name__)


def extract(
    source: Any, output: StrPath | None = None, *, sample: int | None = None, seed: int = 0, **options: Any
) -> list[Circle] | int:
    """Stream circles to a FASTA file or table and return their number; with no `output`, return the circles.

    `sample` keeps that many, drawn at random, in the input's order. `options` are those of `read_circles`, such as
    `genome`, `min_length` and `max_length`.
    """
    if sample is not None and sample < 1:
        raise InputError(f"--sample must be at least 1, not {sample}")
    settings = ReadOptions(**options)
    refuse_overwriting_input(output, source, settings.genome, settings.labels)
    labelled = bool(settings.labels or settings.label_column or settings.label_by_file)
    with SkipLog(output) as skipped:
        circles = read_circles(source, skipped=skipped, labelled=labelled, **options)
        if sample is not None:
            circles = _sampled(circles, sample, random.Random(seed))
        if output is None:
            return list(circles)
        count = write_circles(output, circles, settings)
    log.info(f"Wrote {count:,} circle{'s' * (count != 1)} to {output}")
    return count


def _sampled(circles: Iterator[Circle], size: int, rng: random.Random) -> Iterator[Circle]:
    chosen = heapq.nsmallest(size, enumerate(circles), key=lambda _: rng.random())
    if len(chosen) < size:
        log.warning(f"--sample asks for {size:,} circles, and there are only {len(chosen):,}")
    for _, circle in sorted(chosen):
        yield circle
