"""A table as the formats see it: its header, if it has one, and its rows of data."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import PurePath

from ..errors import InputError
from .assemblies import chromosome_key
from .cells import BLANK, is_number, is_sequence, plain, whole_number
from .columns import column_key
from .regions import mentions_region
from .rows import Row, first_rows

LOOKAHEAD = 1000  # the rows by which a layout is judged
GLANCE = 100  # enough to see what most rows are like

_CHROMOSOME = re.compile(r"chr(\d\w*|[IVXYZW]+(_\w+)?|MT?|Un\w*)|NC_\d+\.\d+", re.I)


@dataclass
class Table:
    name: str
    header: list[str] | None
    header_line: int
    head: list[Row]
    rows: Iterator[Row]  # all of them, the head included, at one width
    unit: str = "line"
    preamble: str = ""  # the titles and comments above it
    dropped_columns: int = 0  # row numbers or empty cells that came before the first one
    own_names: bool = True  # whether the header is the file's, and not one that its format supplies
    header_repeats: list[int] = field(default_factory=list)  # the lines, so far, where another file was joined on

    @property
    def place(self) -> str:
        return f"{self.name}, line {self.header_line}" if self.header_line else self.name

    @property
    def file_name(self) -> str:
        return PurePath(self.name).name

    @property
    def width(self) -> int:
        return len(self.header or (self.head[0][1] if self.head else ()))

    @cached_property
    def keys(self) -> set[str]:
        return {column_key(name) for name in self.header or ()}

    @cached_property
    def _columns(self) -> list[list[str]]:
        return [[plain(cells[index]) for _, cells in self.head] for index in range(self.width)]

    def most_rows(self, test: Callable[[list[str]], bool]) -> bool:
        """Whether most of the first rows pass a test of their cells."""
        sample = self.head[:GLANCE]
        return 2 * sum(test(filled(cells)) for _, cells in sample) > len(sample)

    def column(self, index: int) -> list[str]:
        """A column's cells in the head."""
        return self._columns[index]

    def values(self, index: int) -> list[str]:
        """A column's cells in the head, but for blanks."""
        return [value for value in self.column(index) if value not in BLANK]

    def numbered_name(self, index: int) -> str:
        """What to call a column that has no name. It counts the file's columns, as the user sees them."""
        return f"column_{self.dropped_columns + index + 1}"

    def with_numbered(self, names: Sequence[str]) -> list[str]:
        """A header of the table's width, from names that may be blank, too few or too many."""
        return [
            (names[index] if index < len(names) else "") or self.numbered_name(index) for index in range(self.width)
        ]

    def reshaped(self, header: Sequence[str] | None, rows: Iterable[Row]) -> "Table":
        head = first_rows(rows := iter(rows), LOOKAHEAD)
        return replace(self, header=None if header is None else list(header), head=head, rows=chain(head, rows))

    def error(self, line: int, cause: object) -> InputError:
        return InputError(f"{self.name}, {self.unit} {line}: {cause}")


def filled(cells: list[str]) -> list[str]:
    """A row without the empty cells at its end."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return cells[:count]


def is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "track ", "browser ")) or cells[0] in ("track", "browser")


def is_chromosome(cell: str) -> bool:
    return bool(_CHROMOSOME.fullmatch(cell.strip()))


def is_bed_row(cells: list[str]) -> bool:
    if len(cells) < 3 or len(cells[0].split()) != 1 or is_comment(cells) or not all(map(is_number, cells[1:3])):
        return False
    return not mentions_region(cells[0]) and not is_sequence(cells[0])


def is_own_length(cells: list[str], index: int) -> bool:
    """Whether a cell of a row that begins with a locus holds that locus's length, under either convention."""
    start, end, length = (whole_number(cells[i]) for i in (1, 2, index))
    return start is not None and end is not None and length in (end - start, end - start + 1)


def locus_column(cells: list[str]) -> int | None:
    """Where a row with no header has a chromosome, followed by a start and an end."""
    for index in range(len(cells) - 2):
        if is_chromosome(cells[index]) and is_bed_row(cells[index : index + 3]):
            return index
    if not is_bed_row(cells):
        return None
    # Any other word and two numbers are no locus if the row has a region on another contig.
    contigs = (cell.partition(":")[0].strip() for cell in cells if mentions_region(cell))
    return 0 if all(chromosome_key(contig[:200]) == chromosome_key(cells[0].strip()) for contig in contigs) else None
