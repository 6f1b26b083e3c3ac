"""The one record that every reader yields."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .assemblies import chromosome_key


class Fragment(NamedTuple):
    """A stretch of the genome, 0-based and half-open."""

    chrom: str
    start: int
    end: int
    strand: str = "+"


@dataclass(slots=True)
class Circle:
    """A circular DNA molecule. `fragments` are its places in the genome, in circle order, where those are known.

    `sample`, `source_file` and `columns` (the caller's other columns, as text) say where the record came from, and
    play no part in `==`. A `footprint` lists a molecule's fragments without their true order or strands.
    """

    id: str
    sequence: str
    label: str | None = None
    fragments: tuple[Fragment, ...] = ()
    group: str | None = None
    sample: str | None = field(default=None, compare=False)
    source_file: str | None = field(default=None, compare=False)
    columns: dict[str, str] = field(default_factory=dict, compare=False)
    footprint: bool = False


def span(fragments: Iterable[Fragment]) -> int:
    return sum([fragment.end - fragment.start for fragment in fragments])


def batched(circles: Iterable[Circle], bases: int, count: float = float("inf")) -> Iterator[list[Circle]]:
    """The circles in order, in lists that end once they hold `bases` bases or `count` circles."""
    batch: list[Circle] = []
    held = 0
    for circle in circles:
        batch.append(circle)
        held += len(circle.sequence)
        if held >= bases or len(batch) >= count:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def chromosome_group(fragments: Iterable[Fragment]) -> str:
    """The group of a circle under `--group-by chrom`: `chr1`, or `chr1+chr5` for a chimeric one."""
    return "+".join(sorted({chromosome_key(fragment.chrom) for fragment in fragments}))
