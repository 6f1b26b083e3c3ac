"""FASTA, FASTQ, GenBank and Biopython records."""

import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from ..errors import InputError
from .cells import regions, shifted
from .circle import span
from .columns import column_key
from .entry import Entry
from .options import CONVENTIONS, ReadOptions
from .skips import length_problem
from .streams import Text

log = logging.getLogger(__name__)


def read_fasta(text: Text, options: ReadOptions) -> Iterator[Entry]:
    """Parsed here to know each record's line, and to let go of a record once it passes the length limit."""
    limit = options.max_length or float("inf")
    title, start, length = None, 0, 0
    parts: list[str] = []

    def finished(title: str) -> Entry:
        entry = _titled(start, title, "".join(parts), options, length)
        entry.problem = length_problem(length, options) if length else None
        return entry

    for number, raw in enumerate(text.lines, 1):
        line = raw.lstrip("\ufeff").strip()  # joined files keep their byte-order marks
        if line.startswith(">"):
            if not raw.endswith("\n"):
                raise InputError(f"{text.name}, line {number}: the file ends inside a header; is it truncated?")
            if title is not None:
                yield finished(title)
            title, start, length, parts = line[1:], number, 0, []
        elif line and line[0] not in ";#":
            if title is None:
                raise InputError(f"{text.name}, line {number}: text before the first '>' header of a FASTA file")
            length += len(line) - line.count(" ")
            if length <= limit:
                parts.append(line)
    if title is not None:
        yield finished(title)


def read_fastq(text: Text, options: ReadOptions) -> Iterator[Entry]:
    lines = ((number, line.strip()) for number, line in enumerate(text.lines, 1) if not line.isspace())
    for number, title in lines:
        if not title.startswith("@"):
            raise InputError(f"{text.name}, line {number}: a FASTQ record must start with '@'")
        parts, closed, scores = [], False, 0
        for _, line in lines:
            if closed := line.startswith("+"):
                break
            parts.append(line)
        sequence = "".join(parts)
        while scores < len(sequence) and (quality := next(lines, None)):
            scores += len(quality[1])
        if not closed or scores != len(sequence):
            raise InputError(
                f"{text.name}, line {number}: the qualities do not match the bases; is the file truncated?"
            )
        yield _titled(number, title[1:], sequence, options)


def read_genbank(text: Text, options: ReadOptions) -> Iterator[Entry]:
    record: list[str] = []
    start = linear = 0
    for number, line in enumerate(text.lines, 1):
        if not record and line.startswith("LOCUS"):
            start = number
            linear += "circular" not in line.lower().split()
        elif not record:
            continue
        record.append(line)
        if line.startswith("//"):
            yield record_entry(start, _parse_genbank("".join(record), f"{text.name}, line {start}"), options)
            record = []
    if record:
        raise InputError(f"{text.name}, line {start}: the GenBank record has no closing '//'; is the file truncated?")
    if linear:
        log.warning(f"{text.name}: {linear:,} of its records are not marked circular; they are read like the others")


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


def record_entry(line: int, record: Any, options: ReadOptions) -> Entry:
    """A Biopython `SeqRecord`."""
    sequence = str(record.seq) if record.seq is not None and record.seq.defined else ""
    entry = _titled(line, f"_ {record.description}", sequence, options)
    entry.id = next((name for name in (record.id, record.name) if name and name[0] not in "<."), "")
    return entry


def _titled(line: int, title: str, sequence: str, options: ReadOptions, length: int | None = None) -> Entry:
    """The first word is the id. Later `key=value` words, as `extract` writes them, serve as columns."""
    name, *words = title.split() or [""]
    entry = Entry(line, name, sequence)
    if "=" in title:
        fields = {
            column_key(key): unquote(value.rstrip("]")) for key, _, value in (word.partition("=") for word in words)
        }
        entry.label = fields.get(column_key(options.label_column or "label"))
        entry.group = fields.get(column_key(options.group_by)) if options.group_by else None
        fragments = shifted(regions(fields.get("location", "")), CONVENTIONS["1-based"])
        entry.fragments = fragments if span(fragments) == (length or len(sequence)) else ()
    return entry
