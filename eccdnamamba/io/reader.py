"""`read_circles`: the one way in. Formats find entries; here they are checked, fetched and labelled."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

from ..errors import InputError
from .assemblies import chromosome_key
from .cells import MISSING
from .circle import Circle, Fragment, chromosome_group, span
from .conventions import CONVENTIONS
from .entry import Entry
from .formats import FORMATS
from .genome import Genome, warn_of_forced_genome
from .labels import clean_label, label_key, read_label_table
from .letters import normalise
from .options import NONE, ReadOptions
from .sample_sheet import SampleSheet
from .skips import Problem, Reason, SkipLog, length_problem
from .sources import Source, open_sources
from .streams import EmptyFileError
from .tally import Tally
from .where import conditions

log = logging.getLogger(__name__)


def read_circles(
    source: Any, *, skipped: SkipLog | None = None, labelled: bool = False, **options: Any
) -> Iterator[Circle]:
    """Stream the circles of `source`, in order.

    `source` is a path, "-", a folder, a Hub data set id, a `datasets` object, a pandas DataFrame, a DNA string, a
    region such as "chr20:101-500", a `Circle`, a Biopython record, a dict of sequences, or an iterable of those.
    `options` are the fields of `ReadOptions`. Impossible rows go to `skipped`, or are counted in a warning; other bad
    input raises `InputError`. With `labelled`, every circle must have a label.
    """
    return read(source, ReadOptions.checked(options), labelled, skipped)


def read(
    source: Any,
    options: ReadOptions,
    labelled: bool = False,
    skipped: SkipLog | None = None,
    sheet: SampleSheet | None = None,
) -> Iterator[Circle]:
    """`sheet` is for a command whose sources share one sample sheet."""
    return _Reader(options, labelled, sheet or (SampleSheet(options) if options.samples else None)).read(
        source, skipped
    )


def read_loci(source: Any, genome: Genome, options: ReadOptions) -> Iterator[Fragment]:
    """The fragments of every record, whatever their size or strand and however they are joined."""
    length_column = NONE if options.coordinates else None
    options = replace(options, join_by=NONE, strand_column=NONE, length_column=length_column)
    for item in open_sources(source, options, labelled=False):
        file_name = PurePath(item.name).name
        try:
            for entry in item.entries:
                place = f"{item.name}, {item.unit} {entry.line}"
                if not entry.fragments and not entry.not_circular:
                    raise InputError(f"{place}: the record has no genome coordinates")
                try:
                    if not options.force:
                        genome.require_assembly(entry.fragments, entry.assembly, file_name)
                except InputError as error:
                    raise InputError(f"{place}: {error}") from None
                yield from entry.fragments
        except EmptyFileError as error:
            log.warning(error)


class _Reader:
    def __init__(self, options: ReadOptions, labelled: bool, sheet: SampleSheet | None) -> None:
        for name, choices in (("format", FORMATS), ("coordinates", CONVENTIONS)):
            if (value := getattr(options, name)) is not None and value not in choices:
                raise InputError(f"--{name} {value!r} is not one of {', '.join(choices)}")
        conditions(options.where)
        if (options.group_by or "").lower() == NONE:
            options = replace(options, group_by=None)
        if sheet and labelled:
            sheet.require_labels()
        self.options, self.labelled, self.sheet = options, labelled, sheet
        self.stack = ExitStack()
        self.spellings: dict[tuple[str, str], str] = {}
        self.label_table: dict[str, tuple[str | None, str | None]] = {}
        self.forced: set[str] = set()
        self.seen = self.kept = 0

    @cached_property
    def genome(self) -> Genome:
        assert self.options.genome is not None  # the formats of coordinates ask for it
        return self.stack.enter_context(Genome(self.options.genome))

    def read(self, source: Any, skipped: SkipLog | None) -> Iterator[Circle]:
        with self.stack:
            skipped = skipped or self.stack.enter_context(SkipLog())
            if self.options.labels:
                self.label_table = read_label_table(self.options)
            largest, without_circles, footprints = None, [], 0
            for item in self._sources(source):
                tally, kept_before = Tally(item, self.options), self.kept
                try:
                    yield from self._circles(item, tally, skipped)
                except EmptyFileError:
                    tally.is_empty = True
                tally.refuse_if_misread()
                largest = tally if largest is None or tally.rows > largest.rows else largest
                without_circles += [item.name] * (not tally.rows)
                footprints += tally.footprints
                if self.kept == kept_before and item.sample:
                    skipped.empty_samples[item.sample] = self._label_of_file(item)
            if self.sheet:
                self.sheet.finish_source()
            if not self.kept:
                raise largest.failure() if largest else InputError("no sequences were given")
            if without_circles:
                log.warning(f"No circles were found in {', '.join(without_circles)}")
            if footprints:
                log.warning(
                    f"Only a footprint is known for {footprints:,} of {self.kept:,} circles: the input does not give "
                    "their fragments' true order or strands, so they are joined as listed"
                )

    def _label_of_file(self, file: Source) -> str | None:
        if self.options.label_by_file:
            return file.label
        return self.sheet.labels[file.sample] if self.sheet and file.sample else None

    def _sources(self, source: Any) -> Iterator[Source]:
        """The files are not asked for the columns that the sample sheet has."""
        options, labelled, sheet = self.options, self.labelled, self.sheet
        if sheet and sheet.has_labels:
            options, labelled = replace(options, label_column=None), False
        return open_sources(
            source, replace(options, group_by=None) if sheet and sheet.has_groups else options, labelled, sheet
        )

    def _circles(self, source: Source, tally: Tally, skipped: SkipLog) -> Iterator[Circle]:
        file_name = PurePath(source.path or "").name
        for entry in source.entries:
            self.seen += 1
            tally.rows += 1
            entry.id = entry.id or f"circle_{self.seen}"
            if self.sheet:
                entry.sample = self.sheet.sample_of(entry.sample, source.sample, source.name)
            problem = entry.skip_reason(bool(self.options.keep_linear))
            genome = self.genome if entry.sequence is None and not problem else None
            try:
                problem = problem or self._fill_sequence(entry, genome, file_name)
                circle = None if problem else self._circle(entry, source)
            except InputError as error:
                raise InputError(f"{source.name}, {source.unit} {entry.line} ({entry.id[:60]}): {error}") from None
            if circle:
                self.kept += 1
                tally.footprints += circle.footprint
                yield circle
            elif problem:
                tally.add(entry.line, problem)
                skipped.add(source.name, entry.line, entry.id, problem, entry.fragments)

    def _fill_sequence(self, entry: Entry, genome: Genome | None, file_name: str) -> Problem | None:
        if genome:
            self._check_assembly(entry, genome, file_name)
            if problem := genome.check(entry.fragments) or length_problem(span(entry.fragments), self.options):
                return problem
            entry.sequence = genome.fetch(entry.fragments)
        entry.sequence = normalise(entry.sequence or "")
        if "N" in entry.sequence:
            if not entry.sequence.lstrip("N"):
                return Problem(Reason.IN_GAP if genome else Reason.ALL_N)
            if genome and _has_fragment_in_gap(entry):
                return Problem(Reason.IN_GAP, "one of its fragments")
            if self.options.without_n:
                return Problem(Reason.HAS_N)
        return length_problem(len(entry.sequence), self.options) if entry.sequence else Problem(Reason.EMPTY)

    def _check_assembly(self, entry: Entry, genome: Genome, file_name: str) -> None:
        try:
            genome.require_assembly(entry.fragments, entry.assembly, file_name)
        except InputError as error:
            if not self.options.force:
                raise
            if file_name not in self.forced:
                self.forced.add(file_name)
                warn_of_forced_genome(f"{file_name or 'input'}: {error}")

    def _circle(self, entry: Entry, source: Source) -> Circle:
        assert entry.sequence is not None
        if self.options.label_by_file:
            entry.label = source.label
        elif self.options.labels:
            entry.label, group = self.label_table.get(entry.id, (None, None))
            entry.group = entry.group or group
        if self.sheet:
            self._take_from_sheet(entry, self.sheet)
        label = self._label(entry)
        group = self._group(entry, source) if self.options.group_by else entry.group
        if "\ufffd" in entry.id or (self.labelled and "\ufffd" in f"{label}{group}"):
            raise InputError("the id or label is not UTF-8 text; save the file as UTF-8 (in Excel, 'CSV UTF-8')")
        sample = group if self.options.groups_by_sample else _sample(entry, source)
        file = entry.source_file or (source.name if source.stem else None)
        return Circle(
            entry.id, entry.sequence, label, entry.fragments, group, sample, file, entry.columns, entry.footprint
        )

    def _take_from_sheet(self, entry: Entry, sheet: SampleSheet) -> None:
        assert entry.sample is not None
        if sheet.has_groups:
            entry.group = sheet.groups[entry.sample] or entry.sample
        if patient := sheet.patients[entry.sample]:
            entry.columns = {**entry.columns, "patient": patient}
        if (label := sheet.labels[entry.sample]) is None:
            return
        if entry.label in (None, *MISSING) or self.options.label_column:
            entry.label = label
        elif self.labelled and label_key(entry.label) != label_key(label):
            raise InputError(
                f"its label is {entry.label!r}, and {sheet.path} says {label!r}; name the right one's column with "
                "--label-column"
            )

    def _label(self, entry: Entry) -> str | None:
        if entry.label is not None and (label := clean_label(entry.label)) not in MISSING:
            return self._spelling("label", label) if self.labelled else label
        if not self.labelled:
            return None
        if self.options.labels:
            hint = f"its ids look like {next(iter(self.label_table))!r}" if self.label_table else "it has none at all"
            raise InputError(f"{self.options.labels} has no label for this id; {hint}")
        if entry.label is not None:
            raise InputError(f"the label is missing ({entry.label!r}); fill it in or remove the row")
        raise InputError(
            "no label; give a table with a label column, --samples SHEET, --labels TABLE or --label-by-file"
        )

    def _group(self, entry: Entry, source: Source) -> str:
        group = entry.group
        if self.options.groups_by_chromosome:
            group = chromosome_group(entry.fragments) or (group and chromosome_key(group))
        elif str(self.options.group_by).lower() == "file":
            group = group or source.stem
        elif self.options.groups_by_sample and group is None and not self.options.labels:
            group = _sample(entry, source)
        if not group:
            raise InputError(f"no {self.options.group_by!r} to group by")
        return self._spelling("group", clean_label(group))

    def _spelling(self, kind: str, text: str) -> str:
        """The way that this label or group was first written."""
        return self.spellings.setdefault((kind, label_key(text)), text)


def _sample(entry: Entry, source: Source) -> str | None:
    """A blank in a column of samples is unknown, and not the file's name."""
    return source.sample if entry.sample is None else entry.sample or None


def _has_fragment_in_gap(entry: Entry) -> bool:
    at, sequence = 0, entry.sequence or ""
    for fragment in entry.fragments:
        length = fragment.end - fragment.start
        if sequence.count("N", at, at := at + length) == length:
            return True
    return False
