"""Opening a reference through an index that is known to describe it."""

import hashlib
import os
import struct
import tempfile
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError

_LONGEST_TITLE = 1 << 16


def open_indexed(path: Path) -> Any:
    """A `pyfaidx.Faidx`. An index that is missing, or that belongs to another file, is built anew."""
    import pyfaidx

    if not path.is_file():
        raise InputError(f"{path}: no such genome file; --genome takes the reference as FASTA")

    def opened(stem: Path) -> Any:
        return pyfaidx.Faidx(path, indexname=f"{stem}.fai", gzi_indexname=f"{stem}.gzi")

    try:
        if _is_indexed(path, path):
            return opened(path)
        stem = path if os.access(path.parent, os.W_OK) else _cached_stem(path)
        if stem != path and _is_indexed(path, stem):
            return opened(stem)
        # Built aside and then renamed, so that parallel jobs never see half an index.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=stem.parent) as folder:
            faidx = opened(Path(folder, "index"))
            for suffix in _suffixes(path):
                Path(folder, f"index{suffix}").replace(f"{stem}{suffix}")
            return faidx
    except pyfaidx.UnsupportedCompressionFormat:
        raise InputError(f"{path}: a genome must be plain or bgzip FASTA; unpack it first, as with gunzip") from None
    except (pyfaidx.FastaIndexingError, ValueError, OSError) as error:
        raise InputError(f"{path}: cannot index the genome as FASTA: {error}") from None


def _suffixes(path: Path) -> list[str]:
    return [".fai", ".gzi"] if path.suffix.lower() in (".gz", ".bgz") else [".fai"]


def _is_indexed(path: Path, stem: Path) -> bool:
    """Dates alone do not show it: `mv` and `cp -p` give a new genome an old date."""
    indexes = [Path(f"{stem}{suffix}") for suffix in _suffixes(path)]
    if not all(index.exists() and index.stat().st_mtime >= path.stat().st_mtime for index in indexes):
        return False
    try:
        with _random_access(path, *indexes[1:]) as read, indexes[0].open("rb") as fai:
            return _describes(fai, read)
    except (
        ValueError,
        RuntimeError,
        AssertionError,
        struct.error,
        zlib.error,
    ):  # a bgzip block is not where it is said
        return False


def _describes(fai: Iterator[bytes], read: Callable[[int, int], bytes]) -> bool:
    """Whether every record's title, first line and last base are where the index says, and no record follows."""
    end = 0
    for line in fai:
        name, *numbers = line.split()
        length, offset, bases, width = map(int, numbers)
        if not 0 < offset - end < _LONGEST_TITLE:
            return False
        before = read(end, offset - end)
        title = before.strip()
        if title[1:].split()[:1] != [name] or title[:1] != b">" or b"\n" in title or before[-1:] != b"\n":
            return False
        if end and not before[:1].isspace():
            return False
        end = offset - 1
        if length:
            lines, rest = divmod(length - 1, bases or length)
            end = offset + lines * width + rest + 1
            edges = read(offset + bases - 1, 2) if lines else b"A\n"
            if not (edges[:1].strip() and edges[1:].isspace() and read(end - 1, 1).strip()):
                return False
    return end > 0 and not read(end, _LONGEST_TITLE).strip()


@contextmanager
def _random_access(path: Path, gzi: Path | None = None) -> Iterator[Callable[[int, int], bytes]]:
    """A function from an offset and a size to those bytes of the FASTA text."""
    with path.open("rb") as handle:
        file: Any = handle
        blocks = []
        if gzi:
            from Bio import bgzf

            file = bgzf.BgzfReader(fileobj=handle, mode="rb")
            blocks = [(0, 0), *struct.iter_unpack("<QQ", gzi.read_bytes()[8:])]

        def read(offset: int, size: int) -> bytes:
            if blocks:
                packed, unpacked = blocks[bisect_right(blocks, offset, key=lambda block: block[1]) - 1]
                file.seek(packed << 16)
                return bytes(file.read(min(offset - unpacked, 1 << 17) + size)[offset - unpacked :])
            file.seek(offset)
            return bytes(file.read(size))

        yield read


def _cached_stem(path: Path) -> Path:
    """Where the index of a genome in a read-only folder goes: the user's cache, or failing that a temporary folder."""
    status = path.stat()
    digest = hashlib.sha256(f"{path.resolve()} {status.st_size} {status.st_mtime_ns}".encode()).hexdigest()[:16]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "eccdnamamba")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        folder = Path(tempfile.mkdtemp())
    return folder / f"{path.name}.{digest}"
