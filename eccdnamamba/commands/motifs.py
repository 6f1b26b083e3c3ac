"""`motifs`: the paper's section 5, from circles to motifs, factors and gene sets."""

import logging
from importlib.util import find_spec
from pathlib import Path

from ..analysis.contrasts import Contrast, compare, outcome_contrasts, positive_class
from ..analysis.factors import Database, enrich, read_gmt
from ..analysis.motif import read_meme
from ..errors import InputError
from ..io import Output, folder_output
from ..io.sources import describe
from ..options import MotifsOptions
from ..reports.motif_report import MOTIF_FILES, write_results
from . import command

log = logging.getLogger(__name__)


@command
def motifs(options: MotifsOptions) -> list[Contrast]:
    """A `Contrast` is returned for each comparison, and written to `output` if one is given.

    Give `source` with `background`, or labelled circles with `model`, or only a `motifs_file`.
    """
    if missing := [name for name in ("memelite", "pyjaspar", "gseapy") if not find_spec(name)]:
        raise InputError(f"motifs needs {missing[0]}: in the checkout, run pip install '.[analysis]'")
    with folder_output(options, MOTIF_FILES, "motifs", _files_of(options.model)) as output:
        database = Database.load(options.database)
        gene_sets = None if options.gene_sets is None else read_gmt(options.gene_sets)
        contrasts = _by_prediction(options, output) if options.model is not None else [_given(options, output)]
        for contrast in contrasts:
            log.info(f"{contrast.name}: {contrast.note}")
            contrast.matches = database.match(contrast.found)
            contrast.factors = database.rank_factors(contrast.matches)
            contrast.families = database.count_families(contrast.factors)
            contrast.gene_sets = None if gene_sets is None else enrich(contrast.factors, gene_sets, options.seed)
        if options.output is None:
            return contrasts
        write_results(output.path, contrasts, database.name)
    log.info(f"Wrote motifs.tsv, motifs.meme, the factors and report.html to {options.output}")
    return contrasts


def _files_of(model: object) -> list[Path]:
    if model is None:
        return []
    from ..hub.files import files_in_use  # it imports torch

    return files_in_use(model)


def _given(options: MotifsOptions, output: Output) -> Contrast:
    if options.motifs_file is not None:
        given = read_meme(options.motifs_file)
        return Contrast("given", f"{len(given):,} motifs from {Path(options.motifs_file).name}.", given)
    foreground, background = (list(output.read(source, options)) for source in (options.source, options.background))
    try:
        return compare("input vs background", "", foreground, background, options)
    except InputError as error:
        raise InputError(f"{describe(options.source)} against {describe(options.background)}: {error}") from None


def _by_prediction(options: MotifsOptions, output: Output) -> list[Contrast]:
    from ..evaluation.tasks import Classification  # torch is slow to import, and needed only here
    from ..inference.loading import load_for

    model, place = load_for(options), describe(options.source)
    positive = positive_class(model.classes, options.positive, model.name)
    log.info(f"The positive class is {model.classes[positive]}")
    circles = list(
        model.within_range(output.read(options.source, options.for_model(model.config), True), output.skipped)
    )
    actual = Classification(model.classes).targets(circles, place) == positive
    predicted = [row["label"] == model.classes[positive] for _, row in model.predictions(circles)]
    return outcome_contrasts(circles, actual.tolist(), predicted, options, place)
