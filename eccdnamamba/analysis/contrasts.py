"""Which sets of circles are compared, and what is found."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError
from ..inference.classes import class_index
from ..io import Circle, label_key
from ..options import MotifsOptions
from .discovery import LEAST_CIRCLES, discover
from .factors import Match
from .motif import Motif
from .sites import site_rows

_POSITIVE_WORDS = ("cancer", "tumor", "tumour", "disease", "authentic", "eccdna", "circle", "positive", "true", "1")
# Each kind of mistake is compared with the correct predictions of its own class.
_CONTRASTS = (("TP", "TN"), ("FP", "TN"), ("FN", "TP"))


@dataclass
class Contrast:
    """One comparison of two sets. `note` says what was compared, or why nothing was."""

    name: str
    note: str
    found: list[Motif] = field(default_factory=list)
    matches: list[list[Match]] = field(default_factory=list)
    factors: list[dict[str, Any]] = field(default_factory=list)
    families: list[dict[str, Any]] = field(default_factory=list)
    gene_sets: list[dict[str, Any]] | None = None
    foreground: Sequence[Circle] = field(default=(), repr=False)
    background: Sequence[Circle] = field(default=(), repr=False)

    @property
    def motifs(self) -> list[dict[str, Any]]:
        """The rows of motifs.tsv."""
        rows = []
        for motif, matches in zip(self.found, self.matches, strict=True):
            row = {"id": motif.id, "consensus": motif.consensus, "width": len(motif.matrix), "gc": motif.gc}
            row["low_complexity"] = motif.low_complexity
            for target, e_value, _ in matches[:1]:
                row |= {"best_match": target.name or target.id, "match_id": target.id, "match_e_value": e_value}
            rows.append(row | motif.evidence)
        return rows

    @property
    def sites(self) -> Iterator[dict[str, Any]]:
        """The rows of sites.tsv."""
        return (row for motif in self.found for row in site_rows(motif, self.foreground, self.background))


def compare(
    name: str, prefix: str, foreground: list[Circle], background: list[Circle], options: MotifsOptions, reverse: str
) -> Contrast:
    """`reverse` says how to make the opposite contrast, which is suggested if this one finds nothing."""
    sizes = f"{len(foreground):,} circles against {len(background):,}"
    if min(len(foreground), len(background)) < LEAST_CIRCLES:
        raise InputError(f"{sizes} are too few; each set needs {LEAST_CIRCLES}")
    search = {name: getattr(options, name) for name in ("match_gc", "threshold", "max_motifs", "seed")}
    result = discover(foreground, background, **search)
    for rank, motif in enumerate(result.motifs, start=1):
        motif.id = f"{prefix}{rank}"
    note = (
        f"{sizes}, of which {result.comparable:,} could be matched in length{' and GC' * options.match_gc}. "
        f"STREME-style discovery tested {result.tested:,} motifs on held-out circles, and kept {len(result.motifs):,} "
        f"with an E-value of at most {options.threshold:g}."
    )
    note += " It stopped at --max-motifs." * (len(result.motifs) == options.max_motifs)
    if reverse and not result.motifs:
        note += f" Only motifs that are more common in the first set were sought; for the reverse contrast, {reverse}."
    return Contrast(name, note, result.motifs, foreground=foreground, background=background)


def positive_class(classes: list[str], given: str | None, model: str) -> int:
    if len(classes) < 2:
        raise InputError(f"{model}: this model predicts a quantity, and motifs needs classes")
    usual = [name for name in classes if label_key(name) in _POSITIVE_WORDS]
    if given is None and (len(classes) > 2 or len(usual) != 1):
        raise InputError(f"{model}: name the class of interest with --positive: one of {', '.join(classes)}")
    return class_index(classes, usual[0] if given is None else given, "--positive")


def outcome_contrasts(
    circles: Sequence[Circle],
    actual: Sequence[bool],
    predicted: Sequence[bool],
    options: MotifsOptions,
    place: str,
    other_class: str | None,
) -> list[Contrast]:
    """The paper's three contrasts, from whether each circle is of the positive class, and is predicted to be.

    `other_class` is the negative class, if there is only one.
    """
    outcomes: dict[str, list[Circle]] = {"TP": [], "TN": [], "FP": [], "FN": []}
    for circle, is_positive, as_positive in zip(circles, actual, predicted, strict=True):
        outcomes[("T" if is_positive == as_positive else "F") + ("P" if as_positive else "N")].append(circle)
    contrasts, refusals = [], []
    for first, second in _CONTRASTS:
        name = f"{first} vs {second}"
        reverse = f"give --positive {shlex.quote(other_class)}" if other_class and first == "TP" else ""
        try:
            contrasts.append(compare(name, f"{first}-", outcomes[first], outcomes[second], options, reverse))
        except InputError as error:
            refusals.append(f"{name}: {error}")
            contrasts.append(Contrast(name, f"Not compared: {error}."))
    if len(refusals) == len(_CONTRASTS):
        raise InputError(f"{place}: no contrast can be made; {refusals[0]}")
    return contrasts
