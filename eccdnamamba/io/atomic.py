"""Outputs that appear whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from ..errors import InputError
from .options import StrPath


@contextmanager
def atomic_file(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path of the same name, which replaces `path` if the block succeeds."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: the output must be a file, and this is a folder or a device")
    with _staging(target.parent, path) as folder:
        yield folder / target.name
        (folder / target.name).replace(target)


@contextmanager
def atomic_directory(path: StrPath) -> Iterator[Path]:
    """Yield a temporary folder, whose files move into `path` if the block succeeds. Other files there are kept."""
    target = Path(path).resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{path}: the output must be a folder, and this is a file")
    with _staging(target, path) as folder:
        yield folder
        for item in sorted(folder.rglob("*")):
            destination = target / item.relative_to(folder)
            if item.is_dir():
                destination.mkdir(exist_ok=True)
            else:
                item.replace(destination)


@contextmanager
def _staging(parent: Path, output: StrPath) -> Iterator[Path]:
    """A hidden folder in `parent`, so on the same file system. A failure also removes the parents made for it."""
    made = list(takewhile(lambda folder: not folder.exists(), [parent, *parent.parents]))
    try:
        parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".partial-", dir=parent))
    except OSError as error:
        raise InputError(f"{output}: cannot write there: {error.strerror}") from None
    try:
        yield staging
        made = []
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        for folder in made:
            with suppress(OSError):
                folder.rmdir()
