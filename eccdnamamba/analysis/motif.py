"""A motif, and the MEME text format."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..io.options import StrPath

_CODES = {"A": "A", "C": "C", "G": "G", "T": "T", "AC": "M", "AG": "R", "AT": "W", "CG": "S", "CT": "Y", "GT": "K"}
MOST_COLUMNS = 100
_LONGEST_UNIT, _LEAST_COPIES, _LEAST_REPEAT, _REPEAT_SHARE = 4, 3, 6, 0.7


@dataclass
class Motif:
    """`matrix` is (width, 4): the probabilities of A, C, G and T. `evidence` holds its columns of motifs.tsv.

    A discovered motif has a row of `sites` for each: the circle's index among the foreground and then the background,
    the offset of the site's first base in the circle, and 1 if it is on the minus strand.
    """

    id: str
    matrix: np.ndarray
    name: str = ""
    evidence: dict[str, Any] = field(default_factory=dict)
    sites: np.ndarray = field(default_factory=lambda: np.empty((0, 3), int), repr=False)

    @property
    def consensus(self) -> str:
        """One base where it has over half the weight and twice the next's; two where they have 75%; otherwise N."""
        letters = []
        for column in self.matrix:
            first, second = np.argsort(-column)[:2]
            alone = column[first] > max(0.5, 2 * column[second])
            pair = "".join(sorted("ACGT"[base] for base in ([first] if alone else [first, second])))
            letters.append(_CODES[pair] if alone or column[first] + column[second] > 0.75 else "N")
        return "".join(letters)

    @property
    def gc(self) -> float:
        return float(self.matrix[:, 1:3].sum(1).mean())

    @property
    def bits(self) -> np.ndarray:
        """The information in each column."""
        return 2 + (self.matrix * np.log2(self.matrix.clip(1e-9))).sum(1)

    @property
    def low_complexity(self) -> str | None:
        """The simple repeat, such as `(A)n` or `(CA)n`, if an unbroken run of it holds most of the information."""
        likeliest, bits = "".join("ACGT"[base] for base in self.matrix.argmax(1)), self.bits
        for size in range(1, _LONGEST_UNIT + 1):
            further = max(_LEAST_REPEAT, _LEAST_COPIES * size) - size
            for start in range(len(likeliest) - size - further + 1):
                end = next(
                    (i for i in range(start + size, len(bits)) if likeliest[i] != likeliest[i - size]), len(bits)
                )
                if end - start - size >= further and bits[start:end].sum() >= _REPEAT_SHARE * bits.sum():
                    return f"({likeliest[start : start + size]})n"
        return None


def read_lines(path: StrPath) -> list[str]:
    try:
        return Path(path).read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_meme(path: StrPath) -> list[Motif]:
    """The motifs of a database, or of STREME's streme.txt. memelite's reader would drop one that is cut short."""
    lines = read_lines(path)
    starts = [index for index, line in enumerate(lines) if line.split()[:1] == ["MOTIF"] and line.split()[1:]]
    if not starts:
        raise InputError(f"{path}: there is no MOTIF line; it must be in MEME's text format, as streme.txt is")
    motifs = []
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        _, identifier, name, *_ = *lines[start].split(), ""
        try:
            motifs.append(Motif(identifier, _matrix(iter(lines[start:end])), name))
        except ValueError as error:
            raise InputError(f"{path}, line {start + 1:,}: motif {identifier} {error}") from None
    return motifs


def _matrix(lines: Iterator[str]) -> np.ndarray:
    header = next((line for line in lines if line.lstrip().startswith("letter-probability")), "")
    rows = []
    for line in filter(str.strip, lines):
        if not re.fullmatch(r"(\s*\d*\.?\d+([eE][-+]?\d+)?(?!\S))+\s*", line):
            break
        rows.append([float(cell) for cell in line.split()])
    stated = re.search(r"\bw=\s*(\d+)", header)
    if not rows or any(len(row) != 4 or not sum(row) for row in rows):
        raise ValueError("has no letter-probability matrix with a column each for A, C, G and T")
    if stated and int(stated[1]) != len(rows):
        raise ValueError(f"has {len(rows)} rows of the {stated[1]} that it states")
    if len(rows) > MOST_COLUMNS:
        raise ValueError(f"is {len(rows):,} bases wide, and the limit is {MOST_COLUMNS}")
    return np.array(rows) / np.sum(rows, axis=1, keepdims=True)


def write_meme(path: Path, motifs: Iterable[Motif]) -> None:
    parts = ["MEME version 5", "ALPHABET= ACGT", "strands: + -"]
    parts.append("Background letter frequencies\nA 0.25 C 0.25 G 0.25 T 0.25")  # the default, but Biopython needs it
    for motif in motifs:
        header = f"letter-probability matrix: alength= 4 w= {len(motif.matrix)}"
        if "e_value" in motif.evidence:
            header += f" nsites= {motif.evidence['circles']} E= {motif.evidence['e_value']:.2g}"
        rows = (" ".join(f"{value:.6f}" for value in row) for row in motif.matrix)
        parts.append("\n".join([f"MOTIF {motif.id} {motif.name or motif.consensus}", header, *rows]))
    path.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
