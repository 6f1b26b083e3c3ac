"""Finding a table's columns by their usual names, or by the names that the user or the format gives."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from ..errors import InputError
from .assemblies import ASSEMBLY_NAME
from .options import NONE, ReadOptions

# Best first. Case, spaces and punctuation are ignored.
USUAL_NAMES = {
    "id": "id eccid eccdnaid circleid sequenceid seqid fastaid recordid name circlename identifier accession",
    "sequence": "sequence seq dna dnasequence dnaseq eccdnasequence nucleotidesequence sequences",
    "chrom": "chrom chr chromosome seqnames seqname chrname chromosomename contig",
    "start": "start chromstart startposition startpos begin",
    "end": "end chromend endposition endpos stop",
    "strand": "strand strands orientation orientations",
    "regions": "location locus region regions coordinates position fragments segments",
    "length": "length width size len totallength circlelength eccdnalength circlesize eccdnasize sequencelength",
    "label": "label labels class classlabel category target y",
    "sample": "sample sampleid samplename",
    "patient": "patient patientid patientno patientnumber donor donorid subject subjectid participant participantid "
    "individual",
    "assembly": "assembly genomeassembly genomebuild genomeversion build referenceversion referencegenome genome",
    "fragment_count": "fragmentcount segmentcount segtotal nfragments nsegments numfragments numsegments numregions "
    "nfrag nfrags nseg nsegs fragments segments",
    "order": "fragmentindex segmentindex segindex fragmentorder segmentorder order rank part",
    "block_sizes": "blocksizes",
    "block_starts": "blockstarts chromstarts",
    "source_file": "sourcefile",
    "footprint": "footprint",
}
LOCUS_ROLES = ("chrom", "start", "end")
_NAMES = {role: names.split() for role, names in USUAL_NAMES.items()}
_COUNTING = re.compile(r"(?:(?<=start)|(?<=end))0$|[01]based")  # as in start0 and `start (1-based)`


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"\(bp\)|_bp$", "", unicodedata.normalize("NFKC", name[:200]).casefold()))


@lru_cache(maxsize=4096)
def _bare(key: str) -> str:
    """A key without what it says of the assembly or the convention."""
    key = ASSEMBLY_NAME.sub("", re.sub(r"(?=mm\d+$)", " ", key)).strip()
    return _COUNTING.sub("", key)


class Columns:
    """`roles` are a format's own names for columns. `numbered` are second names for them all, such as `column_4`."""

    def __init__(
        self,
        header: Sequence[str],
        options: ReadOptions,
        place: str = "",
        roles: Mapping[str, str] | None = None,
        numbered: Sequence[str] = (),
    ) -> None:
        self.header = [name.strip() for name in header]
        self.keys = [column_key(name[:200]) for name in header]
        self.options = options
        self.place = place
        self.roles = roles or {}
        self.numbered = [column_key(name) for name in numbered]

    def given(self, role: str) -> str | None:
        """The name that the user gave for the column of `role`."""
        return getattr(self.options, f"{role}_column", None)

    def matches(self, role: str) -> list[int]:
        """The columns that could serve as `role`, under the best name that is present."""
        return self.named(given) if (given := self.given(role)) else self.usual(role)

    def usual(self, role: str) -> list[int]:
        if own := self.named(self.roles.get(role, "")):
            return own
        bare = [_bare(key) for key in self.keys]
        name = next((name for name in _NAMES[role] if name in bare), None)
        return [i for i, key in enumerate(bare) if key == name]

    def named(self, name: str) -> list[int]:
        wanted = column_key(name)
        found = [i for i, text in enumerate(self.header) if text and text == name]
        found = found or [i for i, key in enumerate(self.keys) if key and key == wanted]
        return found or [i for i, key in enumerate(self.numbered) if key == wanted]

    def first(self, role: str) -> int | None:
        return next(iter(self.matches(role)), None)

    def find(self, role: str) -> int | None:
        """The one column for `role`. A column that the user named must be there."""
        if (given := self.given(role)) and given.lower() != NONE:
            return self.require(given, f"--{role}-column")
        return self.only(self.matches(role), role)

    def require(self, name: str, flag: str) -> int:
        if (index := self.only(self.named(name))) is None:
            raise self.missing(f"no column {name!r} for {flag}")
        return index

    def only(self, found: list[int], role: str = "") -> int | None:
        if len(found) > 1:
            names = " and ".join(repr(self.header[i]) for i in found)
            can_name = hasattr(self.options, f"{role}_column") and len({self.header[i] for i in found}) == len(found)
            advice = f", or name one with --{role}-column" * can_name
            raise InputError(f"{self.place}: columns {names} mean the same; keep one{advice}")
        return found[0] if found else None

    def unrecognised(self) -> InputError:
        """The error for a header that holds neither sequences nor coordinates."""
        for role in ("sequence", "regions", *LOCUS_ROLES):
            if (given := self.given(role)) and given.lower() != NONE and not self.named(given):
                return self.missing(f"no column {given!r} for --{role}-column")
        absent = [role for role in LOCUS_ROLES if not self.matches(role)]
        flags = ", ".join(f"--{role}-column" for role in absent)
        if len(absent) < len(LOCUS_ROLES):
            return self.missing(f"no {' or '.join(absent)} column for the coordinates; name it with {flags}")
        return self.missing(
            "no sequence column, and no coordinates; add a header, or name the columns with "
            f"--sequence-column, with --regions-column, or with {flags}"
        )

    def missing(self, what: str) -> InputError:
        names = ", ".join(name[:30] for name in self.header[:30] if name)
        return InputError(f"{self.place}: {what}; the columns are: {names}")
