"""Finding where a sheet's table begins, and whether it has a header."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise

from .cells import MISSING, is_dna, is_number, whole_number
from .columns import LOCUS_ROLES, Columns
from .formats import TABLE_FORMATS
from .options import ReadOptions
from .regions import is_regions, mentions_region
from .rows import Row, Sheet, first_rows
from .table import LOOKAHEAD, Table, filled, is_bed_row, is_chromosome, is_comment, is_own_length, locus_column

log = logging.getLogger(__name__)

_ONE_COLUMN, _HEADERLESS, _HEADER = 1, 2, 3
# What pandas, R and Excel write for columns that have no names.
_PLACEHOLDER = re.compile(r"(V|X|Column ?|Unnamed: |)(\d{1,3})")


def judge_table(head: list[Row], options: ReadOptions) -> tuple[int, int]:
    """How surely these rows are circles, and the row where the header, or the data if there is none, starts."""
    best = (0, 0)
    for index, (_, cells) in enumerate(head):
        if score := not is_bed_row(cells) and _header_score(cells, head[index + 1 :], options):
            best = max(best, (score, index), key=lambda found: found[0])
        elif _is_data(cells):
            all_dna = all(is_dna(cell) for _, row in head for cell in filled(row))  # bases written in blocks
            return best if best[0] or all_dna else (_HEADERLESS, index)
    rows = [cells for _, cells in head if not cells[0].startswith("#")]
    if best[0] or any(any(cells[1:]) for cells in rows):
        return best
    return _ONE_COLUMN * any(
        cells[0].strip().isalpha() or is_dna(cells[0]) or is_regions(cells[0]) for cells in rows
    ), 0


def find_table(sheet: Sheet, options: ReadOptions) -> Table:
    table = _table_of(sheet, options)
    first = table.header_line or (table.head[0][0] if table.head else 0)
    above = [(line, cells) for line, cells in sheet.head if line < first]
    table.preamble = " ".join(" ".join(cells) for _, cells in above)[:10_000]
    if table.header is None and (titles := [line for line, c in above if not is_comment(c) and not _is_placeholder(c)]):
        log.warning(f"{sheet.name}, line {titles[-1]}: this holds no circle, and is passed over as a title")
    return table


def _table_of(sheet: Sheet, options: ReadOptions) -> Table:
    score, start = judge_table(sheet.head, options)
    if options.format == "lines" or score == _ONE_COLUMN:
        return _without_header(sheet, ((line, [" ".join(filled(cells))]) for line, cells in sheet.rows))
    if not score and all(is_comment(cells) for _, cells in sheet.head):
        return _without_header(sheet, sheet.rows)
    if not score:
        line, cells = max(sheet.head, key=lambda row: sum(map(bool, row[1])))
        raise Columns(cells, options, f"{sheet.name}, line {line}").unrecognised()
    if score == _HEADERLESS:
        data = sheet.head[start][1]
        while start and _is_bad_row(sheet.head[start - 1][1], data):  # to be reported, not passed over like a title
            start -= 1
        if not start or not _is_header(sheet.head[start - 1][1], data):
            return _without_index(_without_header(sheet, islice(sheet.rows, start, None)))
        start -= 1
    return _with_header(sheet, start)


def _header_score(cells: list[str], below: list[Row], options: ReadOptions) -> int:
    columns = Columns(cells, options)
    roles = {role for role in ("id", "sequence", "label", *LOCUS_ROLES) if columns.matches(role)}
    if any(is_regions(row[i]) for i in columns.matches("regions") for _, row in below if i < len(row)):
        roles.add("regions")
    known = any(format.has_header(set(columns.keys)) for format in TABLE_FORMATS)
    return _HEADER + len(roles) if known or roles & {"sequence", "regions"} or roles.issuperset(LOCUS_ROLES) else 0


def _is_data(cells: list[str]) -> bool:
    if is_comment(cells) or _is_placeholder(cells) or any("\t" in cell.strip() for cell in cells):
        return False
    return any(format.is_row(filled(cells)) for format in TABLE_FORMATS if format.is_row)


def _is_placeholder(cells: list[str]) -> bool:
    names = [cell.strip() for cell in cells if cell.strip() not in ("", "Unnamed: 0")]
    if not (first := _PLACEHOLDER.fullmatch(names[0] if names else "")) or (not first[1] and first[2] != "0"):
        return False
    return names == [f"{first[1]}{int(first[2]) + step}" for step in range(len(names))]


def _is_bad_row(cells: list[str], data: list[str]) -> bool:
    """Whether a row above the first good one holds values, where a header or a title would hold words."""
    if is_comment(cells) or _is_placeholder(cells):
        return False
    first, template = next(iter(cells[0].split()), ""), re.sub(r"\d+", "0", data[0].strip())
    if is_chromosome(first) or ("0" in template and re.sub(r"\d+", "0", first) == template):  # as c1 is to c2
        return True
    if len(filled(cells)) < min(3, len(filled(data))):
        return False
    telling = cells[1:3] if is_bed_row(data) else cells
    return any(is_number(cell) or cell in MISSING - {""} or mentions_region(cell) for cell in telling)


def _is_header(cells: list[str], data: list[str]) -> bool:
    """Whether the row above the data names its columns, in words that are not the usual ones."""
    if is_comment(cells):
        return cells[0].startswith("#") and len(filled(cells)) == len(filled(data)) and " " not in cells[0].lstrip("# ")
    return sum(bool(cell.strip()) for cell in cells) >= min(3, len(filled(data))) and not _is_placeholder(cells)


def _with_header(sheet: Sheet, start: int) -> Table:
    line, written = sheet.head[start]
    header, below = written, [cells for _, cells in sheet.head[start + 1 :]]
    chrom = Columns(header, ReadOptions()).first("chrom")

    def has_row_name(cells: list[str]) -> bool:
        shifted = cells[0].isdecimal() or (chrom is not None and locus_column(cells) == chrom + 1)
        return len(cells) == len(header) + 1 and bool(cells[-1].strip()) and shifted

    if below and all(map(has_row_name, below)):
        header = ["", *header]  # R's write.table leaves the row names without a heading
    table = Table(sheet.name, header, line, [], iter(()), sheet.unit)

    def body() -> Iterator[Row]:
        for line, cells in islice(sheet.rows, start + 1, None):
            if cells == written:
                table.header_repeats.append(line)
            elif not cells[0].startswith("#") or any(cells[1:]):
                yield line, cells

    return table.reshaped(header, _at_width(table, body(), len(header), "under a header of"))


def _without_header(sheet: Sheet, rows: Iterator[Row]) -> Table:
    table = Table(sheet.name, None, 0, [], iter(()), sheet.unit)
    head = first_rows(rows := (row for row in rows if not is_comment(row[1])), LOOKAHEAD)
    width = max((len(filled(cells)) for _, cells in head), default=0)
    return table.reshaped(None, _at_width(table, chain(head, rows), width, "where the first rows have"))


def _at_width(table: Table, rows: Iterator[Row], width: int, why: str) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) != width:
            if len(filled(cells)) > width:
                raise table.error(line, f"{len(cells)} cells {why} {width}")
            cells = cells[:width] + [""] * (width - len(cells))
        yield line, cells


def _without_index(table: Table) -> Table:
    """pandas and R write row numbers in front of a BED file's columns, unless they are told not to."""
    rows = [cells for _, cells in table.head]
    firsts = [cells[0].strip() for cells in rows]
    numbers = [whole_number(first) if first.isdecimal() else None for first in firsts]
    if None in numbers or any(one >= two for one, two in pairwise(filter(None, numbers))) or 0 in numbers[1:]:
        empty = not any(firsts)  # a spreadsheet whose table begins in a later column
        return _without_index(_without_first_column(table)) if empty and table.width > 1 else table
    could_be_chromosomes = len(rows) < 3 and firsts[0] != "0"

    def has_locus_after(cells: list[str]) -> bool:
        if len(cells) > 3 and is_own_length([*cells[1:4], cells[0]], 3):  # sorted by length, and not numbered
            return False
        if not is_bed_row(cells[1:]) or not cells[1].strip().isdecimal():
            return is_bed_row(cells[1:])
        ordered = (whole_number(cells[2]) or 0) <= (whole_number(cells[3]) or 0)
        return ordered and len(cells[1].strip()) < 3 and not could_be_chromosomes

    return _without_first_column(table) if 2 * sum(map(has_locus_after, rows)) > len(rows) else table


def _without_first_column(table: Table) -> Table:
    table = replace(table, dropped_columns=table.dropped_columns + 1)
    return table.reshaped(None, ((line, cells[1:]) for line, cells in table.rows))
