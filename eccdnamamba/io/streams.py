"""Opening a file, a pipe or standard input, compressed or not."""

import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

from ..errors import InputError
from .options import StrPath

HEAD_ROWS = 60  # how far down a file its header or first record may be
_HEAD_CHARACTERS = 1_000_000
_CONTAINERS = {b"PK\x03\x04": "xlsx", b"PAR1": "parquet"}


@dataclass
class Text:
    """`head` is a copy of the first lines, to tell the format by; `lines` yields every line."""

    name: str
    head: list[str]
    lines: Iterator[str]


@dataclass
class Container:
    name: str
    kind: str
    handle: IO[bytes]


def display_name(path: StrPath) -> str:
    return "standard input" if path == "-" else str(path)


@contextmanager
def open_input(path: StrPath) -> Iterator[Text | Container]:
    name = display_name(path)
    try:
        with ExitStack() as stack:
            handle: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            if handle.peek(2).startswith(b"\x1f\x8b"):
                handle = stack.enter_context(gzip.open(handle))
            if kind := _CONTAINERS.get(handle.peek(4)[:4]):
                if isinstance(handle, gzip.GzipFile) or not handle.seekable():
                    pipe, handle = handle, stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(pipe, handle)
                yield Container(name, kind, handle)
            else:
                # A stray byte in a column that nobody reads is harmless; the reader refuses one in an id or label.
                text = io.TextIOWrapper(handle, encoding="utf-8-sig", errors="replace")
                if path == "-":
                    stack.callback(text.detach)
                yield _with_head(name, text)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name}: the gzip file is truncated or damaged ({error})") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{name}: {str(error.strerror).lower()}") from None


def _with_head(name: str, text: IO[str]) -> Text:
    head: list[str] = []
    filled = size = 0
    for line in text:
        head.append(line)
        if "\0" in line:
            raise InputError(
                f"{name}: not UTF-8 text, gzip, xlsx or Parquet; if it is UTF-16 ('Unicode Text') or an old .xls, "
                "save it as 'CSV UTF-8' or .xlsx"
            )
        filled += not line.isspace()
        size += len(line)
        if filled >= HEAD_ROWS or (size > _HEAD_CHARACTERS and filled > 1):
            break
    if not filled:
        raise InputError(f"{name}: the file is empty")
    return Text(name, head, chain(head, text))
