"""Streaming, atomic writers for tables and embeddings."""

import csv
import gzip
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..errors import InputError
from .atomic import atomic_file
from .options import StrPath

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

Batches = Iterable[tuple[list[str], "np.ndarray"]]

TABLE_SUFFIXES = (".tsv", ".csv", ".tsv.gz", ".csv.gz", ".parquet")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_FORMULA_LETTERS = frozenset(FORMULA_STARTS)
_HARMLESS = re.compile(r"[-+]|-\d+(\.\d+)?([eE][-+]?\d+)?")  # a strand, or a negative number
_ROW_GROUP = 8192


def output_suffix(path: StrPath, known: Sequence[str]) -> str:
    for suffix in known:
        if Path(path).name.lower().endswith(suffix):
            return suffix
    raise InputError(f"{path}: the output's name must end in one of {', '.join(known)}")


@contextmanager
def text_output(path: StrPath) -> Iterator[IO[str]]:
    """An atomic UTF-8 file, compressed if its name ends in `.gz`."""
    with atomic_file(path) as temporary:
        if str(path).lower().endswith(".gz"):
            with gzip.open(temporary, "wt", compresslevel=4, encoding="utf-8", newline="") as handle:
                yield handle
        else:
            with temporary.open("w", encoding="utf-8", newline="") as handle:
                yield handle


def write_table(path: StrPath, header: Sequence[str], rows: Iterable[Sequence]) -> int:
    """Write TSV, CSV or Parquet by the name's suffix, and return the number of rows."""
    suffix = output_suffix(path, TABLE_SUFFIXES)
    if suffix == ".parquet":
        return _write_parquet(path, _row_groups(header, iter(rows)))
    count = 0
    with text_output(path) as handle:
        delimiter = "," if suffix.startswith(".csv") else "\t"
        handle.write(_line(header, delimiter))
        for row in rows:
            handle.write(_line(row, delimiter))
            count += 1
    return count


def write_embeddings(path: StrPath, batches: Batches) -> int:
    """Write `(ids, [n, width] array)` batches as `.npz`, `.parquet` or `.tsv`, and return the number of rows."""
    suffix = output_suffix(path, (".npz", ".parquet", ".tsv", ".tsv.gz"))
    if suffix == ".npz":
        return _write_npz(path, batches)
    if suffix == ".parquet":
        return _write_parquet(path, _embedding_groups(batches))
    return _write_embedding_text(path, batches)


def _line(row: Sequence, delimiter: str) -> str:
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


def _row_groups(header: Sequence[str], rows: Iterator[Sequence]) -> Iterator["pa.Table"]:
    import pyarrow as pa

    first = list(islice(rows, _ROW_GROUP))
    for group in chain([first], iter(lambda: list(islice(rows, _ROW_GROUP)), [])):
        yield pa.table([pa.array([row[i] for row in group]) for i in range(len(header))], names=list(header))


def _embedding_groups(batches: Batches) -> Iterator["pa.Table"]:
    import pyarrow as pa

    group: list[pa.Table] = []
    rows = 0
    for ids, vectors in batches:
        if rows >= _ROW_GROUP:
            yield pa.concat_tables(group)
            group, rows = [], 0
        column = pa.FixedSizeListArray.from_arrays(vectors.astype("float32").ravel(), vectors.shape[1])
        group.append(pa.table({"id": pa.array(ids, pa.string()), "embedding": column}))
        rows += len(ids)
    yield pa.concat_tables(group) if group else pa.table({"id": [], "embedding": []})


def _write_parquet(path: StrPath, groups: Iterator["pa.Table"]) -> int:
    import pyarrow as pa
    import pyarrow.parquet as pq

    count = 0
    with atomic_file(path) as temporary:
        first = next(groups)
        # A column that starts with blanks has no type yet; any later value fits in text.
        schema = pa.schema(field.with_type(pa.string()) if field.type == pa.null() else field for field in first.schema)
        with pq.ParquetWriter(temporary, schema) as writer:
            for group in chain([first], groups):
                writer.write_table(group.cast(schema))
                count += len(group)
    return count


def _write_embedding_text(path: StrPath, batches: Batches) -> int:
    count = 0
    with text_output(path) as handle:
        # The numbers, which need no quoting, go in one format call a row.
        for ids, vectors in batches:
            width = vectors.shape[1]
            if count == 0 and ids:
                handle.write("\t".join(["id", *(f"e{i}" for i in range(width))]) + "\n")
            numbers = "\t%.9g" * width + "\n"
            for name, vector in zip(ids, vectors.astype("float32").tolist(), strict=True):
                handle.write(_line([name], "\t")[:-1] + numbers % tuple(vector))
            count += len(ids)
    return count


class _Echo:
    """Makes `csv.writer.writerow` return its line."""

    def write(self, line: str) -> str:
        return line


def _write_npz(path: StrPath, batches: Batches) -> int:
    """An array's header holds its shape, which is known only at the end, so both arrays wait on disk."""
    import numpy as np

    count, width, longest = 0, 0, 1
    with (
        atomic_file(path) as temporary,
        tempfile.TemporaryFile(dir=temporary.parent) as numbers,
        tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=temporary.parent) as names,
        zipfile.ZipFile(temporary, "w") as archive,
    ):
        for ids, vectors in batches:
            csv.writer(names).writerows([name] for name in ids)
            numbers.write(vectors.astype("<f4").tobytes())
            count, width, longest = count + len(ids), vectors.shape[1], max([longest, *map(len, ids)])
        names.seek(0)
        numbers.seek(0)

        @contextmanager
        def array(name: str, dtype: str, *shape: int) -> Iterator[IO[bytes]]:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, {"descr": dtype, "fortran_order": False, "shape": shape})
                yield member

        with array("ids", f"<U{longest}", count) as member:
            for (name,) in csv.reader(names):
                member.write(name.ljust(longest, "\0").encode("utf-32-le"))
        with array("embeddings", "<f4", count, width) as member:
            shutil.copyfileobj(numbers, member)
    return count
