"""A record as a parser finds it, before it is checked and its sequence fetched."""

from dataclasses import dataclass

from .circle import Fragment
from .skips import Problem


@dataclass(slots=True)
class Entry:
    line: int
    id: str = ""
    sequence: str | None = None  # None: cut the fragments from the genome
    fragments: tuple[Fragment, ...] = ()
    label: str | None = None
    group: str | None = None
    problem: Problem | None = None
    assembly: str | None = None  # the one that the file says its coordinates are on
