"""Reading one cell: as text, as a number or as DNA."""

import re
from decimal import Decimal
from typing import Any

from ..errors import InputError
from ..strands_eccdnamamba import IUPAC
from .writers import FORMULA_STARTS

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})
BLANK = MISSING | {"."}  # BED and GFF write a dot

_MOST_DIGITS = 30
_NUMBER = re.compile(r"[-+]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?")
_AMBIGUOUS = re.compile(r"\d{1,3}\.000")
_THOUSANDS = re.compile(r"(\d{1,3}([,.'\u2019\s])\d{3}(?:\2\d{3})*|\d{1,2}(?:,\d\d)+,\d{3})(?:[.,]00?)?")
_FLOAT = re.compile(r"\d+([.,]\d+)?([eE]\+?\d{1,2})?")
_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?|[-+]?[Ii]nf")
_DNA = re.compile(rf"[{IUPAC}U\s]+", re.I)


class PositionError(InputError):
    """A number that cannot be trusted as a position."""


def cell_text(value: Any) -> str:
    """A typed cell as a text file would hold it."""
    if isinstance(value, float) and (value != value or value.is_integer()):
        return "" if value != value else str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def plain(cell: str) -> str:
    """Text without outer spaces, or the apostrophe that keeps a spreadsheet from running it."""
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def is_dna(cell: str) -> bool:
    """Whether a cell is mostly A, C, G, T and N, and nothing but DNA letters. Its start is enough to tell."""
    letters = "".join(cell[:1000].upper().split())
    return bool(_DNA.fullmatch(letters)) and sum(map(letters.count, "ACGTUN")) >= 0.8 * len(letters)


def is_sequence(cell: str) -> bool:
    """DNA that is too long to be a name or a strand by chance."""
    return len(cell.strip()) >= 4 and is_dna(cell)


def position(cell: str) -> int | None:
    """A whole number as people and programs write it (`1,200`, `1200.0`, `1e+05`), or None."""
    if cell.isdecimal() and len(cell) < 20:
        return int(cell)
    cell = cell.strip()
    if len(cell) > _MOST_DIGITS:
        if is_number(cell):
            raise PositionError(f"the position {cell[:12]}... is {len(cell):,} characters long")
        return None
    if _AMBIGUOUS.fullmatch(cell):
        raise PositionError(f"the position {cell!r} may be {cell[:-4]} or {cell[:-4]}000; write it in plain digits")
    if match := _THOUSANDS.fullmatch(cell):
        return int(re.sub(r"\D", "", match[1]))
    if not _FLOAT.fullmatch(cell) or (number := Decimal(cell.replace(",", "."))) != int(number):
        return None
    # R writes an exact 1e+05 where that is shorter. Any other exponent that stands for digits has lost them.
    if int(number.as_tuple().exponent) > 0 and ("E" in cell or len(cell) >= len(str(int(number)))):
        raise PositionError(
            f"the position {cell!r} was probably rounded, as by a spreadsheet; write it in plain digits"
        )
    return int(number)


def whole_number(cell: str) -> int | None:
    """As `position`, but None also where that would raise an error."""
    try:
        return position(cell)
    except PositionError:
        return None


def numbers(cell: str) -> set[float]:
    """Every number that a cell may stand for: `1,500` is 1500 in English, and 1.5 with a decimal comma."""
    found = {float(cell.replace(",", "."))} if _DECIMAL.fullmatch(cell) else set()
    if ("," in cell or not found) and cell[0] != "0" and (match := _THOUSANDS.fullmatch(cell)):
        found.add(float(re.sub(r"\D", "", match[1])))
    return found
