"""Reading one cell: as text, as a position, or as a list of regions."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from ..errors import InputError
from .circle import Fragment
from .writers import FORMULA_STARTS

EXCEL_CELL = 32_767  # the most characters that it holds
MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})
STRANDS = {"+": "+", "-": "-", "\N{MINUS SIGN}": "-", "1": "+", "+1": "+", "-1": "-", "plus": "+", "minus": "-"}

_AMBIGUOUS = re.compile(r"\d{1,3}\.000")
_THOUSANDS = re.compile(r"(\d{1,3}([,.'\u2019\s])\d{3}(?:\2\d{3})*|\d{1,2}(?:,\d\d)+,\d{3})(?:[.,]00?)?")
_FLOAT = re.compile(r"\d+([.,]\d+)?([eE]\+?\d{1,2})?")
_REGION = re.compile(
    r"([^\s,;|]+):\s*(\d[\d,]*)\s*(?:[-\u2013]|\.\.)\s*(\d[\d,]*\d|\d)(?:[_:(]([-+.])\)?)?(?:\s*[,;|]\s*|$)"
)


def cell_text(value: Any) -> str:
    """A typed cell as a text file would hold it."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def plain(cell: str) -> str:
    """Text without outer spaces, or the apostrophe that keeps a spreadsheet from running it."""
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def position(cell: str) -> int | None:
    """A whole number as people and programs write it (`1,200`, `1200.0`, `1e+05`), or None."""
    if cell.isdecimal() and len(cell) < 20:
        return int(cell)
    cell = cell.strip()
    if _AMBIGUOUS.fullmatch(cell):
        raise InputError(f"the position {cell!r} may be {cell[:-4]} or {cell[:-4]}000; write it in plain digits")
    if match := _THOUSANDS.fullmatch(cell):
        return int(re.sub(r"\D", "", match[1]))
    if not _FLOAT.fullmatch(cell) or (number := Decimal(cell.replace(",", "."))) != int(number):
        return None
    # R writes an exact 1e+05 where that is shorter. Any other exponent that stands for digits has lost them.
    if int(number.as_tuple().exponent) > 0 and ("E" in cell or len(cell) >= len(str(int(number)))):
        raise InputError(f"the position {cell!r} was probably rounded, as by a spreadsheet; write it in plain digits")
    return int(number)


def regions(cell: str) -> tuple[Fragment, ...]:
    """`chr1:100-200(+),chr2:5-90_-` with its numbers as written, or nothing if the cell is anything else."""
    cell = cell.strip()
    found, at = [], 0
    while at < len(cell):
        if not (match := _REGION.match(cell, at)):
            return ()
        chrom, start, end, strand = match.groups()
        found.append(Fragment(chrom, int(start.replace(",", "")), int(end.replace(",", "")), STRANDS.get(strand, "+")))
        at = match.end()
    return tuple(found)


def format_location(fragments: Iterable[Fragment]) -> str:
    """Fragments as a genome browser takes them: 1-based and closed."""
    return ",".join([f"{chrom}:{start + 1}-{end}({strand})" for chrom, start, end, strand in fragments])


def shifted(fragments: Iterable[Fragment], shift: tuple[int, int]) -> tuple[Fragment, ...]:
    return tuple([Fragment(chrom, start + shift[0], end + shift[1], strand) for chrom, start, end, strand in fragments])
