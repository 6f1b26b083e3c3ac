"""The reference genome."""

import logging
from pathlib import Path
from typing import Self

from ..errors import InputError
from ..strands_eccdnamamba import reverse_complement
from .assemblies import REFSEQ_ASSEMBLIES, assembly_of, chromosome_key, named_assembly
from .circle import Fragment
from .genome_index import open_indexed
from .options import StrPath
from .skips import Problem, Reason

log = logging.getLogger(__name__)

WRONG_GENOME = "give the assembly that the circles were called on with --genome, or --force to go on"


def warn_of_forced_genome(refusal: str) -> None:
    """--force may have been given only to replace an output, so the sign that it overrides is still shown."""
    log.warning(f"{refusal.rpartition('; ')[0]}; the sequences may be wrong, but --force was given")


class Genome:
    """A plain or bgzip FASTA file, read through its index."""

    def __init__(self, path: StrPath) -> None:
        self.path = path
        self._faidx = open_indexed(Path(path))
        self.lengths: dict[str, int] = {name: record.rlen for name, record in self._faidx.index.items()}
        self._aliases = {chromosome_key(name): name for name in self.lengths}
        self.assembly = assembly_of(self.lengths) or named_assembly(Path(path).name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._faidx.close()

    def contig(self, chrom: str) -> str | None:
        """The genome's own name for a chromosome."""
        return chrom if chrom in self.lengths else self._aliases.get(chromosome_key(chrom))

    def require_assembly(self, fragments: tuple[Fragment, ...], stated: str | None, file_name: str) -> None:
        """Raise `InputError` if a record is on another assembly. `stated` is the one that its file's columns name."""
        for chrom, start, _, _ in fragments:
            by_row = REFSEQ_ASSEMBLIES.get(chrom) or stated
            if (assembly := by_row or named_assembly(file_name)) and self.assembly not in (None, assembly):
                claim = f"the coordinates are on {assembly}" if by_row else f"the file's name says {assembly}"
                raise InputError(f"{claim}, but {self.path} is {self.assembly}; {WRONG_GENOME}")
            # A caller may overshoot a chromosome's end, but has no reads that start beyond it.
            if (contig := self.contig(chrom)) and start > self.lengths[contig]:
                raise InputError(
                    f"it starts at {start:,}, but {contig} of {self.path} ends at {self.lengths[contig]:,}; "
                    f"{WRONG_GENOME}"
                )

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
