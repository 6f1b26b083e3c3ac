"""The common human and mouse assemblies: how they are named, and how they name their chromosomes."""

import re
from collections.abc import Mapping
from functools import lru_cache

# A sample may be called MM10, as in multiple myeloma, so the short names count only in lower case.
_NAMES = {
    "hg18": r"(?i:hg18|ncbi36)",
    "hg19": r"(?i:hg19|grch37|hs37d5)",
    "hg38": r"(?i:hg38|grch38)",
    "T2T-CHM13": r"(?i:chm13)",
    "mm9": r"(?<![A-Za-z])mm9",
    "mm10": r"(?<![A-Za-z])mm10|(?i:grcm38)",
    "mm39": r"(?<![A-Za-z])mm39|(?i:grcm39)",
}
ASSEMBLY_NAME = re.compile("|".join(f"((?:{pattern})(?![0-9]))" for pattern in _NAMES.values()))

BY_LENGTH = {
    ("chr1", 247_249_719): "hg18",
    ("chr1", 249_250_621): "hg19",
    ("chr20", 63_025_520): "hg19",
    ("chrX", 155_270_560): "hg19",
    ("chr1", 248_956_422): "hg38",
    ("chr20", 64_444_167): "hg38",
    ("chrX", 156_040_895): "hg38",
    ("chr1", 248_387_328): "T2T-CHM13",
    ("chr1", 197_195_432): "mm9",
    ("chr1", 195_471_971): "mm10",
    ("chr1", 195_154_279): "mm39",
}

# RefSeq numbers a species' chromosomes in order, and raises each one's version with every assembly.
_HUMAN, _MOUSE = [*map(str, range(1, 23)), "X", "Y"], [*map(str, range(1, 20)), "X", "Y"]
_HG19_VERSIONS = (10, 11, 11, 11, 9, 11, 13, 10, 11, 10, 9, 11, 10, 8, 9, 9, 10, 9, 9, 10, 8, 10, 10, 9)
_MM10_VERSIONS = (6, 7, *[6] * 17, 7, 7)
_REFSEQ_CHROMOSOMES = {
    f"NC_{number:06}": name
    for first, names in ((1, _HUMAN), (67, _MOUSE), (60_925, _HUMAN), (1_807, "M"), (12_920, "M"), (5_089, "M"))
    for number, name in enumerate(names, first)
}
REFSEQ_ASSEMBLIES = {
    f"NC_{number:06}.{version + step}": assembly
    for first, versions, steps in (
        (1, _HG19_VERSIONS, {"hg18": -1, "hg19": 0, "hg38": 1}),
        (67, _MM10_VERSIONS, {"mm9": -1, "mm10": 0, "mm39": 1}),
        (60_925, [1] * len(_HUMAN), {"T2T-CHM13": 0}),
    )
    for assembly, step in steps.items()
    for number, version in enumerate(versions, first)
}


@lru_cache(maxsize=4096)
def chromosome_key(name: str) -> str:
    """One spelling for `chr1`, `Chr1`, `1` and `NC_000001.11`, and for `chrM` and `MT`."""
    key = name.upper().removeprefix("CHR")
    if key.endswith(".0") and key[:-2].isdecimal():  # a column of numbers that was saved as floats
        key = key[:-2]
    key = _REFSEQ_CHROMOSOMES.get(key.partition(".")[0], key)
    return "chrM" if key == "MT" else f"chr{key}"


@lru_cache(maxsize=256)
def named_assembly(name: str) -> str | None:
    """`hg19` for a file name, column name or cell that mentions that assembly and no other."""
    found = {[*_NAMES][(match.lastindex or 0) - 1] for match in ASSEMBLY_NAME.finditer(name)}
    return found.pop() if len(found) == 1 else None


def stated_assembly(cell: str) -> str | None:
    """The assembly in a column of assemblies, where the human ones also go by their bare numbers."""
    return {"37": "hg19", "b37": "hg19", "38": "hg38", "b38": "hg38"}.get(cell) or named_assembly(cell)


def assembly_of(lengths: Mapping[str, int]) -> str | None:
    """The assembly that chromosomes of these lengths belong to."""
    known = (BY_LENGTH.get((chromosome_key(name), length)) for name, length in lengths.items())
    return next(filter(None, known), None)
