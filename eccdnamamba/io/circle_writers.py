"""Circles as FASTA or as a table, in forms that the reader takes back with their labels, groups and coordinates."""

from collections.abc import Iterable
from urllib.parse import quote

from .cells import format_location
from .circle import Circle
from .columns import column_key
from .options import ReadOptions, StrPath
from .writers import TABLE_SUFFIXES, output_suffix, text_output, write_table

_FASTA_SUFFIXES = (".fa", ".fasta", ".fna", ".fa.gz", ".fasta.gz", ".fna.gz")
_COLUMNS = ("id", "label", "chrom", "start", "end", "strand", "location", "sequence")


def write_circles(path: StrPath, circles: Iterable[Circle], options: ReadOptions) -> int:
    """Write by the name's suffix, and return the count. The group goes under the name that it was read by."""
    group = options.group_by
    if group is None or options.groups_by_chromosome or column_key(group) in _COLUMNS:
        group = None
    if output_suffix(path, _FASTA_SUFFIXES + TABLE_SUFFIXES) in TABLE_SUFFIXES:
        header = [*_COLUMNS[:2], *([group] if group else []), *_COLUMNS[2:]]
        return write_table(path, header, (_row(circle, bool(group)) for circle in circles))
    key = group and column_key(group)
    count = 0
    with text_output(path) as handle:
        for circle in circles:
            handle.write(f">{_title(circle, key)}\n{circle.sequence}\n")
            count += 1
    return count


def _row(circle: Circle, grouped: bool) -> list[object]:
    """`chrom` to `strand` are as in BED, for circles of one fragment. `location` serves them all."""
    locus = circle.fragments[0] if len(circle.fragments) == 1 else (None,) * 4
    group = [circle.group] if grouped else []
    return [circle.id, circle.label, *group, *locus, format_location(circle.fragments), circle.sequence]


def _title(circle: Circle, group_key: str | None) -> str:
    title = "_".join(circle.id.split())
    if circle.label is not None:
        title += f" label={quote(circle.label)}"
    if group_key and circle.group is not None:
        title += f" {group_key}={quote(circle.group)}"
    if circle.fragments:
        title += f" location={format_location(circle.fragments)}"
    return title
