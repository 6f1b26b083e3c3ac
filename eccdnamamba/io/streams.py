"""Opening a file, a pipe or standard input, compressed or not."""

import bz2
import codecs
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import IO, Any

from ..errors import InputError
from .options import LONGEST_RECORD, StrPath

HEAD_ROWS = 60  # how far down a file its header or first record may be
_HEAD_CHARACTERS = 1_000_000
_PIECE = 1 << 20
_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_ZIP, _PARQUET = b"PK\x03\x04", b"PAR1"


class EmptyFileError(InputError):
    """Among other files, this one is a sample with no circles."""


class LongLine(str):
    """The start of a line that is far over the length limit, in place of the whole."""

    length: int


def line_length(line: str) -> int:
    """Without the white space around it."""
    return line.length if isinstance(line, LongLine) else len(line.strip())


@dataclass
class Text:
    """`head` is a copy of the first lines, to tell the format by; `lines` yields every line."""

    name: str
    head: list[str]
    lines: Iterator[str]

    @property
    def first_lines(self) -> list[str]:
        """The head without empty lines and comments."""
        return [line.strip() for line in self.head if not line.isspace() and not line.startswith(("#", ";"))] or [""]


@dataclass
class Container:
    name: str
    kind: str
    handle: IO[bytes]


def display_name(path: StrPath) -> str:
    return "standard input" if path == "-" else str(path)


@contextmanager
def open_input(path: StrPath, length_limit: int = LONGEST_RECORD) -> Iterator[Text | Container]:
    name = display_name(path)
    if path == "-" and sys.stdin is None:
        raise InputError("standard input is closed")
    try:
        with ExitStack() as stack:
            handle: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            handle = _decompressed(handle, stack)
            if _starts_with(handle, _ZIP):
                archive = stack.enter_context(zipfile.ZipFile(handle := _seekable(handle, stack)))
                if "[Content_Types].xml" in archive.namelist():
                    yield Container(name, "xlsx", handle)
                    return
                handle = _decompressed(stack.enter_context(_only_member(name, archive)), stack)
            if _starts_with(handle, _PARQUET):
                yield Container(name, "parquet", _seekable(handle, stack))
                return
            encoding = "utf-16" if _starts_with(handle, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
            # A stray byte in a column that nobody reads is harmless; the reader refuses one in an id or label.
            text = io.TextIOWrapper(handle, encoding=encoding, errors="replace")
            stack.callback(text.detach)
            # The margin is for a row's other cells, and for bases that are written in blocks.
            yield _with_head(name, _lines(text, length_limit + length_limit // 8 + 8 * _PIECE))
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{name}: {str(error.strerror).lower()}") from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if getattr(error, "errno", None):  # the system's error; those of gzip and bz2 have no number
            raise
        raise InputError(f"{name}: the compressed file or workbook is truncated or damaged ({error})") from None


def _starts_with(handle: Any, *marks: bytes) -> bool:
    return bool(handle.peek(8).startswith(marks))


def _decompressed(handle: Any, stack: ExitStack) -> Any:
    opener = next((opener for mark, opener in _COMPRESSIONS.items() if _starts_with(handle, mark)), None)
    return stack.enter_context(opener(handle)) if opener else handle


def _seekable(handle: Any, stack: ExitStack) -> Any:
    if isinstance(handle, io.BufferedReader) and handle.seekable():
        return handle
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(handle, copy)
    return copy


def _only_member(name: str, archive: zipfile.ZipFile) -> IO[bytes]:
    # macOS adds a hidden twin of each file.
    members = [item for item in archive.infolist() if not item.is_dir() and PurePath(item.filename).name[0] != "."]
    if len(members) != 1:
        raise InputError(f"{name}: the zip archive holds {len(members):,} files; unpack it, and give the folder")
    try:
        return archive.open(members[0])
    except RuntimeError:
        raise InputError(f"{name}: the zip archive is encrypted or packed in a rare way; unpack it first") from None


def _lines(text: IO[str], longest: int) -> Iterator[str]:
    """The lines, of which no more than `longest` characters are ever held."""
    pieces = iter(partial(text.readline, _PIECE), "")
    for line in pieces:
        if len(line) == _PIECE and line[-1] != "\n":
            parts, length = [line], _PIECE
            for piece in pieces:
                length += len(piece)
                parts = [*parts, piece] if length <= longest else []
                if piece[-1] == "\n":
                    break
            if parts:
                line = "".join(parts)
            else:
                line = LongLine(f"{line[:1000]}\n")
                line.length = length - (piece[-1] == "\n")
            del parts
        yield line


def _with_head(name: str, lines: Iterator[str]) -> Text:
    head: list[str] = []
    filled = size = 0
    for line in lines:
        head.append(line)
        if "\0" in line:
            raise InputError(
                f"{name}: not text, xlsx or Parquet; if it is an old .xls, save it as .xlsx or 'CSV UTF-8'"
            )
        filled += not line.isspace()
        size += len(line)
        if filled >= HEAD_ROWS or (size > _HEAD_CHARACTERS and filled > 1):
            break
    if not filled:
        raise EmptyFileError(f"{name}: the file is empty")
    return Text(name, head, chain(head, lines))
