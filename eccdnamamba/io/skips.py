"""The account of rows that could not become circles."""

import csv
import logging
import tempfile
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import IO, NamedTuple, Self

from .circle import Fragment
from .options import ReadOptions, StrPath
from .writers import write_table

log = logging.getLogger(__name__)

SKIPPED_SUFFIX = ".skipped.tsv"


class Reason(Enum):
    """Why a row is skipped, and what is likely wrong when it happens to most of a file."""

    PAST_END = "past the chromosome's end", "is --genome the assembly that the circles were called on?"
    UNKNOWN_CONTIG = "unknown contig", "is --genome the whole assembly that the circles were called on?"
    IN_GAP = "all N", "is --genome hard-masked, or not the assembly that the circles were called on?"
    ALL_N = "all N", "are the sequences masked?"
    EMPTY = "empty", "are the right columns being read?"
    BAD_COORDINATES = "bad coordinates", "are the format and the columns right?"
    WRONG_LENGTH = "of another length than stated", "give --length-column none to read them as their coordinates say"
    NOT_CIRCULAR = "not circular", "give --keep-linear to read such records too"
    TOO_LONG = "over the length limit", "raise --max-length to read them"
    TOO_SHORT = "under the minimum length", "lower --min-length to read them"
    HAS_N = "with N", "leave out --without-n to read them"
    NO_CONTROL = (
        "without a matching control",
        "too little is free of known circles and N; `extract --max-length` the short ones first, or try --match length",
    )

    def __init__(self, text: str, advice: str) -> None:
        self.text = text
        self.advice = advice


class Problem(NamedTuple):
    reason: Reason
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.reason.text}: {self.detail}" if self.detail else self.reason.text


def length_problem(length: int, options: ReadOptions) -> Problem | None:
    if length > options.length_limit:
        return Problem(Reason.TOO_LONG, f"{length:,} bp; the limit is {options.length_limit:,}")
    if options.min_length is not None and length < options.min_length:
        return Problem(Reason.TOO_SHORT, f"{length:,} bp; the minimum is {options.min_length:,}")
    return None


class SkipLog:
    """Collects skipped rows on disk. A clean exit logs their count, and lists them in `<output>.skipped.tsv`."""

    def __init__(self, output: StrPath | None = None) -> None:
        self.output = output
        self.path = None if output is None else Path(f"{Path(output).resolve()}{SKIPPED_SUFFIX}")
        self.reasons: Counter[Reason] = Counter()
        self._first: list[str] = []
        self._spool: IO[str] | None = None

    @property
    def count(self) -> int:
        return self.reasons.total()

    def add(self, file: str, line: int | None, name: str, problem: Problem, loci: Sequence[Fragment] = ()) -> None:
        """Note one record. Its `loci` are for subclasses."""
        self.reasons[problem.reason] += 1
        if len(self._first) < 3:
            self._first.append(f"{name} ({problem})" if line is None else f"{name} ({file}:{line}, {problem})")
        if self.path is not None:
            if self._spool is None:
                self._spool = tempfile.TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115
            csv.writer(self._spool).writerow([file, line, name, problem])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if error is None or error is GeneratorExit:
                self._report()
        finally:
            if self._spool is not None:
                self._spool.close()

    def _report(self) -> None:
        if not self.count:
            if self.path is not None:
                self.path.unlink(missing_ok=True)
            return
        where = f"first: {'; '.join(self._first)}"
        if self.path is not None and self._spool is not None:
            self._spool.seek(0)
            write_table(self.path, ("file", "line", "id", "reason"), csv.reader(self._spool))
            where = f"listed in {self.path}"
        counts = ", ".join(f"{count:,} {reason.text}" for reason, count in self.reasons.most_common())
        log.warning(f"Skipped {self.count:,} record{'s' * (self.count > 1)} ({counts}); {where}")
        if self.reasons[Reason.NOT_CIRCULAR]:
            log.info(f"Some records are marked as not circular; {Reason.NOT_CIRCULAR.advice}")
