"""A record as a format yields it, before it is checked and its sequence fetched."""

from dataclasses import dataclass, field

from .circle import Fragment
from .skips import Problem, Reason


@dataclass(slots=True)
class Entry:
    line: int
    id: str = ""
    sequence: str | None = None  # None: cut the fragments from the genome
    fragments: tuple[Fragment, ...] = ()
    label: str | None = None
    group: str | None = None
    sample: str | None = None
    source_file: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    footprint: bool = False
    problem: Problem | None = None
    not_circular: str | None = None  # how the file marks it as not a circle
    assembly: str | None = None  # the one that the file says its coordinates are on

    def skip_reason(self, keep_linear: bool) -> Problem | None:
        """Why the record cannot be used, as far as the file alone shows."""
        if self.not_circular and not (keep_linear and (self.fragments or self.sequence is not None)):
            return Problem(Reason.NOT_CIRCULAR, self.not_circular)
        return self.problem
