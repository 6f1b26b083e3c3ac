"""A scan's two bedGraph tracks: the score, and beside it the GC content."""

import gzip
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from .options import StrPath
from .writers import output_suffix, text_output

TRACK_SUFFIXES = (".bedgraph", ".bedgraph.gz")
_GC_HEADER = 'track type=bedGraph name="GC content" description="GC content, from eccdnamamba scan"\n'


class Window(NamedTuple):
    """An interval of the track, 0-based and half-open. `score` is None outside the model's training range."""

    chrom: str
    start: int
    end: int
    score: float | None
    gc: float


def gc_track(output: StrPath, force: bool) -> Path:
    """`NAME.gc.bedgraph`. The user did not name that file, so only an earlier scan's may be replaced."""
    name, length = Path(output).name, len(output_suffix(output, TRACK_SUFFIXES))
    path = Path(output).with_name(f"{name[:-length]}.gc{name[-length:]}")
    if path.is_file() and not force and not _is_gc_track(path):
        raise InputError(
            f"{path}: this file was not written by eccdnamamba, and it would be replaced; "
            "choose another output, or give --force"
        )
    return path


def _is_gc_track(path: Path) -> bool:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as handle:
            return handle.read(len(_GC_HEADER)) == _GC_HEADER.encode()
    except (OSError, EOFError):
        return False


def write_tracks(scores: Path, gc: Path, windows: Iterable[Window], name: str, description: str) -> None:
    name, description = (re.sub(r'["\s]+', " ", text) for text in (name, description))
    with text_output(scores) as score_file, text_output(gc) as gc_file:
        score_file.write(f'track type=bedGraph name="{name}" description="{description}"\n')
        gc_file.write(_GC_HEADER)
        for window in windows:
            place = f"{window.chrom}\t{window.start}\t{window.end}"
            gc_file.write(f"{place}\t{window.gc:.4g}\n")
            if window.score is not None:
                score_file.write(f"{place}\t{window.score:.5g}\n")
