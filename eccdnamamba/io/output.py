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
from .sample_sheet import SampleSheet
from .skips import SKIPPED_COLUMNS, SKIPPED_SUFFIX, SkipLog
from .sources import checked_source, refuse_input
from .writers import PROVENANCE_SUFFIX, output_suffix, write_table

_HIDDEN = ".eccdnamamba"
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass
class Output:
    """An output being written. Where nothing is written, only `read` may be used."""

    skipped: SkipLog
    scratch: Path = Path()  # a folder on the output's file system, which is removed afterwards
    path: Path = Path()  # the file or folder to write to, inside `scratch`
    listing: Path | None = None
    sheet: SampleSheet | None = None
    replaced: list[Path] = field(default_factory=list)
    after: list[Callable[[], None]] = field(default_factory=list)  # for a folder: once it is written, and still locked

    def read(self, source: Any, options: ReadOptions, labelled: bool = False) -> Iterator[Circle]:
        if options.samples and not self.sheet:
            self.sheet = SampleSheet(options, sources=len(options.inputs("has_circles")))
        return read(self.guarded(source), options, labelled, self.skipped, self.sheet)

    def guarded(self, source: Any) -> Any:
        """The source with each file checked as it comes, since a generator's cannot be known beforehand."""
        return checked_source(source, self.replaced) if self.replaced else source

    def list_skipped(self) -> None:
        """Write `<output>.skipped.tsv`, or remove an earlier run's. This is done at the end, unless it was before."""
        if self.listing and self.skipped.count:
            write_table(staged := self.scratch / "skipped.tsv", SKIPPED_COLUMNS, self.skipped.rows())
            if not os.access(self.listing.parent, os.W_OK):  # the output is a folder in one that is read-only
                self.listing = self.scratch.parent / self.listing.name
            shutil.move(staged, self.listing)
        elif self.listing:
            self.listing.unlink(missing_ok=True)
        self.skipped.report(self.listing)
        self.listing = None


@contextmanager
def file_output(options: Any, suffixes: Sequence[str], writes: bool = True) -> Iterator[Output]:
    """The file `options.output`, with any provenance. The user named it, so it is replaced unless it is an input."""
    if options.output is None or not writes:
        with SkipLog() as skipped:
            yield Output(skipped)
        return
    output_suffix(options.output, suffixes)
    target = Path(os.path.realpath(given := Path(options.output)))
    if target.exists() and not target.is_file():
        raise InputError(f"{options.output}: the output must be a file, and this is a folder or a device")
    provenance = Path(f"{target}{PROVENANCE_SUFFIX}")
    with _opened(options, target.with_name(f".{target.name}"), given.name, [given, provenance], []) as output:
        _require_start(provenance, '{ "eccdnamamba_version":', options.force)
        yield output
        output.list_skipped()
        provenance.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            Path(f"{output.path}{PROVENANCE_SUFFIX}").replace(provenance)
        _replace(output.path, target)


@contextmanager
def folder_output(
    options: Any, names: Sequence[str], owner: str | None, in_use: Sequence[Path] = (), writes: bool = True
) -> Iterator[Output]:
    """The files `names` in the folder `options.output`, and any others. Earlier ones that are not written again go.

    Without `options.force`, one is replaced only if the command `owner` wrote it and it is unchanged, and with no
    `owner`, never. Inputs, and the files `in_use`, are kept in any case.
    """
    if options.output is None or not writes:
        with SkipLog() as skipped:
            yield Output(skipped)
        return
    folder = _Folder(Path(options.output), names, owner, getattr(options, "force", False))
    if folder.path.exists() and not folder.path.is_dir():
        raise InputError(f"{options.output}: the output must be a folder, and this is a file")
    with _opened(options, Path(os.path.realpath(folder.path), _HIDDEN), "files", folder.present(), in_use) as output:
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
    listing = Path(f"{os.path.realpath(place)}{SKIPPED_SUFFIX}") if isinstance(options, ReadOptions) else None
    replaced = [path for path in (*replaced, listing) if path and path.is_file()]
    refuse_input([options.inputs(), in_use], replaced)
    if listing:
        _require_start(listing, " ".join(SKIPPED_COLUMNS), force)
    with _locked(stem, place) as scratch, SkipLog(scratch) as skipped:
        yield Output(skipped, scratch, scratch / "output" / name, listing, replaced=replaced)


@dataclass
class _Folder:
    """A hidden manifest holds the checksum of each file that each command wrote here."""

    path: Path
    names: Sequence[str]
    owner: str | None
    force: bool

    def present(self) -> list[Path]:
        """The files of these names, and any others that the owner wrote."""
        written = self.manifest().get(self.owner or "", {})
        others = [name for name in written if not Path(name).is_absolute() and ".." not in Path(name).parts]
        return [file for name in dict.fromkeys([*self.names, *others]) if (file := self.path / name).exists()]

    def manifest(self) -> dict[str, dict[str, str]]:
        try:
            return {
                owner: dict(files) for owner, files in json.loads((self.path / f"{_HIDDEN}.json").read_bytes()).items()
            }
        except (OSError, ValueError, TypeError, AttributeError):  # it is absent or damaged, so no file is known
            return {}

    def require_replaceable(self, files: list[Path]) -> None:
        written = self.manifest().get(self.owner or "", {})
        for file in files:
            recorded = written.get(file.relative_to(self.path).as_posix())
            if file.is_dir():
                raise InputError(f"{file}: a file is to be written here, and this is a folder; choose another output")
            if not self.force and (recorded is None or recorded != file_checksum(file)):
                unknown = f"{self.owner} has no record of writing this file" if self.owner else "this file exists"
                raise _refusal(file, "this file was edited after it was written" if recorded else unknown)

    def receive(self, staging: Path) -> None:
        staged = {self.path / file.relative_to(staging): file for file in sorted(staging.rglob("*")) if file.is_file()}
        earlier = sorted({*self.present(), *filter(Path.exists, staged)})
        self.require_replaceable(earlier)  # again, as the work may have taken hours
        if self.owner:
            sums = {file.relative_to(staging).as_posix(): file_checksum(file) for file in staged.values()}
            manifest = staged[self.path / f"{_HIDDEN}.json"] = staging / f"{_HIDDEN}.json"
            manifest.write_text(json.dumps(self.manifest() | {self.owner: sums}, indent=1))
        for folder in {destination.parent for destination in staged}:
            folder.mkdir(parents=True, exist_ok=True)
        for destination, file in staged.items():
            _replace(file, destination)
        for file in set(earlier) - staged.keys():
            file.unlink()


def _replace(file: Path, destination: Path) -> None:
    """A file that was private stays so."""
    with suppress(FileNotFoundError):
        shutil.copymode(destination, file)
    try:
        file.replace(destination)
    except OSError as error:
        if error.errno != errno.EXDEV:  # a subfolder may be a link to another file system
            raise
        shutil.move(file, destination)


def _require_start(companion: Path, start: str, force: bool) -> None:
    """The files beside an output are known by how they start."""
    if companion.exists() and not force:
        with companion.open(errors="replace") as handle:
            if handle.read(100).split()[: len(start.split())] != start.split():
                raise _refusal(companion, "this file was not written by eccdnamamba")


def file_checksum(path: Path) -> str:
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
