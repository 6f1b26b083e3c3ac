"""Layouts that belong to no one caller: BED, GFF, and tables or lists of any kind."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, takewhile
from pathlib import PurePath
from urllib.parse import unquote

from ...errors import InputError
from ..cells import BLANK, is_number, is_sequence, plain, whole_number
from ..columns import LOCUS_ROLES, column_key
from ..fragment_signs import CIRCLE_NAME
from ..options import ReadOptions
from ..regions import is_regions, mentions_region, strand_or_none
from ..rows import Row
from ..spare_columns import holds_strands
from ..table import LOOKAHEAD, Table, filled, is_chromosome, is_own_length, locus_column
from ..where import conditions
from .record import TableFormat

_BED12 = ("thickStart", "thickEnd", "itemRgb", "blockCount", "blockSizes", "blockStarts")
_NUMBER_LIST = re.compile(r"\d+(,\d+)*,?")
_MOST_FRAGMENTS = 100  # of a circle whose name may also be a sample's

_GFF = ("chrom", "source", "type", "start", "end", "score", "strand", "phase")
_ATTRIBUTE = re.compile(r"""(?:^|;)\s*([^\s=;]+)(?:=|\s+)("[^"]*"|[^;]*)""")

_WRAP_WIDTHS = (64, 72, 75, 76, *range(50, 121, 10))


def _most(values: list[str], test: "re.Pattern[str]") -> bool:
    return 2 * sum(bool(test.fullmatch(value)) for value in values) > len(values)


def _is_bed(table: Table) -> bool:
    begins_with_locus = table.most_rows(lambda cells: locus_column(cells) == 0)
    if table.header is None or "chromstart" in table.keys:
        return table.header is not None or begins_with_locus
    if "seqnames" in table.keys:  # R's GRanges, which counts from 1
        return False
    is_comment = table.header[0].startswith("#") and "start" not in table.keys
    return begins_with_locus and (is_comment or ".bed" in PurePath(table.file_name.lower()).suffixes)


def _bed_columns(table: Table) -> list[str]:
    """Many files only begin like BED, so a column gets its BED name only where its values fit it."""
    fourth, fifth, sixth = (table.values(index) if index < table.width else [] for index in (3, 4, 5))
    has_strand = bool(sixth) and holds_strands(sixth)
    has_name = (
        table.width > 3 and not (fourth and holds_strands(fourth)) and (has_strand or not any(map(is_number, fourth)))
    )
    has_score = all(map(is_number, fifth))
    if has_name and has_score and not all(map(is_number, sixth)):
        # Unless the strand is elsewhere, whatever stands in its place is read as one, and refused if it is not.
        has_strand |= not any(holds_strands(table.values(index)) for index in range(4, table.width))
    has_strand |= has_name and has_score and not sixth
    if has_name and fourth and all(is_own_length(cells, 3) for _, cells in table.head):
        has_name = False
    names = [*LOCUS_ROLES, "name" * has_name, "score" * (has_name and has_score), "strand" * has_strand]
    has_blocks = table.width >= 12 and has_strand and all(_most(table.values(i), _NUMBER_LIST) for i in (9, 10, 11))
    if has_blocks:
        counts = zip(table.column(9), table.column(10), strict=True)
        has_blocks = any(whole_number(count) == len(sizes.strip(",").split(",")) for count, sizes in counts)
    return [*names, *_BED12] if has_blocks else names


def _is_fragment_row(cells: list[str]) -> bool:
    named = len(cells) in (5, 6) and not is_number(cells[4]) and strand_or_none(cells[4]) is None
    return named and is_own_length(cells, 3)


def _names_circles(table: Table) -> bool:
    """Column 5 might also name a sample or a gene."""
    counts = Counter(table.column(4))
    most = max(counts.values())
    return most == 1 or (most <= _MOST_FRAGMENTS and all(map(CIRCLE_NAME.fullmatch, counts)))


def _fragment_columns(table: Table) -> list[str]:
    fourth = table.values(3) if table.width > 3 else []
    if table.width > 4 and (not fourth or all(map(is_number, fourth)) or holds_strands(fourth)):
        return [*LOCUS_ROLES, "", "name"]
    return [*LOCUS_ROLES, "name"]


def _is_gff_row(cells: list[str]) -> bool:
    if len(cells) not in (8, 9) or locus_column(cells) is not None or any(map(is_chromosome, cells[1:3])):
        return False
    _, _, kind, start, end, score, strand, phase = map(str.strip, cells[:8])
    is_feature = not is_number(kind) and is_number(start) and is_number(end) and (score == "." or is_number(score))
    has_attributes = all(cell.strip() == "." or "=" in cell or '"' in cell for cell in cells[8:])
    return is_feature and has_attributes and strand in ("+", "-", ".", "?") and phase in (".", "0", "1", "2")


def _gff_table(table: Table, options: ReadOptions) -> Table:
    """Each attribute of the first features becomes a column. Those that come only later stay under `attributes`."""
    if table.width < len(_GFF):
        raise InputError(f"{table.name}: {table.width} columns, where GFF has 9")
    by_type = [allows for column, allows in conditions(options.where) if column_key(column) == "type"]

    def features() -> Iterator[tuple[int, list[str], dict[str, str]]]:
        kind = None
        for line, cells in takewhile(lambda row: not row[1][0].startswith(">"), table.rows):
            if not by_type and cells[2] != (kind := kind or cells[2]):
                raise table.error(
                    line, f"features of the types {kind!r} and {cells[2]!r}; choose the circles' with --where type=..."
                )
            if all(allows(cells[2]) for allows in by_type):
                pairs = _ATTRIBUTE.findall("".join(cells[8:]))
                yield line, cells[:8], {name: unquote(value.strip('" ')) for name, value in pairs}

    found = features()
    head = list(islice(found, LOOKAHEAD))
    names = [*{name: None for *_, attributes in head for name in attributes if column_key(name) not in _GFF}]

    def rows() -> Iterator[Row]:
        for line, cells, attributes in chain(head, found):
            own = [attributes.pop(name, "") for name in names]
            yield line, [*cells, *own, ";".join(f"{name}={value}" for name, value in attributes.items())]

    return table.reshaped([*_GFF, *names, "attributes"], rows())


def _lines_table(table: Table, options: ReadOptions) -> Table:
    if any(is_regions(value) for value in table.values(0)):
        return replace(table, header=["regions"])

    def refuse_if_wrapped(widths: Counter[int], last: int, ended: bool) -> None:
        width = max(widths, default=0)
        usual = width in _WRAP_WIDTHS and 2 * widths[width] >= widths.total() > 1
        if usual or (ended and last < width and widths[width] == widths.total() - 1 > 1):
            raise InputError(
                f"{table.name}: lines of {width:,} bases look like one sequence, wrapped; give --format sequence if "
                "they are, or put a '>name' line above each sequence, or give --format lines if each line is a circle"
            )

    def rows() -> Iterator[Row]:
        widths: Counter[int] = Counter()
        last = 0
        for count, row in enumerate(table.rows, 1):
            widths[last := len("".join(row[1][0].split()))] += 1
            if count == LOOKAHEAD:
                refuse_if_wrapped(widths, last, ended=False)
            yield row
        refuse_if_wrapped(widths, last, ended=True)

    return table.reshaped(["sequence"], table.rows if options.format else rows())


def _is_table_row(cells: list[str]) -> bool:
    """A row that holds a circle, though no header says so."""
    if locus_column(cells) is not None:
        return True
    mentions = [cell for cell in cells if mentions_region(cell)]
    if mentions:
        return len(mentions) == 1 < len(cells) and is_regions(mentions[0])
    return len(cells) > 1 and sum(map(is_sequence, cells)) == 1


def _table_columns(table: Table) -> list[str]:
    rows = [cells for _, cells in table.head if _is_table_row(filled(cells))] or [table.head[0][1]]
    ((at, _),) = Counter(map(locus_column, rows)).most_common(1)
    first = next(cells for cells in rows if locus_column(cells) == at)
    if at == 0:
        return _bed_columns(table)
    if at is not None:
        names = [""] * at + [*LOCUS_ROLES]
    else:
        at = next((i for i, cell in enumerate(first) if is_regions(cell) or is_sequence(cell)), 0)
        names = [""] * at + ["regions" if is_regions(first[at]) else "sequence"]
    before = table.values(0) if at else []
    if before and not holds_strands(before) and plain(first[0]) not in BLANK:
        names[0] = "id"
    return names


FORMATS = (
    TableFormat(
        name="gff",
        description="GFF3 and GTF, by their nine columns, which are called `chrom`, `source`, `type`, `start`, `end`, "
        "`score`, `strand` and `phase`. Each attribute is a column too. A file with several types of feature needs "
        "`--where type=NAME`.",
        convention="1-based",
        suffixes=(".gff", ".gff3"),
        is_row=_is_gff_row,
        roles={"id": "transcript_id"},
        reshape=_gff_table,
    ),
    TableFormat(
        name="fragments",
        description="One row a fragment, with its length in column 4 and a circle's name such as `chim1` in column 5. "
        "Given as a flag, it joins the rows of any table by their id.",
        convention="0-based",
        assumes_convention=True,
        is_row=_is_fragment_row,
        applies=_names_circles,
        columns=_fragment_columns,
        rows="fragments",
    ),
    TableFormat(
        name="bed",
        description="A chromosome, start and end with no header, a `chromStart` column, or a name that ends in `.bed`. "
        "The `name`, `score`, `strand` and BED12's blocks are read. Given as a flag, it takes each row for a circle.",
        convention="0-based",
        assumes_convention=True,
        applies=_is_bed,
        columns=_bed_columns,
    ),
    TableFormat(
        name="lines",
        description="One sequence, or one list of regions, on each line.",
        applies=lambda table: table.header is None and table.width <= 1,
        reshape=_lines_table,
    ),
    TableFormat(
        name="table",
        description="Any other table of sequences, of chromosome, start and end, or of regions. Without a header, the "
        "first column is the `id` if it comes before these.",
        is_row=_is_table_row,
        columns=_table_columns,
    ),
)
