"""Tables of sequences or of coordinates."""

import logging
from collections.abc import Callable, Iterator
from itertools import islice

from ..errors import InputError
from .bed import is_bed_row, read_bed
from .cells import plain, regions
from .columns import LOCUS_ROLES, Columns
from .entry import Entry
from .labels import label_key
from .loci import convention_for, join_fragments, locus_entry, noting_shared_ids
from .options import COORDINATE_FORMATS, ReadOptions
from .row_parsers import Parser, coordinate_parser, sequence_parser
from .rows import Row, Table

log = logging.getLogger(__name__)

_LINES, _BED, _HEADER = 1, 2, 3
_WRAP_WIDTHS = (60, 70, 80)


def judge_table(head: list[Row], options: ReadOptions) -> tuple[int, int]:
    """How surely these rows are circles, and the row where the header, or the data if there is none, starts."""
    best = (0, 0)
    for index, (_, cells) in enumerate(head):
        if is_bed_row(cells):
            return best if best[0] else (_BED, index)
        columns = Columns(cells, options)
        roles = {role for role in ("id", "sequence", "label", *LOCUS_ROLES) if columns.matches(role)}
        if any(regions(row[i]) for i in columns.matches("location") for _, row in head[index:] if i < len(row)):
            roles.add("location")
        if roles & {"sequence", "location"} or roles.issuperset(LOCUS_ROLES):
            best = max(best, (_HEADER + len(roles), index), key=lambda found: found[0])
    rows = [cells for _, cells in head if not cells[0].startswith("#")]
    if best[0] or any(any(cells[1:]) for cells in rows):
        return best
    return _LINES * any(cells[0].strip().isalpha() or regions(cells[0]) for cells in rows), 0


def read_table(table: Table, options: ReadOptions, labelled: bool) -> Iterator[Entry]:
    if not table.head:
        raise InputError(f"{table.name}: the table is empty")
    score, start = (_LINES, 0) if options.format == "lines" else judge_table(table.head, options)
    if score >= _HEADER:
        return _read_headed(table, start, options, labelled)
    if not score:
        line, cells = max(table.head, key=lambda row: sum(map(bool, row[1])))
        raise Columns(cells, options, f"{table.name}, line {line}").unrecognised()
    if options.where:
        raise InputError(f"{table.name}: --where needs a table with a header")
    return read_bed(table, start, options) if score == _BED else _read_lines(table, options)


def _read_lines(table: Table, options: ReadOptions) -> Iterator[Entry]:
    """One sequence, or one `chr1:100-200`, a line."""
    shift = None
    widths = [len(cells[0].strip()) for _, cells in table.head[:-1]]
    if any(regions(cells[0]) for _, cells in table.head):
        shift = convention_for(table.name, options.format or "table", options)
    elif not options.format and len(set(widths)) == 1 and widths[0] in _WRAP_WIDTHS:
        log.warning(f"{table.name}: each line is read as a circle; if they are one wrapped sequence, put '>name' above")
    for line, cells in table.rows:
        text = " ".join(cells).strip()
        if not text.startswith("#"):
            yield Entry(line, sequence=text) if shift is None else locus_entry(line, "", regions(text), shift)


def _read_headed(table: Table, start: int, options: ReadOptions, labelled: bool) -> Iterator[Entry]:
    line, header = table.head[start]
    below = [cells for _, cells in table.head[start + 1 :]]
    if below and all(len(cells) == len(header) + 1 and cells[-1].strip() for cells in below) and _numbered(below):
        header = ["", *header]  # R's write.table leaves the row names without a heading
    columns = Columns(header, options, f"{table.name}, line {line}" if line else table.name)
    sequence = None if options.format in COORDINATE_FORMATS else columns.find("sequence")
    if sequence is not None:
        return _entries(table, start, columns, sequence_parser(table.name, columns, sequence), labelled)
    entries = _entries(table, start, columns, coordinate_parser(table.name, columns), labelled)
    if options.format != "fragments":
        return noting_shared_ids(table.name, entries)
    if columns.find("id") is None:
        raise columns.missing("no id column to join the fragments by; name it with --id-column")
    return join_fragments(table.name, entries, options)


def _entries(table: Table, start: int, columns: Columns, parse: Parser, labelled: bool) -> Iterator[Entry]:
    name, label, group = columns.find("id"), _label_column(columns, labelled), _group_column(columns)
    wanted = _row_filter(columns)
    for line, cells in _body(table, start, len(columns.header)):
        if columns.options.where and not wanted(cells):
            continue
        try:
            entry = parse(line, cells)
        except InputError as error:
            raise InputError(f"{table.name}, line {line}: {error}") from None
        if name is not None:
            entry.id = plain(cells[name]) or entry.id
        entry.label = None if label is None else plain(cells[label])
        entry.group = None if group is None else plain(cells[group])
        yield entry


def _numbered(rows: list[list[str]]) -> bool:
    return all(cells[0].isdecimal() for cells in rows)


def _body(table: Table, start: int, width: int) -> Iterator[Row]:
    """The rows under the header, at its width, without comments and repeats of the header."""
    _, header = table.head[start]
    for line, cells in islice(table.rows, start + 1, None):
        if cells == header or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if len(cells) > width and any(map(str.strip, cells[width:])):
            raise InputError(f"{table.name}, line {line}: {len(cells)} cells under a header of {width}")
        yield line, cells + [""] * (width - len(cells))


def _label_column(columns: Columns, labelled: bool) -> int | None:
    options = columns.options
    if options.labels or options.label_by_file:
        return None
    if not labelled:
        return next(iter(columns.matches("label")), None)
    if (index := columns.find("label")) is None:
        raise columns.missing("no label column; give --label-column, --labels or --label-by-file")
    return index


def _group_column(columns: Columns) -> int | None:
    name = columns.options.group_by
    if name is None:
        return None
    if columns.options.groups_by_chromosome:
        return next(iter(columns.matches("chrom")), None)
    if name.lower() == "file" or columns.options.labels:
        return columns.only(columns.named(name))
    return columns.require(name, "--group-by")


def _row_filter(columns: Columns) -> Callable[[list[str]], bool]:
    """`--where`: a row must have one of the `=` values of each column, and none of the `!=` values."""
    rules: dict[tuple[int, bool], set[str]] = {}
    for condition in columns.options.where:
        name, _, value = condition.partition("=")
        index = columns.require(name.removesuffix("!"), "--where")
        rules.setdefault((index, not name.endswith("!")), set()).add(label_key(value))
    return lambda cells: all((label_key(cells[index]) in values) == equal for (index, equal), values in rules.items())
