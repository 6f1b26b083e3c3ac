"""What the reader can be told."""

import re
from argparse import ArgumentTypeError
from decimal import Decimal
from os import PathLike
from typing import Any

from ..errors import InputError
from ..option_base import Options, at_least, option

StrPath = str | PathLike[str]

LONGEST_RECORD = 300_000_000  # the limit where none is set; above the longest human chromosome

NONE = "none"  # in place of a column's name: no column has this role

_UNITS = {"": 1, "k": 1_000, "m": 1_000_000}


def bases(text: str) -> int:
    """A length such as `200000`, `200kb` or `1.5Mb`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([km]?)(?:bp?)?", re.sub(r"[,_](?=\d{3})", "", text.strip().lower()))
    if not match or (length := Decimal(match[1]) * _UNITS[match[2]]) % 1:
        raise ArgumentTypeError(f"{text!r} is not a length such as 5000, 200kb or 10Mb")
    return int(length)


def _column(role: str) -> Any:
    return option(None, f"a table's {role} column, or none", otherwise="it is looked for", metavar="NAME")


class LabelOptions(Options):
    section = "labels"

    label_column: str | None = option(
        None, "the column of labels", otherwise="label, class or the like", metavar="NAME"
    )
    labels: StrPath | None = option(None, "take labels from this table, joined by id", is_input=True, metavar="TABLE")
    label_by_file: bool = option(False, "each file, or each of several folders, is a class")
    group_by: str | None = option(
        None,
        "groups that no split may divide: a column such as patient, or sample, chrom, file or none",
        metavar="NAME",
    )


class ReadOptions(LabelOptions):
    """The keywords of `read_circles`. docs/inputs.md describes them."""

    section = "reading the input"

    samples: StrPath | None = option(
        None,
        "a sample sheet: a table of each `sample`, its label, and optionally its `file`",
        is_input=True,
        metavar="SHEET",
    )
    genome: StrPath | None = option(None, "the reference, for inputs of coordinates", is_input=True, metavar="FASTA")
    format: str | None = option(None, "a format such as bed or circle-map", otherwise="by content", metavar="NAME")
    coordinates: str | None = option(
        None, "how positions count: 0-based, 1-based or 0-based-closed", otherwise="by format", metavar="NAME"
    )
    id_column: str | None = _column("id")
    sequence_column: str | None = _column("sequence")
    chrom_column: str | None = _column("chromosome")
    start_column: str | None = _column("start")
    end_column: str | None = _column("end")
    strand_column: str | None = _column("strand")
    regions_column: str | None = _column("regions")
    length_column: str | None = _column("length")
    order_column: str | None = _column("fragment order")
    join_by: str | None = option(
        None, "join rows that share this column into one circle; with none, each row is a circle", metavar="NAME"
    )
    sheet: str | None = option(None, "a workbook's sheet", otherwise="the first that holds circles", metavar="NAME")
    where: tuple[str, ...] = option(
        (), "read only rows such as 'type=x' or 'reads>=2'; repeatable", action="append", metavar="CONDITION"
    )
    keep_linear: bool | None = option(None, "also read what the file marks as not circular")
    without_n: bool = option(False, "skip and list circles that hold any N")
    min_length: int | None = option(None, "skip and list circles shorter than this", type=bases, metavar="BP")
    max_length: int | None = option(
        None, "skip and list circles longer than this", valid=at_least(1), type=bases, metavar="BP"
    )
    force: bool = option(
        False, "replace files that would be kept, and accept a doubtful genome or circles that would be left out"
    )

    @property
    def groups_by_chromosome(self) -> bool:
        return (self.group_by or "").lower() in ("chrom", "chr", "chromosome")

    @property
    def groups_by_sample(self) -> bool:
        return (self.group_by or "").lower() == "sample"

    @property
    def length_limit(self) -> int:
        return self.max_length or LONGEST_RECORD

    def check(self) -> None:
        if self.min_length and self.max_length and self.min_length > self.max_length:
            raise InputError(f"--min-length {self.min_length:,} is above the length limit of {self.max_length:,}")
        if self.label_by_file and (self.labels or self.label_column):
            raise InputError("--label-by-file cannot be combined with --labels or --label-column")
