"""Columns that neither a usual name nor the format explains, and what their values show them to be."""

import logging
import re
from collections.abc import Iterable

from ..errors import InputError
from .assemblies import named_assembly
from .columns import Columns
from .regions import NO_STRAND, is_regions, strands
from .table import GLANCE, Table
from .topology import is_circular, tells_topology

log = logging.getLogger(__name__)

# The first letters of words that describe a circle, its sample or its neighbourhood, but not how it is put together.
_NEIGHBOURS = re.compile(r"\b(gene|symbol|transcript|exon|repeat|annot|nearest|(cyto)?band)")
_ANNOTATION = re.compile(
    r"\b(sample|patient|donor|subject|individual|mouse|animal|tissue|cell|material|species|organism|sex|gender|age\b"
    r"|stage|label|class|type|status|condition|treatment|outcome|disease|diagnos|cancer|tumou?r|time|day|batch"
    r"|replicate|run\b|librar|method|caller|tool|source|study|pmid|geo\b|sra\b|valid|reads|split|discord|count|support"
    r"|score|conf|cov|depth|cop(y|ies)|weight|freq|gc\b|pval|note|comment|descr|title|date|file)"
)
_STRAND_NAME = re.compile(r"\b(strand|orient)")
_DIRECTION_NAME = re.compile(r"\b(ori\b|direction|dir\b|sense|polarity)")
# These are strands, but just as often something else.
_DOUBTFUL_STRAND = re.compile(r"(([-+]?1(\.0)?|[fr]|for|pos(itive)?|neg(ative)?|[-+]ve|top|bottom)([;,| ]+|$))+", re.I)
_FORMER = re.compile(r"orig|source|from|lift|old")


def words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()


def _signs(values: list[str]) -> list[set[str]]:
    """Each value's strands, which are none if it is not understood. Values that say "unknown" are left out."""
    signs: list[set[str]] = []
    for value in values:
        try:  # Windows' en dash is not UTF-8. It is refused when it is read.
            signs.append(set(strands("-" if value == "\ufffd" else value[:2000])))
        except InputError:
            signs.append(set())
    return [row for row in signs if row != {NO_STRAND}]


def _certain_strands(values: list[str]) -> list[str]:
    return [value for value in values if not _DOUBTFUL_STRAND.fullmatch(value) and any(_signs([value]))]


def holds_strands(values: list[str]) -> bool:
    """Whether a column's values, none of them blank, are mostly strands. A column of ones is more likely a count."""
    if (first := _signs(values[:GLANCE])) and not any(first):
        return False
    signs = _signs(values)
    if certain := _certain_strands(values):
        is_count = any(value.isdecimal() for value in values)  # with a dash for a missing one
        return 2 * (len(certain) if is_count else sum(map(bool, signs))) >= len(signs)
    return all(signs) and any("-" in row for row in signs)


class SpareColumns:
    def __init__(self, table: Table, columns: Columns, explained: Iterable[int | None]) -> None:
        self.table, self.columns = table, columns
        self.indices = sorted(set(range(len(columns.header))) - set(explained))

    def take(self, *indices: int | None) -> None:
        self.indices = [index for index in self.indices if index not in indices]

    def of_the_circle(self) -> list[int]:
        """Without those that describe a gene nearby, or another assembly."""
        names = self.columns.header
        return [i for i in self.indices if not _NEIGHBOURS.search(words(names[i])) and not named_assembly(names[i])]

    def unannotated(self) -> list[int]:
        if not self.table.own_names:
            return self.indices
        return [i for i in self.of_the_circle() if not _ANNOTATION.search(words(self.columns.header[i]))]

    def with_regions(self, among: Iterable[int]) -> list[int]:
        return [i for i in among if (values := self.table.values(i)) and 2 * sum(map(is_regions, values)) > len(values)]

    def topology(self, but: list[int | None]) -> list[int]:
        """The columns that may say that a row is not circular. Those with another role may too."""
        keys, values = self.columns.keys, self.table.values
        found = [i for i, key in enumerate(keys) if i not in but and tells_topology(key, values(i)[:GLANCE])]
        self.take(*(i for i in found if any(is_circular(keys[i], value[:100]) is not None for value in values(i))))
        return found

    def assembly(self) -> int | None:
        """The column that names the coordinates' assembly, and not one that they were lifted from."""
        if (index := self.columns.first("assembly")) is not None:
            return index
        for index in (i for i in self.indices if not _FORMER.search(self.columns.keys[i])):
            values = set(self.table.values(index))
            if values and all(len(value) < 16 and "_" not in value and named_assembly(value) for value in values):
                return index
        return None

    def strand(self, by_values: bool) -> int | None:
        """The strand's column: the one that is named so, or else the one whose values are strands."""
        columns, table = self.columns, self.table
        if (index := columns.find("strand")) is not None or columns.given("strand"):
            self.take(index)
            return index
        names = {i: words(columns.header[i]) for i in self.of_the_circle()}
        hinted = [
            i
            for i, name in names.items()
            if _STRAND_NAME.search(name) or (_DIRECTION_NAME.search(name) and any(_signs(table.values(i))))
        ]
        found = hinted or [i for i in self.unannotated() if by_values and holds_strands(table.values(i))]
        if not found:
            return None
        values = table.values(found[0])
        certain = set(_certain_strands(values))
        # A dash may also stand for "nothing", unless it is in a BED file's columns.
        only_dashes = certain == {"-"} and "*" not in values
        in_doubt = not hinted and (not certain or (only_dashes and (table.own_names or found[0] > 5)))
        if in_doubt or any(table.column(i) != table.column(found[0]) for i in found[1:]):
            raise InputError(f"{table.place}: {may_be_strand(*(columns.header[i] for i in found))}")
        log.info(f"{table.name}: strands are read from {columns.header[found[0]]!r}; --strand-column chooses another")
        self.take(*found)
        return found[0]


def may_be_strand(*names: str) -> str:
    listed = " or ".join(map(repr, names))
    return f"{listed} may be the strand; name its column with --strand-column, or give --strand-column none"
