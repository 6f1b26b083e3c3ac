"""BED, and the callers' formats that look like it but give its columns other meanings."""

import re
from collections.abc import Iterator
from itertools import groupby, islice

from ..errors import InputError
from .cells import MISSING, STRANDS, plain, position
from .circle import Fragment
from .entry import Entry
from .loci import convention_for, locus_entry
from .options import COORDINATE_FORMATS, ReadOptions
from .rows import Row, Table
from .skips import Problem, Reason

_NUMBER = re.compile(r"-?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?")
_NOT_DATA = ("#", "track ", "browser ")


def is_bed_row(cells: list[str]) -> bool:
    return len(cells) >= 3 and len(cells[0].split()) == 1 and _is_data(cells) and all(map(_is_number, cells[1:3]))


def read_bed(table: Table, start: int, options: ReadOptions) -> Iterator[Entry]:
    format = options.format or _recognise(table, start)
    if format not in COORDINATE_FORMATS:
        format = "table"
    shift = convention_for(table.name, format, options)
    # A row of the same shape above the first good one is a bad row, to be reported, unless it is a header.
    while start and format != "table" and _is_data(cells := table.head[start - 1][1]) and _has_number(cells):
        start -= 1
    rows = (row for row in islice(table.rows, start, None) if _is_data(row[1]))
    if format == "fragments":
        yield from _joined(table.name, rows, shift)
        return
    for line, cells in rows:
        name = plain(cells[3]) if format == "bed" and len(cells) > 3 else ""
        written = _locus(table.name, line, cells, stranded=format == "bed")
        entry = locus_entry(line, "" if name == "." else name, written, shift)
        if format == "bed" and len(cells) >= 12 and written:
            _cut_blocks(entry, cells)
        yield entry


def _is_data(cells: list[str]) -> bool:
    return not cells[0].startswith(_NOT_DATA) and cells[0] not in ("track", "browser")


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _has_number(cells: list[str]) -> bool:
    return len(cells) >= 3 and any(_is_number(cell) or cell in MISSING - {""} for cell in cells[1:3])


def _recognise(table: Table, start: int) -> str:
    above = table.head[start - 1][1] if start else []
    if len(above) >= 3 and all(above[:3]) and _is_data(above) and not _has_number(above):
        return "bed" if ".bed" in table.name.lower() else "table"  # a header, of names that we do not know
    rows = [_trimmed(cells) for _, cells in table.head[start:] if is_bed_row(cells)]
    widths = {len(cells) for cells in rows}
    if widths <= {10, 11} and all(_is_number(cell) or cell in MISSING for cells in rows for cell in cells[3:6]):
        return "circle-map"
    if widths <= {5, 6} and all(map(_is_fragment_row, rows)):
        return "fragments"
    if widths <= {4, 5, 6} and all(_is_number(cell) for cells in rows for cell in cells[3:]):
        return "circle-finder" if widths == {4} else "ecc-finder"
    return "bed"


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max(i for i, cell in enumerate(cells) if cell.strip()) + 1]


def _is_fragment_row(cells: list[str]) -> bool:
    """Its length, then the name of its circle."""
    return _is_number(cells[3]) and not _is_number(cells[4]) and cells[4].strip() not in (".", *STRANDS)


def _locus(name: str, line: int, cells: list[str], *, stranded: bool) -> tuple[Fragment, ...]:
    if len(cells) < 3:
        return ()
    try:
        start, end = position(cells[1]), position(cells[2])
    except InputError as error:
        raise InputError(f"{name}, line {line}: {error}") from None
    if start is None or end is None:
        return ()
    minus = stranded and len(cells) > 5 and plain(cells[5]) in ("-", "\N{MINUS SIGN}")
    return (Fragment(cells[0].strip(), start, end, "-" if minus else "+"),)


def _cut_blocks(entry: Entry, cells: list[str]) -> None:
    """BED12: the circle is the row's blocks, joined along its strand."""
    sizes, offsets = (cell.strip(" ,").split(",") for cell in cells[10:12])
    if cells[9].strip() != str(len(sizes)) or len(sizes) < 2 or not all(map(str.isdecimal, sizes + offsets)):
        return
    ((chrom, start, end, strand),) = entry.fragments
    blocks = [
        Fragment(chrom, start + int(at), start + int(at) + int(n), strand)
        for at, n in zip(offsets, sizes, strict=False)
    ]
    if len(sizes) != len(offsets) or blocks[-1].end != end:
        entry.problem = Problem(Reason.BAD_COORDINATES, "the blocks do not end where the row does")
    entry.fragments = tuple(blocks[::-1] if strand == "-" else blocks)


def _joined(name: str, rows: Iterator[Row], shift: tuple[int, int]) -> Iterator[Entry]:
    """One row a fragment; neighbouring rows with the same id in column 5 are one circle."""
    seen = set()
    for circle, group in groupby(rows, key=lambda row: plain(row[1][4]) if len(row[1]) > 4 else ""):
        members = list(group)
        line = members[0][0]
        if not circle:
            raise InputError(f"{name}, line {line}: no circle id in column 5")
        if circle in seen:
            raise InputError(
                f"{name}, line {line}: the fragments of {circle!r} are not on neighbouring rows, so their order is "
                "unknown; was the file sorted by position?"
            )
        seen.add(circle)
        loci = [_locus(name, line, cells, stranded=True) for line, cells in members]
        yield locus_entry(line, circle, tuple(locus[0] for locus in loci) if all(loci) else (), shift)
