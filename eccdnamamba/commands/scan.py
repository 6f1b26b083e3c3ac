"""`scan`. It streams, so memory does not grow with the genome."""

import logging
from dataclasses import replace
from pathlib import Path

from ..analysis.contrasts import positive_class
from ..data.genome_windows import chosen_regions
from ..errors import InputError
from ..inference.loading import load_for
from ..inference.model import LoadedModel
from ..inference.scanning import Scanner
from ..io import file_output
from ..io.genome import Genome
from ..io.saved_scores import SavedScores
from ..io.track_writer import TRACK_SUFFIXES, Window, gc_track, write_tracks
from ..options import ScanOptions
from . import command

log = logging.getLogger(__name__)


@command
def scan(options: ScanOptions) -> list[Window] | None:
    """Without an `output`, the windows are returned, each with its `chrom`, `start`, `end`, `score` and `gc`.

    With one, a scan that was stopped goes on where it was when it is run again.
    """
    gc_options = replace(options, output=options.output and gc_track(options.output, options.force))
    with (
        file_output(options, TRACK_SUFFIXES) as output,
        file_output(gc_options, TRACK_SUFFIXES) as gc_output,
        Genome(options.genome) as genome,
    ):
        regions, model = chosen_regions(genome, options.region), load_for(options)
        scanner = Scanner(model, _column(model, options.positive), options.window, options.step or options.window)
        if options.output is None:
            windows = list(scanner.windows(genome, regions, None))
            _report_blanks(scanner)
            return windows
        saved = SavedScores(Path(options.output).resolve(), output.scratch, scanner.settings)
        about = f"{scanner.column} of {Path(model.name).name}, in windows of {options.window} bp"
        write_tracks(output.path, gc_output.path, scanner.windows(genome, regions, saved), scanner.column, about)
    saved.remove()
    _report_blanks(scanner)
    log.info(f"Wrote {scanner.column} of {scanner.scored:,} windows to {options.output}, and GC to {gc_options.output}")
    return None


def _column(model: LoadedModel, positive: str | None) -> str:
    if len(classes := model.classes) > 1:
        return f"p_{classes[positive_class(classes, positive, model.name)]}"
    if positive is not None:
        raise InputError(f"--positive has no effect with {model.name}, which predicts a quantity; leave it out")
    return "value"


def _report_blanks(scanner: Scanner) -> None:
    if scanner.in_gaps:
        log.info(f"Windows left empty, as they hold an N or their chromosome is too short: {scanner.in_gaps:,}")
    if scanner.out_of_range:
        log.warning(
            f"Windows whose GC content is outside the model's training range: {scanner.out_of_range:,}. "
            "They have no score; --force gives them one"
        )
    if not scanner.scored:
        log.warning("No window has a score")
