"""The one record that every reader yields."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

IUPAC = "ACGTNRYKMSWBDHV"
_PAIRED = "TGCANYRMKSWVHDB"
_COMPLEMENT = str.maketrans(IUPAC + IUPAC.lower() + "Uu", _PAIRED + _PAIRED.lower() + "Aa")


class Fragment(NamedTuple):
    """A stretch of the genome, 0-based and half-open."""

    chrom: str
    start: int
    end: int
    strand: str = "+"


@dataclass(slots=True)
class Circle:
    """A circular DNA molecule. `fragments` are its places in the genome, in circle order, where those are known."""

    id: str
    sequence: str
    label: str | None = None
    fragments: tuple[Fragment, ...] = ()
    group: str | None = None


def reverse_complement(sequence: str) -> str:
    return sequence.translate(_COMPLEMENT)[::-1]


def span(fragments: Iterable[Fragment]) -> int:
    return sum(fragment.end - fragment.start for fragment in fragments)


@lru_cache(maxsize=4096)
def chromosome_key(name: str) -> str:
    """One spelling for `chr1`, `Chr1` and `1`, and for `chrM` and `MT`."""
    key = name.upper().removeprefix("CHR")
    if key.endswith(".0") and key[:-2].isdecimal():  # a column of numbers that was saved as floats
        key = key[:-2]
    return "chrM" if key == "MT" else f"chr{key}"


def chromosome_group(fragments: Iterable[Fragment]) -> str:
    """The group of a circle under `--group-by chrom`: `chr1`, or `chr1+chr5` for a chimeric one."""
    return "+".join(sorted({chromosome_key(fragment.chrom) for fragment in fragments}))
