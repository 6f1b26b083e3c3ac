"""A sequence's text, made plain DNA."""

import re

from ..errors import InputError
from ..strands_eccdnamamba import IUPAC

_BASES = b"ACGTN"
_LETTERS = IUPAC.encode()
NUMBERED_START = re.compile(r"\s*(ORIGIN\s*$|ORIGIN\s+\d|\d+ [A-Za-z]{10} [A-Za-z])")
_NUMBERED = re.compile(r"(?:ORIGIN)?(\d[\dA-Za-z]*[A-Za-z])(?://)?")
_NUMBERED_LINE = re.compile(r"(\d+)(\D+)")


def normalise(sequence: str) -> str:
    """Upper-case DNA, without white space or GenBank's numbers, and with U as T."""
    sequence = sequence.upper()
    if not sequence.encode().translate(None, _BASES):
        return sequence
    sequence = without_numbers("".join(sequence.split())).replace("U", "T")
    ambiguous = sequence.encode().translate(None, _BASES)
    invalid = ambiguous.translate(None, _LETTERS).decode()
    if len(ambiguous) > max(len(sequence) / 2, 10 * (not invalid)) and sequence.rstrip("*").isalpha():
        raise InputError(f"this looks like protein or text, not DNA: {sequence[:20]}{'...' * (len(sequence) > 20)}")
    if invalid:
        raise InputError(f"{invalid[0]!r} at base {sequence.index(invalid[0]) + 1:,} is not a DNA letter")
    return sequence


def without_numbers(text: str) -> str:
    """Text with no white space, less the position that GenBank puts before each line. The positions must add up."""
    if not (match := _NUMBERED.fullmatch(text)):
        return text
    lines = _NUMBERED_LINE.findall(match[1])
    if len(lines[0][0]) > 12 or (len(lines) == 1 and lines[0][0] != "1"):
        return text
    expected = int(lines[0][0])
    for number, bases in lines:
        if number != str(expected):
            raise InputError(f"the line numbered {number[:12]} should begin at base {expected:,}; are bases missing?")
        expected += len(bases)
    return "".join(bases for _, bases in lines)
