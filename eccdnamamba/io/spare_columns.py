"""Columns that neither a usual name nor the format explains, and what their values show them to be."""

import logging
import re
from collections.abc import Iterable

from ..errors import InputError
from .assemblies import named_assembly
from .columns import Columns
from .regions import NO_STRAND, is_regions, strands
from .table import Table
from .topology import is_circular, tells_topology

log = logging.getLogger(__name__)

# The first letters of words that describe a circle, its sample or its neighbourhood, but not how it is put together.
_NEIGHBOURS = "gene|symbol|transcript|exon|repeat|annot|nearest"
_ANNOTATION = re.compile(
    rf"\b({_NEIGHBOURS}|sample|patient|donor|subject|individual|tissue|cell|material|species|organism|sex|age\b|stage"
    r"|label|class|type|status|condition|treatment|disease|diagnos|cancer|tumou?r|batch|replicate|run\b|librar|method"
    r"|caller|tool|source|study|pmid|valid|reads|count|support|score|conf|cov|depth|cop(y|ies)|weight|freq|gc\b|pval"
    r"|note|comment|descr|title|date|file)"
)
_STRAND_NAME = re.compile(r"\b(strand|orient|ori\b|direction|dir\b|sense|polarity)")


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def is_annotation(name: str) -> bool:
    return bool(_ANNOTATION.search(_words(name)))


def holds_strands(values: list[str]) -> bool:
    """Whether a column's values, none of them blank, are mostly strands. A column of ones is more likely a count."""
    signs: list[set[str]] = []
    for value in values:
        try:
            signs.append(set(strands(value[:2000])))
        except InputError:
            signs.append(set())
    signs = [row for row in signs if row != {NO_STRAND}]
    found = set().union(*signs)
    if any(map(str.isdecimal, "".join(values))) and not any(map(str.isalpha, "".join(values))):
        return "-" in found and all(signs)
    return (bool(found) and all(signs)) or ("+" in found and 2 * sum(map(bool, signs)) >= len(signs))


class SpareColumns:
    def __init__(self, table: Table, columns: Columns, explained: Iterable[int | None]) -> None:
        self.table, self.columns = table, columns
        self.indices = sorted(set(range(len(columns.header))) - set(explained))

    def take(self, *indices: int | None) -> None:
        self.indices = [index for index in self.indices if index not in indices]

    def unannotated(self) -> list[int]:
        if not self.table.own_names:
            return self.indices
        names = self.columns.header
        return [i for i in self.indices if not is_annotation(names[i]) and not named_assembly(names[i])]

    def with_regions(self, among: Iterable[int]) -> list[int]:
        return [i for i in among if (values := self.table.values(i)) and 2 * sum(map(is_regions, values)) > len(values)]

    def topology(self, but: list[int | None]) -> list[int]:
        """The columns that may say that a row is not circular. Those with another role may too."""
        keys, values = self.columns.keys, self.table.values
        found = [i for i, key in enumerate(keys) if i not in but and tells_topology(key, values(i))]
        self.take(*(i for i in found if any(is_circular(keys[i], value[:100]) is not None for value in values(i))))
        return found

    def strand(self, by_values: bool) -> int | None:
        """The strand's column: the one that is named so, or else the one whose values are strands."""
        columns, table = self.columns, self.table
        if (index := columns.find("strand")) is not None or columns.given("strand"):
            self.take(index)
            return index
        names = {i: _words(columns.header[i]) for i in self.indices}
        hinted = [i for i, name in names.items() if _STRAND_NAME.search(name) and not re.search(_NEIGHBOURS, name)]
        found = hinted or [i for i in self.unannotated() if by_values and holds_strands(table.values(i))]
        if not found:
            return None
        # A dash may also stand for "nothing", unless it is in a BED file's columns.
        only_dashes = not hinted and set(table.values(found[0])) == {"-"} and (table.own_names or found[0] > 5)
        if only_dashes or any(table.column(i) != table.column(found[0]) for i in found[1:]):
            names_found = " or ".join(repr(columns.header[i]) for i in found)
            raise InputError(
                f"{table.place}: {names_found} may be the strand; name its column with --strand-column, "
                "or give --strand-column none"
            )
        log.info(f"{table.name}: strands are read from {columns.header[found[0]]!r}; --strand-column chooses another")
        self.take(*found)
        return found[0]
