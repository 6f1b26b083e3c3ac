"""The one way that a command writes. An output is checked and locked before the work, and appears whole after it."""

import errno
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from ..errors import InputError
from .circle import Circle
from .options import ReadOptions, StrPath
from .reader import read
from .skips import SKIPPED_COLUMNS, SKIPPED_SUFFIX, SkipLog
from .sources import checked_source, refuse_input
from .writers import output_suffix, write_table

_HIDDEN = ".eccdnamamba"
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass
class Output:
    """An output being written. Where nothing is written, only `read` may be used."""

    skipped: SkipLog
    scratch: Path = Path()  # a folder on the output's file system, which is removed afterwards
    path: Path = Path()  # the file or folder to write to, inside `scratch`
    listing: Path | None = None
    replaced: list[Path] = field(default_factory=list)
    after: list[Callable[[], None]] = field(default_factory=list)  # for a folder: once it is written, and still locked

    def read(self, source: Any, options: ReadOptions, labelled: bool = False) -> Iterator[Circle]:
        return read(self.guarded(source), options, labelled, self.skipped)

    def guarded(self, source: Any) -> Any:
        """The source with each file checked as it comes, since a generator's cannot be known beforehand."""
        return checked_source(source, self.replaced) if self.replaced else source

    def list_skipped(self) -> None:
        """Write `<output>.skipped.tsv`, or remove an earlier run's. This is done at the end, unless it was before."""
        if self.listing and self.skipped.count:
            write_table(staged := self.scratch / "skipped.tsv", SKIPPED_COLUMNS, self.skipped.rows())
            shutil.move(staged, self.listing)
        elif self.listing:
            self.listing.unlink(missing_ok=True)
        self.skipped.report(self.listing)
        self.listing = None


@contextmanager
def file_output(options: Any, suffixes: Sequence[str], writes: bool = True) -> Iterator[Output]:
    """The file `options.output`, and any written beside it. The user named it, so it is replaced unless an input."""
    if options.output is None or not writes:
        with SkipLog() as skipped:
            yield Output(skipped)
        return
    output_suffix(options.output, suffixes)
    target = (given := Path(options.output)).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{options.output}: the output must be a file, and this is a folder or a device")
    with _opened(options, target.with_name(f".{target.name}"), given.name, [given], []) as output:
        yield output
        output.list_skipped()
        for companion in set(output.path.parent.iterdir()) - {output.path}:
            shutil.move(companion, given.with_name(companion.name))
        output.path.replace(target)


@contextmanager
def folder_output(
    options: Any, patterns: Sequence[str], owner: str | None, in_use: Sequence[Path] = (), writes: bool = True
) -> Iterator[Output]:
    """The files that match `patterns` in the folder `options.output`. Those that are not written again are removed.

    Without `options.force`, one is replaced only if the command `owner` wrote it and it is unchanged, and with no
    `owner`, never. Inputs, and the files `in_use`, are kept in any case.
    """
    if options.output is None or not writes:
        with SkipLog() as skipped:
            yield Output(skipped)
        return
    folder = _Folder(Path(options.output), patterns, owner, getattr(options, "force", False))
    if folder.path.exists() and not folder.path.is_dir():
        raise InputError(f"{options.output}: the output must be a folder, and this is a file")
    with _opened(options, folder.path.resolve() / _HIDDEN, "files", folder.present(), in_use) as output:
        folder.require_replaceable(folder.present())
        output.path.mkdir()
        yield output
        output.list_skipped()
        folder.receive(output.path)
        for action in output.after:
            action()


@contextmanager
def _opened(options: Any, stem: Path, name: str, replaced: list[Path], in_use: Sequence[Path]) -> Iterator[Output]:
    place, force = options.output, getattr(options, "force", False)
    listing = Path(f"{Path(place).resolve()}{SKIPPED_SUFFIX}") if isinstance(options, ReadOptions) else None
    replaced = [path for path in (*replaced, listing) if path and path.is_file()]
    refuse_input([options.inputs(), in_use], replaced)
    if listing and listing.exists() and not force:
        with listing.open(errors="replace") as handle:
            if handle.readline(100).split() != list(SKIPPED_COLUMNS):
                raise _refusal(listing, "this is not a list of skipped records")
    with _locked(stem, place) as scratch, SkipLog(scratch) as skipped:
        yield Output(skipped, scratch, scratch / "output" / name, listing, replaced)


@dataclass
class _Folder:
    """A hidden manifest holds the checksum of each file that each command wrote here."""

    path: Path
    patterns: Sequence[str]
    owner: str | None
    force: bool

    def present(self) -> list[Path]:
        return [file for pattern in self.patterns for file in sorted(self.path.glob(pattern))]

    def manifest(self) -> dict[str, dict[str, str]]:
        try:
            return json.loads((self.path / f"{_HIDDEN}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    def require_replaceable(self, files: list[Path]) -> None:
        written = self.manifest().get(self.owner or "", {})
        for file in files:
            recorded = written.get(file.relative_to(self.path).as_posix())
            if file.is_dir():
                raise InputError(f"{file}: a file is to be written here, and this is a folder; choose another output")
            if not self.force and (recorded is None or recorded != _checksum(file)):
                unknown = f"{self.owner} has no record of writing this file" if self.owner else "this file exists"
                raise _refusal(file, "this file was edited after it was written" if recorded else unknown)

    def receive(self, staging: Path) -> None:
        staged = {self.path / file.relative_to(staging): file for file in sorted(staging.rglob("*")) if file.is_file()}
        earlier = sorted({*self.present(), *filter(Path.exists, staged)})
        self.require_replaceable(earlier)  # again, as the work may have taken hours
        if self.owner:
            sums = {file.relative_to(staging).as_posix(): _checksum(file) for file in staged.values()}
            manifest = staged[self.path / f"{_HIDDEN}.json"] = staging / f"{_HIDDEN}.json"
            manifest.write_text(json.dumps(self.manifest() | {self.owner: sums}, indent=1))
        for destination, file in staged.items():
            destination.parent.mkdir(parents=True, exist_ok=True)
            file.replace(destination)
        for file in set(earlier) - staged.keys():
            file.unlink()


def _checksum(path: Path) -> str:
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def _refusal(path: Path, cause: str) -> InputError:
    return InputError(f"{path}: {cause}, and it would be replaced; choose another output, or give --force")


@contextmanager
def _locked(stem: Path, output: StrPath) -> Iterator[Path]:
    """Hold `<stem>.lock`, and yield an empty `<stem>.partial`. A failure also removes the folders made for them."""
    from filelock import FileLock, Timeout

    made = list(takewhile(lambda folder: not folder.exists(), stem.parents))
    lock, scratch = FileLock(f"{stem}.lock", timeout=0), Path(f"{stem}.partial")
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"{output}: another run is writing here; wait for it, or choose another output") from None
    except OSError as error:
        raise InputError(f"{output}: cannot write there: {error.strerror}") from None
    try:
        shutil.rmtree(scratch, ignore_errors=True)  # left by a run that was killed
        (scratch / "output").mkdir(parents=True)
        yield scratch
        made = []
    except Exception as error:
        # safetensors and tokenizers give the system's error only as text.
        stated = re.search(r"\(os error (\d+)\)", str(error))
        if (code := int(stated[1]) if stated else getattr(error, "errno", None)) in _DISK_FULL:
            raise InputError(f"{output}: cannot write there: {os.strerror(code or 0)}") from None
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
        for folder in made:
            with suppress(OSError):
                folder.rmdir()
