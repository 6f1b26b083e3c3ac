"""Telling a file's format from its content, and reading it in that format."""

from collections.abc import Iterator
from functools import partial

from ..errors import InputError
from .entry import Entry
from .formats import FORMATS, TEXT_FORMATS, TextFormat
from .headers import judge_table
from .options import ReadOptions, StrPath
from .rows import open_sheet
from .streams import Text, open_input
from .tables import read_sheet
from .where import selected


def read_file(path: StrPath, options: ReadOptions, labelled: bool) -> Iterator[Entry]:
    with open_input(path, options.length_limit) as stream:
        format = FORMATS.get(options.format or "")
        if format is None and isinstance(stream, Text):
            format = next((format for format in TEXT_FORMATS if format.recognises(stream)), None)
        if not isinstance(format, TextFormat):
            sheet = open_sheet(stream, partial(judge_table, options=options), options.sheet)
            yield from read_sheet(sheet, options, labelled)
        elif not isinstance(stream, Text):
            raise InputError(f"{stream.name}: this is {stream.kind}, not {format.name}")
        else:
            yield from selected(stream.name, format.read(stream, options), options.where)
