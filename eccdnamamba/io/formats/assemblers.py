"""Assemblers, which write linear contigs beside the circular ones."""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError
from ..cells import whole_number
from ..entry import Entry
from ..options import ReadOptions
from ..skips import length_problem
from ..streams import LongLine, Text, open_input
from .record import TextFormat
from .sequences import read_fasta

_UNICYCLER_TITLE = re.compile(r">.* length=\d+ depth=[\d.]+x")
_FLYE_TITLE = re.compile(r">(contig|scaffold)_\d+")
_FLYE_INFO = "assembly_info.txt"
_GFA_START = re.compile(r"H\t\w\w:\w:|S\t\S+\t[A-Za-z*]*(\t|$)|L\t\S+\t[-+]\t")
_OVERLAP = re.compile(r"(\d{1,9})[M=]")


def _read_unicycler(text: Text, options: ReadOptions) -> Iterator[Entry]:
    for entry in read_fasta(text, options):
        if "depth" in entry.columns and not entry.columns.get("circular", "").lower().startswith("true"):
            entry.not_circular = "its title does not say circular=true"
        yield entry


def _flye_info(text: Text) -> Path:
    """Flye's table of contigs. Pipelines put the sample's name before both files' names."""
    path = Path(text.name)
    prefix, named, _ = path.name.rpartition("assembly.f")
    return path.with_name(f"{prefix * bool(named)}{_FLYE_INFO}")


def _is_flye(text: Text) -> bool:
    is_named = "assembly.f" in Path(text.name).name
    return bool(_FLYE_TITLE.fullmatch(text.first_lines[0])) and (is_named or _flye_info(text).is_file())


def _read_flye(text: Text, options: ReadOptions) -> Iterator[Entry]:
    if not (path := _flye_info(text)).is_file():
        if not options.keep_linear:
            raise InputError(
                f"{text.name}: Flye says which contigs are circular only in {path.name}; put that file beside this "
                "one, or give --keep-linear to read every contig"
            )
        yield from read_fasta(text, options)
        return
    with open_input(path) as info:
        header, *rows = [line.split() for line in info.lines if line.strip()] if isinstance(info, Text) else [[]]
    if header[:4] != ["#seq_name", "length", "cov.", "circ."]:
        raise InputError(
            f"{path}, line 1: the columns do not begin with #seq_name, length, cov. and circ., as Flye's do"
        )
    contigs = {row[0]: row for row in rows if len(row) >= 4}
    for entry in read_fasta(text, options):
        row = contigs.get(entry.id)
        # Polishing changes a contig's length a little.
        if row is None or (entry.sequence and abs((whole_number(row[1]) or 0) / len(entry.sequence) - 1) > 0.1):
            raise InputError(
                f"{text.name}, line {entry.line}: {path} has no contig {entry.id[:40]!r} of this length; "
                "is it from another assembly?"
            )
        entry.columns |= dict(zip(header[2:], row[2:], strict=False))
        if row[3] not in ("Y", "+"):
            entry.not_circular = f"{path.name} does not call it circular"
        yield entry


def _read_gfa(text: Text, options: ReadOptions) -> Iterator[Entry]:
    """The links may follow all the segments, so those wait on disk."""
    overlaps: dict[str, tuple[int, str]] = {}
    linked: set[str] = set()
    with tempfile.TemporaryFile("w+", encoding="utf-8") as segments:
        for number, line in enumerate(text.lines, 1):
            kind, *cells = line.strip().split("\t")
            if kind == "H" and any(cell.startswith("VN:Z:2") for cell in cells):
                raise InputError(f"{text.name}, line {number}: this is GFA 2; convert it to GFA 1")
            if len(cells) < {"S": 2, "L": 5}.get(kind, 0):
                raise InputError(f"{text.name}, line {number}: an incomplete segment or link; is the file truncated?")
            if kind == "S":
                length = line.length if isinstance(line, LongLine) else len(cells[1])
                cells[1] = cells[1] if length <= options.length_limit and cells[1] != "*" else ""
                segments.write(json.dumps([number, length, *cells]) + "\n")
            elif kind == "L" and cells[:2] == cells[2:4]:
                overlaps[cells[0]] = number, cells[4]
            elif kind == "L":
                linked |= {cells[0], cells[2]}
        segments.seek(0)
        for number, length, name, sequence, *tags in map(json.loads, segments):
            entry = Entry(number, name, sequence, columns={tag[:2]: tag[5:] for tag in tags})
            if length > options.length_limit:
                entry.problem = length_problem(length, options)
            if name not in overlaps:
                entry.not_circular = "the segment is not linked to itself"
            elif name in linked:
                entry.not_circular = "the segment is a repeat, linked to others too"
            else:
                entry.sequence = _without_overlap(text, sequence, *overlaps[name])
            yield entry


def _without_overlap(text: Text, sequence: str, line: int, overlap: str) -> str:
    """A circular segment may end with the bases that it begins with."""
    if not (match := _OVERLAP.fullmatch(overlap)) or (sequence and int(match[1]) >= len(sequence)):
        raise InputError(f"{text.name}, line {line}: the overlap {overlap[:20]!r} does not say where the circle closes")
    return sequence[: len(sequence) - int(match[1])]


FORMATS = (
    TextFormat(
        name="unicycler",
        description="Unicycler's FASTA, by `length=` and `depth=` in its titles. Only `circular=true` is circular.",
        recognises=lambda text: bool(_UNICYCLER_TITLE.match(text.first_lines[0][:1000])),
        read=_read_unicycler,
    ),
    TextFormat(
        name="flye",
        description=f"Flye's `assembly.fasta`, by titles such as `contig_1`. It needs the `{_FLYE_INFO}` beside it, "
        "which says what is circular.",
        main_file=_FLYE_INFO,
        companions=(_FLYE_INFO,),
        recognises=_is_flye,
        read=_read_flye,
    ),
    TextFormat(
        name="gfa",
        description="GFA 1. A segment that is linked to itself and to no other is a circle, and loses its overlap. "
        "Cycles through several segments are not reconstructed.",
        suffixes=(".gfa",),
        recognises=lambda text: bool(_GFA_START.match(text.first_lines[0])),
        read=_read_gfa,
    ),
)
