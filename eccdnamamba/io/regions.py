"""Strands, and regions such as `chr1:101-200(-)`, as files write them."""

import re
from collections.abc import Iterable
from functools import lru_cache

from ..errors import InputError
from .cells import MISSING, plain, position
from .circle import Fragment

NO_STRAND = "."  # in a fragment as written; it is read on the plus strand

_DASHES = "-\u2010\u2011\u2012\u2013\u2014\u2212"
_STRAND_WORDS = {
    "+": "+ +1 1 1.0 +ve plus forward fwd fw for f sense positive pos watson top",
    "-": "- -1 -1.0 -ve minus reverse rev rv r rc revcomp rev_comp antisense anti-sense "
    "negative neg crick bottom complement",
    NO_STRAND: ". * ? none unknown unstranded " + " ".join(MISSING).lower(),
}
_STRANDS = {"": NO_STRAND} | {word: sign for sign, words in _STRAND_WORDS.items() for word in words.split()}
_ONE_DASH = str.maketrans(dict.fromkeys(_DASHES, "-"))

_REGION = re.compile(
    rf"""['"]*([^\s,;|'"]{{1,200}}):\s*(\d[\d,]*)\s*(?:[{_DASHES}]|\.\.)\s*(\d{{1,3}}(?:,\d{{3}})+(?![\d:])|\d+)"""
    rf"""(?:\s*[(\[]([^()\[\]]{{0,20}})[)\]]|[_:/]([^\s,;|'"]{{1,20}})|\s*([+{_DASHES}]))?['"]*(?:\s*[,;|]\s*|\s+|$)"""
)
_MENTION = re.compile(rf"\w:\s*\d[\d,]*\s*(?:[{_DASHES}]|\.\.)\s*\d")


@lru_cache(maxsize=1024)
def strand_or_none(cell: str) -> str | None:
    """`+`, `-` or `NO_STRAND`, for a sign or one of the usual words."""
    word = plain(cell).lower().translate(_ONE_DASH).removesuffix("strand")
    return _STRANDS.get(word.strip("()[]'\" _"))


def strand(cell: str, in_column: bool = True) -> str:
    if (sign := strand_or_none(cell)) is None:
        if "\ufffd" in cell:
            raise InputError("the strand is not UTF-8 text; write + or -, or save the file as UTF-8")
        advice = ", or give --strand-column none if that column is something else" * in_column
        raise InputError(f"the strand {plain(cell)[:30]!r} is not understood; write + or -{advice}")
    return sign


def strands(cell: str) -> list[str]:
    """One strand, or a list such as `+;-`."""
    if sign := strand_or_none(cell):
        return [sign]
    return [strand(part) for part in re.split(r"\s*[,;|]\s*|\s+", plain(cell).strip("[],; "))]


def regions(cell: str) -> tuple[Fragment, ...]:
    """`chr1:100-200(+),chr2:5-90_-` with its numbers as written, or nothing if the cell is anything else."""
    cell = cell.strip()
    if cell.startswith("[") and cell.endswith("]"):  # a list, as Python prints it
        cell = cell[1:-1]
    matches, at = [], 0
    while at < len(cell):
        if not (match := _REGION.match(cell, at)):
            return ()
        matches.append(match)
        at = match.end()
    signs = [strand(match[4] or match[5] or match[6] or "", in_column=False) for match in matches]
    return tuple(
        [Fragment(m[1], _position(m[2]), _position(m[3]), sign) for m, sign in zip(matches, signs, strict=True)]
    )


def _position(digits: str) -> int:
    return position(digits.replace(",", "")) or 0


def is_regions(cell: str) -> bool:
    """True also for regions that hold an error, so that it is reported when they are read."""
    try:
        return ":" in cell and bool(regions(cell))
    except InputError:
        return True


def mentions_region(cell: str) -> bool:
    return ":" in cell and bool(_MENTION.search(cell))


def format_location(fragments: Iterable[Fragment]) -> str:
    """Fragments as a genome browser takes them: 1-based and closed."""
    return ",".join([f"{chrom}:{start + 1}-{end}({strand})" for chrom, start, end, strand in fragments])


def format_name(written: Iterable[Fragment]) -> str:
    """A name for a circle that has none: its coordinates, as the file writes them."""
    return ",".join([f"{chrom}:{start}-{end}{'(-)' * (strand == '-')}" for chrom, start, end, strand in written])
