"""What the reader can be told."""

from dataclasses import dataclass
from os import PathLike

from ..errors import InputError

StrPath = str | PathLike[str]

DEFAULT_MAX_LENGTH = 10_000_000
PRETRAINING_MAX_LENGTH = 10_000  # the paper's filter

# What to add to a file's start and end to make them 0-based and half-open.
CONVENTIONS = {"0-based": (0, 0), "1-based": (-1, 0), "0-based-closed": (0, 1)}
COORDINATE_FORMATS = {
    "bed": "0-based",
    "circle-map": "0-based",
    "circle-finder": "0-based",
    "ecc-finder": "0-based",
    "fragments": "0-based",
    "cresil": "1-based",
    "amplicon-architect": "0-based-closed",
    "circlebase": "1-based",
    "eccdna-atlas": "1-based",
}
FORMATS = ("fasta", "fastq", "genbank", "lines", "table", *COORDINATE_FORMATS)


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The keyword options of `read_circles`. Each is also a flag; docs/inputs.md describes them."""

    genome: StrPath | None = None
    format: str | None = None
    coordinates: str | None = None
    id_column: str | None = None
    sequence_column: str | None = None
    chrom_column: str | None = None
    start_column: str | None = None
    end_column: str | None = None
    sheet: str | None = None
    where: tuple[str, ...] | list[str] = ()
    label_column: str | None = None
    labels: StrPath | None = None
    label_by_file: bool = False
    group_by: str | None = None
    without_n: bool = False
    min_length: int | None = None
    max_length: int | None = None

    @property
    def groups_by_chromosome(self) -> bool:
        return (self.group_by or "").lower() in ("chrom", "chr", "chromosome")

    def __post_init__(self) -> None:
        for name, choices in (("format", FORMATS), ("coordinates", CONVENTIONS)):
            if (value := getattr(self, name)) is not None and value not in choices:
                raise InputError(f"--{name} {value!r} is not one of {', '.join(choices)}")
        if self.max_length is not None and self.max_length < 1:
            raise InputError(f"--max-length must be at least 1, not {self.max_length}")
        if self.min_length and self.max_length and self.min_length > self.max_length:
            raise InputError(f"--min-length {self.min_length:,} is above the length limit of {self.max_length:,}")
        if self.label_by_file and (self.labels or self.label_column):
            raise InputError("--label-by-file cannot be combined with --labels or --label-column")
        if isinstance(self.where, str):
            object.__setattr__(self, "where", (self.where,))
        for condition in self.where:
            if "=" not in condition:
                raise InputError(f"--where takes COLUMN=VALUE or COLUMN!=VALUE, not {condition!r}")
