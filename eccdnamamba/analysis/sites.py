"""Where a discovered motif's sites lie, in their circles and in the genome."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from ..io import Circle, Fragment, reverse_complement
from ..io.circle import span
from ..io.regions import format_location
from .motif import Motif

SITE_COLUMNS = ("motif", "set", "id", "start", "end", "strand", "site", "sample", "location")
_OTHER_STRAND = {"+": "-", "-": "+"}


def site_rows(motif: Motif, foreground: Sequence[Circle], background: Sequence[Circle]) -> Iterator[dict[str, Any]]:
    """In the input's order. Positions count from 1, and a site across the junction ends before it starts."""
    width, circles = len(motif.matrix), [*foreground, *background]
    for number, offset, flipped in motif.sites[np.lexsort(motif.sites.T[::-1])].tolist():
        circle = circles[number]
        length, bases = len(circle.sequence), circle.sequence[offset : offset + width]
        while len(bases) < width:
            bases += circle.sequence[: width - len(bases)]
        pieces = _pieces(circle.fragments, offset, width) if span(circle.fragments) == length else []
        if flipped:
            bases = reverse_complement(bases)
            pieces = [piece._replace(strand=_OTHER_STRAND[piece.strand]) for piece in reversed(pieces)]
        place = offset + 1, (offset + width - 1) % length + 1, "+-"[flipped]
        side = "foreground" if number < len(foreground) else "background"
        cells = motif.id, side, circle.id, *place, bases, circle.sample, format_location(pieces) or None
        yield dict(zip(SITE_COLUMNS, cells, strict=True))


def _pieces(fragments: Sequence[Fragment], offset: int, width: int) -> list[Fragment]:
    """The stretches of the genome that `width` bases of a circle come from, in the circle's order."""
    pieces, ring = [], cycle(fragments)
    while width:
        chrom, start, end, strand = next(ring)
        if (taken := min(width, end - start - offset)) > 0:
            first = end - offset - taken if strand == "-" else start + offset
            pieces.append(Fragment(chrom, first, first + taken, strand))
            width -= taken
        offset = max(0, offset - (end - start))
    return pieces
