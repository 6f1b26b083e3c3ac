"""What a visitor gave, as circles. Errors name the record, and advise nothing that the app lacks."""

import re
import tempfile
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

from ...errors import InputError
from ...io import Circle, SkipLog, read_circles
from ...io.letters import normalise

MAX_BASES, MAX_CIRCLES = 2_000_000, 5_000
PASTED = "pasted text"
_WIDEST_WRAP, _MOST_NAMED = 120, 3
_ACCEPTED = "The app takes sequences, as FASTA, GenBank or a table; the command line reads more"


def pasted_circles(text: str) -> list[Circle]:
    """The text is only ever a file's content: as a source, it could name a server's file."""
    if not text.strip():
        raise InputError("Paste a sequence, upload a file, or choose an example")
    if text.lstrip().startswith(">"):
        _refuse_unnamed_records(text)
    elif not text.lstrip().startswith(("@", "LOCUS")) and "\t" not in text.strip():
        text = "".join(_as_fasta(text))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, PASTED)
        path.write_text(text + "\n", encoding="utf-8", errors="replace")
        return file_circles(path)


def file_circles(path: Path) -> list[Circle]:
    """Every record of the file, or an error."""
    circles: list[Circle] = []
    bases = 0
    try:
        with tempfile.TemporaryDirectory() as folder, SkipLog(Path(folder)) as skipped:
            for circle in read_circles(path, skipped=skipped, max_length=MAX_BASES):
                circles.append(circle)
                bases += len(circle.sequence)
                if bases > MAX_BASES or len(circles) > MAX_CIRCLES:
                    raise InputError(f"{path}: the app takes {MAX_BASES:,} bases or {MAX_CIRCLES:,} circles at most")
            _refuse_skipped(path, skipped)
    except InputError as error:
        raise InputError(_without_flags(str(error).replace(str(path), path.name))) from None
    return circles


def _refuse_skipped(path: Path, skipped: SkipLog) -> None:
    if skipped.count:
        named = [f"{name} (line {line}, {problem})" for _, line, name, problem in islice(skipped.rows(), _MOST_NAMED)]
        more = f" and {skipped.count - _MOST_NAMED:,} more" * (skipped.count > _MOST_NAMED)
        raise InputError(f"{path}: remove what cannot be used, which is {', '.join(named)}{more}")


def _without_flags(message: str) -> str:
    """The reader's advice follows a semicolon, and may be for the command line."""
    if not (advice := re.search(r"; [^;]*(?<![\w-])--[a-z]", message)):
        return message
    return f"{message[: advice.start()]}. {_ACCEPTED}"


def _blocks(text: str) -> Iterator[tuple[int, list[str]]]:
    """The runs of lines between blank ones, each with the number of its first."""
    for is_text, run in groupby(enumerate(text.splitlines(), 1), lambda pair: bool(pair[1].strip())):
        if is_text:
            numbers, lines = zip(*run, strict=True)
            yield numbers[0], [line.strip() for line in lines]


def _refuse_unnamed_records(text: str) -> None:
    last = ">"
    for number, lines in _blocks(text):
        if not (last.startswith(">") or lines[0].startswith(">")):
            advice = "give them a '>name' line, or remove the blank line"
            raise InputError(f"{PASTED}, line {number}: these bases follow a blank line; {advice}")
        last = lines[-1]


def _as_fasta(text: str) -> Iterator[str]:
    """Bare sequences, with blank lines between them. Lines are joined only if they look like one wrapped sequence."""
    for count, (number, lines) in enumerate(_blocks(text), 1):
        try:
            sequence = normalise("\n".join(lines))
        except InputError as error:
            raise InputError(f"{PASTED}, line {number} (pasted_{count}): {error}") from None
        if not _is_wrapped(lines):
            advice = "put a blank line between sequences, or a '>name' line above each"
            raise InputError(f"{PASTED}, line {number}: these lines may be one sequence or several; {advice}")
        yield f">pasted_{count}\n{sequence}\n"


def _is_wrapped(lines: list[str]) -> bool:
    sizes = [size for line in lines if (size := sum(map(str.isalpha, line.removeprefix("ORIGIN"))))]
    return len(sizes) < 2 or sizes[-1] <= min(sizes[:-1]) == max(sizes[:-1]) <= _WIDEST_WRAP
