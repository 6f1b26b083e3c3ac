"""`extract`."""

import heapq
import logging
import random
from collections.abc import Iterator

from ..io import Circle, file_output
from ..io.circle_writers import CIRCLE_SUFFIXES, write_circles
from ..options import ExtractOptions
from . import command

log = logging.getLogger(__name__)


@command
def extract(options: ExtractOptions) -> list[Circle] | int:
    """The circles stream to `output` in the input's order, and their number is returned; without one, the circles."""
    labelled = bool(options.labels or options.label_column or options.label_by_file)
    with file_output(options, CIRCLE_SUFFIXES) as output:
        circles = output.read(options.source, options, labelled)
        if options.sample is not None:
            circles = _sampled(circles, options.sample, random.Random(options.seed))
        if options.output is None:
            return list(circles)
        count = write_circles(output.path, circles, options)
    log.info(f"Wrote {count:,} circle{'s' * (count != 1)} to {options.output}")
    return count


def _sampled(circles: Iterator[Circle], size: int, rng: random.Random) -> Iterator[Circle]:
    chosen = heapq.nsmallest(size, enumerate(circles), key=lambda _: rng.random())
    if len(chosen) < size:
        log.warning(f"--sample asks for {size:,} circles, and there are only {len(chosen):,}")
    for _, circle in sorted(chosen):
        yield circle
