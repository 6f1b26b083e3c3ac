"""Coordinates as a file writes them, turned into 0-based, half-open fragments."""

import logging
from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePath

from ..errors import InputError
from .cells import shifted
from .circle import Fragment
from .entry import Entry
from .genome import genome_assembly, named_assembly
from .options import CONVENTIONS, COORDINATE_FORMATS, ReadOptions
from .skips import Problem, Reason

log = logging.getLogger(__name__)

_IN_WORDS = {"0-based": "0-based, half-open", "1-based": "1-based, closed", "0-based-closed": "0-based, closed"}
_LOOK_ALIKES = ("circle-finder", "ecc-finder")
_MOST_FRAGMENTS = 100  # past this, a column that was taken for circle ids more likely names samples
_REMEMBERED_IDS = 20_000  # enough to notice a file that was sorted by position, in flat memory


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
    named, given = named_assembly(PurePath(name).name), genome_assembly(options.genome)
    if format in _LOOK_ALIKES and not options.format:
        format = " or ".join(_LOOK_ALIKES)
    log.info(f"{name}: read as {format}; coordinates are {_IN_WORDS[convention]}")
    if named and given and named != given:
        log.warning(f"{name}: its name says {named}, but --genome is {given}; if so, every sequence will be wrong")
    return CONVENTIONS[convention]


def locus_entry(line: int, name: str, written: tuple[Fragment, ...], shift: tuple[int, int]) -> Entry:
    """A circle with no name is called after its coordinates, as the file writes them."""
    if not written:
        return Entry(line, name, problem=Problem(Reason.BAD_COORDINATES, "no chromosome, start and end in the row"))
    name = name or ",".join(
        [f"{chrom}:{start}-{end}{'(-)' * (strand == '-')}" for chrom, start, end, strand in written]
    )
    return Entry(line, name, None, written if shift == (0, 0) else shifted(written, shift))


def join_fragments(name: str, entries: Iterator[Entry], options: ReadOptions) -> Iterator[Entry]:
    """One row a fragment: neighbouring rows with the same id are one circle."""
    seen: set[str] = set()
    for circle, group in groupby(entries, key=lambda entry: entry.id):
        first, *others = group
        place = f"{name}, line {first.line}"
        if circle in seen:
            raise InputError(
                f"{place}: the fragments of {circle!r} are not on neighbouring rows, so their order is unknown; "
                "was the file sorted by position? If each row is a circle, give --format bed"
            )
        if len(others) >= _MOST_FRAGMENTS and not options.format:
            raise InputError(
                f"{place}: {len(others) + 1:,} rows share the id {circle!r}; "
                "give --format fragments if they are one circle, or --format bed if each row is a circle"
            )
        if len(seen) < _REMEMBERED_IDS:
            seen.add(circle)
        first.fragments += tuple(fragment for other in others for fragment in other.fragments)
        first.problem = next((entry.problem for entry in (first, *others) if entry.problem), None)
        yield first


def noting_shared_ids(name: str, entries: Iterator[Entry]) -> Iterator[Entry]:
    """Pass the rows on as circles, with one warning if they may be fragments."""
    previous = Entry(0)
    for entry in entries:
        yield entry
        if entry.id == previous.id and entry.fragments != previous.fragments:
            log.warning(
                f"{name}, line {entry.line}: neighbouring rows share the id {entry.id!r}, and are read as separate "
                "circles; if they are fragments of one, give --format fragments"
            )
            break
        previous = entry
    yield from entries
