"""`motifs`: the paper's section 5, from circles to motifs, factors and gene sets."""

import logging
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import InputError, require_positive, require_seed
from ..io import Circle, SkipLog, atomic_directory, label_key, read_circles
from ..io.options import StrPath, for_model
from ..io.sources import describe, refuse_overwriting_input
from .discovery import LEAST_CIRCLES, discover
from .factors import Database, enrich, read_gmt
from .motif import read_meme
from .motif_report import Contrast, write_results

log = logging.getLogger(__name__)

_POSITIVE_WORDS = ("cancer", "tumor", "tumour", "disease", "authentic", "eccdna", "circle", "positive", "true", "1")
# Each mistake is set against the circles of its own class that were called rightly.
_CONTRASTS = (("TP", "TN"), ("FP", "TN"), ("FN", "TP"))
_FILES = ("motifs.tsv", "motifs.meme", "factors.tsv", "families.tsv", "gene_sets.tsv")


def motifs(
    source: Any = None,
    output: StrPath | None = None,
    *,
    background: Any = None,
    model: StrPath | None = None,
    positive: str | None = None,
    motifs_file: StrPath | None = None,
    database: StrPath | None = None,
    gene_sets: StrPath | None = None,
    match_gc: bool = True,
    threshold: float = 0.01,
    max_motifs: int = 50,
    seed: int = 0,
    trust_remote_code: bool = False,
    cut: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    batch_tokens: int | None = None,
    **read_options: Any,
) -> list[Contrast]:
    """Find motifs, match them to factors, and return a `Contrast` for each comparison; also written to `output`.

    Give `source` with `background`; or labelled circles with `model`, whose right and wrong calls of the `positive`
    class are compared; or only a `motifs_file`, such as STREME's streme.txt.
    """
    require_seed(seed)
    require_positive(threshold=threshold, max_motifs=max_motifs)
    has_source = source is not None and not (isinstance(source, list) and not source)
    if sum(way is not None for way in (background, model, motifs_file)) != 1 or has_source != (motifs_file is None):
        raise InputError("give INPUT with --background, or labelled INPUT with --model, or --motifs-file alone")
    if missing := [name for name in ("memelite", "pyjaspar", "gseapy") if not find_spec(name)]:
        raise InputError(f"motifs needs {missing[0]}: in the checkout, run pip install '.[analysis]'")
    if output is not None:
        if Path(output, "config.json").exists() or Path(output, "metrics.json").exists():
            raise InputError(f"{output}: this folder holds another report, which would be lost; choose another output")
        for name in _FILES:
            refuse_overwriting_input(Path(output, name), [source, background, motifs_file, database, gene_sets], None)
    known, sets = Database.load(database), None if gene_sets is None else read_gmt(gene_sets)
    search: dict[str, Any] = {"match_gc": match_gc, "threshold": threshold, "max_motifs": max_motifs, "seed": seed}

    with SkipLog(output) as skipped:
        options = for_model(None if model is None else _topology(model), {"skipped": skipped, **read_options})
        if motifs_file is not None:
            given = read_meme(motifs_file)
            contrasts = [Contrast("given", f"{len(given):,} motifs from {Path(motifs_file).name}.", given)]
        elif model is None:
            ours, theirs = (list(read_circles(circles, **options)) for circles in (source, background))
            try:
                contrasts = [_compare("input vs background", "", ours, theirs, **search)]
            except InputError as error:
                raise InputError(f"{describe(source)} against {describe(background)}: {error}") from None
        else:
            running = {"trust_remote_code": trust_remote_code, "cut": cut, "device": device, "dtype": dtype}
            circles = list(read_circles(source, labelled=True, **options))
            outcomes = _outcomes(circles, describe(source), model, positive, batch_tokens=batch_tokens, **running)
            contrasts = list(_paper_contrasts(outcomes, search, describe(source)))
        for contrast in contrasts:
            log.info(f"{contrast.name}: {contrast.note}")
            contrast.matches = known.match(contrast.found)
            contrast.factors = known.rank_factors(contrast.matches)
            contrast.families = known.count_families(contrast.factors)
            contrast.gene_sets = None if sets is None else enrich(contrast.factors, sets, seed)
        if output is not None:
            rerun = Path(output, "factors.tsv").exists()
            with atomic_directory(output) as staging:
                write_results(staging, contrasts, known.name)
            if rerun and sets is None:
                Path(output, "gene_sets.tsv").unlink(missing_ok=True)
            log.info(f"Wrote motifs.tsv, motifs.meme, the factors and report.html to {output}")
    return contrasts


def _compare(name: str, prefix: str, primary: list[Circle], background: list[Circle], **search: Any) -> Contrast:
    sizes = f"{len(primary):,} circles against {len(background):,}"
    if min(len(primary), len(background)) < LEAST_CIRCLES:
        raise InputError(f"{sizes} are too few; each set needs {LEAST_CIRCLES}")
    result = discover(primary, background, **search)
    for rank, motif in enumerate(result.motifs, start=1):
        motif.id = f"{prefix}{rank}"
    note = (
        f"{sizes}, of which {result.comparable:,} could be matched in length{' and GC' * search['match_gc']}. "
        f"STREME-style discovery tested {result.tested:,} motifs on held-out circles, and kept {len(result.motifs):,} "
        f"with an E-value of at most {search['threshold']:g}."
    )
    return Contrast(
        name, note + " It stopped at --max-motifs." * (len(result.motifs) == search["max_motifs"]), result.motifs
    )


def _paper_contrasts(outcomes: dict[str, list[Circle]], search: dict[str, Any], place: str) -> Iterator[Contrast]:
    refused = []
    for first, second in _CONTRASTS:
        name = f"{first} vs {second}"
        try:
            yield _compare(name, f"{first}-", outcomes[first], outcomes[second], **search)
        except InputError as error:
            refused.append(f"{name}: {error}")
            yield Contrast(name, f"Not compared: {error}.")
    if len(refused) == len(_CONTRASTS):
        raise InputError(f"{place}: no contrast can be made; {refused[0]}")


def _topology(model: StrPath) -> str | None:
    from ..loading import stated_config  # it imports torch

    return stated_config(str(model)).get("topology")


def _outcomes(
    circles: list[Circle], place: str, model: StrPath, positive: str | None, **running: Any
) -> dict[str, list[Circle]]:
    """The circles by whether they are of the positive class, and whether they were called so."""
    from ..inference import class_index, predict  # torch is slow to import, and needed only here
    from ..loading import stated_config
    from ..training.tasks import Classification

    classes = [str(name) for name in stated_config(str(model)).get("id2label", {}).values()]
    if len(classes) < 2:
        raise InputError(f"{model}: this model is not a classifier; train one with `eccdnamamba finetune`")
    usual = [name for name in classes if label_key(name) in _POSITIVE_WORDS]
    if positive is None and (len(classes) > 2 or len(usual) != 1):
        raise InputError(f"{model}: name the class of interest with --positive: one of {', '.join(classes)}")
    index = class_index(classes, usual[0] if positive is None else positive, "--positive")
    truth = Classification(classes).targets(circles, place) == index
    log.info(f"The positive class is {classes[index]}")
    outcomes: dict[str, list[Circle]] = {"TP": [], "TN": [], "FP": [], "FN": []}
    rows = predict(circles, model=model, max_length=None, **running) or []
    for circle, real, row in zip(circles, truth, rows, strict=True):
        called = row["label"] == classes[index]
        outcomes[("T" if called == real else "F") + ("P" if called else "N")].append(circle)
    return outcomes
