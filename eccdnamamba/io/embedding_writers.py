"""Streaming writers for embeddings, with the record of what made them."""

import csv
import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from .writers import ROW_GROUP, output_suffix, text_line, text_output, write_parquet

Batches = Iterable[tuple[list[str], np.ndarray]]

EMBEDDING_SUFFIXES = (".npz", ".parquet", ".tsv", ".tsv.gz")
PROVENANCE_SUFFIX = ".provenance.json"


def write_embeddings(path: Path, batches: Batches, provenance: dict[str, Any]) -> int:
    """Write `(ids, [n, width] array)` batches by the name's suffix, and return the number of rows.

    A text table has no place for the provenance, which then goes in a file beside it.
    """
    suffix, record = output_suffix(path, EMBEDDING_SUFFIXES), json.dumps(provenance, indent=2)
    if suffix == ".npz":
        return _write_npz(path, batches, record)
    if suffix == ".parquet":
        return write_parquet(path, _row_groups(batches), {"provenance": record})
    Path(f"{path}{PROVENANCE_SUFFIX}").write_text(record + "\n")
    return _write_text(path, batches)


def _row_groups(batches: Batches) -> Iterator[pa.Table]:
    group: list[pa.Table] = []
    rows = 0
    for ids, vectors in batches:
        if rows >= ROW_GROUP:
            yield pa.concat_tables(group)
            group, rows = [], 0
        column = pa.FixedSizeListArray.from_arrays(vectors.astype("float32").ravel(), vectors.shape[1])
        group.append(pa.table({"id": pa.array(ids, pa.string()), "embedding": column}))
        rows += len(ids)
    yield pa.concat_tables(group) if group else pa.table({"id": [], "embedding": []})


def _write_text(path: Path, batches: Batches) -> int:
    count = 0
    with text_output(path) as handle:
        # The numbers, which need no quoting, go in one format call a row.
        for ids, vectors in batches:
            width = vectors.shape[1]
            if count == 0 and ids:
                handle.write("\t".join(["id", *(f"e{i}" for i in range(width))]) + "\n")
            numbers = "\t%.9g" * width + "\n"
            for name, vector in zip(ids, vectors.astype("float32").tolist(), strict=True):
                handle.write(text_line([name], "\t")[:-1] + numbers % tuple(vector))
            count += len(ids)
    return count


def _write_npz(path: Path, batches: Batches, provenance: str) -> int:
    """An array's header holds its shape, which is known only at the end, so both arrays wait on disk."""
    count, width, longest = 0, 0, 1
    with (
        tempfile.TemporaryFile(dir=path.parent) as numbers,
        tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=path.parent) as names,
        zipfile.ZipFile(path, "w") as archive,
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
        with array("provenance", f"<U{len(provenance)}") as member:
            member.write(provenance.encode("utf-32-le"))
    return count
