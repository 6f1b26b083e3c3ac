"""Streaming writers for tables."""

import csv
import gzip
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..errors import InputError
from .options import StrPath

if TYPE_CHECKING:
    import pyarrow as pa

TABLE_SUFFIXES = (".tsv", ".csv", ".tsv.gz", ".csv.gz", ".parquet")
PROVENANCE_SUFFIX = ".provenance.json"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_FORMULA_LETTERS = frozenset(FORMULA_STARTS)
_HARMLESS = re.compile(r"[-+]|-\d+(\.\d+)?([eE][-+]?\d+)?")  # a strand, or a negative number
ROW_GROUP = 8192


def output_suffix(path: StrPath, known: Sequence[str]) -> str:
    for suffix in known:
        if Path(path).name.lower().endswith(suffix):
            return suffix
    raise InputError(f"{path}: the output's name must end in one of {', '.join(known)}")


def text_output(path: StrPath) -> IO[str]:
    """A UTF-8 file, compressed if its name ends in `.gz`."""
    if str(path).lower().endswith(".gz"):
        return gzip.open(path, "wt", compresslevel=4, encoding="utf-8", newline="")
    return Path(path).open("w", encoding="utf-8", newline="")


def write_table(path: StrPath, header: Sequence[str], rows: Iterable[Sequence], numeric: Sequence[str] = ()) -> int:
    """Write TSV, CSV or Parquet by the name's suffix, and return the number of rows.

    The `numeric` columns hold numbers even if they start with blanks.
    """
    suffix = output_suffix(path, TABLE_SUFFIXES)
    if suffix == ".parquet":
        return write_parquet(path, _row_groups(header, iter(rows), numeric))
    count = 0
    with text_output(path) as handle:
        delimiter = "," if suffix.startswith(".csv") else "\t"
        handle.write(text_line(header, delimiter))
        for row in rows:
            handle.write(text_line(row, delimiter))
            count += 1
    return count


def write_records(path: StrPath, records: Sequence[dict[str, Any]]) -> int:
    return write_table(path, [*records[0]], ([*record.values()] for record in records))


def text_line(row: Sequence, delimiter: str) -> str:
    """The csv module is slow on long sequences, so it gets only the rows that need quotes."""
    cells = [cell if type(cell) is str and cell[:1] not in _FORMULA_LETTERS else _as_text(cell) for cell in row]
    line = delimiter.join(cells)
    if not line or '"' in line or "\n" in line or "\r" in line or line.count(delimiter) >= len(cells):
        line = csv.writer(_Echo(), delimiter=delimiter, lineterminator="\r\n").writerow(cells)[:-2]
    return line + "\n"


def _as_text(cell: Any) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) and not _HARMLESS.fullmatch(cell) else cell


def _row_groups(header: Sequence[str], rows: Iterator[Sequence], numeric: Sequence[str]) -> Iterator["pa.Table"]:
    import pyarrow as pa

    first = list(islice(rows, ROW_GROUP))
    for group in chain([first], iter(lambda: list(islice(rows, ROW_GROUP)), [])):
        kinds = (pa.float64() if name in numeric else None for name in header)
        yield pa.table([pa.array([row[i] for row in group], kind) for i, kind in enumerate(kinds)], names=list(header))


def write_parquet(path: StrPath, groups: Iterator["pa.Table"], metadata: dict[str, str] | None = None) -> int:
    import pyarrow as pa
    import pyarrow.parquet as pq

    count, first = 0, next(groups)
    # A column that starts with blanks has no type yet; any later value fits in text.
    columns = (field.with_type(pa.string()) if field.type == pa.null() else field for field in first.schema)
    with pq.ParquetWriter(path, schema := pa.schema(columns, metadata)) as writer:
        for group in chain([first], groups):
            writer.write_table(group.cast(schema))
            count += len(group)
    return count


class _Echo:
    """Makes `csv.writer.writerow` return its line."""

    def write(self, line: str) -> str:
        return line
