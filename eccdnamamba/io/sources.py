"""What a `source` argument stands for: files, folders, data sets, and sequences or regions in memory."""

import logging
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, groupby
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..strands_eccdnamamba import IUPAC
from .cells import cell_text
from .circle import Circle
from .columns import column_key
from .conventions import announced
from .entry import Entry
from .files import read_file
from .folders import SUFFIX, candidates, class_folders, file_stem, folder_files
from .letters import NUMBERED_START
from .options import ReadOptions, StrPath
from .regions import NO_STRAND, format_name, is_regions, regions
from .rows import dataset_sheet, frame_sheet
from .sample_sheet import SampleSheet
from .streams import display_name
from .tables import read_sheet
from .titles import record_entry
from .where import selected

log = logging.getLogger(__name__)

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\w+))?")
_PLAIN_DNA = re.compile(r"[ACGTUN\s]+", re.I)
_LONG_WORD = re.compile(rf"[{IUPAC}U\s]{{5,}}|[A-Za-z]{{20,}}")  # the second lets protein be refused as protein
_LONGEST_NAME = 255


class Source(NamedTuple):
    name: str
    entries: Iterator[Entry]
    unit: str = "line"
    path: StrPath | None = None
    stem: str | None = None  # a file's name without its suffixes
    sample: str | None = None  # the stem, after its folder's name if another input has the same
    label: str | None = None  # under --label-by-file


class _Named(NamedTuple):
    """An item of a dict of sequences."""

    name: str
    value: Any


def open_sources(
    source: Any, options: ReadOptions, labelled: bool, sheet: SampleSheet | None = None
) -> Iterator[Source]:
    """With a `sheet`, a file's `sample` is the one that the sheet gives it, if any."""
    for in_memory, run in groupby(enumerate(_flattened(source), 1), key=lambda item: _in_memory(item[1])):
        if in_memory:
            yield Source("input", selected("input", _memory_entries(run, options), options.where), "item")
            continue
        for are_paths, items in groupby((item for _, item in run), key=_is_path):
            if are_paths:
                files = list(_file_sources(list(items), options, labelled))
                if sheet:
                    names = sheet.match_files([(file.path or "", file.sample or "") for file in files])
                    files = [file._replace(sample=name) for file, name in zip(files, names, strict=True)]
                yield from files
            else:
                yield from (_table_source(item, options, labelled) for item in items)


def refuse_input(source: Any, outputs: Sequence[Path]) -> None:
    """Raise `InputError` if `source` reads one of the existing files `outputs`. An iterator is left unread."""
    if not outputs:
        return
    if isinstance(source, list | tuple | set):
        for item in source:
            refuse_input(item, outputs)
    elif isinstance(source, str) and source == "-":
        for output in filter(_is_standard_input, outputs):
            raise InputError(f"{output}: this is also standard input; write the output somewhere else")
    elif isinstance(source, str | PathLike) and not _in_memory(source) and (path := Path(source)).exists():
        folders = (path, *class_folders(path)) if path.is_dir() else ()
        files = [file for folder in folders for file in candidates(folder)] or [path]
        read = {(status.st_dev, status.st_ino) for status in map(Path.stat, files)}
        for output in outputs:
            if ((status := output.stat()).st_dev, status.st_ino) in read:
                raise InputError(f"{output}: this is also an input; write the output somewhere else")


def checked_source(source: Any, outputs: Sequence[Path]) -> Iterator[Any]:
    for item in _flattened(source):
        refuse_input(item, outputs)
        yield item


def _is_standard_input(path: Path) -> bool:
    try:
        return sys.stdin is not None and os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat())
    except OSError:  # as in a notebook, whose standard input is no file
        return False


def describe(source: Any) -> str:
    """A short name for a source, to begin a message with."""
    first = source[0] if isinstance(source, list) and source else source
    return str(first)[:200] if isinstance(first, str | PathLike) else "the circles given"


def _flattened(source: Any) -> Iterator[Any]:
    if isinstance(source, str | PathLike) or _is_dataset(source) or _is_frame(source) or _in_memory(source):
        yield source
    elif isinstance(source, Mapping) or _is_named_series(source):
        if any(column_key(str(name)) in ("sequence", "seq") for name, _ in source.items()):
            raise TypeError("a dict must map names to sequences; for records or columns, pass a DataFrame of them")
        for name, value in source.items():
            if not (isinstance(value, str) or _in_memory(value)):
                raise TypeError(f"a dict must map names to sequences, but {name!r} has a {type(value).__name__}")
            yield _Named(str(name), value)
    elif isinstance(source, Iterable) and not isinstance(source, bytes) and not hasattr(source, "columns"):
        for item in source:
            yield from _flattened(item)
    else:
        raise TypeError(
            f"cannot read circles from a {type(source).__name__}; pass paths, sequences, a DataFrame or a Dataset"
        )


def _is_instance(item: Any, module: str, *kinds: str) -> bool:
    """Without importing the module: if it is not loaded, the item cannot be of its kinds."""
    return module in sys.modules and any(isinstance(item, getattr(sys.modules[module], kind, ())) for kind in kinds)


def _is_dataset(item: Any) -> bool:
    return _is_instance(item, "datasets", "Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict")


def _is_frame(item: Any) -> bool:
    return _is_instance(item, "pandas", "DataFrame")


def _is_named_series(item: Any) -> bool:
    return _is_instance(item, "pandas", "Series") and item.index.dtype.kind not in "iu" and all(map(_in_memory, item))


def _is_path(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, PathLike)
    is_hub_id = _HUB_ID.fullmatch(item) and not SUFFIX.search(item) and not Path(item).parent.exists()
    return not is_hub_id


def _in_memory(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, Circle | _Named) or hasattr(item, "reverse_complement")  # Biopython's Seq and SeqRecord
    if not item.strip() or NUMBERED_START.match(item):
        return True
    if len(item) > _LONGEST_NAME:
        return "/" not in item
    # A mistyped name such as `data` or `DNA` is made of IUPAC letters too.
    is_circle = (
        _PLAIN_DNA.fullmatch(item) or _LONG_WORD.fullmatch(item) or (is_regions(item) and not SUFFIX.search(item))
    )
    return bool(is_circle) and not Path(item).exists()


def _memory_entries(items: Iterable[tuple[int, Any]], options: ReadOptions) -> Iterator[Entry]:
    convention = None
    for number, item in items:
        name, item = item if isinstance(item, _Named) else ("", item)
        if isinstance(item, Circle):
            entry = Entry(number, str(item.id), item.sequence, tuple(item.fragments), item.label, item.group)
            entry.sample, entry.source_file, entry.footprint = item.sample, item.source_file, item.footprint
            entry.columns = {str(column): cell_text(value) for column, value in item.columns.items()}
        elif isinstance(item, str) and is_regions(item):
            try:
                written = regions(item)
            except InputError as error:
                raise InputError(f"input, item {number}: {error}") from None
            if "|" in item:
                raise InputError(f"input, item {number}: separate the fragments of a circle by commas, not by bars")
            convention = convention or announced(item[:60], "a region", options.coordinates or "1-based", options)
            entry = Entry(number, format_name(written), None, convention.applied(written))
            entry.footprint = len(written) > 1 and any(fragment.strand == NO_STRAND for fragment in written)
        else:
            entry = record_entry(number, item, options) if hasattr(item, "seq") else Entry(number, sequence=str(item))
        entry.id = name or entry.id
        yield entry


def _file_sources(paths: list[StrPath], options: ReadOptions, labelled: bool) -> Iterator[Source]:
    """Under --label-by-file, the files of one folder are the classes; but among several inputs, a folder is one."""
    if options.label_by_file and len(paths) == 1 and paths[0] != "-" and Path(paths[0]).is_dir():
        paths = [*class_folders(Path(paths[0]))] or paths
    files: list[tuple[StrPath, str | None]] = []
    for path in paths:
        if path == "-" or not Path(path).is_dir():
            files.append((path, None))
            continue
        label = Path(path).resolve().name if options.label_by_file and len(paths) > 1 else None
        files += ((file, label) for file in folder_files(Path(path), options))
        if label:
            log.info(f"{path}: every circle in this folder is labelled {label!r}")
    samples = _distinct_names([path for path, _ in files])
    for path, label in files:
        source = Source(display_name(path), read_file(path, options, labelled), path=path)
        if path != "-":
            stem = file_stem(path)
            source = source._replace(stem=stem, sample=samples[path], label=label or stem)
        yield source


def _distinct_names(paths: list[StrPath]) -> dict[StrPath, str]:
    """Each file's stem, after as many of its folders' names as tell it from files of that stem in other folders."""
    by_stem = defaultdict(list)
    for path in paths:
        by_stem[file_stem(path)].append(path)
    names = {}
    for stem, own in by_stem.items():
        folders = {Path(path).absolute().parent.parts for path in own}
        depth = next(n for n in count(len(set(own)) > 1) if len({parts[::-1][:n] for parts in folders}) == len(folders))
        for path in own:
            names[path] = "/".join([*Path(path).absolute().parent.parts[::-1][:depth][::-1], stem])
    return names


def _table_source(item: Any, options: ReadOptions, labelled: bool) -> Source:
    if _is_frame(item):
        return Source("the DataFrame", read_sheet(frame_sheet("the DataFrame", item), options, labelled), "row")
    name, dataset = (item, _load_dataset(item)) if isinstance(item, str) else ("the data set", item)
    if isinstance(dataset, Mapping):
        if len(dataset) != 1:  # reading them all would put test data into training
            splits = ", ".join(map(str, dataset))
            raise InputError(
                f"{name}: it has the splits {splits}; choose one, as in OWNER/NAME:train or dataset['train']"
            )
        (dataset,) = dataset.values()
    return Source(name, read_sheet(dataset_sheet(name, dataset), options, labelled), "row")


def _load_dataset(name: str) -> Any:
    import datasets

    repository, _, split = name.partition(":")
    try:
        return datasets.load_dataset(repository, split=split or None)
    except Exception as error:  # the Hub client's errors share no base class
        raise InputError(f"{name}: no such file, and not a Hub data set that can be loaded ({error})") from None
