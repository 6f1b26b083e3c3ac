"""The account of rows that could not become circles."""

import csv
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum
from pathlib import Path
from typing import NamedTuple, Self

from .circle import Fragment
from .options import ReadOptions

log = logging.getLogger(__name__)

SKIPPED_SUFFIX = ".skipped.tsv"
SKIPPED_COLUMNS = ("file", "line", "id", "reason")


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
    TRAINED_ON = "the same as a training circle, or nearly", "give --force to score them anyway"
    OUT_OF_RANGE = "outside the model's training range", "give --force to use them anyway"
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
    """Counts skipped records, and keeps their rows in `folder` if one is given. A clean exit logs the count."""

    def __init__(self, folder: Path | None = None) -> None:
        self.reasons: Counter[Reason] = Counter()
        self.loci: list[Fragment] | None = None  # set to a list to collect the skipped records' fragments
        self.empty_samples: dict[str, str | None] = {}  # those whose files gave no circle, with their labels
        self._first: list[str] = []
        self._reported = False
        self._spool = folder and (folder / "skipped.csv").open("w+", encoding="utf-8", newline="")

    @property
    def count(self) -> int:
        return self.reasons.total()

    def add(self, file: str, line: int | None, name: str, problem: Problem, loci: Sequence[Fragment] = ()) -> None:
        self.reasons[problem.reason] += 1
        if len(self._first) < 3:
            self._first.append(f"{name} ({problem})" if line is None else f"{name} ({file}:{line}, {problem})")
        if self._spool:
            csv.writer(self._spool).writerow([file, line, name, problem])
        if self.loci is not None:
            self.loci += loci

    def rows(self) -> Iterator[list[str]]:
        if self._spool:
            self._spool.seek(0)
            yield from csv.reader(self._spool)

    def report(self, listing: Path | None = None) -> None:
        if not self.count or self._reported:
            return
        self._reported = True
        where = f"listed in {listing}" if listing else f"first: {'; '.join(self._first)}"
        counts = ", ".join(f"{count:,} {reason.text}" for reason, count in self.reasons.most_common())
        log.warning(f"Skipped {self.count:,} record{'s' * (self.count > 1)} ({counts}); {where}")
        if self.reasons[Reason.NOT_CIRCULAR]:
            log.info(f"Some records are marked as not circular; {Reason.NOT_CIRCULAR.advice}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None or error is GeneratorExit:
            self.report()
        if self._spool:
            self._spool.close()
