"""Callers that work on long reads."""

from collections.abc import Mapping
from dataclasses import replace

from ...errors import InputError
from ..cells import BLANK, position, whole_number
from ..columns import LOCUS_ROLES
from ..options import ReadOptions
from ..regions import is_regions
from ..table import Table, filled, is_bed_row, is_own_length
from .record import TableFormat

_FLED_SINGLE = (
    *("strand", "sample", "tag", "full_pass_reads", "breakpoint_reads"),
    *("left_p", "right_p", "left_ratio", "right_ratio", "read_ids"),
)
_FLED_MULTIPLE = ("junction", "sample", "tag", "segment_count", "reads")
# What follows the total length in NanoCircle's chimeric, merged and older complex files, by the number of columns.
_NANOCIRCLE_ENDS = {
    3: ("segment_count", "reads", "id"),
    2: ("merged_from", "id"),
    4: ("reads", "read_ids", "type", "id"),
}


def _is_fled_row(cells: list[str]) -> bool:
    if len(cells) == len(_FLED_MULTIPLE):
        return cells[2].strip() == "Full" and is_regions(cells[0])
    return len(cells) >= 8 and is_bed_row(cells) and cells[5].strip() in ("Full", "Break")


def _without_full_pass(row: Mapping[str, str]) -> str | None:
    return "the read has no full pass" if whole_number(row.get("nfullpass", "")) == 0 else None


def _nanocircle_parts(cells: list[str]) -> tuple[list[list[str]], list[str]]:
    """The groups of chromosome, start, end and length, of which the last may be padding; and the cells after them."""
    groups: list[list[str]] = []
    rest = filled(cells)
    while len(rest) >= 7 and (all(cell.strip() in BLANK for cell in rest[:4]) or is_own_length(rest, 3)):
        groups.append(rest[:4])
        rest = rest[4:]
    return groups, rest


def _is_nanocircle_chimeric_row(cells: list[str]) -> bool:
    groups, rest = _nanocircle_parts(cells)
    return len(groups) > 1 and len(rest) - 1 in _NANOCIRCLE_ENDS and whole_number(rest[0]) is not None


def _nanocircle_chimeric_table(table: Table, options: ReadOptions) -> Table:
    first = next((cells for _, cells in table.head if _is_nanocircle_chimeric_row(cells)), None)
    if first is None:
        raise InputError(
            f"{table.name}: no row lists fragments and their total length, as NanoCircle's chimeric file does"
        )
    ends = _NANOCIRCLE_ENDS[len(_nanocircle_parts(first)[1]) - 1]

    def listed(line: int, cells: list[str]) -> list[str]:
        groups, rest = _nanocircle_parts(cells)
        if len(rest) != 1 + len(ends):
            raise table.error(line, "a fragment's chromosome, start, end and length do not agree, or a cell is missing")
        fragments = (group for group in groups if group[0].strip() not in BLANK)
        return [",".join(f"{chrom.strip()}:{position(a)}-{position(b)}" for chrom, a, b, _ in fragments), *rest]

    rows = ((line, listed(line, cells)) for line, cells in table.rows)
    return replace(table.reshaped(("regions", "length", *ends), rows), own_names=False)


FORMATS = (
    TableFormat(
        name="cresil",
        description="CReSIL's `eccDNA_final.txt`, by its `merge_region` column. A row that is `non-cyclic` (in older "
        "versions, whose `ctc` is `False`) is not circular.",
        convention="1-based",
        headers=("mergeregion",),
        # num_region is not checked: it counts a graph's nodes, and the circle may leave some out.
        roles={"regions": "merge_region", "length": "merge_len"},
        rows="circles",
    ),
    TableFormat(
        name="decoil",
        description="Decoil's `reconstruct.bed`, by its `circ_id` and `fragment_id` columns. Rows are joined by "
        "`circ_id`.",
        convention="0-based",
        headers=("start circid fragmentid strand coverage",),
        columns=(*LOCUS_ROLES, "circ_id", "fragment_id", "strand", "coverage", "estimated_proportions"),
        roles={"id": "circ_id"},
        rows="fragments",
    ),
    TableFormat(
        name="flec",
        description="Flec's info file, by its `Nfullpass` and `fragments` columns. Each read gives a circle, but one "
        "with no full pass is not circular.",
        convention="1-based",
        headers=("nfullpass fragments",),
        roles={"id": "readname", "length": "refLength", "fragment_count": "Nfragment"},
        rows="circles",
        not_circular=_without_full_pass,
        bars_join=True,
    ),
    TableFormat(
        name="fled",
        description="FLED's two `Junction.out` files, by the tag `Full` or `Break`. After the locus, the "
        f"single-segment file has `{'`, `'.join(_FLED_SINGLE)}`. The other has "
        f"`{'`, `'.join(_FLED_MULTIPLE)}`, and holds footprints.",
        convention="0-based",
        suffixes=("junction.out",),
        is_row=_is_fled_row,
        columns=lambda table: _FLED_MULTIPLE if table.width == len(_FLED_MULTIPLE) else (*LOCUS_ROLES, *_FLED_SINGLE),
        roles={"id": "junction", "regions": "junction"},
        rows="circles",
        bars_join=True,
    ),
    TableFormat(
        name="nanocircle",
        description="NanoCircle's simple circles, by `conf`, `high_conf` or `low_conf` in column 6.",
        convention="0-based",
        is_row=lambda cells: len(cells) == 7 and is_bed_row(cells) and cells[5].strip().endswith("conf"),
        columns=(*LOCUS_ROLES, "length", "reads", "confidence", "soft_clips"),
        rows="circles",
    ),
    TableFormat(
        name="nanocircle-chimeric",
        description="NanoCircle's chimeric and merged circles, by several fragments on a row, each with its length. "
        "They are footprints. The chimeric file's last columns are called `length`, `segment_count`, `reads` and `id`.",
        convention="0-based",
        is_row=_is_nanocircle_chimeric_row,
        reshape=_nanocircle_chimeric_table,
        rows="circles",
    ),
)
