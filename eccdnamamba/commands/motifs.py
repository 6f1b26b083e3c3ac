"""`motifs`: the paper's section 5, from circles to motifs, factors and gene sets."""

import logging
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from ..analysis.contrasts import Contrast, compare, outcome_contrasts, positive_class
from ..analysis.factors import Database, enrich, read_gmt
from ..analysis.motif import read_meme
from ..errors import InputError
from ..io import Output, folder_output
from ..io.cells import is_dna
from ..io.sources import describe
from ..options import MotifsOptions
from ..reports.motif_report import MOTIF_FILES, write_results
from . import command

log = logging.getLogger(__name__)

_MOST_NAMED = 3

Findings = tuple[str, list[Contrast]]  # what was read, in a sentence or two, and what was found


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
        find = _by_prediction if options.model is not None else _given if options.motifs_file else _by_set
        inputs, contrasts = find(options, output)
        for contrast in contrasts:
            log.info(f"{contrast.name}: {contrast.note}")
            contrast.matches = database.match(contrast.found, options.match_repeats)
            contrast.factors = database.rank_factors(contrast.matches)
            contrast.families = database.count_families(contrast.factors)
            contrast.gene_sets = None if gene_sets is None else enrich(contrast.factors, gene_sets, options.seed)
        if options.output is None:
            return contrasts
        write_results(output.path, contrasts, inputs, database.name, options.match_repeats)
    log.info(f"Wrote motifs.tsv, motifs.meme, the sites, the factors and report.html to {options.output}")
    return contrasts


def _files_of(model: object) -> list[Path]:
    if model is None:
        return []
    from ..hub.files import files_in_use  # it imports torch

    return files_in_use(model)


def _names(*sources: Any) -> list[str | None]:
    """The files or data sets that were given, with their folders only where that tells the sources apart."""

    def listed(source: Any, depth: int) -> str | None:
        items = source if isinstance(source, list | tuple) else [source]
        paths = [Path(item) for item in items if isinstance(item, str | PathLike) and not is_dna(str(item))]
        more = f" and {len(paths) - _MOST_NAMED:,} more" * (len(paths) > _MOST_NAMED)
        return ", ".join(Path(*path.parts[-depth:]).as_posix() for path in paths[:_MOST_NAMED]) + more or None

    choices = ([listed(source, depth) for source in sources] for depth in (1, 2, 3))
    return next((names for names in choices if len(set(names)) == len(sources)), [None] * len(sources))


def _given(options: MotifsOptions, output: Output) -> Findings:
    path = Path(options.motifs_file or "")
    given = read_meme(path)
    contrast = Contrast("given", f"{len(given):,} motifs from {path.name}.", given)
    return "No circles were compared.", [contrast]


def _by_set(options: MotifsOptions, output: Output) -> Findings:
    foreground, background = (list(output.read(source, options)) for source in (options.source, options.background))
    first, second = _names(options.source, options.background)
    name = f"{first or 'input'} vs {second or 'background'}"
    try:
        contrast = compare(name, "", foreground, background, options, "swap the input and --background")
    except InputError as error:
        raise InputError(f"{describe(options.source)} against {describe(options.background)}: {error}") from None
    return f"The foreground is {first or 'the input'}, and the background is {second or 'the other set'}.", [contrast]


def _by_prediction(options: MotifsOptions, output: Output) -> Findings:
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
    inputs = (
        f"The circles of {_names(options.source)[0] or 'the input'} were classified by "
        f"{Path(model.name).name or model.name}, and the positive class is {model.classes[positive]}. TP and TN are "
        "the true positives and true negatives, and FP and FN the false ones."
    )
    other_class = model.classes[1 - positive] if len(model.classes) == 2 else None
    return inputs, outcome_contrasts(circles, actual.tolist(), predicted, options, place, other_class)
