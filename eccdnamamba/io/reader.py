"""`read_circles`: the one way in. Parsers find entries; here they are checked, fetched and labelled."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from ..errors import InputError
from .cells import MISSING
from .circle import IUPAC, Circle, Fragment, chromosome_group, chromosome_key, span
from .entry import Entry
from .genome import Genome
from .labels import clean_label, label_key, read_label_table
from .options import ReadOptions
from .skips import Problem, Reason, SkipLog, length_problem
from .sources import Source, open_sources

log = logging.getLogger(__name__)

_BASES = b"ACGTN"
_LETTERS = IUPAC.encode()
# These say nothing about whether the file was read rightly: most of AmpliconArchitect's walks are linear.
_ORDINARY = (Reason.LINEAR, Reason.TOO_LONG, Reason.TOO_SHORT, Reason.HAS_N)


def read_circles(
    source: Any, *, skipped: SkipLog | None = None, labelled: bool = False, **options: Any
) -> Iterator[Circle]:
    """Stream the circles of `source`, in order.

    `source` is a path, "-", a folder, a Hub data set id, a `datasets` object, a DNA string, a `Circle`, a Biopython
    record, or an iterable of those. `options` are the fields of `ReadOptions`. Impossible rows go to `skipped`, or are
    counted in a warning; other bad input raises `InputError`. With `labelled`, every circle must have a label.
    """
    return _Reader(ReadOptions(**options), labelled).read(source, skipped)


def read_loci(source: Any, options: ReadOptions) -> Iterator[Fragment]:
    """The fragments of every record, whatever their size, without fetching any sequence."""
    for item in open_sources(source, options, labelled=False):
        for entry in item.entries:
            if not entry.fragments and not (entry.problem and entry.problem.reason is Reason.LINEAR):
                raise InputError(f"{item.name}, {item.unit} {entry.line}: the record has no genome coordinates")
            yield from entry.fragments


def normalise(sequence: str) -> str:
    """Upper-case DNA, without white space and with U as T."""
    sequence = sequence.upper()
    if not sequence.encode().translate(None, _BASES):
        return sequence
    sequence = "".join(sequence.split()).replace("U", "T")
    ambiguous = sequence.encode().translate(None, _BASES)
    foreign = ambiguous.translate(None, _LETTERS).decode()
    if len(ambiguous) > max(len(sequence) / 2, 10 * (not foreign)) and sequence.rstrip("*").isalpha():
        raise InputError(f"this looks like protein or text, not DNA: {sequence[:20]}{'...' * (len(sequence) > 20)}")
    if foreign:
        raise InputError(f"{foreign[0]!r} at base {sequence.index(foreign[0]) + 1:,} is not a DNA letter")
    return sequence


class _Reader:
    def __init__(self, options: ReadOptions, labelled: bool) -> None:
        self.options = options
        self.labelled = labelled
        self.stack = ExitStack()
        self.spellings: dict[tuple[str, str], str] = {}
        self.label_table: dict[str, tuple[str | None, str | None]] = {}
        self.seen = self.kept = 0

    @cached_property
    def genome(self) -> Genome:
        assert self.options.genome is not None  # the parsers of coordinates ask for it
        return self.stack.enter_context(Genome(self.options.genome))

    def read(self, source: Any, skipped: SkipLog | None) -> Iterator[Circle]:
        with self.stack:
            skipped = skipped or self.stack.enter_context(SkipLog())
            if self.options.labels:
                self.label_table = read_label_table(self.options)
            tally, barren = None, []
            for item in open_sources(source, self.options, self.labelled):
                tally = _Tally(item, bool(self.options.where))
                yield from self._circles(item, tally, skipped)
                tally.refuse_if_misread()
                barren += [item.name] * (not tally.rows)
            if not self.kept:
                raise tally.failure() if tally else InputError("no sequences were given")
            if barren:
                log.warning(f"No records were read from {', '.join(barren)}")

    def _circles(self, source: Source, tally: "_Tally", skipped: SkipLog) -> Iterator[Circle]:
        for entry in source.entries:
            self.seen += 1
            tally.rows += 1
            entry.id = entry.id or f"circle_{self.seen}"
            try:
                problem = entry.problem or self._fill_sequence(entry)
                circle = None if problem else self._circle(entry, source)
            except InputError as error:
                raise InputError(f"{source.name}, {source.unit} {entry.line} ({entry.id[:60]}): {error}") from None
            if circle:
                self.kept += 1
                yield circle
            elif problem:
                tally.add(entry.line, problem)
                skipped.add(source.name, entry.line, entry.id, problem, entry.fragments)

    def _fill_sequence(self, entry: Entry) -> Problem | None:
        if entry.sequence is None:
            genome = self.genome
            if entry.assembly and genome.assembly not in (None, entry.assembly):
                raise InputError(f"the coordinates are on {entry.assembly}, but {genome.path} is {genome.assembly}")
            if problem := genome.check(entry.fragments) or length_problem(span(entry.fragments), self.options):
                return problem
            entry.sequence = genome.fetch(entry.fragments)
        entry.sequence = normalise(entry.sequence)
        if not entry.sequence.lstrip("N"):
            return Problem(Reason.ALL_N if entry.sequence else Reason.EMPTY)
        if self.options.without_n and "N" in entry.sequence:
            return Problem(Reason.HAS_N)
        return length_problem(len(entry.sequence), self.options)

    def _circle(self, entry: Entry, source: Source) -> Circle:
        assert entry.sequence is not None
        if self.options.label_by_file:
            entry.label = source.stem
        elif self.options.labels:
            entry.label, group = self.label_table.get(entry.id, (None, None))
            entry.group = entry.group or group
        label = self._label(entry)
        group = self._group(entry, source) if self.options.group_by else entry.group
        if "\ufffd" in entry.id or (self.labelled and "\ufffd" in f"{label}{group}"):
            raise InputError("the id or label is not UTF-8 text; save the file as UTF-8 (in Excel, 'CSV UTF-8')")
        return Circle(entry.id, entry.sequence, label, entry.fragments, group)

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
        raise InputError("no label; give a table with a label column, --labels TABLE or --label-by-file")

    def _group(self, entry: Entry, source: Source) -> str:
        group = entry.group
        if self.options.groups_by_chromosome:
            group = chromosome_group(entry.fragments) or (group and chromosome_key(group))
        elif str(self.options.group_by).lower() == "file":
            group = group or source.stem
        if not group:
            raise InputError(f"no {self.options.group_by!r} to group by")
        return self._spelling("group", clean_label(group))

    def _spelling(self, kind: str, text: str) -> str:
        """The way that this label or group was first written."""
        return self.spellings.setdefault((kind, label_key(text)), text)


class _Tally:
    """One source's failures, to tell a few impossible rows from a file that is being misread."""

    def __init__(self, source: Source, filtered: bool) -> None:
        self.source = source
        self.filtered = filtered
        self.rows = 0
        self.reasons: Counter[Reason] = Counter()
        self.first: dict[Reason, tuple[int, Problem]] = {}

    def add(self, line: int, problem: Problem) -> None:
        self.reasons[problem.reason] += 1
        self.first.setdefault(problem.reason, (line, problem))

    def refuse_if_misread(self) -> None:
        suspect = Counter({reason: count for reason, count in self.reasons.items() if reason not in _ORDINARY})
        if 2 * suspect.total() > self.rows - self.reasons[Reason.LINEAR]:
            raise self.failure(suspect)

    def failure(self, reasons: Counter[Reason] | None = None) -> InputError:
        if not self.rows:
            return InputError(f"{self.source.name}: it holds no records{' that --where allows' * self.filtered}")
        ((reason, _),) = (reasons or self.reasons).most_common(1)
        line, problem = self.first[reason]
        return InputError(
            f"{self.source.name}: {self.reasons.total():,} of {self.rows:,} records cannot be used "
            f"(such as {self.source.unit} {line}, {problem}); {reason.advice}"
        )
