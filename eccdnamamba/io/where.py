"""`--where`: choosing records by the values in their columns."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..errors import InputError
from .cells import BLANK, numbers, plain
from .columns import column_key
from .entry import Entry
from .labels import label_key

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_CONDITION = re.compile(r"(.+?)(!=|>=|<=|==|=|>|<)(.*)", re.S)


class Condition(NamedTuple):
    column: str
    allows: Callable[[str], bool]


def conditions(texts: Sequence[str]) -> list[Condition]:
    """A record must have one of the `=` values of each column, and meet every other condition."""
    found = []
    allowed: dict[str, set[str]] = {}
    for text in texts:
        if not (match := _CONDITION.fullmatch(text)):
            raise InputError(
                f"--where takes COLUMN=VALUE, or !=, >=, <=, > or < in place of =, not {text!r}; "
                "in a shell, put quotes around it"
            )
        column, sign, value = map(str.strip, match.groups())
        if sign in _COMPARISONS:
            found.append(Condition(column, _comparison(column, sign, value)))
        elif sign == "!=":
            found.append(Condition(column, _membership({label_key(value)}, False)))
        else:
            if not (values := allowed.setdefault(column_key(column), set())):
                found.append(Condition(column, _membership(values, True)))
            values.add(label_key(value))
    return found


def _membership(values: set[str], wanted: bool) -> Callable[[str], bool]:
    return lambda cell: (label_key(plain(cell)) in values) == wanted


def _comparison(column: str, sign: str, value: str) -> Callable[[str], bool]:
    if not value or len(bounds := numbers(value)) != 1:
        raise InputError(f"--where {column}{sign}{value}: {sign} takes a number in plain digits, such as 1500 or 0.5")
    compare, (bound,) = _COMPARISONS[sign], bounds

    def allows(cell: str) -> bool:
        if (cell := plain(cell)) in BLANK:
            return False
        if len(answers := {compare(number, bound) for number in numbers(cell)}) != 1:
            cause = "may be a decimal or a whole number" if answers else "is not a number"
            raise InputError(f"{cell[:30]!r} under {column!r} {cause}, so --where cannot compare it with {value}")
        return answers.pop()

    return allows


def selected(name: str, entries: Iterable[Entry], texts: Sequence[str]) -> Iterator[Entry]:
    """For records that have no header, and each name their own columns, as FASTA titles do."""
    if not (wanted := conditions(texts)):
        yield from entries
        return
    seen: dict[str, str] = {}
    for entry in entries:
        fields = {"id": entry.id, "label": entry.label, "sample": entry.sample, **entry.columns}
        cells = {column_key(column): value for column, value in fields.items() if value is not None}
        if len(seen) < 100:
            seen |= {column_key(column): column for column, value in fields.items() if value is not None}
        try:
            if all(allows(cells.get(column_key(column), "")) for column, allows in wanted):
                yield entry
        except InputError as error:
            raise InputError(f"{name}, line {entry.line}: {error}") from None
    for column, _ in wanted:
        if seen and column_key(column) not in seen:
            raise InputError(f"{name}: no column {column!r} for --where; its records have: {', '.join(seen.values())}")
