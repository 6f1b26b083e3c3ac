"""Reading a row's fragments as they are written: from chromosome, start and end, or from a list of regions."""

import re
from contextlib import suppress
from dataclasses import dataclass

from ..errors import InputError
from .assemblies import chromosome_key, named_assembly
from .cells import position
from .circle import Fragment
from .columns import LOCUS_ROLES, Columns
from .genome import Genome
from .regions import NO_STRAND, is_regions, regions, strand, strands
from .spare_columns import SpareColumns
from .topology import answer

Written = tuple[Fragment, ...]

_IS_REVERSE = re.compile("is(reversed?|inverted|minus|rc)|reversed|inverted|revcomp|reversecomplement")


@dataclass
class Locator:
    """Column numbers. A table may have both `locus` and `regions`; the second then serves circles of several parts."""

    locus: tuple[int, int, int] | None
    regions: int | None
    assembly: str | None = None  # the one that the header names
    strand: int | None = None
    is_reverse: bool = False  # whether the strand's column answers that question with yes or no
    offsets: tuple[int, int] = (0, 0)  # what makes the regions count as the locus does

    @property
    def indices(self) -> list[int | None]:
        return [*(self.locus or ()), self.regions, self.strand]

    def __call__(self, cells: list[str]) -> Written:
        """Nothing if the row has no coordinates."""
        locus = self.single(cells)
        if self.regions is None:
            if locus is None or self.strand is None:
                return () if locus is None else (locus,)
            return (Fragment(*locus[:3], strand(self._strand_cell(cells, self.strand))),)
        written = regions(cells[self.regions])
        if locus is not None and len(written) < 2:
            written = (locus._replace(strand=written[0].strand) if written and _same(locus, written[0]) else locus,)
        elif self.offsets != (0, 0):
            written = tuple(f._replace(start=f.start + self.offsets[0], end=f.end + self.offsets[1]) for f in written)
        return (
            _on_strands(written, self._strand_cell(cells, self.strand))
            if written and self.strand is not None
            else written
        )

    def _strand_cell(self, cells: list[str], index: int) -> str:
        if self.is_reverse and (is_reverse := answer(cells[index])) is not None:
            return "-" if is_reverse else "+"
        return cells[index]

    def single(self, cells: list[str]) -> Fragment | None:
        if self.locus is None:
            return None
        chrom, start, end = self.locus
        if (first := position(cells[start])) is None or (last := position(cells[end])) is None:
            return None
        return Fragment(cells[chrom].strip(), first, last, NO_STRAND)

    def compared(self, rows: list[list[str]], index: int) -> list[tuple[Fragment, Written]]:
        """Each row's locus beside the regions in column `index`, where it has both."""
        pairs = []
        for cells in rows:
            with suppress(InputError):
                if (locus := self.single(cells)) and (listed := regions(cells[index])):
                    pairs.append((locus, listed))
        return pairs


def _same(one: Fragment, other: Fragment) -> bool:
    """Whether they are one stretch, but for the convention."""
    near = abs(one.start - other.start) <= 1 and abs(one.end - other.end) <= 1
    return near and chromosome_key(one.chrom) == chromosome_key(other.chrom)


def _on_strands(written: Written, cell: str) -> Written:
    signs = strands(cell)
    own = {fragment.strand for fragment in written}
    if signs == [NO_STRAND]:
        return written
    if len(signs) == 1 and len(written) > 1:
        if signs == ["-"] and own != {"-"}:
            raise InputError(
                f"one minus strand is given for {len(written)} regions, which may mean each of them or the whole "
                "circle; give a strand for each region, as in -;-"
            )
        signs *= len(written)
    if len(signs) != len(written):
        raise InputError(f"{len(signs)} strands are given for {len(written)} region{'s' * (len(written) > 1)}")
    if any({fragment.strand, sign} == {"+", "-"} for fragment, sign in zip(written, signs, strict=True)):
        raise InputError(
            "the strand column contradicts the strands in the regions; give --strand-column none to follow the regions"
        )
    return tuple(f if sign == NO_STRAND else f._replace(strand=sign) for f, sign in zip(written, signs, strict=True))


def find_locator(spare: SpareColumns, name: int | None, needed: bool, known: bool = False) -> Locator | None:
    """`name` is the id's column. Coordinates are not `needed` beside a sequence, and are then found by name alone.

    Unless the format is `known`, no other column may hold regions that the locator would leave out.
    """
    columns = spare.columns
    for role in (*LOCUS_ROLES, "regions"):
        if columns.given(role):
            columns.find(role)
    locators = _named_locators(spare)
    spare.take(*(index for locator in locators for index in locator.indices))
    if not locators and needed and not columns.given("regions"):
        found = spare.with_regions(spare.indices) or spare.with_regions([] if name is None else [name])
        locators = [Locator(None, found[0], named_assembly(columns.header[found[0]]))] if found else []
    if not locators:
        return None
    locator = _for_genome(locators, columns) if needed and len(locators) > 1 else locators[0]
    spare.take(locator.regions)
    spare.take(*(index for role in LOCUS_ROLES for index in columns.matches(role)))
    if needed and not known and not columns.given("regions"):
        _find_other_regions(locator, spare, name)
    if locator.locus and locator.regions is not None:
        pairs = locator.compared([cells for _, cells in spare.table.head], locator.regions)
        agreeing = ((one.start - two[0].start, one.end - two[0].end) for one, two in pairs if _same(one, two[0]))
        locator.offsets = next(agreeing, (0, 0))
    locator.strand = spare.strand(by_values=needed)
    if locator.strand is None and not columns.given("strand"):
        locator.strand = next((i for i in spare.indices if _IS_REVERSE.fullmatch(columns.keys[i])), None)
    locator.is_reverse = locator.strand is not None and bool(_IS_REVERSE.fullmatch(columns.keys[locator.strand]))
    return locator


def _named_locators(spare: SpareColumns) -> list[Locator]:
    """One for each assembly that the header names."""
    columns = spare.columns
    given = bool(columns.given("regions"))

    def assemblies(role: str) -> list[str | None]:
        return list(dict.fromkeys(named_assembly(columns.header[index]) for index in columns.matches(role)))

    def of(role: str, assembly: str | None) -> int | None:
        found = columns.matches(role)
        named = [i for i in found if named_assembly(columns.header[i]) == assembly]
        return columns.only(named or [i for i in found if not named_assembly(columns.header[i])], role)

    def listed(assembly: str | None) -> int | None:
        """`region` may also say "exon"."""
        if (index := of("regions", assembly)) is None or given or "regions" in columns.roles:
            return index
        return index if not (values := spare.table.values(index)) or any(map(is_regions, values)) else None

    locators = []
    for assembly in [] if given and columns.matches("regions") else assemblies("start"):
        chrom, start, end = (of(role, assembly) for role in LOCUS_ROLES)
        if chrom is not None and start is not None and end is not None:
            locators.append(Locator((chrom, start, end), listed(assembly), assembly))
    alone = (Locator(None, listed(assembly), assembly) for assembly in assemblies("regions"))
    return locators or [locator for locator in alone if locator.regions is not None]


def _for_genome(locators: list[Locator], columns: Columns) -> Locator:
    if columns.options.genome is None:
        return locators[0]  # the genome is asked for next
    with Genome(columns.options.genome) as genome:
        if chosen := next((locator for locator in locators if locator.assembly == genome.assembly), None):
            return chosen
    flag = "--start-column" if locators[0].locus else "--regions-column"
    raise columns.missing(f"coordinates on several assemblies; choose with {flag}")


def _find_other_regions(locator: Locator, spare: SpareColumns, name: int | None) -> None:
    """Regions under any other name must repeat the locus, and then may add a strand or further fragments to it."""
    rows = [cells for _, cells in spare.table.head]
    names = [name] if name is not None and locator.locus and locator.regions is None else []
    unannotated = spare.unannotated()
    for index in spare.with_regions([*spare.of_the_circle(), *names]):
        pairs = locator.compared(rows, index)
        if pairs and all(_same(locus, listed[0]) for locus, listed in pairs):
            locator.regions = index if locator.regions is None else locator.regions
            spare.take(index)
        # A name or a note may hold a locus from before a lift.
        elif index in unannotated or any(len(listed) > 1 for _, listed in pairs):
            advice = ", or give --regions-column none" if locator.locus else ""
            raise InputError(
                f"{spare.table.place}: {spare.columns.header[index]!r} holds other regions, which may be the circles' "
                f"fragments; if one column lists all of a circle's fragments, name it with --regions-column{advice}"
            )
