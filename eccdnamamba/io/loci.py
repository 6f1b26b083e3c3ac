"""Coordinates as a file writes them, turned into 0-based, half-open fragments."""

import logging

from ..errors import InputError
from .cells import shifted
from .circle import Fragment
from .entry import Entry
from .options import CONVENTIONS, COORDINATE_FORMATS, ReadOptions
from .skips import Problem, Reason

log = logging.getLogger(__name__)

_IN_WORDS = {"0-based": "0-based, half-open", "1-based": "1-based, closed", "0-based-closed": "0-based, closed"}


def convention_for(name: str, format: str, options: ReadOptions) -> tuple[int, int]:
    """Settle and announce a file's convention. Returns what to add to each start and end."""
    convention = options.coordinates or COORDINATE_FORMATS.get(format)
    needs = []
    if options.genome is None:
        needs.append("give the reference that they are on with --genome FASTA")
    if convention is None:
        needs.append(
            "say how they count, which the table does not show: --coordinates 0-based (as in BED) "
            "or --coordinates 1-based (as in a genome browser)"
        )
    if needs or convention is None:
        raise InputError(f"{name}: this holds coordinates, not sequences; {'; and '.join(needs)}")
    log.info(f"{name}: read as {format}; coordinates are {_IN_WORDS[convention]}")
    return CONVENTIONS[convention]


def locus_entry(line: int, name: str, written: tuple[Fragment, ...], shift: tuple[int, int]) -> Entry:
    """A circle with no name is called after its coordinates, as the file writes them."""
    if not written:
        return Entry(line, name, problem=Problem(Reason.BAD_COORDINATES, "no chromosome, start and end in the row"))
    name = name or ",".join(
        [f"{chrom}:{start}-{end}{'(-)' * (strand == '-')}" for chrom, start, end, strand in written]
    )
    return Entry(line, name, None, written if shift == (0, 0) else shifted(written, shift))
