"""What a format's record holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ..columns import Columns
from ..entry import Entry
from ..options import NONE, ReadOptions
from ..streams import Text
from ..table import Table


@dataclass(frozen=True, kw_only=True)
class Format:
    name: str
    description: str  # for the docs
    convention: str | None = None  # how its coordinates count, as `--coordinates` would say it
    # The endings of its files, beyond the usual ones. They are read from a folder that holds nothing else to read.
    suffixes: tuple[str, ...] = ()
    # In a folder where a file's name holds `main_file`, those that end in one of `companions` hold no circles.
    main_file: str = ""
    companions: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TextFormat(Format):
    """A format with a grammar of its own."""

    recognises: Callable[[Text], bool]
    read: Callable[[Text, ReadOptions], Iterator[Entry]]


@dataclass(frozen=True, kw_only=True)
class TableFormat(Format):
    """Rows and columns, however they were saved. Strands, lengths and `--where` work alike in all of these."""

    # It is recognised by a header with all the `column_key`s of one of `headers`, or by rows that mostly pass `is_row`.
    # `applies` is a further test, or the only one.
    headers: tuple[str, ...] = ()
    is_row: Callable[[list[str]], bool] | None = None
    applies: Callable[[Table], bool] | None = None

    # The names of its columns, for a file with no header; and those that have a role under an unusual name.
    columns: tuple[str, ...] | Callable[[Table], Sequence[str]] = ()
    roles: Mapping[str, str] = field(default_factory=dict)
    # For a layout that names alone cannot describe: makes a table with a header that they can.
    reshape: Callable[[Table, ReadOptions], Table] | None = None

    # What a row is. Fragments are joined by their id. If the format does not say, the rows are examined.
    rows: Literal["circles", "fragments"] | None = None
    # Why a row is no circle, given its cells by `column_key`. Words such as `linear` are understood without this.
    not_circular: Callable[[Mapping[str, str]], str | None] | None = None
    footprint: bool = False  # its fragments have no known order or strand
    bars_join: bool = False  # a bar between regions separates fragments
    assumes_convention: bool = False  # the convention is only the usual one, and a length column may show another
    length_tolerance: float = 0  # for a length that is a consensus's, and not the reference's

    def has_header(self, keys: set[str]) -> bool:
        return any(keys.issuperset(header.split()) for header in self.headers)

    def recognises(self, table: Table) -> bool:
        matches = self.has_header(table.keys) or not (self.headers or self.is_row)
        # A layout that needs reshaping is read by position, also under a header that the user added.
        if not matches and self.is_row and (table.header is None or self.reshape):
            matches = table.most_rows(self.is_row)
        return matches and (self.applies is None or self.applies(table))

    def prepared(self, table: Table, options: ReadOptions) -> Table:
        """The table with a header."""
        if self.reshape:
            return self.reshape(table, options)
        if table.header is not None:
            return table
        names = self.columns if isinstance(self.columns, tuple) else self.columns(table)
        return replace(table, header=table.with_numbered(names), own_names=False)

    def declared(self, table: Table) -> list[str]:
        """The columns whose meaning the format knows, so that their values need not be examined."""
        if self.rows is None or table.own_names:
            return [*self.columns] if isinstance(self.columns, tuple) else []
        return [name for index, name in enumerate(table.header or ()) if name != table.numbered_name(index)]

    def cuts_from_genome(self, options: ReadOptions) -> bool:
        """Whether to leave a column of sequences unread."""
        return self.rows == "fragments" or bool(options.format and self.convention)

    def joined_by(self, columns: Columns) -> int | str | None:
        """The column that joins rows; or `NONE` if each row is a circle; or None if nothing says which."""
        if (given := columns.options.join_by) is not None:
            return NONE if given.lower() == NONE else columns.require(given, "--join-by")
        if self.rows != "fragments":
            return NONE if self.rows or columns.options.format == "bed" else None
        if (index := columns.find("id")) is None:
            raise columns.missing("no id column to join the fragments by; name it with --join-by")
        return index
