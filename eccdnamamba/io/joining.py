"""Tables with one row a fragment: gathering each circle's rows, in their order."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from ..errors import InputError
from .cells import BLANK, plain, whole_number
from .rows import Row
from .spare_columns import SpareColumns
from .table import Table

_MOST_FRAGMENTS = 10_000
_REMEMBERED_IDS = 20_000  # enough to notice a file that was sorted by position, in flat memory


def neighbours(rows: Iterable[Row], name: int, sample: int | None) -> Iterator[tuple[tuple[str, str], Iterator[Row]]]:
    """Runs of rows with one id. Ids may start again in each sample."""
    return groupby(rows, key=lambda row: (plain(row[1][name]), "" if sample is None else plain(row[1][sample])))


def joined(table: Table, name: int, sample: int | None, order: int | None) -> Iterator[list[Row]]:
    """Each circle's rows. `name`, `sample` and `order` are those columns."""
    seen: set[tuple[str, str, int]] = set()
    for (circle, of_sample), run in neighbours(table.rows, name, sample):
        rows = list(islice(run, _MOST_FRAGMENTS + 1))
        line = rows[0][0]
        part = bisect(table.header_repeats, line)
        if circle in BLANK:
            raise table.error(line, "the row has no id to join it by")
        if len(rows) > _MOST_FRAGMENTS:
            raise table.error(line, f"over {_MOST_FRAGMENTS:,} rows share the id {circle[:40]!r}; is it a sample's?")
        if part != bisect(table.header_repeats, rows[-1][0]):
            raise table.error(
                line, f"the id {circle[:40]!r} goes on below a repeated header; if files were joined, give them apart"
            )
        if (circle, of_sample, part) in seen:
            raise table.error(
                line,
                f"the fragments of {circle[:40]!r} are not on neighbouring rows, so their order is unknown; "
                "was the file sorted by position, or joined from several files?",
            )
        if len(seen) < _REMEMBERED_IDS:
            seen.add((circle, of_sample, part))
        if order is not None and len(rows) > 1:
            if not _is_numbered(rows, order):
                numbers = ", ".join(plain(cells[order])[:10] or "blank" for _, cells in rows[:10])
                raise table.error(
                    line,
                    f"the fragments of {circle[:40]!r} are numbered {numbers}; is one missing? "
                    "Give --order-column none to join them in row order",
                )
            rows.sort(key=lambda row: whole_number(row[1][order]) or 0)
        yield rows


def order_column(spare: SpareColumns, circles: list[list[Row]]) -> int | None:
    """The column that numbers each circle's fragments. One of another name that would reorder them is asked about."""
    columns = spare.columns
    several = [rows for rows in circles if len(rows) > 1]
    index = columns.find("order")
    if columns.given("order"):
        return index
    # `rank` may also be the whole circle's.
    if index is not None and not (several and all(len({row[1][index] for row in rows}) == 1 for rows in several)):
        return index
    for index in spare.unannotated():
        numbered = [rows for rows in several if _is_numbered(rows, index)]
        lists = [[whole_number(cells[index]) or 0 for _, cells in rows] for rows in numbered]
        if 2 * len(numbered) > len(several) and any(numbers != sorted(numbers) for numbers in lists):
            raise InputError(
                f"{spare.table.place}: {columns.header[index]!r} may number each circle's fragments, in another order "
                "than their rows'; name it with --order-column, or give --order-column none"
            )
    return None


def _is_numbered(rows: list[Row], index: int) -> bool:
    """Whether the rows have consecutive numbers, in any order."""
    numbers = {number for _, cells in rows if (number := whole_number(cells[index])) is not None}
    return len(numbers) == len(rows) == max(numbers, default=0) - min(numbers, default=0) + 1
