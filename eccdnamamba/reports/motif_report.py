"""The files that `motifs` writes."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath

from ..analysis.contrasts import Contrast
from ..analysis.factors import LEAST_IN_GENE_SET, MOST_E, Match
from ..analysis.motif import Motif, write_meme
from ..analysis.sites import SITE_COLUMNS
from ..io import write_table
from .page import heading, page, paragraph, rounded, table

_EVIDENCE = ("circles", "share", "background_share", "odds_ratio", "log10_p", "e_value")
_COLUMNS = {
    "motifs": ("id", "consensus", "width", "gc", *_EVIDENCE, "best_match", "match_id", "match_e_value"),
    "sites": SITE_COLUMNS,
    "factors": ("factor", "family", "motifs", "score"),
    "families": ("family", "factors", "share", "database_share"),
    "gene_sets": ("gene_set", "nes", "p_value", "fdr", "leading_edge"),
}
_LAST_COLUMNS = {"motifs": ("low_complexity",)}  # after `contrast`
MOTIF_FILES = (*(f"{name}.tsv" for name in _COLUMNS), "motifs.meme", "report.html")
_COLOURS = {"A": "#109648", "C": "#255c99", "G": "#f7a32b", "T": "#d62839"}
_SHOWN = 15


def write_results(folder: Path, contrasts: list[Contrast], inputs: str, database: str, match_repeats: bool) -> None:
    for name, columns in _COLUMNS.items():
        if any(getattr(contrast, name) is not None for contrast in contrasts):
            header = [*columns, "contrast", *_LAST_COLUMNS.get(name, ())]
            rows = ({**row, "contrast": own.name} for own in contrasts for row in getattr(own, name) or [])
            write_table(folder / f"{name}.tsv", header, ([rounded(row.get(key)) for key in header] for row in rows))
    write_meme(folder / "motifs.meme", (motif for contrast in contrasts for motif in contrast.found))
    method = paragraph(
        "A discovered motif's shares and odds ratio compare matched circles. "
        f"Matches are Tomtom's against {database}, with an E-value under {MOST_E:g}. A match says that two matrices "
        "look alike, not that the factor binds. A factor's score is the sum of -log10 E over the motifs that match it."
    )
    parts = (part for contrast in contrasts for part in _section(contrast, match_repeats))
    (folder / "report.html").write_text(
        page("eccDNAMamba: motifs", [paragraph(inputs), *parts, heading("Method"), method]), encoding="utf-8"
    )


def _section(contrast: Contrast, match_repeats: bool) -> Iterator[Markup]:
    yield heading(contrast.name)
    yield paragraph(contrast.note, lead=True)
    if not contrast.found:
        return
    header = ["motif", "logo", "in circles", "in background", "odds ratio", "log10 p", "best match", "its logo"]
    yield table(header, map(_motif_cells, contrast.found, contrast.matches))
    if any(motif.low_complexity for motif in contrast.found):
        outcome = "doubt its matches" if match_repeats else "it is not matched unless you give --match-repeats"
        yield paragraph(
            "A motif of low complexity is a simple repeat, such as the poly-A tail of an Alu. It resembles some "
            f"factors' matrices whether or not they bind it, so {outcome}."
        )
    for name, title in (("factors", "Factors"), ("families", "Families"), ("gene_sets", "Gene sets")):
        if rows := getattr(contrast, name):
            yield paragraph(f"{title}: the first {min(_SHOWN, len(rows))} of the {len(rows):,} in {name}.tsv.")
            cells = ([rounded(row[column]) for column in _COLUMNS[name]] for row in rows[:_SHOWN])
            yield table([column.replace("_", " ") for column in _COLUMNS[name]], cells)
    if contrast.gene_sets == []:
        yield paragraph(f"No gene set holds {LEAST_IN_GENE_SET} or more of the ranked factors, short of all.")


def _motif_cells(motif: Motif, matches: list[Match]) -> list[Any]:
    forms = {"share": ".1%", "background_share": ".1%", "odds_ratio": ".2f", "log10_p": ".1f"}
    figures = [format(motif.evidence[name], form) if motif.evidence else "" for name, form in forms.items()]
    match: list[Any] = ["" if motif.low_complexity else "none", ""]
    for target, e_value, flipped in matches[:1]:
        shown = Motif("", target.matrix[::-1, ::-1] if flipped else target.matrix)
        match = [f"{target.name or target.id} (E {e_value:.1g})", logo(shown)]
    flag = f": low complexity, {motif.low_complexity}" if motif.low_complexity else ""
    return [motif.id + flag, logo(motif), *figures, *match]


@cache
def _outline(letter: str) -> str:
    """The letter as an SVG path that fills the unit square."""
    path = TextPath((0, 0), letter, prop=FontProperties(family="DejaVu Sans", weight="bold"))
    box = path.get_extents()
    rings = ((np.asarray(ring) - box.min) / box.size for ring in path.to_polygons())
    return "".join("M" + "L".join(f"{x:.2f} {1 - y:.2f}" for x, y in ring) + "Z" for ring in rings)


def logo(motif: Motif) -> Markup:
    """Inline SVG, two bits high. A plotting library takes a thousand times as long."""
    letters = []
    for place, heights in enumerate(motif.matrix * motif.bits[:, None]):
        top = 2.0
        for base in np.argsort(heights):
            top -= heights[base]
            if heights[base] > 0.02:
                move = f"translate({place} {top:.2f}) scale(.94 {heights[base]:.2f})"
                letter = "ACGT"[base]
                letters.append(f'<path fill="{_COLOURS[letter]}" transform="{move}" d="{_outline(letter)}"/>')
    size = (
        f'width="{11 * len(motif.matrix)}" height="40" viewBox="0 0 {len(motif.matrix)} 2" preserveAspectRatio="none"'
    )
    return Markup(f'<svg role="img" aria-label="{motif.consensus}" {size}>{"".join(letters)}</svg>')
