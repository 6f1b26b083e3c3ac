"""When two labels are the same, and labels that come from a separate table."""

import logging
import re
import unicodedata
from itertools import islice

from ..errors import InputError
from .cells import MISSING, plain
from .columns import Columns
from .options import ReadOptions
from .rows import Row, open_sheet
from .streams import open_input

log = logging.getLogger(__name__)

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")


def clean_label(label: object) -> str:
    text = unicodedata.normalize("NFC", " ".join(str(label).split()))
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text


def label_key(label: object) -> str:
    """Equal for labels that differ only in case or spacing, and for `1` and `1.0`."""
    return unicodedata.normalize("NFKC", clean_label(label)).casefold()


def read_label_table(options: ReadOptions) -> dict[str, tuple[str | None, str | None]]:
    """Each id's label and group, from the `labels` table."""
    assert options.labels is not None

    def judge(head: list[Row]) -> tuple[int, int]:
        for index, (_, cells) in enumerate(head):
            columns = Columns(cells, options)
            if len(cells) > 1 and (score := bool(_id_columns(columns)) + bool(columns.matches("label"))):
                return 1 + score, index
        return int(bool(head) and all(len(cells) == 2 for _, cells in head)), 0

    with open_input(options.labels) as stream:
        table = open_sheet(stream, judge)
        if not table.head:
            raise InputError(f"{table.name}: the table is empty")
        score, start = judge(table.head)
        line, header = table.head[start]
        wanted = _label_columns(Columns(header, options, f"{table.name}, line {line}"))
        found: dict[str, tuple[str | None, str | None]] = {}
        for line, cells in islice(table.rows, start + (score > 1), None):
            name, label, group = (plain(cells[i]) if i is not None and i < len(cells) else "" for i in wanted)
            if name and label not in MISSING:
                earlier, _ = found.setdefault(name, (label, group or None))
                if label_key(earlier) != label_key(label):
                    raise InputError(f"{table.name}, line {line}: {name!r} is labelled both {earlier!r} and {label!r}")
        return found


def _id_columns(columns: Columns) -> list[int]:
    """`--id-column` may be meant for the input alone."""
    return columns.matches("id") or columns.usual("id")


def _label_columns(columns: Columns) -> tuple[int, int, int | None]:
    name, label = columns.only(_id_columns(columns)), columns.find("label")
    if len(columns.header) == 2:
        name = name if name is not None else int(label == 0)
        if label is None:
            log.info(f"{columns.place}: no column is called label, so labels are taken from column {2 - name} of 2")
        label = 1 - name
    if name is None:
        raise columns.missing("no id column; name it with --id-column")
    if label is None:
        raise columns.missing("no label column; name it with --label-column")
    return name, label, columns.only(columns.named(columns.options.group_by or ""))
