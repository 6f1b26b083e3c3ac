"""Finding a table's columns by their usual names, or by the names that the user gave."""

import re
import unicodedata
from collections.abc import Sequence

from ..errors import InputError
from .genome import ASSEMBLY_NAMES
from .options import ReadOptions

# Best first. Case, spaces and punctuation are ignored.
USUAL_NAMES = {
    "id": "id eccid eccdnaid circleid sequenceid seqid fastaid recordid name circlename identifier accession",
    "sequence": "sequence seq dna dnasequence dnaseq eccdnasequence nucleotidesequence sequences",
    "chrom": "chrom chr chromosome seqnames seqname chrname chromosomename contig",
    "start": "start chromstart startposition startpos begin",
    "end": "end chromend endposition endpos stop",
    "strand": "strand",
    "location": "mergeregion location locus region regions coordinates position",
    "label": "label labels class classlabel category target y",
}
LOCUS_ROLES = ("chrom", "start", "end")
_NAMES = {role: names.split() for role, names in USUAL_NAMES.items()}
_ASSEMBLY = re.compile(f"({'|'.join(ASSEMBLY_NAMES)})$")  # as in start_hg19


def column_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"\(bp\)", "", unicodedata.normalize("NFKC", name[:200]).casefold()))


class Columns:
    def __init__(self, header: Sequence[str], options: ReadOptions, place: str = "") -> None:
        self.header = [name.strip() for name in header]
        self.keys = [column_key(name) for name in header]
        self.options = options
        self.place = place

    def matches(self, role: str) -> list[int]:
        """The columns that could serve as `role`, under the best name that is present."""
        if given := getattr(self.options, f"{role}_column", None):
            return self.named(given)
        return self.usual(role)

    def usual(self, role: str) -> list[int]:
        bare = [_ASSEMBLY.sub("", key) for key in self.keys]
        name = next((name for name in _NAMES[role] if name in bare), None)
        return [i for i, key in enumerate(bare) if key == name]

    def named(self, name: str) -> list[int]:
        exact = [i for i, text in enumerate(self.header) if text == name]
        return exact or [i for i, key in enumerate(self.keys) if key and key == column_key(name)]

    def find(self, role: str) -> int | None:
        """The one column for `role`. A column that the user named must be there."""
        if given := getattr(self.options, f"{role}_column", None):
            return self.require(given, f"--{role}-column")
        return self.only(self.usual(role))

    def require(self, name: str, flag: str) -> int:
        if (index := self.only(self.named(name))) is None:
            raise self.missing(f"no column {name!r} for {flag}")
        return index

    def only(self, found: list[int]) -> int | None:
        if len(found) > 1:
            names = " and ".join(repr(self.header[i]) for i in found)
            raise InputError(
                f"{self.place}: columns {names} mean the same; keep one, or name it with a --...-column flag"
            )
        return found[0] if found else None

    def unrecognised(self) -> InputError:
        """The error for a header that holds neither sequences nor coordinates."""
        for role in ("sequence", *LOCUS_ROLES):
            if (given := getattr(self.options, f"{role}_column")) and not self.named(given):
                return self.missing(f"no column {given!r} for --{role}-column")
        absent = ", ".join(role for role in LOCUS_ROLES if not self.matches(role))
        return self.missing(
            f"no sequence column, and no {absent} for coordinates; add a header, or name the columns with "
            "--sequence-column, or with --chrom-column, --start-column and --end-column"
        )

    def missing(self, what: str) -> InputError:
        names = ", ".join(name[:30] for name in self.header[:30] if name)
        return InputError(f"{self.place}: {what}; the columns are: {names}")
