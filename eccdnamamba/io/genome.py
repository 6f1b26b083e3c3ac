"""The reference genome."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any, Self

from ..errors import InputError
from .circle import Fragment, chromosome_key, reverse_complement
from .options import StrPath
from .skips import Problem, Reason

ASSEMBLY_NAMES = {"hg19": "hg19", "grch37": "hg19", "hg38": "hg38", "grch38": "hg38"}
_ASSEMBLIES = {
    ("chr1", 249_250_621): "hg19",
    ("chr20", 63_025_520): "hg19",
    ("chrX", 155_270_560): "hg19",
    ("chr1", 248_956_422): "hg38",
    ("chr20", 64_444_167): "hg38",
    ("chrX", 156_040_895): "hg38",
}


class Genome:
    """A plain or bgzip FASTA file, read through its index."""

    def __init__(self, path: StrPath) -> None:
        self.path = path
        self._faidx = _open_indexed(Path(path))
        self.lengths: dict[str, int] = {name: record.rlen for name, record in self._faidx.index.items()}
        self._aliases = {chromosome_key(name): name for name in self.lengths}
        known = (_ASSEMBLIES.get((key, self.lengths[name])) for key, name in self._aliases.items())
        self.assembly = next(filter(None, known), None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._faidx.close()

    def contig(self, chrom: str) -> str | None:
        """The genome's own name for a chromosome."""
        return chrom if chrom in self.lengths else self._aliases.get(chromosome_key(chrom))

    def check(self, fragments: tuple[Fragment, ...]) -> Problem | None:
        for chrom, start, end, _ in fragments:
            if (contig := self.contig(chrom)) is None:
                return Problem(Reason.UNKNOWN_CONTIG, f"{chrom!r} is not in {Path(self.path).name}")
            if start < 0:
                return Problem(Reason.BAD_COORDINATES, "a start of 0, in coordinates that count from 1")
            if end < start:
                return Problem(Reason.BAD_COORDINATES, "the end is before the start")
            if end == start:
                return Problem(Reason.EMPTY, f"the stretch of {chrom} at {start:,} has no length")
            if end > self.lengths[contig]:
                return Problem(Reason.PAST_END, f"it ends at {end:,}, and {contig} at {self.lengths[contig]:,}")
        return None

    def fetch(self, fragments: tuple[Fragment, ...]) -> str:
        """The fragments, joined in order, each on its strand. They must have passed `check`."""
        parts = []
        for chrom, start, end, strand in fragments:
            part = self._faidx.from_file(self.contig(chrom), start + 1, end)
            if len(part) != end - start or ">" in part:
                raise InputError(f"{self.path}: the genome is truncated, or its .fai index belongs to another file")
            parts.append(reverse_complement(part) if strand == "-" else part)
        return "".join(parts).upper()


def named_assembly(name: str) -> str | None:
    """`hg19` for a file or column whose name mentions that assembly and no other."""
    found = {assembly for spelling, assembly in ASSEMBLY_NAMES.items() if spelling in name.lower()}
    return found.pop() if len(found) == 1 else None


def genome_assembly(path: StrPath | None) -> str | None:
    """`hg19` or `hg38`, where the chromosomes' lengths show it."""
    if path is None:
        return None
    with Genome(path) as genome:
        return genome.assembly


def _open_indexed(path: Path) -> Any:
    import pyfaidx

    if not path.is_file():
        raise InputError(f"{path}: no such genome file; --genome takes the reference as FASTA")
    suffixes = [".fai", ".gzi"] if path.suffix.lower() in (".gz", ".bgz") else [".fai"]

    def opened(stem: Path) -> Any:
        return pyfaidx.Faidx(path, indexname=f"{stem}.fai", gzi_indexname=f"{stem}.gzi")

    def indexed(stem: Path) -> bool:
        indexes = [Path(f"{stem}{suffix}") for suffix in suffixes]
        return all(index.exists() and index.stat().st_mtime >= path.stat().st_mtime for index in indexes)

    try:
        stem = path if indexed(path) or os.access(path.parent, os.W_OK) else _cached_stem(path)
        if indexed(stem):
            return opened(stem)
        # Built aside and then renamed, so that parallel jobs never see half an index.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=stem.parent) as folder:
            faidx = opened(Path(folder, "index"))
            for suffix in suffixes:
                Path(folder, f"index{suffix}").replace(f"{stem}{suffix}")
            return faidx
    except pyfaidx.UnsupportedCompressionFormat:
        raise InputError(f"{path}: a genome must be plain or bgzip FASTA; unpack it first, as with gunzip") from None
    except (pyfaidx.FastaIndexingError, ValueError, OSError) as error:
        raise InputError(f"{path}: cannot index the genome as FASTA: {error}") from None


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
