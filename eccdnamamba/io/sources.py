"""What a `source` argument stands for: files, folders, data sets, and sequences in memory."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from .circle import IUPAC, Circle
from .entry import Entry
from .files import read_file
from .options import ReadOptions, StrPath
from .rows import dataset_table
from .sequence_files import record_entry
from .skips import SKIPPED_SUFFIX
from .streams import display_name
from .tables import read_table

log = logging.getLogger(__name__)

_SUFFIX = re.compile(
    r"\.(fa|fasta|fna|fas|seq|fq|fastq|gb|gbk|gbff|genbank|txt|csv|tsv|tab|bed|xlsx|parquet)(\.b?gz)?$", re.I
)
_NOT_INPUT = (".", "~$", "readme", "license")
_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\w+))?")
_PLAIN_DNA = re.compile(r"[ACGTUN\s]+", re.I)
_LONG_WORD = re.compile(rf"[{IUPAC}U\s]{{5,}}|[A-Za-z]{{20,}}")  # the second lets protein be refused as protein


class Source(NamedTuple):
    name: str
    entries: Iterator[Entry]
    stem: str | None = None  # a file's name without its suffixes
    unit: str = "line"


def open_sources(source: Any, options: ReadOptions, labelled: bool) -> Iterator[Source]:
    for in_memory, items in groupby(enumerate(_flattened(source), 1), key=lambda item: _in_memory(item[1])):
        if in_memory:
            yield Source("input", (_memory_entry(number, item, options) for number, item in items), unit="item")
            continue
        for _, item in items:
            if _is_dataset(item):
                yield _dataset_source("the data set", item, options, labelled)
            elif isinstance(item, str) and _is_hub_id(item):
                yield _dataset_source(item, _load_dataset(item), options, labelled)
            else:
                for path in _files(item, options):
                    stem = _SUFFIX.sub("", Path(path).name) if path != "-" else None
                    yield Source(display_name(path), read_file(path, options, labelled), stem)


def refuse_overwriting_input(output: StrPath | None, *sources: Any) -> None:
    """Raise `InputError` if `output` is one of the files in `sources`. Iterators are left unread."""
    if output is None or not Path(output).is_file():
        return
    for source in sources:
        if isinstance(source, list | tuple | set):
            refuse_overwriting_input(output, *source)
        elif isinstance(source, str | PathLike) and not _in_memory(source) and (path := Path(source)).exists():
            files = _folder_files(path) if path.is_dir() else [path]
            if any(file.samefile(output) for file in files):
                raise InputError(f"{output}: this is also an input; write the output somewhere else")


def _flattened(source: Any) -> Iterator[Any]:
    if isinstance(source, str | PathLike) or _is_dataset(source) or _in_memory(source):
        yield source
    elif isinstance(source, Iterable) and not isinstance(source, bytes | Mapping) and not hasattr(source, "columns"):
        for item in source:
            yield from _flattened(item)
    else:
        raise TypeError(f"cannot read circles from a {type(source).__name__}; pass paths, sequences or a Dataset")


def _is_dataset(item: Any) -> bool:
    return "datasets" in sys.modules and any(
        isinstance(item, getattr(sys.modules["datasets"], kind, ()))
        for kind in ("Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict")
    )


def _in_memory(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, Circle) or hasattr(item, "reverse_complement")  # Biopython's Seq and SeqRecord
    if len(item) > 255:
        return "/" not in item
    if not item.strip():
        return True
    # A mistyped name such as `data` or `DNA` is made of IUPAC letters too.
    is_dna = _PLAIN_DNA.fullmatch(item) or _LONG_WORD.fullmatch(item)
    return bool(is_dna) and not Path(item).exists()


def _memory_entry(number: int, item: Any, options: ReadOptions) -> Entry:
    if isinstance(item, Circle):
        return Entry(number, str(item.id), item.sequence, tuple(item.fragments), item.label, item.group)
    return record_entry(number, item, options) if hasattr(item, "seq") else Entry(number, sequence=str(item))


def _folder_files(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.iterdir())
        if path.is_file()
        and _SUFFIX.search(path.name)
        and not path.name.lower().startswith(_NOT_INPUT)
        and not path.name.endswith(SKIPPED_SUFFIX)
    ]


def _files(path: StrPath, options: ReadOptions) -> list[StrPath]:
    if path == "-" or not (folder := Path(path)).is_dir():
        return [path]
    aside = {Path(other).resolve() for other in (options.genome, options.labels) if other}
    files = [file for file in _folder_files(folder) if file.resolve() not in aside]
    if any("_cycles.txt" in file.name for file in files):  # AmpliconArchitect's other outputs hold no circles
        files = [file for file in files if not file.name.endswith(("_graph.txt", "_summary.txt", "_cnseg.txt"))]
    if not files:
        raise InputError(f"{path}: the folder holds no sequence, table or BED file (subfolders are not searched)")
    if others := sorted(item.name for item in set(folder.iterdir()) - set(files) if not item.name.startswith(".")):
        log.info(
            f"{path}: reading {len(files):,} of its files, and not {', '.join(others[:5])}{', ...' * (len(others) > 5)}"
        )
    return list(files)


def _is_hub_id(text: str) -> bool:
    return bool(_HUB_ID.fullmatch(text)) and not _SUFFIX.search(text) and not Path(text).parent.exists()


def _load_dataset(name: str) -> Any:
    import datasets

    repository, _, split = name.partition(":")
    try:
        return datasets.load_dataset(repository, split=split or None)
    except Exception as error:  # the Hub client's errors share no base class
        raise InputError(f"{name}: no such file, and not a Hub data set that can be loaded ({error})") from None


def _dataset_source(name: str, dataset: Any, options: ReadOptions, labelled: bool) -> Source:
    if isinstance(dataset, Mapping):
        if len(dataset) != 1:  # reading them all would put test data into training
            splits = ", ".join(map(str, dataset))
            raise InputError(
                f"{name}: it has the splits {splits}; choose one, as in OWNER/NAME:train or dataset['train']"
            )
        (dataset,) = dataset.values()
    return Source(name, read_table(dataset_table(name, dataset), options, labelled), unit="row")


def describe(source: Any) -> str:
    """A short name for a source, to begin a message with."""
    first = source[0] if isinstance(source, list) and source else source
    return str(first)[:200] if isinstance(first, str | PathLike) else "the circles given"
