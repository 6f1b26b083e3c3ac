"""BED, and the callers' formats that look like it but give its columns other meanings."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from ..errors import InputError
from .cells import MISSING, STRANDS, plain, position
from .circle import Fragment
from .columns import Columns
from .entry import Entry
from .loci import convention_for, join_fragments, locus_entry, noting_shared_ids
from .options import COORDINATE_FORMATS, ReadOptions
from .rows import Table
from .skips import Problem, Reason

_NUMBER = re.compile(r"-?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?")
_NOT_DATA = ("#", "track ", "browser ")
_SIGNS = ("+", "-", "\N{MINUS SIGN}")
_STRAND_CELLS = (*_SIGNS, ".")


def is_bed_row(cells: list[str]) -> bool:
    return len(cells) >= 3 and bool(cells[0].strip()) and _is_data(cells) and all(map(_is_number, cells[1:3]))


def read_bed(table: Table, start: int, options: ReadOptions) -> Iterator[Entry]:
    """`start` is the first good row of a table with no header that we know."""
    format = options.format or _recognise(table, start, options)
    if format not in COORDINATE_FORMATS:
        format = "table"
    shift = convention_for(table.name, format, options)
    while start and _is_bad_row(table.head[start - 1][1]):  # to be reported, not passed over like a title
        start -= 1
    entries = _entries(table, start, format, shift)
    if format == "fragments":
        return join_fragments(table.name, entries, options)
    return noting_shared_ids(table.name, entries)


def _is_data(cells: list[str]) -> bool:
    return not cells[0].startswith(_NOT_DATA) and cells[0] not in ("track", "browser")


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _is_bad_row(cells: list[str]) -> bool:
    return (
        _is_data(cells) and len(cells) >= 3 and any(_is_number(cell) or cell in MISSING - {""} for cell in cells[1:3])
    )


def _recognise(table: Table, start: int, options: ReadOptions) -> str:
    line, above = table.head[start - 1] if start else (0, [])
    is_header = len(above) >= 3 and all(above[:3]) and _is_data(above) and not _is_bad_row(above)
    if is_header and ".bed" not in table.name.lower():
        raise Columns(above, options, f"{table.name}, line {line}").unrecognised()
    rows = [cells for _, cells in table.head[start:] if is_bed_row(cells)]
    ((format, _),) = Counter(map(_row_format, rows)).most_common(1)
    if format != "numbered fragments":
        return format
    ids = [plain(cells[4]) for cells in rows if len(cells) > 4]
    if 1 < len(set(ids)) < len(ids) and ids == sorted(ids, key=lambda text: (len(text), text)):
        raise InputError(
            f"{table.name}: column 5 may number multi-fragment circles, or count reads; "
            "give --format fragments to join rows that share it, or --format ecc-finder to read a circle a row"
        )
    return "ecc-finder"


def _row_format(cells: list[str]) -> str:
    extra = [plain(cell) for cell in cells[3:]]
    while extra and not extra[-1]:
        extra.pop()
    if not extra or not _is_number(extra[0]):
        return "bed"
    if len(extra) in (2, 3) and _is_length(extra[0], cells) and extra[1] not in _STRAND_CELLS:
        if not _is_number(extra[1]):
            return "fragments"
        if len(extra) == 2:
            return "numbered fragments"
    if len(extra) >= 3 and extra[2] in _STRAND_CELLS:
        return "bed"
    return "circle-map" if len(extra) in (7, 8) else "circle-finder"


def _is_length(cell: str, cells: list[str]) -> bool:
    try:
        start, end, length = position(cells[1]), position(cells[2]), position(cell)
    except InputError:
        return False
    return start is not None and end is not None and length in (end - start, end - start + 1)


def _entries(table: Table, start: int, format: str, shift: tuple[int, int]) -> Iterator[Entry]:
    stranded = format in ("bed", "fragments")
    for line, cells in islice(table.rows, start, None):
        if not _is_data(cells):
            continue
        try:
            entry = locus_entry(line, _name(cells, format), _locus(cells, stranded), shift)
        except InputError as error:
            raise InputError(f"{table.name}, line {line}: {error}") from None
        if format == "bed" and len(cells) >= 12 and entry.fragments:
            _cut_blocks(entry, cells)
        yield entry


def _name(cells: list[str], format: str) -> str:
    name = plain(cells[3]) if format in ("bed", "fragments") and len(cells) > 3 else ""
    if format == "fragments":
        if len(cells) > 4 and (name in MISSING or name in _SIGNS or _is_number(name)):
            name = plain(cells[4])
        if not name:
            raise InputError("no circle id in column 4 or 5")
    return "" if name in _STRAND_CELLS else name


def _locus(cells: list[str], stranded: bool) -> tuple[Fragment, ...]:
    if len(cells) < 3 or (start := position(cells[1])) is None or (end := position(cells[2])) is None:
        return ()
    return (Fragment(cells[0].strip(), start, end, _strand(cells) if stranded else "+"),)


def _strand(cells: list[str]) -> str:
    """Column 6, or in a file that leaves out the name or the score, a bare sign in its place."""
    if len(cells) > 5 and (sixth := plain(cells[5])):
        return STRANDS.get(sixth, "+")
    return next((STRANDS[cell] for cell in map(plain, cells[3:5]) if cell in _SIGNS), "+")


def _cut_blocks(entry: Entry, cells: list[str]) -> None:
    """BED12: the circle is the row's blocks, joined along its strand."""
    sizes, offsets = (cell.strip(" ,").split(",") for cell in cells[10:12])
    if cells[9].strip() != str(len(sizes)) or len(sizes) < 2 or not all(map(str.isdecimal, sizes + offsets)):
        return
    ((chrom, start, end, strand),) = entry.fragments
    starts = [start + int(offset) for offset in offsets]
    blocks = [Fragment(chrom, at, at + int(size), strand) for at, size in zip(starts, sizes, strict=False)]
    if len(sizes) != len(offsets) or blocks[-1].end != end:
        entry.problem = Problem(Reason.BAD_COORDINATES, "the blocks do not end where the row does")
    entry.fragments = tuple(blocks[::-1] if strand == "-" else blocks)
