"""Delimited text, workbooks, Parquet, data frames and data sets as rows of text."""

import csv
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from ..errors import InputError
from .cells import cell_text
from .streams import HEAD_ROWS, Container, LongLine, Text

log = logging.getLogger(__name__)

_HEAD_CHARACTERS = 2_000_000

Row = tuple[int, list[str]]  # its line, and its cells
# Given the first rows: how well they fit what the caller wants (0: not at all), and the index of the row to start at.
Judge = Callable[[list[Row]], tuple[int, int]]


@dataclass
class Sheet:
    """Every row that is not empty, titles and header too."""

    name: str
    head: list[Row]
    rows: Iterator[Row]  # all of them, the head included
    unit: str = "line"
    long_lines: list[tuple[int, LongLine]] = field(default_factory=list)  # those left out of `rows` so far


def open_sheet(stream: Text | Container, judge: Judge, sheet: str | None = None) -> Sheet:
    """The rows under the separator, or of the sheet, that `judge` likes best."""
    if isinstance(stream, Text):
        long_lines: list[tuple[int, LongLine]] = []
        text = _sheet(stream.name, _text_rows(stream, _delimiter(stream, judge), long_lines))
        text.long_lines = long_lines
        return text
    if stream.kind == "parquet":
        return _sheet(stream.name, _parquet_rows(stream))
    return _best_sheet(stream, judge, sheet)


def frame_sheet(name: str, frame: Any) -> Sheet:
    """A pandas DataFrame. An index of anything but row numbers is a column, called `id` if it has no name."""
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        has_id = any(str(column).lower() == "id" for column in frame.columns)
        levels = frame.index.names
        names = [name or (f"level_{i}" if has_id or len(levels) > 1 else "id") for i, name in enumerate(levels)]
        frame = frame.reset_index(names=names, drop=set(names) <= set(frame.columns), allow_duplicates=True)
    records = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    header = [] if list(frame.columns) == [0] else frame.columns
    return _sheet(name, _filled(enumerate([*map(cell_text, record)] for record in chain([header], records))), "row")


def dataset_sheet(name: str, dataset: Any) -> Sheet:
    """A `datasets` object. Class labels are given by name."""

    def rows() -> Iterator[Row]:
        names = {key: feature.names for key, feature in (dataset.features or {}).items() if hasattr(feature, "int2str")}
        for number, record in enumerate(dataset.with_format(None), 1):
            if number == 1:
                yield 0, list(record)
            for key in names:
                record[key] = None if record[key] in (None, -1) else names[key][record[key]]
            yield number, [cell_text(value) for value in record.values()]

    return _sheet(name, rows(), "row")


def _sheet(name: str, rows: Iterator[Row], unit: str = "line") -> Sheet:
    head = first_rows(rows, HEAD_ROWS)
    return Sheet(name, head, chain(head, rows), unit)


def first_rows(rows: Iterator[Row], count: int) -> list[Row]:
    """Take `count` rows, or fewer if they hold long sequences."""
    head, size = [], 0
    for row in islice(rows, count):
        head.append(row)
        if (size := size + sum(map(len, row[1]))) > _HEAD_CHARACTERS:
            break
    return head


def _split(lines: Iterable[str], delimiter: str, *, strict: bool) -> Any:
    csv.field_size_limit(2**31 - 1)
    if delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


def _delimiter(text: Text, judge: Judge) -> str:
    sample = [line[:20_000] for line in text.head]

    def fit(delimiter: str) -> tuple[int, int]:
        head = list(_filled(enumerate(_split(sample, delimiter, strict=False), 1)))
        score, start = judge(head)
        if delimiter == " " and score and len(head[start][1]) != len(head[-1][1]):
            return 0, 0
        return score, min((len(cells) for _, cells in head[start : start + 2]), default=0)

    best = max("\t,;|", key=fit)
    # Words of a title, or of a column's name, look like columns too: spaces separate only if nothing else does.
    score, width = fit(best)
    return " " if not (score and width > 1) and fit(" ")[0] > score else best


def _text_rows(text: Text, delimiter: str, long_lines: list[tuple[int, LongLine]]) -> Iterator[Row]:
    last = ""

    def lines() -> Iterator[str]:
        nonlocal last
        for number, last in enumerate(text.lines, 1):
            if isinstance(last, LongLine):
                long_lines.append((number, last))
                last = "\n"
            yield last

    reader = _split(lines(), delimiter, strict=delimiter != "\t")
    line = width = 0
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                if len(cells) < width and not last.endswith("\n") and not last.startswith("#"):
                    raise InputError(f"{text.name}, line {line + 1}: the file ends in mid-row; is it truncated?")
                if reader.line_num > line + 1 and any("\n" in cell and "\t" in cell for cell in cells):
                    raise csv.Error("it runs over the next rows")
                width = len(cells)
                yield line + 1, cells
            line = reader.line_num
    except csv.Error as error:
        raise InputError(f"{text.name}, line {line + 1}: a quotation mark is out of place ({error})") from None


@contextmanager
def _damage(stream: Container) -> Iterator[None]:
    """The libraries raise a dozen kinds of error for a broken file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{stream.name}: not a readable {stream.kind} file; is it truncated? ({error})") from None


def _parquet_rows(stream: Container) -> Iterator[Row]:
    import pyarrow.parquet as pq

    with _damage(stream):
        file = pq.ParquetFile(stream.handle, buffer_size=1 << 20, pre_buffer=False)
        yield 0, file.schema_arrow.names
        batches = file.iter_batches(1024, use_threads=False)
        records = chain.from_iterable(zip(*(column.to_pylist() for column in batch), strict=True) for batch in batches)
        yield from _filled(enumerate(([cell_text(value) for value in record] for record in records), 1))


def _best_sheet(stream: Container, judge: Judge, wanted: str | None) -> Sheet:
    import openpyxl

    with _damage(stream), warnings.catch_warnings(action="ignore"):  # about styles, which are not read
        sheets = openpyxl.load_workbook(stream.handle, read_only=True, data_only=True).worksheets
    titles = ", ".join(sheet.title for sheet in sheets)
    if wanted is not None:
        sheets = [sheet for sheet in sheets if sheet.title.strip().casefold() == wanted.strip().casefold()]
    else:
        sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    if not sheets:
        raise InputError(f"{stream.name}: no sheet {wanted!r}; the sheets are: {titles}")
    tables = {sheet.title: _sheet(stream.name, _filled(_sheet_rows(stream, sheet))) for sheet in sheets}
    fitting = [title for title, table in tables.items() if judge(table.head)[0]]
    if len(fitting) > 1:
        log.warning(f"{stream.name}: reading sheet {fitting[0]!r}, and not {', '.join(fitting[1:])}; --sheet chooses")
    return tables[fitting[0] if fitting else sheets[0].title]


def _sheet_rows(stream: Container, sheet: Any) -> Iterator[Row]:
    with _damage(stream):
        sheet.reset_dimensions()  # some programs record a wrong size, which would hide rows
        for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
            yield line, [cell_text(value) for value in values]
