"""The two kinds of table: rows that hold a sequence, and rows that hold coordinates."""

import logging
from collections.abc import Iterator

from ..errors import InputError
from .assemblies import named_assembly
from .cells import BLANK, MISSING, PositionError, plain, whole_number
from .circle import Fragment, span
from .conventions import Convention, announced, spanning
from .entry import Entry
from .formats import TableFormat
from .fragment_signs import whole_circles
from .joining import joined, neighbours, order_column
from .lengths import (
    NOT_THE_LENGTH,
    header_convention,
    length_column,
    named_length_column,
    require_agreement,
    stated_length,
)
from .letters import without_numbers
from .locator import Written, find_locator
from .options import NONE
from .regions import NO_STRAND, format_name, strand_or_none
from .rows import Row
from .skips import Problem, Reason
from .spare_columns import SpareColumns, may_be_strand
from .table import LOOKAHEAD

log = logging.getLogger(__name__)

_EXCEL_CELL = 32_767  # the most characters that it holds
_HIGHEST_SCORE = 1000  # a length that serves as a BED file's score stops here
_JOIN_THEM = "if rows are fragments, name the column that identifies a circle with --join-by; or "


class SequenceRows:
    """Coordinates beside a sequence are kept where its length shows their convention."""

    def __init__(self, spare: SpareColumns, sequence: int) -> None:
        self.table, self.options, self.sequence = spare.table, spare.columns.options, sequence
        if (self.options.join_by or NONE).lower() != NONE:
            raise InputError(
                f"{self.table.place}: --join-by joins coordinates, and these rows hold sequences; "
                "give --sequence-column none to cut the fragments from the genome"
            )
        self.locator = find_locator(spare, None, needed=False)
        self.length = named_length_column(spare)
        self.indices = [self.length, *(self.locator.indices if self.locator else ())]
        self.records: Iterator[list[Row]] = ([row] for row in self.table.rows)
        self.warned = False

    def entry(self, rows: list[Row]) -> Entry:
        ((line, cells),) = rows
        if (text := without_numbers("".join(cells[self.sequence].split()))) in MISSING:
            return Entry(line, sequence="")
        try:
            written, rounded = self.locator(cells) if self.locator else (), False
        except PositionError:  # a spreadsheet has spoiled the coordinates, but the sequence is whole
            written, rounded = (), True
        fragments = spanning(written, len(text), self.options.coordinates)
        stated = None if self.length is None else stated_length(cells[self.length], len(text))
        if _EXCEL_CELL in (len(text), len(cells[self.sequence])) and not fragments and stated != len(text):
            raise InputError(
                f"a sequence fills Excel's {_EXCEL_CELL:,} characters a cell, so it was probably cut short; "
                "give it as FASTA or as coordinates"
            )
        # A length that was worked out from the ends may be a base off for each fragment, while the sequence is whole.
        if stated is not None and abs(stated - len(text)) > max(len(written), 1):
            raise InputError(
                f"the length is given as {stated:,}, but the sequence has {len(text):,} bp; {NOT_THE_LENGTH}"
            )
        if (written or rounded) and not fragments and not self.warned:
            self.warned = True
            log.warning(
                f"{self.table.name}, line {line}: the coordinates do not span the sequence's {len(text):,} bp; "
                "such rows keep their sequence but not their coordinates, so splits cannot see what they overlap"
            )
        return Entry(line, "", text, fragments)


class CoordinateRows:
    """`records` yields each circle's rows. `name` is the id's column, which is the one that rows are joined by."""

    def __init__(self, spare: SpareColumns, format: TableFormat, name: int | None, sample: int | None) -> None:
        table, columns = spare.table, spare.columns
        self.format, self.name, self.options = format, name, columns.options
        join_by = format.joined_by(columns)
        spare.take(join_by if isinstance(join_by, int) else None)
        if (locator := find_locator(spare, name, needed=True, known=format.rows is not None)) is None:
            raise columns.unrecognised()
        self.locator, self.assembly = locator, locator.assembly or named_assembly(table.preamble)
        self.blocks = columns.first("block_sizes"), columns.first("block_starts")
        spare.take(*self.blocks)
        self.count = None if (self.options.join_by or "").lower() == NONE else columns.first("fragment_count")
        if self.count is not None and not any(map(whole_number, table.values(self.count))):
            self.count = None  # `fragments` may also list them
        spare.take(self.count)
        circles, order = [[row] for row in table.head], None
        if isinstance(join_by, int):
            if name is not None and name != join_by:
                spare.indices.append(name)  # what was taken for an id may be a fragment's number or its length
            circles = [list(rows) for _, rows in neighbours(table.head, join_by, sample)]
            order = order_column(spare, circles[:-1] if len(table.head) == LOOKAHEAD else circles)
            spare.take(order)
            self.name = name if columns.given("id") else join_by
        self.length, shown = length_column(spare, locator, circles) if None in self.blocks else (None, None)
        self.records: Iterator[list[Row]]
        if isinstance(join_by, int):
            self.records = joined(table, join_by, sample, order)
        else:
            self.records = ([row] for row in (table.rows if join_by else whole_circles(spare, locator, name, sample)))
        self.may_be_fragments, self.own_names = join_by is None, table.own_names
        # A column that the first rows leave blank, or at 1, may yet turn out to be the strand.
        unread = [*spare.unannotated(), *([] if name is None or table.own_names else [name])]
        unread *= locator.strand is None and not columns.given("strand")
        self.undecided = [(i, columns.header[i]) for i in unread if set(table.values(i)) <= {"1", "*"}]
        self.bars_join = format.bars_join or self.length is not None or bool(self.options.format)
        self.convention = self._convention(spare, None if format.length_tolerance else shown)
        self.indices = [*locator.indices, self.count, order, None if format.length_tolerance else self.length]

    def _convention(self, spare: SpareColumns, shown: str | None) -> Convention:
        """The user's word, then the header's, then the format's. A length column outranks only a format's guess."""
        columns, format, options = spare.columns, self.format, self.options
        assumed = format.assumes_convention and options.format != "bed"
        statements = {
            "--coordinates": options.coordinates,
            "--format": format.convention if options.format and not assumed else None,
            "the header": header_convention(columns, self.locator, spare.table.preamble),
            f"the {format.name} format": None if assumed else format.convention,
        }
        by, stated = next(((by, stated) for by, stated in statements.items() if stated), ("", None))
        if stated:
            require_agreement(columns, stated, by, shown, self.length)
        why = f", as {columns.header[self.length]!r} shows" if shown and not stated and self.length is not None else ""
        usual = format.convention if self.locator.locus else None  # BED's says nothing of a column of regions
        return announced(spare.table.name, format.name, stated or shown or usual, options, why)

    def entry(self, rows: list[Row]) -> Entry:
        line, cells = rows[0]
        for index, column in self.undecided:
            if any(strand_or_none(cells[index]) == "-" for _, cells in rows):
                raise InputError(may_be_strand(column))
        parts = [self.locator(cells) for _, cells in rows]
        if not all(parts):
            return Entry(line, problem=Problem(Reason.BAD_COORDINATES, "no chromosome, start and end in the row"))
        written = parts[0] if len(parts) == 1 else tuple(fragment for part in parts for fragment in part)
        entry = Entry(line, "", None, self.convention.applied(written), assembly=self.assembly)
        if self.name is None or plain(cells[self.name]) in ("", "."):
            entry.id = format_name(written)
        entry.footprint = self.format.footprint
        if len(written) > 1:
            entry.footprint |= any(fragment.strand == NO_STRAND for fragment in written)
            if not self.bars_join and self.locator.regions is not None and "|" in cells[self.locator.regions]:
                raise InputError(
                    "a bar between regions may separate fragments, or alternative loci of one repeat; "
                    "give --format table if they are fragments, in order"
                )
        if self.count is not None and whole_number(cells[self.count]) not in (None, len(written)):
            raise InputError(
                f"the circle is said to have {plain(cells[self.count])} fragments, but the file gives {len(written)}"
                + "; give --join-by none if each row is a circle" * self.may_be_fragments
            )
        if self.length is not None:
            entry.problem = self._check_lengths(rows, parts, span(entry.fragments), self.length)
        if None not in self.blocks:
            self._cut_blocks(entry, cells)
        return entry

    def _check_lengths(self, rows: list[Row], parts: list[Written], total: int, index: int) -> Problem | None:
        """A fragment's row may hold its own length, or its circle's."""
        tolerance = self.format.length_tolerance
        for (_, cells), part in zip(rows, parts, strict=True):
            own = span(part) + self.convention.extra_base * len(part)
            if (stated := stated_length(cells[index], own)) in (None, own, total) or own < 0:
                continue
            if stated == _HIGHEST_SCORE < own and not self.own_names:
                continue
            mismatch = f"the length is given as {stated:,}, but the coordinates span {total:,} bp"
            if not tolerance:
                joining = self.may_be_fragments and (stated or 0) > total + 1
                raise InputError(f"{mismatch}; {_JOIN_THEM * joining}{NOT_THE_LENGTH}")
            if all(abs((stated or 0) - length) > tolerance * length for length in (own, total)):
                return Problem(Reason.WRONG_LENGTH, mismatch)
        return None

    def _cut_blocks(self, entry: Entry, cells: list[str]) -> None:
        """BED12: the circle is the row's blocks, joined along its strand."""
        lists = [plain(cells[index]).strip(" ,") for index in self.blocks if index is not None]
        if all(text in BLANK for text in lists):
            return
        sizes, offsets = ([whole_number(number) or 0 for number in text.split(",")] for text in lists)
        chrom, start, end, strand = entry.fragments[0]
        pairs = zip(offsets, sizes, strict=False)
        blocks = [Fragment(chrom, start + offset, start + offset + size, strand) for offset, size in pairs]
        if len(sizes) != len(offsets) or blocks[-1].end != end:
            entry.problem = Problem(Reason.BAD_COORDINATES, "the blocks do not end where the row does")
        else:
            entry.fragments = tuple(blocks[::-1] if strand == "-" else blocks)
