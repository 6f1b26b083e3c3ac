"""Signs that the rows of an unknown layout are fragments of one molecule, and not a circle each.

Reading fragments as circles gives wrong sequences without any error, and a false alarm costs one flag. So these
checks stop on a doubt.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise

from ..errors import InputError
from .assemblies import named_assembly
from .cells import BLANK, is_number, plain
from .columns import numbered_name
from .locator import Locator
from .rows import Row
from .spare_columns import SpareColumns
from .table import Table, is_chromosome

_MOLECULE_KEY = re.compile(r"(circ(le)?|cycle|ecc?(dna)?|amplicon|mol(ecule)?|parent)(id|name|no|nr|num(ber)?|index)?")
_SECOND_LOCUS_KEY = re.compile(r"(chr|chrom|chromosome|start|end)[2b]")
_NAMES_A_SAMPLE = re.compile(r"sample|patient|donor|[SED]RR\d|GSM\d", re.I)
_NUMBERED_PART = re.compile(
    r"(.*\d)[_.|:-](\d{1,3})|(.+?)[\W_]*(?:frag|seg|part|piece|block)[a-z]*[\W_]?(\d{1,3})\b.*", re.I
)

# A value that more rows than this share, on average, names a sample or a class.
_ROWS_OF_AN_ID, _ROWS_OF_A_NUMBER, _ROWS_OF_A_WORD = 100, 50, 10
_EACH_ROW = "--join-by none if each row is a circle"


def may_number_circles(values: list[str], named: bool) -> bool:
    """Whether values that have no known meaning run as ids do. Those of a column that is not `named` may be counts."""
    runs = [(value, len(list(run))) for value, run in groupby(values)]
    distinct = len(set(values))
    if not values or any(value in BLANK for value in values):
        return False
    if all(map(is_number, values)):
        if distinct < max(len(runs), 2) or not all(value.isdecimal() and len(value) < 6 for value in values):
            return False
        in_steps = all(int(two) == int(one) + 1 for (one, _), (two, _) in pairwise(runs))
        falling = len(runs) > 3 and all(
            int(two) < int(one) for (one, _), (two, _) in pairwise(runs)
        )  # sorted by support
        telling = in_steps or (sum(length > 1 for _, length in runs) >= (1 if named else 2) and not falling)
        return telling and len(values) <= _ROWS_OF_A_NUMBER * distinct
    if any(_NAMES_A_SAMPLE.match(value) or named_assembly(value[:50]) for value in set(values)):
        return False
    templates = {re.sub(r"\d+", "0", value) for value in values}
    if len(templates) == 1 and "0" in templates.pop():  # c1, c2, c3: ids even if they were sorted apart
        return len(values) <= (_ROWS_OF_A_NUMBER if distinct == len(runs) > 1 else _ROWS_OF_A_WORD) * distinct
    return distinct == len(runs) > 1 and len(values) <= _ROWS_OF_A_WORD * distinct


def whole_circles(spare: SpareColumns, locator: Locator, name: int | None, sample: int | None) -> Iterator[Row]:
    """The table's rows, until they show a sign of being fragments. `name` and `sample` are those columns."""
    table = spare.table
    _refuse_second_locus(spare, [] if name is None or table.own_names else [name])
    if name is not None:
        _refuse_numbered_parts(table, name)
    watched = _id_columns(spare, name)

    def refuse_if_shared(index: int, earlier: Row, row: Row) -> None:
        (first, before), (line, cells) = earlier, row
        if plain(cells[index]) in BLANK or (sample is not None and before[sample] != cells[sample]):
            return
        if any(before[i] != cells[i] for i in locator.indices if i is not None):
            column = spare.columns.header[index] if table.own_names else numbered_name(index)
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
    if locator.locus and name is not None and table.own_names:
        _refuse_blank_ids(table, name)
    _refuse_order_column(spare)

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


def _id_columns(spare: SpareColumns, name: int | None) -> list[int]:
    table, keys = spare.table, spare.columns.keys
    by_name = [*([] if name is None else [name]), *(i for i in spare.indices if _MOLECULE_KEY.fullmatch(keys[i]))]
    by_name += [i for i in spare.indices if keys[i] in ("readid", "readname", "featureid")]
    by_name += [i for i in spare.unannotated() if keys[i].endswith("id") and not keys[i].startswith(("frag", "seg"))]
    found = []
    for index in by_name:
        values = table.values(index)
        if len(values) <= _ROWS_OF_AN_ID * len(set(values)) and not _names_samples(values):
            found.append(index)
    named = bool(table.own_names)
    found += [i for i in spare.unannotated() if i not in by_name and may_number_circles(table.column(i), named)]
    # Of several, the one that ties neighbours together is the one to name.
    return sorted(dict.fromkeys(found), key=lambda i: len(list(groupby(table.column(i)))) != len(set(table.column(i))))


def _names_samples(values: list[str]) -> bool:
    """`sample_1` is a sample, but `sample_1_circle_7` is not."""
    return all(_NAMES_A_SAMPLE.match(value) and len(re.findall(r"\d+", value)) < 2 for value in set(values)) and (
        not any(re.search("circ|cycle|ecc|ecdna", value, re.I) for value in set(values)) and bool(values)
    )


def _refuse_second_locus(spare: SpareColumns, also: list[int]) -> None:
    for index in [*also, *spare.unannotated()]:
        values = spare.table.values(index)
        if values and (_SECOND_LOCUS_KEY.fullmatch(spare.columns.keys[index]) or all(map(is_chromosome, values))):
            raise InputError(
                f"{spare.table.place}: {spare.columns.header[index]!r} belongs to a second locus, which may be another "
                "fragment of the circle; list the fragments in one column, as in chr1:101-200,chr2:51-90, or give "
                "--join-by none if the first locus is the whole circle"
            )


def _refuse_numbered_parts(table: Table, name: int) -> None:
    """Ids such as `circle7_1` and `circle7_2`."""
    ids = table.column(name)
    matches = [_NUMBERED_PART.fullmatch(value[:200]) for value in ids]
    parts = [(match[1] or match[3], int(match[2] or match[4])) if match else (None, 0) for match in matches]
    stems = Counter(stem for stem, _ in parts if stem)
    in_words = any(match and match[3] for match in matches)
    if not in_words and (len(stems) < 2 or stems.total() > _ROWS_OF_A_WORD * len(stems)):
        return
    for row, ((stem, number), following) in enumerate(pairwise(parts)):
        if stem and number <= 1 and following == (stem, number + 1):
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
            f"the row has no id, so it may be a further fragment of the circle above; fill in the ids, "
            f"or give {_EACH_ROW}",
        )


def _refuse_order_column(spare: SpareColumns) -> None:
    index = spare.columns.first("fragment_order")
    if index is not None and len(set(spare.table.values(index))) > 1:
        raise InputError(
            f"{spare.table.place}: {spare.columns.header[index]!r} numbers the fragments of circles; name the column "
            f"that identifies a circle with --join-by, or give {_EACH_ROW}"
        )
