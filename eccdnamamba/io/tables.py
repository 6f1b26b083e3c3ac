"""Turning a table's rows into entries, by the same rules whatever its format."""

from collections.abc import Iterator

from ..errors import InputError
from .assemblies import stated_assembly
from .cells import plain
from .columns import LOCUS_ROLES, Columns, column_key
from .entry import Entry
from .formats import FORMATS, TABLE_FORMATS, TableFormat
from .headers import find_table
from .labels import label_key
from .options import ReadOptions
from .row_readers import CoordinateRows, SequenceRows
from .rows import Row, Sheet
from .skips import Problem, Reason
from .spare_columns import SpareColumns
from .table import Table, is_bed_row
from .topology import linear_mark
from .where import conditions


def read_sheet(sheet: Sheet, options: ReadOptions, labelled: bool) -> Iterator[Entry]:
    if sheet.head and (table := find_table(sheet, options)).head:
        recognised = (format for format in TABLE_FORMATS if format.recognises(table))
        format = FORMATS[options.format] if options.format else next(recognised, FORMATS["table"])
        if not isinstance(format, TableFormat):
            raise InputError(f"{sheet.name}: this is a table, not {format.name}")
        yield from _Reading(format.prepared(table, options), format, options, labelled).entries()
    for line, text in sheet.long_lines:
        detail = f"a line of {text.length:,} characters; the limit is {options.length_limit:,}"
        yield Entry(line, f"{text[:20]}...", problem=Problem(Reason.TOO_LONG, detail))


class _Reading:
    """A table's columns, each with its role."""

    def __init__(self, table: Table, format: TableFormat, options: ReadOptions, labelled: bool) -> None:
        self.table, self.format = table, format
        self.columns = columns = _columns(table, format, options)
        sequence = columns.find("sequence")
        self.id, self.label, self.group = columns.find("id"), _label_column(columns, labelled), _group_column(columns)
        self.sample, self.source_file = columns.first("sample"), columns.first("source_file")
        self.footprint = columns.first("footprint")
        own = [self.label, self.sample, self.source_file, self.footprint, sequence]
        declared = [index for name in format.declared(table) for index in columns.named(name)]
        spare = SpareColumns(table, columns, [*own, self.id, self.group, *declared])
        self.assembly = spare.assembly()
        # Telling circles from linear DNA is a task too, so a label is no reason to skip.
        is_label = labelled or options.label_column or columns.keys[self.label or 0].startswith("label")
        names = [sequence, self.sample, self.source_file, self.id if table.own_names else None]
        self.marks = spare.topology(but=[*names, self.label if is_label else None])
        self.reader: SequenceRows | CoordinateRows
        if sequence is None or format.cuts_from_genome(options):
            self.reader = CoordinateRows(spare, format, self.id, self.sample)
            self.id = self.reader.name
        else:
            self.reader = SequenceRows(spare, sequence)
        self.kept = _kept_columns(table, columns, [*own, self.id, *self.reader.indices])
        self.where = [(columns.require(column, "--where"), allows) for column, allows in conditions(options.where)]
        if self.sample is not None and self.sample in dict(self.where):
            self.where.insert(0, (self.sample, _require_sample))

    def entries(self) -> Iterator[Entry]:
        for rows in self.reader.records:
            try:
                if not self.where or all(allows(cells[i]) for _, cells in rows for i, allows in self.where):
                    yield self._entry(rows)
            except InputError as error:
                raise self.table.error(rows[0][0], error) from None

    def _entry(self, rows: list[Row]) -> Entry:
        entry, cells = self.reader.entry(rows), rows[0][1]
        if len(rows) == 1:
            entry.columns = {name: plain(cells[index]) for name, index in self.kept}
        else:
            entry.columns = {name: _merged(rows, index) for name, index in self.kept}
        if self.label is not None:
            if len(rows) > 1 and len({label_key(plain(cells[self.label])) for _, cells in rows}) > 1:
                raise InputError(f"the fragments of one circle have the labels {_merged(rows, self.label)}")
            entry.label = plain(cells[self.label])
        if self.group is not None:
            entry.group = plain(cells[self.group])
        if self.sample is not None:
            entry.sample = plain(cells[self.sample])
        if self.source_file is not None:
            entry.source_file = plain(cells[self.source_file])
        if self.footprint is not None:
            entry.footprint |= cells[self.footprint].strip().lower() == "true"
        if self.assembly is not None:
            entry.assembly = entry.assembly or stated_assembly(cells[self.assembly].strip())
        if self.id is not None and (name := plain(cells[self.id])) not in ("", "."):
            entry.id = name
        if self.format.not_circular:
            entry.not_circular = self.format.not_circular(dict(zip(self.columns.keys, map(plain, cells), strict=True)))
        for index in self.marks:
            for _, cells in rows:
                mark = linear_mark(self.columns.header[index], self.columns.keys[index], plain(cells[index]))
                entry.not_circular = entry.not_circular or mark
        return entry


def _columns(table: Table, format: TableFormat, options: ReadOptions) -> Columns:
    header = table.with_numbered([name.strip() for name in table.header or ()])
    columns = Columns(header, options, table.place, format.roles, table.with_numbered(()))
    unnamed = not any(columns.matches(role) for role in ("sequence", "regions")) and not all(
        columns.matches(role) for role in LOCUS_ROLES
    )
    if unnamed and format.convention and any(is_bed_row(cells) for _, cells in table.head):
        columns.roles = {role: table.numbered_name(index) for index, role in enumerate(LOCUS_ROLES)} | dict(
            format.roles
        )
    return columns


def _kept_columns(table: Table, columns: Columns, used: list[int | None]) -> list[tuple[str, int]]:
    """The columns that a `Circle` has no field for, but for empty ones with no name, and row numbers."""
    kept: dict[str, int] = {}
    for index, (name, written) in enumerate(zip(columns.header, table.header or (), strict=True)):
        unnamed = column_key(written) in ("", "unnamed0")
        if index not in used and not (unnamed and all(index == 0 and v.isdecimal() for v in table.values(index))):
            kept[table.numbered_name(index) if name in kept else name] = index
    return list(kept.items())


def _require_sample(cell: str) -> bool:
    """A spreadsheet's merged cells leave the name on a sample's first row only."""
    if not cell.strip():
        raise InputError("the row has no sample, so --where cannot tell whether to keep it; fill the column in")
    return True


def _merged(rows: list[Row], index: int) -> str:
    """The value that a circle's rows share, or else each row's."""
    values = [plain(cells[index]) for _, cells in rows]
    return values[0] if len(set(values)) == 1 else ";".join(values)


def _label_column(columns: Columns, labelled: bool) -> int | None:
    options = columns.options
    if options.labels or options.label_by_file:
        return None
    if not labelled:
        return columns.first("label")
    if (index := columns.find("label")) is None:
        raise columns.missing("no label column; give --samples, --label-column, --labels or --label-by-file")
    return index


def _group_column(columns: Columns) -> int | None:
    name = columns.options.group_by
    if name is None:
        return None
    if columns.options.groups_by_chromosome:
        return columns.first("chrom")
    if name.lower() in ("file", "sample") or columns.options.labels:
        return columns.only(columns.named(name))
    return columns.require(name, "--group-by")
