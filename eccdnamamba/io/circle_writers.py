"""Circles as FASTA or as a table, in forms that the reader takes back whole."""

import json
import re
import tempfile
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .circle import Circle, batched
from .columns import column_key
from .options import NONE, ReadOptions, StrPath
from .regions import format_location
from .writers import TABLE_SUFFIXES, output_suffix, text_output, write_table

CIRCLE_SUFFIXES = (".fa", ".fasta", ".fna", ".fa.gz", ".fasta.gz", ".fna.gz", *TABLE_SUFFIXES)
_COLUMNS = ("id", "label", "chrom", "start", "end", "strand", "location", "sequence")
_ORIGIN = ("length", "sample", "source_file", "footprint")
_OWN_KEYS = frozenset(map(column_key, _COLUMNS + _ORIGIN))
_WINDOW_BASES = 20_000
_NEEDS_QUOTING = re.compile(r"""[\s%=|;,'"\[\]]""")


def write_circles(path: StrPath, circles: Iterable[Circle], options: ReadOptions) -> int:
    """Write by the name's suffix, and return the count. The group goes under the name that it was read by."""
    group = options.group_by
    if (
        group is None
        or group.lower() == NONE
        or options.groups_by_chromosome
        or column_key(group) in map(column_key, _COLUMNS)
    ):
        group = None
    if output_suffix(path, CIRCLE_SUFFIXES) in TABLE_SUFFIXES:
        return _write_as_table(path, circles, group)
    count = 0
    with text_output(path) as handle:
        for circle in circles:
            handle.write(f">{_title(circle, group)}\n{circle.sequence}\n")
            count += 1
    return count


@lru_cache(maxsize=64)
def _written_names(names: tuple[str, ...], group: str | None) -> list[str]:
    """What to call the caller's columns: nothing if one is the group's, and never a standard column's name."""
    written = (f"input_{name}" if column_key(name) in _OWN_KEYS else name for name in names)
    return ["" if group and column_key(name) == column_key(group) else name for name in written]


def _write_as_table(path: StrPath, circles: Iterable[Circle], group: str | None) -> int:
    """Any input may bring new columns, so the rows wait on disk until the header is known."""
    others: dict[str, None] = {}
    # The group's column comes third. If it is the sample's too, that is not written again.
    repeated = [
        3 + len(_COLUMNS[2:]) + i for i, name in enumerate(_ORIGIN) if column_key(name) == column_key(group or "")
    ]

    def arranged(cells: list[Any]) -> list[Any]:
        for index in repeated if group else [2]:
            del cells[index]
        return cells

    def row(circle: Circle) -> list[Any]:
        """`chrom` to `strand` are as in BED, for circles of one fragment. `location` serves them all."""
        locus = circle.fragments[0] if len(circle.fragments) == 1 else (None,) * 4
        cells = [circle.id, circle.label, circle.group, *locus, format_location(circle.fragments), circle.sequence]
        cells += len(circle.sequence), circle.sample, circle.source_file, "true" if circle.footprint else None
        if circle.columns:
            values = dict(zip(_written_names(tuple(circle.columns), group), circle.columns.values(), strict=True))
            values.pop("", None)
            others.update(dict.fromkeys(values))
            cells += map(values.get, others)
        return arranged(cells)

    with tempfile.TemporaryFile("w+", dir=Path(path).parent) as spool:
        spool.writelines(json.dumps([*map(row, window)]) + "\n" for window in batched(circles, _WINDOW_BASES))
        spool.seek(0)
        header = arranged([*_COLUMNS[:2], group, *_COLUMNS[2:], *_ORIGIN, *others])
        rows = (cells + [None] * (len(header) - len(cells)) for window in spool for cells in json.loads(window))
        return write_table(path, header, rows)


def _title(circle: Circle, group: str | None) -> str:
    title = "_".join(circle.id.split())
    if circle.label is not None:
        title += f" label={quote(circle.label)}"
    if group and circle.group is not None:
        title += f" {column_key(group)}={quote(circle.group)}"
    if circle.fragments:
        title += f" location={format_location(circle.fragments)}"
    title += _origin_fields(None if group and column_key(group) == "sample" else circle.sample, circle.source_file)
    if circle.footprint:
        title += " footprint=true"
    if circle.columns:
        values: Iterable[str] = circle.columns.values()
        if _NEEDS_QUOTING.search("".join(values)):
            values = map(_quoted, values)
        names = _field_names(tuple(circle.columns), group)
        title += "".join([name + value for name, value in zip(names, values, strict=True) if name and value])
    return title


@lru_cache(maxsize=64)
def _origin_fields(sample: str | None, file: str | None) -> str:
    return "".join(f" {name}={_quoted(value)}" for name, value in (("sample", sample), ("source_file", file)) if value)


@lru_cache(maxsize=64)
def _field_names(names: tuple[str, ...], group: str | None) -> list[str]:
    return [name and f" {quote(name, safe='')}=" for name in _written_names(names, group)]


def _quoted(value: str) -> str:
    return quote(value) if _NEEDS_QUOTING.search(value) else value
