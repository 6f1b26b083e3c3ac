"""What commands share: how one is added, and the reader's flags."""

import argparse
import re
from decimal import Decimal

from ..io.conventions import CONVENTIONS
from ..io.formats import FORMATS
from ..io.options import DEFAULT_MAX_LENGTH, LONGEST_RECORD, NAMED_ROLES

INPUT = "files, folders, a Hub data set, a sequence, a region such as chr20:101-500, or - for standard input"
CLASSIFIER = "a folder or Hub id, such as the output of finetune"

_UNITS = {"": 1, "k": 1_000, "m": 1_000_000}


def add_command(commands: "argparse._SubParsersAction", name: str, summary: str) -> argparse.ArgumentParser:
    return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")


def bases(text: str) -> int:
    """A length such as `200000`, `200kb` or `1.5Mb`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([km]?)(?:bp?)?", re.sub(r"[,_](?=\d{3})", "", text.strip().lower()))
    if not match or (length := Decimal(match[1]) * _UNITS[match[2]]) % 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a length such as 5000, 200kb or 10Mb")
    return int(length)


def add_cut_option(parser: argparse.ArgumentParser) -> None:
    meaning = "unknown: the start and strand are arbitrary, and change nothing (default: known, or as in training)"
    parser.add_argument("--cut", choices=("known", "unknown"), help=meaning)


def add_hardware_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("hardware").add_argument
    add("--device", help="cpu, cuda, cuda:1 or mps (default: a GPU if there is one)")
    add("--dtype", choices=("float32", "bfloat16"), help="default: bfloat16 on a CUDA GPU that has it")
    add("--batch-tokens", type=int, metavar="N", help="tokens in one pass; changes memory and speed, not results")


def add_input_options(
    parser: argparse.ArgumentParser, *, labelled: bool = False, limit: int | None = DEFAULT_MAX_LENGTH
) -> None:
    """Add a flag for each field of `ReadOptions`. `limit` is the command's default `--max-length`."""
    add = parser.add_argument_group("reading the input").add_argument
    add("--genome", metavar="FASTA", help="the reference, for inputs that hold coordinates")
    add("--format", choices=FORMATS, metavar="NAME", help=f"one of {', '.join(FORMATS)} (default: by content)")
    add("--coordinates", choices=list(CONVENTIONS), help="how positions count (default: the format's own way)")
    for role in NAMED_ROLES:
        add(f"--{role}-column", metavar="NAME", help=f"a table's {role} column, or none (default: it is looked for)")
    add("--join-by", metavar="NAME", help="join rows that share this column into one circle; none: a row is a circle")
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the first that holds circles)")
    add(
        "--where",
        action="append",
        metavar="CONDITION",
        help="read only rows such as 'type=x' or 'reads>=2'; repeatable",
    )
    add("--keep-linear", action="store_true", default=None, help="also read what the file marks as not circular")
    add("--force", action="store_true", default=None, help="go on although the genome seems to be another assembly")
    add("--without-n", action="store_true", default=None, help="skip and list circles that hold any N")
    add("--min-length", type=bases, metavar="BP", help="skip and list circles shorter than this")
    shown = f"{limit or LONGEST_RECORD:,}"
    add("--max-length", type=bases, metavar="BP", help=f"skip and list circles longer than this (default: {shown})")
    if labelled:
        group = parser.add_argument_group("labels")
        add = group.add_argument
        add("--label-column", metavar="NAME", help="the column of labels (default: label, class or the like)")
        add("--labels", metavar="TABLE", help="take labels from this table, joined by id")
        add(
            "--label-by-file",
            action="store_true",
            default=None,
            help="each file, or each of several folders, is a class",
        )
        add_group_option(group)


def add_group_option(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--group-by", metavar="NAME", help="groups that no split may divide: a column such as sample, or chrom, or file"
    )
