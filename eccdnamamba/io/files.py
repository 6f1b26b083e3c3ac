"""Telling a file's format from its content, and handing it to the right parser."""

from collections.abc import Iterator
from functools import partial

from ..errors import InputError
from .cycles import read_cycles
from .entry import Entry
from .options import ReadOptions, StrPath
from .rows import open_table
from .sequence_files import read_fasta, read_fastq, read_genbank
from .streams import Text, open_input
from .tables import judge_table, read_table

_PARSERS = {"fasta": read_fasta, "fastq": read_fastq, "genbank": read_genbank, "amplicon-architect": read_cycles}


def read_file(path: StrPath, options: ReadOptions, labelled: bool) -> Iterator[Entry]:
    with open_input(path) as stream:
        format = options.format or (_recognise(stream) if isinstance(stream, Text) else None)
        if format not in _PARSERS:
            table = open_table(stream, partial(judge_table, options=options), options.sheet)
            yield from read_table(table, options, labelled)
        elif not isinstance(stream, Text):
            raise InputError(f"{stream.name}: this is {stream.kind}, not {format}")
        elif options.where:
            raise InputError(f"{stream.name}: --where needs a table with a header, and this is {format}")
        else:
            yield from _PARSERS[format](stream, options)


def _recognise(text: Text) -> str | None:
    lines = [line.strip() for line in text.head if not line.isspace() and not line.startswith(("#", ";"))] or [""]
    if lines[0].startswith(">"):
        return "fasta"
    if lines[0].startswith("@") and (len(lines) < 3 or lines[1].isalpha() or lines[1].startswith("+")):
        return "fastq"
    if any(line.startswith("LOCUS  ") or (line.startswith("LOCUS ") and " bp " in line) for line in lines):
        return "genbank"
    if any(line.startswith(("List of cycle segments", "Cycle=", "Interval\t1\t", "Segment\t1\t")) for line in lines):
        return "amplicon-architect"
    if any(line.startswith(">") for line in lines) and lines[-1].isalpha():
        return "fasta"
    return None
