"""`controls`."""

import logging

from ..data.pseudo_circles import with_controls
from ..io import Circle, file_output
from ..io.circle_writers import CIRCLE_SUFFIXES, write_circles
from ..options import ControlsOptions
from . import command

log = logging.getLogger(__name__)


@command
def controls(options: ControlsOptions) -> list[Circle]:
    """Each circle, labelled `eccdna`, is followed by its control, labelled `pseudo`. They are also returned.

    A control overlaps no N, no other control, no circle of `source` and nothing in `exclude`.
    """
    with file_output(options, CIRCLE_SUFFIXES) as output:
        output.skipped.loci = []
        circles = list(output.read(options.source, options))
        exclude = None if options.exclude is None else output.guarded(options.exclude)
        records = with_controls(circles, exclude, options, output.skipped)
        if options.output is None:
            return records
        write_circles(output.path, records, options)
    pairs, matched = len(records) // 2, "length and GC" if options.match == "gc" else "length"
    log.info(f"Wrote {pairs:,} circles and as many pseudo-circles, matched in {matched}, to {options.output}")
    return records
