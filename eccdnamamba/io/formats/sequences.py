"""Files of sequences: FASTA, FASTQ, GenBank, bare bases, and DNABERT's k-mers."""

import io
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from ...errors import InputError
from ..cells import is_dna
from ..entry import Entry
from ..letters import NUMBERED_START
from ..options import ReadOptions
from ..skips import length_problem
from ..streams import LongLine, Text, line_length
from ..table import Table
from ..titles import record_entry, titled_entry
from .record import TableFormat, TextFormat

_LINES_A_PART = 4096
_KMER_SIZES = range(3, 10)  # GenBank's blocks of ten are not k-mers


class _Bases:
    """A sequence's lines, which are let go once they pass the length limit."""

    def __init__(self, options: ReadOptions) -> None:
        self.options, self.limit = options, options.length_limit
        self.parts: list[str] = []
        self.length = self.joined = 0

    def add(self, line: str) -> None:
        if isinstance(line, LongLine):
            self.length += line.length
        elif (line := line.strip()).isalpha():
            self.length += len(line)
        else:
            self.length += len(line.lstrip("0123456789")) - line.count(" ")
        if self.length > self.limit:
            self.parts.clear()
            return
        self.parts.append(line)
        if len(self.parts) - self.joined == _LINES_A_PART:  # short strings take twice their length
            self.parts[self.joined :] = ["".join(self.parts[self.joined :])]
            self.joined += 1

    def entry(self, line: int, title: str) -> Entry:
        entry = titled_entry(line, title, "".join(self.parts), self.length, self.options)
        entry.problem = length_problem(self.length, self.options) if self.length > self.limit else None
        return entry


def read_fasta(text: Text, options: ReadOptions) -> Iterator[Entry]:
    title, start, bases = None, 0, _Bases(options)
    for number, line in enumerate(text.lines, 1):
        first = (
            line[0] if line[0].isalpha() else line.lstrip("\ufeff \t")[:1]
        )  # joined files keep their byte-order marks
        if first == ">":
            if not line.endswith("\n"):
                raise InputError(f"{text.name}, line {number}: the file ends inside a header; is it truncated?")
            if title is not None:
                yield bases.entry(start, title)
            title, start, bases = line.partition(">")[2].strip(), number, _Bases(options)
        elif first.strip() and first not in ";#":
            if title is None:
                raise InputError(f"{text.name}, line {number}: text before the first '>' header of a FASTA file")
            bases.add(line)
    if title is not None:
        yield bases.entry(start, title)


def _is_fasta(text: Text) -> bool:
    """Text above the first title is reported by the reader. A table with FASTA below it, as in GFF, is a table."""
    lines = text.first_lines
    has_title = any(line.startswith(">") for line in lines) and lines[-1].isalpha() and "\t" not in lines[0]
    return lines[0].startswith(">") or has_title


def _read_fastq(text: Text, options: ReadOptions) -> Iterator[Entry]:
    lines = ((number, line) for number, line in enumerate(text.lines, 1) if not line.isspace())
    for number, title in lines:
        if not (title := title.strip()).startswith("@"):
            raise InputError(f"{text.name}, line {number}: a FASTQ record must start with '@'")
        bases, closed, scores = _Bases(options), False, 0
        for _, line in lines:
            if closed := line.startswith("+"):
                break
            bases.add(line)
        while scores < bases.length and (quality := next(lines, None)):
            scores += line_length(quality[1])
        if not closed or scores != bases.length:
            raise InputError(
                f"{text.name}, line {number}: the qualities do not match the bases; is the file truncated?"
            )
        yield bases.entry(number, title[1:])


def _is_fastq(text: Text) -> bool:
    lines = text.first_lines
    return lines[0].startswith("@") and (len(lines) < 3 or lines[1].isalpha() or lines[1].startswith("+"))


def _read_genbank(text: Text, options: ReadOptions) -> Iterator[Entry]:
    lines = enumerate(text.lines, 1)
    for start, locus in lines:
        if not locus.startswith("LOCUS"):
            continue
        place, record, bases = f"{text.name}, line {start}", [locus], None
        for _, line in lines:
            if bases is not None and not line.startswith("//"):
                bases.add(line)
            elif line.startswith("ORIGIN"):
                bases = _Bases(options)
            if bases is None or bases.length <= options.length_limit:
                record.append(line)
            if line.startswith("//"):
                break
        else:
            raise InputError(f"{place}: the GenBank record has no closing '//'; is the file truncated?")
        if bases is not None and bases.length > options.length_limit:
            yield bases.entry(start, locus.removeprefix("LOCUS"))
            continue
        entry = record_entry(start, _parse_genbank("".join(record), place), options)
        if "circular" not in locus.lower().split():  # GenBank's default is linear
            entry.not_circular = "its LOCUS line does not say circular"
        yield entry


def _parse_genbank(record: str, place: str) -> Any:
    from Bio import SeqIO

    with warnings.catch_warnings(record=True, action="always") as caught:  # most are about features, which are not read
        try:
            parsed = SeqIO.read(io.StringIO(record), "genbank")
        except (ValueError, AssertionError, IndexError) as error:
            raise InputError(f"{place}: not a readable GenBank record ({str(error)[:200]})") from None
    for warning in caught:
        if "Expected sequence length" in str(warning.message):
            raise InputError(f"{place}: the record is incomplete. {warning.message}")
    return parsed


def _is_genbank(text: Text) -> bool:
    return any(
        line.startswith("LOCUS  ") or (line.startswith("LOCUS ") and " bp " in line) for line in text.first_lines
    )


def _read_one_sequence(text: Text, options: ReadOptions) -> Iterator[Entry]:
    bases = _Bases(options)
    for line in text.lines:
        if not line.startswith("#"):
            bases.add(line)
    yield bases.entry(1, "")


def _are_kmers(words: list[str]) -> bool:
    size = len(words[0]) if words else 0
    return size in _KMER_SIZES and all(len(two) == size and one[1:] == two[:-1] for one, two in pairwise(words))


def _kmer_column(table: Table) -> int | None:
    for _, cells in table.head[:20]:
        for index, cell in enumerate(cells):
            if len(words := cell.split(None, 30)[:30]) > 2 and _are_kmers(words) and is_dna(cell):
                return index
    return None


def _without_kmers(table: Table, options: ReadOptions) -> Table:
    if (index := _kmer_column(table)) is None:
        raise InputError(f"{table.name}: no column holds overlapping k-mers, as DNABERT's tables do")

    def merged(line: int, cells: list[str]) -> list[str]:
        if len(words := cells[index].split()) > 1 and not _are_kmers(words):
            raise table.error(line, "the k-mers do not overlap by all but one base, as those of the other rows do")
        sequence = "".join(words[:1] + [word[-1] for word in words[1:]])
        return [*cells[:index], sequence, *cells[index + 1 :]]

    header = table.header or table.with_numbered([*[""] * index, "sequence", "label"])
    return table.reshaped(header, ((line, merged(line, cells)) for line, cells in table.rows))


FORMATS = (
    TextFormat(name="fastq", description="FASTQ, with titles as in FASTA.", recognises=_is_fastq, read=_read_fastq),
    TextFormat(
        name="genbank",
        description="GenBank, by its `LOCUS` lines. A record is not circular unless that line says so.",
        recognises=_is_genbank,
        read=_read_genbank,
    ),
    TextFormat(
        name="fasta",
        description="FASTA. A title that says `circular=false` or `topology=linear` is not circular.",
        recognises=_is_fasta,
        read=read_fasta,
    ),
    TextFormat(
        name="sequence",
        description="One sequence over several lines, with no title. It is recognised if it was copied from GenBank "
        "with its numbers, and otherwise needs this flag.",
        recognises=lambda text: bool(NUMBERED_START.match(text.first_lines[0][:100])),
        read=_read_one_sequence,
    ),
    TableFormat(
        name="dnabert",
        description="DNABERT's tables, by a column of overlapping k-mers, which are merged back into the sequence.",
        applies=lambda table: _kmer_column(table) is not None,
        reshape=_without_kmers,
    ),
)
