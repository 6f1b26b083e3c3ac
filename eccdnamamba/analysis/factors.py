"""From motifs to transcription factors, their families, and gene sets."""

import logging
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..io.options import StrPath
from .motif import Motif, read_lines, read_meme

MOST_E = 1.0  # of a match: below it, -log10 E is positive
LEAST_IN_GENE_SET = 3
_LEAST_TARGETS = 25
_UNKNOWN = "unknown"


class Match(NamedTuple):
    target: Motif
    e_value: float
    flipped: bool


def factors_of(target: Motif) -> list[str]:
    """Gene symbols from JASPAR's `Fos::Jun`, CIS-BP's `(TFAP2D)_(Mus_musculus)_(DBD_0.8)`, or a plain name."""
    name = re.sub(r"^\((.+?)\)_\(.*|^MA\d+\.\d+\.(.+)|^(.+?)\(var\.\d+\)$", r"\1\2\3", target.name or target.id)
    return name.upper().split("::")


@cache
def _jaspar() -> tuple[str, list[Motif], dict[str, str]]:
    from pyjaspar import jaspardb

    library, motifs = jaspardb(), []
    families: dict[str, str] = {}
    for record in library.fetch_motifs(collection="CORE", tax_group="vertebrates"):
        counts = np.array([record.counts[base] for base in "ACGT"]).T
        motifs.append(Motif(record.matrix_id, counts / counts.sum(1, keepdims=True), record.name))
        if len(names := factors_of(motifs[-1])) == len(record.tf_class):
            families |= dict(zip(names, record.tf_class, strict=True))
    return f"{library.release} CORE vertebrates", motifs, families


@dataclass
class Database:
    """Known motifs. A factor's family is its DNA-binding class in JASPAR, whichever database names it."""

    name: str
    motifs: list[Motif]
    families: dict[str, str]

    @classmethod
    def load(cls, path: StrPath | None) -> "Database":
        name, motifs, families = _jaspar()
        if path is not None:
            name, motifs = str(path).replace("\\", "/").rpartition("/")[2], read_meme(path)
            if len(motifs) < _LEAST_TARGETS:
                raise InputError(f"{path}: it has {len(motifs)} motifs, and Tomtom needs at least {_LEAST_TARGETS}")
        return cls(name, motifs, families)

    def match(self, motifs: Sequence[Motif], repeats: bool = False) -> list[list[Match]]:
        """Each motif's matches by Tomtom, on either strand, best first. A simple repeat has none without `repeats`."""
        wanted = [repeats or not motif.low_complexity for motif in motifs]
        matches = iter(self._tomtom([*compress(motifs, wanted)]))
        return [next(matches) if is_wanted else [] for is_wanted in wanted]

    def _tomtom(self, motifs: Sequence[Motif]) -> list[list[Match]]:
        if not motifs:
            return []
        from memelite import tomtom

        p, _, _, _, strands = tomtom([motif.matrix.T for motif in motifs], [known.matrix.T for known in self.motifs])
        e_values = p.clip(1e-16) * len(self.motifs)  # smaller p-values are lost to rounding
        return [
            [
                Match(self.motifs[i], float(row[i]), bool(strand[i]))
                for i in row.argsort(kind="stable")
                if row[i] < MOST_E
            ]
            for row, strand in zip(e_values, strands, strict=True)
        ]

    def rank_factors(self, matches: Sequence[Sequence[Match]]) -> list[dict[str, Any]]:
        """By the sum of -log10 E over the motifs that match each factor, so both their number and their fit count."""
        scores = defaultdict(list)
        for found in matches:
            best = {name: match.e_value for match in reversed(found) for name in factors_of(match.target)}
            for name, e_value in best.items():
                scores[name].append(-float(np.log10(e_value)))
        rows = [
            {"factor": name, "family": self.families.get(name, _UNKNOWN), "motifs": len(values), "score": sum(values)}
            for name, values in sorted(scores.items())
        ]
        return sorted(rows, key=lambda row: (-row["score"], -row["motifs"]))  # type: ignore[operator]

    def count_families(self, ranking: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """Beside each family's share of the database, since a large family matches often by its size alone."""
        names = {name for known in self.motifs for name in factors_of(known)}
        everyone = Counter(self.families.get(name, _UNKNOWN) for name in names)
        return [
            {
                "family": name,
                "factors": count,
                "share": count / len(ranking),
                "database_share": everyone[name] / len(names),
            }
            for name, count in Counter(row["family"] for row in ranking).most_common()
        ]


def read_gmt(path: StrPath) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(read_lines(path), start=1):
        if not line.strip():
            continue
        name, *cells = (cell.strip() for cell in line.split("\t"))
        if not cells:
            raise InputError(f"{path}, line {number:,}: a GMT line is a name, a description and genes, between tabs")
        sets[name] = sorted({*sets.get(name, []), *(gene.upper() for gene in cells[1:] if gene)})
    if not any(sets.values()):
        raise InputError(f"{path}: it holds no gene set")
    return sets


def enrich(ranking: Sequence[dict[str, Any]], sets: dict[str, list[str]], seed: int) -> list[dict[str, Any]]:
    """GSEA-Preranked, for the sets that hold a few of the ranked factors and not all."""
    import gseapy
    import pandas as pd

    scores = pd.Series({row["factor"]: row["score"] for row in ranking}, dtype=float)
    shared = {name: [gene for gene in genes if gene in scores] for name, genes in sets.items()}
    usable = {name: genes for name, genes in shared.items() if LEAST_IN_GENE_SET <= len(genes) < len(scores)}
    if not usable:
        return []
    logging.disable(logging.WARNING)  # it remarks on tied scores, which the members of a dimer always have
    try:
        with warnings.catch_warnings(action="ignore"):
            result = gseapy.prerank(scores, usable, min_size=1, max_size=len(scores), seed=seed, no_plot=True).res2d
    finally:
        logging.disable(logging.NOTSET)
    columns = {
        "Term": "gene_set",
        "NES": "nes",
        "NOM p-val": "p_value",
        "FDR q-val": "fdr",
        "Lead_genes": "leading_edge",
    }
    return result.sort_values(["FDR q-val", "NOM p-val"])[list(columns)].rename(columns=columns).to_dict("records")
