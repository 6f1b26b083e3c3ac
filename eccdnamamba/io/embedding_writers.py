"""Streaming writers for embeddings, with the record of what made them."""

import csv
import json
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import InputError
from .circle import Circle
from .regions import format_location
from .writers import PROVENANCE_SUFFIX, ROW_GROUP, output_suffix, text_line, text_output, write_parquet

Batches = Iterable[tuple[list[Circle], np.ndarray]]

EMBEDDING_SUFFIXES = (".npz", ".parquet", ".tsv", ".tsv.gz", ".h5ad")


def identity(circle: Circle) -> tuple[str, str, str]:
    """Its id, sample and location, each blank if it is unknown."""
    return circle.id, circle.sample or "", format_location(circle.fragments)


def write_embeddings(path: Path, batches: Batches, provenance: dict[str, Any]) -> int:
    """Write `(circles, [n, width] array)` batches by the name's suffix, and return the number of rows.

    A text table has no place for the provenance, which then goes in a file beside it.
    """
    suffix, record = output_suffix(path, EMBEDDING_SUFFIXES), json.dumps(provenance, indent=2)
    if suffix == ".npz":
        return _write_npz(path, batches, record)
    if suffix == ".h5ad":
        return _write_anndata(path, batches, provenance)
    if suffix == ".parquet":
        return write_parquet(path, _row_groups(batches), {"provenance": record})
    Path(f"{path}{PROVENANCE_SUFFIX}").write_text(record + "\n")
    return _write_text(path, batches)


def _row_groups(batches: Batches) -> Iterator[Any]:
    import pyarrow as pa

    group: list[pa.Table] = []
    for circles, vectors in batches:
        if sum(map(len, group)) >= ROW_GROUP:
            yield pa.concat_tables(group)
            group = []
        ids, samples, locations = map(pa.array, zip(*map(identity, circles), strict=True))
        column = pa.FixedSizeListArray.from_arrays(vectors.astype("float32").ravel(), vectors.shape[1])
        group.append(pa.table({"id": ids, "embedding": column, "sample": samples, "location": locations}))
    yield pa.concat_tables(group)


def _write_text(path: Path, batches: Batches) -> int:
    count = 0
    with text_output(path) as handle:
        for circles, vectors in batches:
            width = vectors.shape[1]
            if count == 0:
                handle.write(text_line(["id", *(f"e{i}" for i in range(width)), "sample", "location"], "\t"))
            numbers = "\t%.9g" * width + "\t"  # they need no quoting, so a row's go in one format call
            for (name, *origin), vector in zip(map(identity, circles), vectors.astype("float32").tolist(), strict=True):
                handle.write(text_line([name], "\t")[:-1] + numbers % tuple(vector) + text_line(origin, "\t"))
            count += len(circles)
    return count


@contextmanager
def _spooled(folder: Path, batches: Batches) -> Iterator[tuple[IO[bytes], tuple[int, int], Callable[[], Iterator]]]:
    """An array's shape is known only at the end, so the numbers, and the circles' identities, wait on disk."""
    count = width = 0
    with (
        tempfile.TemporaryFile(dir=folder) as numbers,
        tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=folder) as names,
    ):
        for circles, vectors in batches:
            csv.writer(names).writerows(map(identity, circles))
            numbers.write(vectors.astype("<f4").tobytes())
            count, width = count + len(circles), vectors.shape[1]
        numbers.seek(0)

        def identities() -> Iterator[list[str]]:
            names.seek(0)
            return csv.reader(names)

        yield numbers, (count, width), identities


def _write_npz(path: Path, batches: Batches, provenance: str) -> int:
    with _spooled(path.parent, batches) as (numbers, shape, identities), zipfile.ZipFile(path, "w") as archive:

        @contextmanager
        def array(name: str, dtype: str, *shape: int) -> Iterator[IO[bytes]]:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, {"descr": dtype, "fortran_order": False, "shape": shape})
                yield member

        def texts(name: str, column: int) -> None:
            longest = max(1, max(len(row[column]) for row in identities()))
            with array(name, f"<U{longest}", shape[0]) as member:
                member.writelines(row[column].ljust(longest, "\0").encode("utf-32-le") for row in identities())

        texts("ids", 0)
        with array("embeddings", "<f4", *shape) as member:
            shutil.copyfileobj(numbers, member)
        texts("sample", 1)
        texts("location", 2)
        with array("provenance", f"<U{len(provenance)}") as member:
            member.write(provenance.encode("utf-32-le"))
    return shape[0]


def _write_anndata(path: Path, batches: Batches, provenance: dict[str, Any]) -> int:
    """Ids may repeat, so the observations are numbered, and the id is a column."""
    try:
        import anndata
        import pandas as pd
    except ImportError:
        raise InputError(f"{path.name}: .h5ad needs anndata: in the checkout, run pip install '.[analysis]'") from None
    with _spooled(path.parent, batches) as (numbers, shape, identities):
        index = pd.Index(map(str, range(shape[0])), dtype=object)
        table = pd.DataFrame(identities(), index, ["id", "sample", "location"], dtype=object)
        vectors = np.asarray(np.memmap(numbers, "<f4", "r", shape=shape))  # type: ignore[call-overload]
        anndata.AnnData(vectors, obs=table, uns={"provenance": provenance}).write_h5ad(path)
    return shape[0]
