"""Markdown tables, printed a row at a time, since a row may take an hour."""

from collections.abc import Iterable, Sequence
from itertools import chain


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
