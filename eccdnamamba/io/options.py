"""What the reader can be told."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

from ..errors import InputError

StrPath = str | PathLike[str]

DEFAULT_MAX_LENGTH = 10_000_000
PRETRAINING_MAX_LENGTH = 10_000  # the paper's filter
LONGEST_RECORD = 300_000_000  # the limit where none is set; above the longest human chromosome

NONE = "none"  # in place of a column's name: no column has this role
NAMED_ROLES = ("id", "sequence", "chrom", "start", "end", "strand", "regions", "length", "order")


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
    strand_column: str | None = None
    regions_column: str | None = None
    length_column: str | None = None
    order_column: str | None = None
    join_by: str | None = None
    sheet: str | None = None
    where: tuple[str, ...] | list[str] = ()
    label_column: str | None = None
    labels: StrPath | None = None
    label_by_file: bool = False
    group_by: str | None = None
    without_n: bool = False
    keep_linear: bool = False
    min_length: int | None = None
    max_length: int | None = None
    force: bool = False

    @property
    def groups_by_chromosome(self) -> bool:
        return (self.group_by or "").lower() in ("chrom", "chr", "chromosome")

    @property
    def groups_by_sample(self) -> bool:
        return (self.group_by or "").lower() == "sample"

    @property
    def length_limit(self) -> int:
        return self.max_length or LONGEST_RECORD

    def __post_init__(self) -> None:
        if self.max_length is not None and self.max_length < 1:
            raise InputError(f"--max-length must be at least 1, not {self.max_length}")
        if self.min_length and self.max_length and self.min_length > self.max_length:
            raise InputError(f"--min-length {self.min_length:,} is above the length limit of {self.max_length:,}")
        if self.label_by_file and (self.labels or self.label_column):
            raise InputError("--label-by-file cannot be combined with --labels or --label-column")
        if isinstance(self.where, str):
            object.__setattr__(self, "where", (self.where,))


def for_model(topology: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """The user's options over the defaults of a command that runs a model. A `linear` model takes linear DNA too."""
    return {"max_length": DEFAULT_MAX_LENGTH, "keep_linear": topology == "linear", **options}
