"""AmpliconArchitect, AmpliconClassifier and CoRAL, which reconstruct large amplicons."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from ...errors import InputError
from ..cells import is_number, position, whole_number
from ..circle import Fragment, span
from ..conventions import Convention, announced
from ..entry import Entry
from ..options import ReadOptions
from ..regions import strand_or_none
from ..streams import Text
from ..table import Table, is_bed_row
from .record import TableFormat, TextFormat

_CYCLES = "amplicon-architect"
_CLOSED = "0-based-closed"
_CYCLE_STARTS = ("List of cycle segments", "Cycle=", "Interval\t1\t", "Segment\t1\t")
_SEGMENT = re.compile(r"Segment\s+(\d+)\s+(\S+)\s+(\d+)\s+(\d+)(\s.*)?")
_WALK = re.compile(r"\d+[-+](,\d+[-+])*")
_FEATURE_FILE = re.compile(r"((.+)_amplicon\d+_(.+)_\d+)_intervals\.bed(\.\w+)?")


def _read_cycles(text: Text, options: ReadOptions) -> Iterator[Entry]:
    """Numbered segments, then the walks through them."""
    convention = announced(text.name, _CYCLES, options.coordinates or _CLOSED, options)
    amplicon, named, _ = PurePath(text.name).name.partition("_cycles")
    sample = amplicon.rpartition("_amplicon")[0] if named else ""
    segments: dict[str, Fragment] = {}
    for number, line in enumerate(text.lines, 1):
        try:
            if match := _SEGMENT.fullmatch(line := line.strip()):
                segments[match[1]] = Fragment(match[2], position(match[3]) or 0, position(match[4]) or 0)
            elif line.startswith(("Segment", "Cycle=", "Path=")):
                entry = _walk_entry(number, line, segments, convention)
                # Cycle numbers start again in each amplicon's file.
                entry.id, entry.sample = f"{amplicon}_{entry.id}" if named else entry.id, sample or None
                yield entry
        except InputError as error:
            raise InputError(f"{text.name}, line {number}: {error}") from None


def _walk_entry(number: int, line: str, segments: dict[str, Fragment], convention: Convention) -> Entry:
    fields = {name: value for name, _, value in (part.partition("=") for part in line.split(";")) if name}
    if line.startswith("Segment") or not _WALK.fullmatch(walk := fields.pop("Segments", "")):
        raise InputError("an incomplete segment or cycle; is the file truncated?")
    steps = [(step[:-1], step[-1]) for step in walk.split(",")]
    if unknown := [segment for segment, _ in steps if segment != "0" and segment not in segments]:
        raise InputError(f"segment {unknown[0][:20]} is not listed above the cycle")
    written = [segments[segment]._replace(strand=strand) for segment, strand in steps if segment != "0"]
    # Older versions of AmpliconClassifier leave out each segment's last base when they add up the length.
    if (length := whole_number(fields.pop("Length", ""))) not in (None, span(written), span(written) + len(written)):
        raise InputError(
            f"the length is given as {length:,}, but the segments span {span(written) + len(written):,} bp"
        )
    kind = line.partition("=")[0]
    entry = Entry(number, f"cycle{fields.pop(kind)}", None, convention.applied(written), columns=fields)
    if kind == "Path" or len(written) < len(steps) or fields.get("IsCyclicPath") == "False":
        entry.not_circular = "a linear path"
    elif "ecDNA-like" not in (classes := fields.get("CycleClass", "ecDNA-like")) or "Invalid" in classes:
        entry.not_circular = f"CycleClass is {classes}"
    return entry


def _feature_table(table: Table, options: ReadOptions) -> Table:
    """The whole file is one feature, and its name says which."""
    match = _FEATURE_FILE.fullmatch(table.file_name)
    feature = [*match.group(1, 2, 3)] if match else [*[table.file_name.partition(".bed")[0]] * 2, "ecDNA"]
    header = [
        *(table.header or table.with_numbered(("chrom", "start", "end"))),
        "id",
        "sample",
        "Classification",
    ]
    return table.reshaped(header, ((line, [*cells, *feature]) for line, cells in table.rows))


def _other_class(row: Mapping[str, str]) -> str | None:
    kind = row.get("classification", "ecDNA")
    return None if kind.lower() == "ecdna" else f"Classification is {kind or 'empty'}"


def _is_coral_row(cells: list[str]) -> bool:
    is_walk = len(cells) == 7 and strand_or_none(cells[3]) in ("+", "-") and cells[4].strip().isdecimal()
    return is_walk and is_bed_row(cells) and cells[5].strip().lower() in ("true", "false") and is_number(cells[6])


FORMATS = (
    TextFormat(
        name=_CYCLES,
        description="The cycles files of AmpliconArchitect, CoRAL and AmpliconClassifier, by their `Segment` and "
        "`Cycle=` lines. A path, a cycle through segment 0, and a `CycleClass` that is not `ecDNA-like` or is "
        "`Invalid` are not circular. Fields such as `Copy_count` are columns.",
        convention=_CLOSED,
        main_file="_cycles.txt",
        companions=("_graph.txt", "_summary.txt", "_cnseg.txt"),
        recognises=lambda text: any(line.startswith(_CYCLE_STARTS) for line in text.first_lines),
        read=_read_cycles,
    ),
    TableFormat(
        name="amplicon-classifier-intervals",
        description="One feature of AmpliconClassifier, by a name such as `s1_amplicon1_ecDNA_1_intervals.bed`. The "
        "whole file is one footprint. Other features than `ecDNA` are not circular.",
        convention="0-based",
        applies=lambda table: bool(_FEATURE_FILE.fullmatch(table.file_name)),
        reshape=_feature_table,
        rows="fragments",
        not_circular=_other_class,
        footprint=True,
    ),
    TableFormat(
        name="amplicon-classifier",
        description="AmpliconClassifier's result table, by `Feature ID`, `Classification` and `Location`. Each row is "
        "a footprint. Other classes than `ecDNA` are not circular.",
        convention="0-based",
        headers=("featureid classification location",),
        roles={"id": "Feature ID", "regions": "Location", "length": "Captured interval length"},
        rows="circles",
        not_circular=_other_class,
        footprint=True,
    ),
    TableFormat(
        name="coral",
        description="CoRAL's cycles as BED, by `cycle_id` and `iscyclic`. Rows are joined by `cycle_id`, and those "
        "whose `iscyclic` is `False` are not circular.",
        convention=_CLOSED,
        headers=("start cycleid iscyclic",),
        is_row=_is_coral_row,
        columns=("chrom", "start", "end", "orientation", "cycle_id", "iscyclic", "weight"),
        roles={"id": "cycle_id"},
        rows="fragments",
    ),
)
