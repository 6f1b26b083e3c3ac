"""A table's length column, which settles how its coordinates count and is checked against them."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from ..errors import InputError
from .cells import BLANK, numbers, plain, whole_number
from .circle import span
from .columns import Columns
from .conventions import CONVENTIONS, shown_by_length
from .locator import Locator, Written
from .rows import Row
from .spare_columns import SpareColumns

NOT_THE_LENGTH = "give --length-column none if that column is something else"

_LEAST_TELLING = 30  # shorter circles may equal their read counts by chance
_AGREEING = 0.8
_SAYS_ZERO, _SAYS_ONE = re.compile(r"^chromstart|start0|0based"), re.compile(r"1based")


def stated_length(cell: str, near: int) -> int | None:
    """None for a blank. `1.000` is a thousand only where the coordinates agree."""
    if cell.isdecimal() and len(cell) < 20:
        return int(cell)
    if (cell := plain(cell).removesuffix("bp").strip()) in BLANK:
        return None
    found = {whole_number(cell), whole_number(cell.replace(".", ","))} - {None}
    if not found and (decimals := numbers(cell[:30])):
        raise InputError(f"the length {max(decimals):g} is not a whole number of bases; {NOT_THE_LENGTH}")
    if not found:
        raise InputError(f"the length {cell[:30]!r} is not a number; {NOT_THE_LENGTH}")
    return min((number for number in found if number is not None), key=lambda number: abs(number - near))


def named_length_column(spare: SpareColumns) -> int | None:
    """`size` may also hold words or kilobases."""
    index = spare.columns.find("length")
    if index is not None and not spare.columns.given("length"):
        values = [value.removesuffix("bp") for value in spare.table.values(index)]
        if 2 * sum(whole_number(value) is not None for value in values) < len(values):
            return None
    return index


def length_column(spare: SpareColumns, locator: Locator, circles: list[list[Row]]) -> tuple[int | None, str | None]:
    """The column of lengths, by its name or its values, and the convention that it shows in these circles."""
    located = list(_located(locator, circles))
    named = named_length_column(spare)
    if named is not None or spare.columns.given("length"):
        spare.take(named)
        votes = Counter(_shown(parts, named) for parts in located if named is not None)
        return named, next((convention for convention, _ in votes.most_common() if convention), None)
    telling = [parts for parts in located if span(parts[0][1]) >= _LEAST_TELLING]
    for index in spare.unannotated() if telling else ():
        ((convention, count),) = Counter(_shown(parts, index) for parts in telling).most_common(1)
        if convention and count >= _AGREEING * len(telling):
            spare.take(index)
            return index, convention
    return None, None


def _located(locator: Locator, circles: list[list[Row]]) -> Iterator[list[tuple[list[str], Written]]]:
    for rows in circles:
        with suppress(InputError):  # it is raised again, with its line, when the row is read
            parts = [(cells, locator(cells)) for _, cells in rows]
            if all(written for _, written in parts):
                yield parts


def _shown(parts: list[tuple[list[str], Written]], index: int) -> str | None:
    """A fragment's row may hold its own length, or its circle's."""
    cells, own = parts[0]
    length = whole_number(plain(cells[index]).removesuffix("bp"))
    return shown_by_length(own, length) or shown_by_length([f for _, written in parts for f in written], length)


def header_convention(columns: Columns, locator: Locator, preamble: str) -> str | None:
    """The convention that a name such as `chromStart` or `start (1-based)` states, or a comment above the table."""
    key = columns.keys[locator.locus[1] if locator.locus else locator.regions or 0]
    if _SAYS_ZERO.search(key) or _SAYS_ONE.search(key):
        return "0-based" if _SAYS_ZERO.search(key) else "1-based"
    bases = set(re.findall(r"\b([01])[- ]?based\b", preamble.lower()))
    if bases == {"0"} and re.search(r"(?<!half.)\b(closed|inclusive)", preamble.lower()):
        return None  # of the start alone, or of both ends?
    return f"{bases.pop()}-based" if len(bases) == 1 else None


def require_agreement(columns: Columns, stated: str, by: str, shown: str | None, length: int | None) -> None:
    """`by` is what states a convention; `shown` is the one that the column `length` shows."""
    if shown and length is not None and CONVENTIONS[shown].extra_base != CONVENTIONS[stated].extra_base:
        raise InputError(
            f"{columns.place}: {by} says that the coordinates are {CONVENTIONS[stated].in_words}, but "
            f"{columns.header[length]!r} fits {CONVENTIONS[shown].in_words}; give --coordinates {shown} to follow "
            "that column, or --length-column none to ignore it"
        )
