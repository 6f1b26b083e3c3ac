"""The sample sheet: which sample each input is, and its label and patient."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from ..errors import InputError
from .cells import MISSING, plain
from .columns import USUAL_NAMES, Columns
from .labels import clean_label, label_key
from .options import ReadOptions, StrPath
from .rows import Row, open_sheet
from .streams import open_input

log = logging.getLogger(__name__)

_SAMPLE = (*USUAL_NAMES["sample"].split(), "samples", "id", "name", "run")
_FILE = ("file", "filename", "path", "filepath", "bed")
_LABEL = ("condition", "group", "class", "status", "diagnosis", "disease", "phenotype", "type")
_PATIENT = USUAL_NAMES["patient"].split()


def _listed(names: Iterable[object]) -> str:
    first, rest = [*map(str, islice(names := iter(names), 8))], sum(1 for _ in names)
    return ", ".join(first) + f" and {rest:,} more" * bool(rest) or "none"


class SampleSheet:
    """A command may read several `sources`, such as --train and --test, which must hold every sample between them."""

    def __init__(self, options: ReadOptions, sources: int = 1) -> None:
        assert options.samples is not None
        self.path, self._sources_left = Path(options.samples), sources
        self._columns, rows = _read(options)
        sample, file = (self._first(names) for names in (_SAMPLE, _FILE))
        if sample is None:
            raise self._columns.missing("no column is called sample")
        patient = self._first(_PATIENT)
        self._label_choices = self._find_label(options, {sample, file, patient})
        label = self._label_choices[0] if len(self._label_choices) == 1 else None
        group = None if options.groups_by_sample else self._first([options.group_by]) if options.group_by else patient
        self.has_labels, self.has_groups = bool(self._label_choices), group is not None
        self.labels: dict[str, str | None] = {}
        self.groups: dict[str, str | None] = {}
        self.patients: dict[str, str | None] = {}
        self._names: dict[str, str] = {}
        self._files: dict[str, str] = {}
        self._files_seen: set[str] = set()
        for line, cells in rows:
            wanted = (sample, file, label, group, patient)
            self._add(
                f"{self.path}, line {line}",
                *(plain(cells[i]) if i is not None and i < len(cells) else "" for i in wanted),
            )
        for index, values in ((group, self.groups), (patient, self.patients)):
            if index is not None and any(values.values()) and (blank := [name for name in values if not values[name]]):
                raise InputError(f"{self.path}: the column {self._columns.header[index]} is blank for {_listed(blank)}")
        if not self.labels:
            raise InputError(f"{self.path}: it lists no samples")
        self._seen: set[str] = set()

    def _first(self, names: Sequence[str]) -> int | None:
        return next((self._columns.only(found) for name in names if (found := self._columns.named(name))), None)

    def _find_label(self, options: ReadOptions, taken: set[int | None]) -> list[int]:
        columns = self._columns
        if options.label_column or options.labels or options.label_by_file:
            return columns.named(options.label_column or "")
        others = [index for index, name in enumerate(columns.header) if name and index not in taken]
        usual = columns.named("label") or [index for name in _LABEL for index in columns.named(name)]
        return usual or [index for index in others if columns.keys[index] != (options.group_by or "").lower()]

    def _add(self, place: str, name: str, file: str, label: str, group: str, patient: str) -> None:
        """A sample may have a row for each of its files."""
        if not name:
            raise InputError(f"{place}: the sample has no name")
        if "\ufffd" in name + file + label + group + patient:
            raise InputError(f"{place}: this is not UTF-8 text; save the file as UTF-8 (in Excel, 'CSV UTF-8')")
        name = self._names.setdefault(label_key(name), name)
        for known, text in ((self.labels, label), (self.groups, group), (self.patients, patient)):
            value = None if text in MISSING else clean_label(text)
            if label_key(earlier := known.setdefault(name, value)) != label_key(value):
                raise InputError(f"{place}: {name} is listed as both {earlier!r} and {value!r}")
        if file and self._files.setdefault(file.replace("\\", "/"), name) != name:
            raise InputError(f"{place}: {file} is given for two samples")

    def require_labels(self) -> None:
        if len(self._label_choices) > 1:
            names = _listed(self._columns.header[index] for index in self._label_choices)
            raise InputError(f"{self.path}: the label could be any of {names}; choose one with --label-column")
        if self.has_labels and (unlabelled := [name for name, label in self.labels.items() if label is None]):
            raise InputError(f"{self.path}: there is no label for {_listed(unlabelled)}")
        for index in self._label_choices:
            log.info(f"{self.path}: the labels are those of the column {self._columns.header[index]}")

    def named_by(self, text: str) -> str | None:
        """The longest sample name that `text` starts with. S1 does not name S10, nor A name AB."""
        key = label_key(text)
        ends = (end for end in range(len(key), 0, -1) if not re.fullmatch(r"\d\d|[^\W\d_]{2}", key[end - 1 : end + 1]))
        return next((self._names[key[:end]] for end in ends if key[:end] in self._names), None)

    def match_files(self, files: Sequence[tuple[StrPath, str]]) -> list[str | None]:
        """Each file's sample, from its path and its name. If none matches, their rows must name their samples."""
        samples = [
            self._by_file(Path(path)) if self._files else self._by_name(Path(path), name) for path, name in files
        ]
        owners = defaultdict(set)
        for (path, _), sample in zip(files, samples, strict=True):
            owners[sample].add(str(path))
        strays = sorted(owners.pop(None, ()))
        if owners and (strays or (self._sources_left == 1 and self.labels.keys() - self._seen - owners.keys())):
            raise self.mismatch(strays, owners)
        for sample, paths in owners.items():
            if len(paths) > 1 and not self._files:
                raise InputError(
                    f"{self.path}: {_listed(sorted(paths))} are all named like the sample {sample}; "
                    "add a column `file` that says which files each sample has"
                )
        self._seen.update(filter(None, owners))
        return samples

    def _by_name(self, path: Path, name: str) -> str | None:
        folders = [self._names.get(label_key(folder.name)) for folder in path.absolute().parents[:2]]
        of_file, of_folder = self.named_by(path.name), next(filter(None, folders), None)
        if of_file and of_folder and of_file != of_folder:
            raise InputError(
                f"{self.path}: {path} could be {of_file} or {of_folder}; add a column `file` that says which"
            )
        return of_file or of_folder or self.named_by(name) or self.named_by(path.absolute().parent.name)

    def _by_file(self, path: Path) -> str | None:
        """By its path from the sheet or from here; or, as the files may have been moved, by the end of its path."""
        real = path.resolve()
        found = {file for file in self._files if real in ((self.path.parent / file).resolve(), Path(file).resolve())}
        for parts in (2, 1):
            ending = path.absolute().parts[-parts:]
            found = found or {file for file in self._files if Path(file).parts[-parts:] == ending}
        if len(samples := {self._files[file] for file in found}) != 1:
            return None
        self._files_seen |= found
        return samples.pop()

    def sample_of(self, stated: str | None, of_file: str | None, place: str) -> str:
        """A record's sample, from its own `sample` column or else from its file."""
        sample = self._names.get(label_key(stated)) if stated else None
        if not (sample := sample or of_file or (stated and self.named_by(stated))):
            raise self.mismatch([f"the sample {stated!r} of {place}" if stated else place], ())
        self._seen.add(sample)
        return sample

    def finish_source(self) -> None:
        self._sources_left -= 1
        if not self._sources_left and self.labels.keys() - self._seen:
            raise self.mismatch([], ())
        if not self._sources_left and self._files_seen and (absent := sorted(self._files.keys() - self._files_seen)):
            raise InputError(
                f"{self.path} does not match the input. In the sheet but not in the input: {_listed(absent)}"
            )

    def mismatch(self, strays: Sequence[str], matched: Iterable[str | None]) -> InputError:
        found = {*self._seen, *matched}
        absent = _listed(name for name in self.labels if name not in found)
        return InputError(
            f"{self.path} does not match the input. In the input but not in the sheet: {_listed(strays)}. "
            f"In the sheet but not in the input: {absent}"
        )


def _read(options: ReadOptions) -> tuple[Columns, list[Row]]:
    def judge(head: list[Row]) -> tuple[int, int]:
        for index, (_, cells) in enumerate(head):
            if any(map(Columns(cells, options).named, _SAMPLE)) and (len(cells) > 1 or len(head[-1][1]) == 1):
                return 1, index
        return 0, 0

    with open_input(options.samples or "") as stream:
        table = open_sheet(stream, judge)
        if not table.head:
            raise InputError(f"{table.name}: the sample sheet is empty")
        start = judge(table.head)[1]
        line, header = table.head[start]
        rows = [row for row in islice(table.rows, start + 1, None) if not row[1][0].startswith("#")]
    return Columns(header, options, f"{table.name}, line {line}"), rows
