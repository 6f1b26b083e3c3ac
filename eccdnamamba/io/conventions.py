"""How a file counts its coordinates, and turning them into 0-based, half-open fragments."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import InputError
from .circle import Fragment, span
from .options import ReadOptions
from .regions import NO_STRAND

log = logging.getLogger(__name__)


class Convention(NamedTuple):
    in_words: str
    start: int  # what to add to a written start
    end: int

    @property
    def extra_base(self) -> int:
        """A fragment's length less the difference of its written ends."""
        return self.end - self.start

    def applied(self, written: Sequence[Fragment]) -> tuple[Fragment, ...]:
        _, to_start, to_end = self
        return tuple(
            [
                Fragment(chrom, start + to_start, end + to_end, "+" if strand == NO_STRAND else strand)
                for chrom, start, end, strand in written
            ]
        )


CONVENTIONS = {
    "0-based": Convention("0-based, half-open", 0, 0),
    "1-based": Convention("1-based, closed", -1, 0),
    "0-based-closed": Convention("0-based, closed", 0, 1),
}


def shown_by_length(written: Sequence[Fragment], length: int | None) -> str | None:
    """The usual convention under which these fragments have this length, if there is one."""
    if not written or length is None:
        return None
    return {0: "0-based", len(written): "1-based"}.get(length - span(written))


def spanning(written: Sequence[Fragment], length: int, given: str | None = None) -> tuple[Fragment, ...]:
    """The coordinates that come with a sequence, if its length shows how they count."""
    convention = given or shown_by_length(written, length)
    found = CONVENTIONS[convention].applied(written) if convention else ()
    return found if span(found) == length else ()


def announced(name: str, format: str, convention: str | None, options: ReadOptions, why: str = "") -> Convention:
    """Say how a file of coordinates is read, or what it takes to read it."""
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
    log.info(f"{name}: read as {format}; coordinates are {CONVENTIONS[convention].in_words}{why}")
    return CONVENTIONS[convention]
