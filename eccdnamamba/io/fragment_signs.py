"""Signs that the rows of an unknown layout are fragments of one molecule, and not a circle each.

Reading fragments as circles gives wrong sequences without any error, and a false alarm costs one flag. So these
checks stop on a doubt.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise, product

from ..errors import InputError
from .assemblies import named_assembly
from .cells import BLANK, is_number, plain, whole_number
from .locator import Locator
from .rows import Row
from .spare_columns import SpareColumns, words
from .table import Table, is_chromosome

# A circle's name, as against a sample's or a gene's.
CIRCLE_NAME = re.compile(r"(c|chim(era|eric)?|circ(le)?|cycle|ecc?dna|ecc|mol(ecule)?|simple|multi)[_-]?\d+", re.I)

_MOLECULE_COLUMN = re.compile(
    r"(.* )?((circ(le)?|cycle|ecc?( ?dna)?|amplicon|mol(ecule)?|parent|read) ?"
    r"(id|name|no|nr|num(ber)?|index)?|reads id)"
)
_PART_COLUMN = re.compile(r"frag|seg|part|piece")
_SAMPLE_NAME = re.compile(r"sample|patient|donor|[SED]RR\d|GS[EM]\d", re.I)
_FRAGMENT_NAME = re.compile(r"(f|frag|s|seg|p|part|piece|row)[a-z]*[\W_]?\d+|\d+", re.I)
_NUMBERED_PART = re.compile(r"(.*\d)[\W_](?:[a-z]?(\d{1,3})|([a-z]))", re.I)
_NAMED_PART = re.compile(r"(.+?)[\W_]*(?:frag|seg|part|piece|block)[a-z]*[\W_]?(\d{1,3})\b.*()", re.I)
_BARE_CHROMOSOME = re.compile(r"[12]?\d|[XY]|MT")

# A value that more rows than this share, on average, names a sample or a class.
_ROWS_OF_AN_ID, _ROWS_OF_A_NUMBER, _ROWS_OF_A_WORD = 100, 50, 10
_LEAST_POSITION = 10_000  # smaller numbers may be counts
_EACH_ROW = "--join-by none if each row is a circle"


def may_number_circles(values: list[str], repeats: int) -> bool:
    """Whether values of no known meaning run as ids do. Numbers out of sequence must repeat in `repeats` places."""
    runs = [(value, len(list(run))) for value, run in groupby(values)]
    distinct = len(set(values))
    if not values or any(value in BLANK for value in values):
        return False
    if all(map(is_number, values)):
        if distinct < max(len(runs), 2) or not all(value.isdecimal() and len(value) < 6 for value in values):
            return False
        steps = [int(two) - int(one) for (one, _), (two, _) in pairwise(runs)]
        in_sequence = set(steps) == {1} and (int(values[0]) <= 1 or len(runs) > repeats)
        sorted_by_support = len(runs) > 3 and max(steps) < 0
        telling = in_sequence or (sum(length > 1 for _, length in runs) >= repeats and not sorted_by_support)
        return telling and len(values) <= _ROWS_OF_A_NUMBER * distinct
    if any(_SAMPLE_NAME.match(value) or named_assembly(value[:50]) for value in set(values)):
        return False
    templates = {re.sub(r"\d+", "0", value) for value in values}
    if len(templates) == 1 and "0" in templates.pop():  # c1, c2, c3: ids even if they were sorted apart
        return len(values) <= (_ROWS_OF_A_NUMBER if distinct == len(runs) > 1 else _ROWS_OF_A_WORD) * distinct
    two_classes = distinct == 2 and all(value.isalpha() and len(value) > 2 for value in values)
    return distinct == len(runs) > 1 and len(values) <= _ROWS_OF_A_WORD * distinct and not two_classes


def whole_circles(spare: SpareColumns, locator: Locator, name: int | None, sample: int | None) -> Iterator[Row]:
    """The table's rows, until they show a sign of being fragments. `name` and `sample` are those columns."""
    table = spare.table
    _refuse_second_locus(spare, locator, [] if name is None or table.own_names else [name])
    named = [*([] if name is None else [name]), *_molecule_columns(spare)]
    watched = _id_columns(spare, named)

    def refuse_if_shared(index: int, earlier: Row, row: Row) -> None:
        (first, before), (line, cells) = earlier, row
        if plain(cells[index]) in BLANK or (sample is not None and before[sample] != cells[sample]):
            return
        if any(before[i] != cells[i] for i in locator.indices if i is not None):
            column = spare.columns.header[index] if table.own_names else table.numbered_name(index)
            raise table.error(
                line,
                f"this row shares {plain(cells[index])[:40]!r} under {column!r} with line {first}, as the fragments of "
                f"one circle would; give --join-by {_quoted(column)} to join such rows, or {_EACH_ROW}",
            )

    for index in watched:
        seen: dict[tuple[str, str], Row] = {}
        for row in table.head:
            key = (row[1][index], "" if sample is None else row[1][sample])
            refuse_if_shared(index, seen.setdefault(key, row), row)
    for index in named:
        _refuse_numbered_parts(table, index)
        if locator.locus and table.own_names:
            _refuse_blank_ids(table, index)
    _refuse_fragment_numbers(spare)

    def rows() -> Iterator[Row]:
        previous = None
        for row in table.rows:
            for index in watched:
                if previous and previous[1][index] == row[1][index]:
                    refuse_if_shared(index, previous, row)
            yield (previous := row)

    return rows() if watched else table.rows


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w.-]+", name) else repr(name)


def _molecule_columns(spare: SpareColumns) -> list[int]:
    return [i for i in spare.indices if _MOLECULE_COLUMN.fullmatch(words(spare.columns.header[i]))]


def _id_columns(spare: SpareColumns, named: list[int]) -> list[int]:
    """The `named` columns, unless they hold samples or classes, and those whose values run as ids do."""
    table = spare.table
    found = [i for i in named if len(values := table.values(i)) <= _ROWS_OF_AN_ID * len(set(values))]
    found = [i for i in found if not _names_samples(set(table.values(i)))]
    # Where each row already has a name that is not a fragment's, a few large groups are more likely conditions.
    rows_are_named = any(
        len(set(values := table.values(i))) == len(table.head) and not all(map(_FRAGMENT_NAME.fullmatch, values))
        for i in named
    )
    for index in (i for i in spare.unannotated() if i not in named):
        values = table.column(index)
        few_groups = len(set(values)) < 3 or len(values) >= _ROWS_OF_A_WORD * len(set(values))
        if may_number_circles(values, 1 if table.own_names else 2) and not (rows_are_named and few_groups):
            found.append(index)
    # Of several, the one that ties neighbours together is the one to name.
    return sorted(found, key=lambda i: len(list(groupby(table.column(i)))) != len(set(table.column(i))))


def _names_samples(values: set[str]) -> bool:
    """`sample_1` is a sample, but `sample_1_7` and `sampleA_circle7` are not."""
    return bool(values) and all(
        _SAMPLE_NAME.match(value) and not re.search(r"\d\D+\d|circ|cycle|ecc|ecdna", value, re.I) for value in values
    )


def _refuse_second_locus(spare: SpareColumns, locator: Locator, also: list[int]) -> None:
    table, header = spare.table, spare.columns.header
    among = [*also, *spare.unannotated()]
    rows = [cells for _, cells in table.head]

    def is_other_stretch(start: int, end: int) -> bool:
        """Whether two columns hold positions that are not within the row's own locus, as BED's `thickStart` is."""
        for cells in rows:
            first, last = whole_number(cells[start]), whole_number(cells[end])
            own = locator.locus and [whole_number(cells[index]) or 0 for index in locator.locus[1:]]
            if first and last and own and _LEAST_POSITION < first < last and (first > own[1] or last < own[0]):
                return True
        return False

    found = [i for i in among if (values := table.values(i)) and all(map(is_chromosome, values))]
    starts, ends = ([i for i in among if re.search(rf"\b{word}(\b|\d)", words(header[i]))] for word in ("start", "end"))
    found += [start for start, end in product(starts, ends) if is_other_stretch(start, end)]
    bare = (i for i in among if {i + 1, i + 2} <= set(among) and all(map(_BARE_CHROMOSOME.fullmatch, table.values(i))))
    found += [i for i in bare if is_other_stretch(i + 1, i + 2)]
    if found:
        name = header[found[0]] if table.own_names else table.numbered_name(found[0])
        raise InputError(
            f"{table.place}: {name!r} belongs to a second locus, which may be another fragment of the circle; list the "
            "fragments in one column, as in chr1:101-200,chr2:51-90, or give --join-by none if the first locus is the "
            "whole circle"
        )


def _refuse_numbered_parts(table: Table, name: int) -> None:
    """Ids such as `circle7_1` and `circle7_2`. `S1_1` and `S1_2` are more likely a sample's circles."""
    ids = table.column(name)
    matches = [_NAMED_PART.fullmatch(value[:200]) or _NUMBERED_PART.fullmatch(value[:200]) for value in ids]
    parts = [(m[1], int(m[2]) if m[2] else ord(m[3].lower()) - ord("a")) if m else ("", 0) for m in matches]
    stems = Counter(stem for stem, _ in parts if stem)
    many_short_runs = len(stems) > 1 and stems.total() <= _ROWS_OF_A_WORD * len(stems)
    for row, ((stem, number), following) in enumerate(pairwise(parts)):
        match = matches[row]
        telling = match and (many_short_runs or match.re is _NAMED_PART or CIRCLE_NAME.fullmatch(stem))
        if telling and number <= 1 and following == (stem, number + 1):
            raise table.error(
                table.head[row][0],
                f"{ids[row][:40]!r} and {ids[row + 1][:40]!r} may be fragments of one circle; give its rows one id "
                f"and name that column with --join-by, or give {_EACH_ROW}",
            )


def _refuse_blank_ids(table: Table, name: int) -> None:
    """A spreadsheet's merged cells leave the id on a circle's first row only."""
    ids = table.column(name)
    if ids and ids[0] and "" in ids:
        raise table.error(
            table.head[ids.index("")][0],
            "the row has no id, so it may be a further fragment of the circle above; fill in the ids, "
            f"or give {_EACH_ROW}",
        )


def _refuse_fragment_numbers(spare: SpareColumns) -> None:
    """A column such as `fragment` that counts 1, 2, 1, or says 1/2."""
    for index in (i for i in spare.indices if _PART_COLUMN.match(spare.columns.keys[i])):
        numbers = [whole_number(value.partition("/")[0]) for value in spare.table.values(index)]
        first = numbers[0] if numbers else None
        counts = all(one is not None and two in (first, one + 1) for one, two in pairwise(numbers))
        if first in (0, 1) and counts and len(set(numbers)) > 1:
            raise InputError(
                f"{spare.table.place}: {spare.columns.header[index]!r} numbers the fragments of circles; name the "
                f"column that identifies a circle with --join-by, or give {_EACH_ROW}"
            )
