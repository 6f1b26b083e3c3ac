"""Tables of sequences or of coordinates."""

import logging
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import PurePath

from ..errors import InputError
from .bed import is_bed_row, read_bed
from .cells import MISSING, STRANDS, plain, position, regions, shifted
from .circle import Fragment, span
from .columns import Columns, named_assembly
from .entry import Entry
from .genome import genome_assembly
from .labels import label_key
from .loci import convention_for, locus_entry
from .options import CONVENTIONS, COORDINATE_FORMATS, ReadOptions
from .rows import Row, Table

log = logging.getLogger(__name__)

Locator = Callable[[list[str]], tuple[Fragment, ...]]

_LINES, _BED, _HEADER = 1, 2, 3
_LOCUS = ("chrom", "start", "end")


def judge_table(head: list[Row], options: ReadOptions) -> tuple[int, int]:
    """How surely these rows are circles, and the row where the header, or the data if there is none, starts."""
    best = (0, 0)
    for index, (_, cells) in enumerate(head):
        if is_bed_row(cells):
            return best if best[0] else (_BED, index)
        columns = Columns(cells, options)
        roles = {role for role in ("id", "sequence", "location", "label", *_LOCUS) if columns.matches(role)}
        if roles & {"sequence", "location"} or roles.issuperset(_LOCUS):
            best = max(best, (_HEADER + len(roles), index), key=lambda found: found[0])
    if not best[0] and head and all(len(cells) == 1 or cells[0].startswith("#") for _, cells in head):
        last = head[-1][1][0].strip()
        return (_LINES if last.isalpha() or regions(last) else 0), 0
    return best


def read_table(table: Table, options: ReadOptions, labelled: bool) -> Iterator[Entry]:
    if not table.head:
        raise InputError(f"{table.name}: the table is empty")
    score, start = judge_table(table.head, options)
    if options.format == "lines":
        score, start = _LINES, 0
    if score >= _HEADER:
        return _read_headed(table, start, options, labelled)
    if score and options.where:
        raise InputError(f"{table.name}: --where needs a table with a header")
    if score == _BED:
        return read_bed(table, start, options)
    if score == _LINES:
        return _read_lines(table, options)
    line, cells = max(table.head, key=lambda row: sum(map(bool, row[1])))
    wanted = f"column {options.sequence_column!r}" if options.sequence_column else "sequence column"
    raise Columns(cells, options, f"{table.name}, line {line}").missing(
        f"no {wanted}, and no chrom, start and end columns; add a header, or name them with --sequence-column, "
        "or --chrom-column, --start-column and --end-column"
    )


def _read_lines(table: Table, options: ReadOptions) -> Iterator[Entry]:
    """One sequence, or one `chr1:100-200`, a line."""
    shift = None
    if regions(table.head[-1][1][0]):
        shift = convention_for(table.name, options.format or "table", options)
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
    parse = _coordinate_parser(table.name, columns) if sequence is None else _sequence_parser(columns, sequence)
    name, label, group = columns.find("id"), _label_column(columns, labelled), _group_column(columns)
    wanted = _row_filter(columns)
    for line, cells in _body(table, start, header):
        if options.where and not wanted(cells):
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


def _body(table: Table, start: int, header: list[str]) -> Iterator[Row]:
    """The rows under the header, at its width, without comments and repeats of the header."""
    width = len(header)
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


def _locators(columns: Columns) -> dict[str | None, Locator]:
    """For each assembly that the header names (None if it names none), a reader of a row's loci as written."""

    def of(role: str, assembly: str | None) -> int | None:
        found = columns.matches(role)
        named = [i for i in found if named_assembly(columns.header[i]) == assembly]
        return columns.only(named or [i for i in found if not named_assembly(columns.header[i])])

    strand = columns.find("strand")
    locators: dict[str | None, Locator] = {}
    for index in columns.matches("start") or columns.matches("location"):
        assembly = named_assembly(columns.header[index])
        chrom, start, end = (of(role, assembly) for role in _LOCUS)
        location = of("location", assembly)
        if location is not None or None not in (chrom, start, end):
            locators[assembly] = _locator(chrom, start, end, strand, location)
    return locators


def _locator(
    chrom: int | None, start: int | None, end: int | None, strand: int | None, location: int | None
) -> Locator:
    def locate(cells: list[str]) -> tuple[Fragment, ...]:
        if chrom is not None and start is not None and end is not None:
            first, last = position(cells[start]), position(cells[end])
            if first is not None and last is not None:
                sign = "+" if strand is None else STRANDS.get(plain(cells[strand]).lower(), "+")
                return (Fragment(cells[chrom].strip(), first, last, sign),)
        return () if location is None else regions(cells[location])

    return locate


def _sequence_parser(columns: Columns, sequence: int) -> Callable[[int, list[str]], Entry]:
    """Coordinates beside a sequence are kept where its length shows their convention."""
    try:
        locate = next(iter(_locators(columns).values()), None)
    except InputError:
        locate = None
    given = columns.options.coordinates
    shifts = [CONVENTIONS[name] for name in ([given] if given else ["0-based", "1-based"])]

    def parse(line: int, cells: list[str]) -> Entry:
        text = cells[sequence].strip()
        entry = Entry(line, sequence="" if text in MISSING else text)
        try:
            written = locate(cells) if locate else ()
        except InputError:
            return entry
        for shift in shifts:
            if span(fragments := shifted(written, shift)) == len(text):
                entry.fragments = fragments
                break
        return entry

    return parse


def _coordinate_parser(name: str, columns: Columns) -> Callable[[int, list[str]], Entry]:
    options = columns.options
    for role in _LOCUS:
        if getattr(options, f"{role}_column"):
            columns.find(role)
    if not (locators := _locators(columns)):
        raise columns.missing("no chrom, start and end columns; name them with --chrom-column and the like")
    shift = convention_for(name, options.format or _recognise(name, columns), options)
    assembly = next(iter(locators))
    if len(locators) > 1 and (assembly := genome_assembly(options.genome)) not in locators:
        raise columns.missing("coordinates on several assemblies; choose with --start-column and --end-column")
    locate = locators[assembly]

    def parse(line: int, cells: list[str]) -> Entry:
        entry = locus_entry(line, "", locate(cells), shift)
        entry.assembly = assembly
        return entry

    return parse


def _recognise(name: str, columns: Columns) -> str:
    """The format that a header gives away; `table` if its convention cannot be known."""
    keys = set(columns.keys)
    if "mergeregion" in keys:
        return "cresil"
    if keys & {"eccid", "eccdnaid"} and keys & {"starthg19", "starthg38"}:
        return "circlebase"
    if keys >= {"chr", "start", "end", "eccdnatype"}:
        return "eccdna-atlas"
    if "chromstart" in keys or ".bed" in PurePath(name.lower()).suffixes:
        return "bed"
    if {"splitreads", "circlescore"} <= keys:
        return "circle-map"
    return "table"
