"""CircleSeeker, whose tables list a chimeric circle's fragments and a repeat's alternative loci alike."""

import re
from collections.abc import Iterator
from itertools import groupby

from ..columns import Columns
from ..options import ReadOptions
from ..rows import Row
from ..table import Table, is_bed_row
from .record import TableFormat

_BED_NAME = re.compile(r"(I?[UMC]eccDNA\d+)(?:\|seg(\d+)/(\d+))?(?:\|(site\d+/\d+|\w+))?")
_BED = ("chrom", "start", "end", "name", "score", "strand", "length", "eccdna_type")
_ALTERNATIVE = re.compile(r"primary|candidate|site\d+/\d+")


def _is_bed_row(cells: list[str]) -> bool:
    return len(cells) >= 6 and is_bed_row(cells) and bool(_BED_NAME.fullmatch(cells[3].strip()))


def _bed_table(table: Table) -> Table:
    """A name such as `CeccDNA1|seg2/3|middle` becomes four columns."""

    def split(line: int, cells: list[str]) -> list[str]:
        if len(cells) < 6 or not (match := _BED_NAME.fullmatch(cells[3].strip())):
            raise table.error(line, "the fourth column is not a name such as CeccDNA1, as CircleSeeker writes it")
        return [*cells[:3], *match.groups(""), *cells[4:]]

    names = table.with_numbered(_BED)
    header = [*names[:3], "eccDNA_id", "seg_index", "seg_total", "role", *names[4:]]
    return table.reshaped(header, ((row[0], split(*row)) for row in table.rows))


def _with_first_loci(table: Table, options: ReadOptions) -> Table:
    """A circle from a repeat is cut from the first of its loci. The others go to the column `alternative_loci`."""
    if table.header is None or ("eccdnaid" not in table.keys and any(_is_bed_row(cells) for _, cells in table.head)):
        table = _bed_table(table)
    columns = Columns(table.header or (), options, table.place)
    name, listed, strand = columns.first("id"), columns.first("regions"), columns.first("strand")
    locus = [index for role in ("chrom", "start", "end") if (index := columns.first(role)) is not None]
    roles, has_sites = columns.named("role"), "hitindex" in table.keys

    def site_of(row: Row) -> str | int:
        """Equal for the rows that are loci of one repeat."""
        line, cells = row
        is_site = has_sites or any(_ALTERNATIVE.fullmatch(cells[index].strip()) for index in roles)
        return cells[name] if is_site and name is not None and len(locus) == 3 else line

    def rows() -> Iterator[Row]:
        for _, ((line, cells), *rest) in groupby(table.rows, site_of):
            others = "|".join("{}:{}-{}".format(*(other[index] for index in locus)) for _, other in rest)
            cells = [*cells]
            if listed is not None:
                cells[listed], _, others = cells[listed].partition("|")
            if strand is not None:
                cells[strand] = cells[strand].partition("|")[0]
            yield line, [*cells, others]

    return table.reshaped([*columns.header, "alternative_loci"], rows())


FORMATS = (
    TableFormat(
        name="circleseeker",
        description="CircleSeeker's merged, summary, core, chimeric and regions tables, by `eccDNA_id` with the "
        "columns of each; and its BED files, by names such as `CeccDNA1|seg1/2|head`. Segments are joined in "
        "their numbered order. A circle from a repeat is cut from its first locus, and the others are kept as "
        "`alternative_loci`.",
        convention="0-based",
        headers=(
            "eccdnaid regions segtotal",
            "eccdnaid state location segmentcount",
            "eccdnaid start0 end0",
            "eccdnaid regionidx role",
        ),
        is_row=_is_bed_row,
        roles={"order": "region_idx"},
        reshape=_with_first_loci,
        rows="fragments",
        length_tolerance=0.2,
    ),
)
