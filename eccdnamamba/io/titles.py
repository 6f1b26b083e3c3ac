"""What the title of a FASTA or FASTQ record says: its id, its locus, and `name=value` words that serve as columns."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from ..errors import InputError
from .circle import Fragment
from .columns import column_key
from .conventions import spanning
from .entry import Entry
from .options import ReadOptions
from .regions import NO_STRAND, regions, strand_or_none
from .topology import is_circular, may_name_topology

_FIELD = re.compile(r"[\s|;\[]([\w.%~-]+)=")
_ENCLOSED = re.compile(r""""([^"]*)"|'([^']*)'|([^\]]*)""")


def titled_entry(line: int, title: str, sequence: str, length: int, options: ReadOptions) -> Entry:
    """The first word is the id. `length` is the sequence's, which is left empty if it is over the limit."""
    entry = Entry(line, next(iter(title.split(None, 1)), ""), sequence)
    location = None
    if "=" in title:
        label, group = column_key(options.label_column or "label"), column_key(options.group_by or "")
        for name, value in _fields(title):
            key = column_key(name)
            if key == group:
                entry.group = value
            if key == label:
                entry.label = value
            elif key == "location" and ":" in value:
                location = value
            elif key == "sample":
                entry.sample = value
            elif key == "sourcefile":
                entry.source_file = value
            elif key == "footprint":
                entry.footprint = value == "true"
            else:
                entry.columns[name] = value
                if may_name_topology(key) and is_circular(key, value[:100]) is False:
                    entry.not_circular = f"its title says {name}={value}"
    if ":" in title:
        entry.fragments = _locus(f"{location} {title}" if location else title, length, entry.columns.get("strand", ""))
    return entry


def record_entry(line: int, record: Any, options: ReadOptions) -> Entry:
    """A Biopython `SeqRecord`."""
    sequence = str(record.seq) if record.seq is not None and record.seq.defined else ""
    name = next((name for name in (record.id, record.name) if name and name[0] not in "<."), "")
    entry = titled_entry(line, f"{name or '_'} {record.description}", sequence, len(sequence), options)
    entry.id = name
    if record.annotations.get("topology") == "linear":
        entry.not_circular = "its topology is linear"
    return entry


def _fields(title: str) -> Iterator[tuple[str, str]]:
    """A value runs to the next name, so `label=lung cancer` is whole; or it is in quotes, or in NCBI's brackets."""
    _, *parts = _FIELD.split(title)
    for name, value in zip(parts[::2], parts[1::2], strict=True):
        if (value[:1] in ("'", '"') or "]" in value) and (match := _ENCLOSED.match(value)):
            value = match[match.lastindex or 0]
        value = value.strip(" \t|;,")
        yield (unquote(name), unquote(value)) if "%" in title else (name, value)


def _locus(title: str, length: int, strand: str) -> tuple[Fragment, ...]:
    """The first region that is as long as the sequence: bedtools writes it 0-based, samtools and UCSC 1-based."""
    for word in title.split():
        word = word.rpartition("::")[2].removeprefix("range=")
        for text in (word, *word.split("|")):
            if ":" not in text or "=" in text:
                continue
            with suppress(InputError):  # not a region, after all
                written = regions(text)
                if len(written) == 1 and written[0].strand == NO_STRAND and strand:
                    written = (written[0]._replace(strand=strand_or_none(strand) or NO_STRAND),)
                if fragments := spanning(written, length):
                    return fragments
    return ()
