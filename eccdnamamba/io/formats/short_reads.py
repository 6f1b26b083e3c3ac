"""Callers that work on short reads. None of them writes a header."""

import re
from dataclasses import replace

from ..cells import BLANK, is_number, numbers, whole_number
from ..columns import LOCUS_ROLES
from ..fragment_signs import may_number_circles
from ..options import ReadOptions
from ..spare_columns import holds_strands
from ..table import Table, is_bed_row, is_own_length
from .record import TableFormat

_SUPPORT = ("discordants", "split_reads", "circle_score")
_COVERAGE = ("mean_coverage", "coverage_sd", "start_increase", "end_increase", "continuity")
_HUNTER_NAME = re.compile(r"(ecDNA_\d+)_(\d+)_(\d+)")
_HUNTER = ("score", "strand", "start_ci", "end_ci", "start_peak", "end_peak", "fold_enrichment", "link_reads")


def _are_counts(cells: list[str]) -> bool:
    return all(whole_number(cell) is not None for cell in cells)


def _only_counts(table: Table) -> bool:
    """Numbers alone do not identify a caller: in another layout, they may be circles' ids or strands."""
    columns = [table.column(index) for index in range(3, min(table.width, 5))]
    repeats = any(
        len(set(values)) < len(values) and may_number_circles(values, 2 if "0" in values else 3) for values in columns
    )
    return not repeats and not any(map(holds_strands, columns))


def _is_circle_map_row(cells: list[str]) -> bool:
    measures = [cell.strip() for cell in cells[4:11]]
    if not (is_bed_row(cells) and _are_counts(cells[3:4]) and all(is_number(c) or c in BLANK for c in measures)):
        return False
    if len(cells) == 6:  # with --no_coverage
        return (
            _are_counts(cells[4:5]) and bool(re.fullmatch(r"\d+[.,]\d+", measures[1])) and not is_own_length(cells, 5)
        )
    return len(cells) >= 10 and (measures[-1] in BLANK or min(numbers(measures[-1]), default=2) <= 1)


def _circle_map_columns(table: Table) -> tuple[str, ...]:
    return (*LOCUS_ROLES, *(("reads", "split_reads") if table.width == 10 else _SUPPORT), *_COVERAGE)


def _is_circle_finder_row(cells: list[str]) -> bool:
    if not (len(cells) in (4, 6) and is_bed_row(cells) and _are_counts(cells[3:5])):
        return False
    return bool(re.fullmatch("[ACGTN]+|NOMOTIF", cells[5].strip())) if len(cells) == 6 else not is_own_length(cells, 3)


def _circlehunter_table(table: Table, options: ReadOptions) -> Table:
    def split(line: int, cells: list[str]) -> list[str]:
        if len(cells) < 6 or not (match := _HUNTER_NAME.fullmatch(cells[3].strip())):
            raise table.error(line, "the fourth column is not a name such as ecDNA_1_3_2, as Circlehunter writes it")
        return [*cells[:3], *match.groups(), *cells[4:]]

    header = [*LOCUS_ROLES, "id", "segment_count", "segment_index", *table.with_numbered([""] * 4 + [*_HUNTER])[4:]]
    return replace(table.reshaped(header, ((row[0], split(*row)) for row in table.rows)), own_names=False)


FORMATS = (
    TableFormat(
        name="circlehunter",
        description="Circlehunter's BED file, by names such as `ecDNA_1_3_2`, which is the second of circle 1's three "
        f"fragments. The columns after the name are called `{'`, `'.join(_HUNTER)}`.",
        convention="0-based",
        is_row=lambda cells: len(cells) >= 6 and is_bed_row(cells) and bool(_HUNTER_NAME.fullmatch(cells[3].strip())),
        reshape=_circlehunter_table,
        rows="fragments",
    ),
    TableFormat(
        name="circle-map",
        description="Circle-Map, by its 11 columns, of which the last eight are called "
        f"`{'`, `'.join((*_SUPPORT, *_COVERAGE))}`. A run without coverage has the first three of these. Repeats mode "
        "has `reads`, an empty `split_reads` and the last five.",
        convention="0-based",
        headers=("splitreads circlescore",),
        is_row=_is_circle_map_row,
        applies=lambda table: table.header is not None or table.width != 6 or _only_counts(table),
        columns=_circle_map_columns,
        rows="circles",
    ),
    TableFormat(
        name="ecc-finder",
        description="ecc_finder's `.csv`, by two counts and the length. With short reads, the two counts are of split "
        "and of discordant reads.",
        convention="0-based",
        assumes_convention=True,
        is_row=lambda cells: (
            len(cells) == 6 and is_bed_row(cells) and _are_counts(cells[3:]) and is_own_length(cells, 5)
        ),
        applies=_only_counts,
        columns=(*LOCUS_ROLES, "reads", "repeats", "length"),
        rows="circles",
    ),
    TableFormat(
        name="circle-finder",
        description="Circle_finder, and any other BED file whose only further column is a count, which is called "
        "`reads`. In the six-column output, the last three are `plus_reads`, `minus_reads` and `microhomology`.",
        convention="0-based",
        is_row=_is_circle_finder_row,
        applies=_only_counts,
        columns=lambda table: (
            *LOCUS_ROLES,
            *(("plus_reads", "minus_reads", "microhomology") if table.width == 6 else ("reads",)),
        ),
        rows="circles",
    ),
)
