"""Turning a row under a header into an entry: from its sequence, or from its coordinates."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath

from ..errors import InputError
from .cells import EXCEL_CELL, MISSING, STRANDS, plain, position, regions, shifted
from .circle import Fragment, span
from .columns import LOCUS_ROLES, Columns
from .entry import Entry
from .genome import genome_assembly, named_assembly
from .loci import convention_for, locus_entry
from .options import CONVENTIONS

log = logging.getLogger(__name__)

Parser = Callable[[int, list[str]], Entry]
Locator = Callable[[list[str]], tuple[Fragment, ...]]


def sequence_parser(name: str, columns: Columns, sequence: int) -> Parser:
    """Coordinates beside a sequence are kept where its length shows their convention. They are never an error."""
    locate = None
    with suppress(InputError):
        locate = next(iter(_locators(columns).values()), None)
    given = columns.options.coordinates
    shifts = [CONVENTIONS[convention] for convention in ([given] if given else ["0-based", "1-based"])]
    warned = False

    def fragments(line: int, cells: list[str], length: int) -> tuple[Fragment, ...]:
        nonlocal warned
        with suppress(InputError):
            if not (written := locate(cells) if locate else ()):
                return ()
            for shift in shifts:
                if span(found := shifted(written, shift)) == length:
                    return found
        if not warned:
            warned = True
            log.warning(
                f"{name}, line {line}: the coordinates do not span the sequence's {length:,} bp; such rows keep their "
                "sequence but not their coordinates, so splits cannot see what they overlap"
            )
        return ()

    def parse(line: int, cells: list[str]) -> Entry:
        if (text := "".join(cells[sequence].split())) in MISSING:
            return Entry(line, sequence="")
        if len(text) == EXCEL_CELL:
            log.warning(f"{name}, line {line}: a sequence of {EXCEL_CELL:,} bp; Excel cuts longer ones to that length")
        return Entry(line, "", text, fragments(line, cells, len(text)))

    return parse


def coordinate_parser(name: str, columns: Columns) -> Parser:
    options = columns.options
    for role in LOCUS_ROLES:
        if getattr(options, f"{role}_column"):
            columns.find(role)
    if not (locators := _locators(columns)):
        raise columns.unrecognised()
    shift = convention_for(name, options.format or _recognise(name, columns), options)
    assembly = next(iter(locators))
    if len(locators) > 1 and (assembly := genome_assembly(options.genome)) not in locators:
        raise columns.missing("coordinates on several assemblies; choose with --start-column and --end-column")
    locate = locators[assembly]

    def parse(line: int, cells: list[str]) -> Entry:
        entry = locus_entry(line, "", locate(cells), shift)
        entry.assembly = assembly
        return entry

    return parse


def _recognise(name: str, columns: Columns) -> str:
    """The format that a header gives away; `table` if its convention cannot be known."""
    keys = set(columns.keys)
    if "mergeregion" in keys:
        return "cresil"
    if keys & {"eccid", "eccdnaid"} and keys & {"starthg19", "starthg38"}:
        return "circlebase"
    if keys >= {"chr", "start", "end", "eccdnatype"}:
        return "eccdna-atlas"
    if "chromstart" in keys or ".bed" in PurePath(name.lower()).suffixes:
        return "bed"
    if {"splitreads", "circlescore"} <= keys:
        return "circle-map"
    return "table"


def _locators(columns: Columns) -> dict[str | None, Locator]:
    """For each assembly that the header names (None if it names none), a reader of a row's loci as written."""

    def of(role: str, assembly: str | None) -> int | None:
        found = columns.matches(role)
        named = [i for i in found if named_assembly(columns.header[i]) == assembly]
        return columns.only(named or [i for i in found if not named_assembly(columns.header[i])])

    strand = columns.find("strand")
    locators: dict[str | None, Locator] = {}
    for index in columns.matches("start") or columns.matches("location"):
        assembly = named_assembly(columns.header[index])
        chrom, start, end = (of(role, assembly) for role in LOCUS_ROLES)
        location = of("location", assembly)
        if location is not None or None not in (chrom, start, end):
            locators[assembly] = _locator(chrom, start, end, strand, location)
    return locators


def _locator(
    chrom: int | None, start: int | None, end: int | None, strand: int | None, location: int | None
) -> Locator:
    def locate(cells: list[str]) -> tuple[Fragment, ...]:
        if chrom is not None and start is not None and end is not None:
            first, last = position(cells[start]), position(cells[end])
            if first is not None and last is not None:
                sign = "+" if strand is None else STRANDS.get(plain(cells[strand]).lower(), "+")
                return (Fragment(cells[chrom].strip(), first, last, sign),)
        return () if location is None else regions(cells[location])

    return locate
