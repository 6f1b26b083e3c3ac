"""AmpliconArchitect's cycles files: numbered segments, then the walks through them."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from ..errors import InputError
from .circle import Fragment
from .entry import Entry
from .loci import convention_for, locus_entry
from .options import ReadOptions
from .skips import Problem, Reason
from .streams import Text

_SEGMENT = re.compile(r"Segment\s+(\d+)\s+(\S+)\s+(\d+)\s+(\d+)(\s.*)?")
_CYCLE = re.compile(r"(?:Cycle|Path)=(\w+);(?:.*;)?Segments=(\d+[-+](?:,\d+[-+])*)(?:;.*)?")


def read_cycles(text: Text, options: ReadOptions) -> Iterator[Entry]:
    shift = convention_for(text.name, "amplicon-architect", options)
    amplicon = PurePath(text.name).name.partition("_cycles")
    prefix = f"{amplicon[0]}_" if amplicon[1] else ""  # cycle numbers restart in each amplicon's file
    segments: dict[str, Fragment] = {}
    for number, line in enumerate(text.lines, 1):
        line = line.strip()
        if match := _SEGMENT.fullmatch(line):
            segments[match[1]] = Fragment(match[2], int(match[3]), int(match[4]))
        elif match := _CYCLE.fullmatch(line):
            name, steps = f"{prefix}cycle{match[1]}", [(step[:-1], step[-1]) for step in match[2].split(",")]
            if line.startswith("Path") or any(segment == "0" for segment, _ in steps):
                yield Entry(number, name, problem=Problem(Reason.LINEAR))
            elif unknown := [segment for segment, _ in steps if segment not in segments]:
                raise InputError(f"{text.name}, line {number}: segment {unknown[0]} is not listed above the cycle")
            else:
                walk = tuple(segments[segment]._replace(strand=strand) for segment, strand in steps)
                yield locus_entry(number, name, walk, shift)
        elif line.startswith(("Segment", "Cycle=")):
            raise InputError(f"{text.name}, line {number}: an incomplete segment or cycle; is the file truncated?")
